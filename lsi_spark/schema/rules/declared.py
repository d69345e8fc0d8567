"""Parse the expressions of `derived`, `rules` and `keep_empty`. Nothing ever runs their syntax trees."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

from lsi_spark.errors import SettingsError, suggestion
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.evidence import Evidence, spelled_numbers, worths_of
from lsi_spark.schema.rules.formulas import Formula, column, columns_of
from lsi_spark.schema.rules.proof import best_rounding
from lsi_spark.schema.rules.rule import Condition, Rule
from lsi_spark.settings import Settings

LONGEST, MOST_CLAUSES = 5000, 200
Clauses = list[tuple[Condition, ...]]  # a row must meet one condition of each

_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_TESTS: dict[type, str] = {
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in"},
}
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "in": "not in"}
_OPPOSITES |= {opposite: test for test, opposite in _OPPOSITES.items()}
_FUNCTIONS = ("abs", "sqrt", "exp", "log", "log10", "min", "max", "round")
_PARSE_ERRORS = (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError)
_UNREADABLE = "cannot be read. Write == for equality, and put a name with spaces in `backticks`."
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`""")


class ExpressionError(Exception):
    """What is wrong with one expression, as the end of a sentence."""


def declared_rules(evidence: Evidence, settings: Settings) -> list[Rule]:
    rules, faults = list[Rule](), list[str]()
    reader = ExpressionReader(evidence.layout)
    for subject, text in (*settings.derived.items(), *((None, text) for text in settings.rules)):
        words = text if subject is None else f"{subject} = {text}"
        try:
            for clause in reader.read_clauses(parse_expression(text), subject):
                rules.append(_build_rule(evidence, words, clause))
        except ExpressionError as fault:
            faults.append(f"{'rules' if subject is None else 'derived'} has {words[:200]!r}, which {fault}")
    SettingsError.raise_all(faults)
    return rules


def _build_rule(evidence: Evidence, words: str, clause: tuple[Condition, ...]) -> Rule:
    """No repair can change what the input lacks, so a test of `is_null` only selects the rows that the rule is for."""
    column_count = len(evidence.layout.columns)
    conditions = []
    null_premises = []
    for condition in clause:
        last_index = max(columns_of(condition.formula))
        if last_index < column_count:
            conditions.append(_allowing_rounding(evidence, condition))
        elif condition.is_comparison:
            raise ExpressionError("uses is_null in arithmetic. Write 'if is_null(a) then b == 0'.")
        else:
            null_premises.append((last_index - column_count, condition.test == "not in"))
    if not conditions:
        raise ExpressionError("constrains no value. Use keep_empty to leave a column null.")
    return Rule(words, tuple(conditions), declared=True, null_premises=tuple(null_premises))


def parse_expression(text: str) -> ast.expr:
    """Return the syntax tree of `text`, in which a name in backticks is a Name node."""
    quoted_names: dict[str, str] = {}

    def replace_quoted_name(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        placeholder = f"_quoted_{len(quoted_names)}_"
        quoted_names[placeholder] = match[1]
        return placeholder

    if len(text) > LONGEST:
        raise ExpressionError(f"is over {LONGEST:,} characters long.")
    source = _QUOTED.sub(replace_quoted_name, text).strip()
    source = re.sub(r"(?s)^if\s(.+)\sthen\s(.+)$", r"not (\1) or (\2)", source)
    try:
        tree = ast.parse(source, mode="eval").body
    except _PARSE_ERRORS:
        raise ExpressionError(_UNREADABLE) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted_names.get(node.id, node.id)
    return tree


def get_column_names(tree: ast.expr) -> list[str]:
    nodes = list(ast.walk(tree))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name) and node not in functions))


def _allowing_rounding(evidence: Evidence, condition: Condition) -> Condition:
    columns = sorted(columns_of(condition.formula))
    if condition.test != "==" or not len(rows := evidence.complete(columns)):
        return condition
    return best_rounding(evidence, condition, {at: evidence.values[at, rows] for at in columns})[0]


@dataclass(frozen=True)
class ExpressionReader:
    """Convert syntax trees to conditions on the columns of `layout`.

    `is_null` of column i becomes a test of the index `len(layout.columns) + i`.
    """

    layout: Layout

    def read_clauses(self, tree: ast.expr, subject: str | None = None) -> Clauses:
        """With `subject`, `tree` is the formula of that column."""
        try:
            clauses: Clauses = self.clauses(tree) if subject is None else [(self.definition(subject, tree),)]
        except _PARSE_ERRORS:
            raise ExpressionError(_UNREADABLE) from None
        if not all(columns_of(condition.formula) for clause in clauses for condition in clause):
            raise ExpressionError("compares no column.")
        return clauses

    def definition(self, subject: str, tree: ast.expr) -> Condition:
        at, formula = self._number_column(subject), self._formula(tree)
        if at in columns_of(formula):
            raise ExpressionError("derives a column from itself.")
        whole = ((at, 1.0),) if self.layout.columns[at].whole else ()
        return replace(Condition(("-", column(at), formula), "=="), rounded=whole)

    def clauses(self, node: ast.expr, wanted: bool = True) -> Clauses:
        """What makes the statement true; or false, if it is not `wanted`."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.clauses(operand, not wanted)
            case ast.BoolOp(joint, operands):
                return _joined([self.clauses(one, wanted) for one in operands], isinstance(joint, ast.And) == wanted)
            case ast.Compare(first, tests, rest) if all(type(test) in _TESTS for test in tests):
                names = [_TESTS[type(test)] if wanted else _OPPOSITES[_TESTS[type(test)]] for test in tests]
                links = zip([first, *rest], names, rest, strict=False)
                return _joined([[tuple(self._conditions(*link))] for link in links], wanted)
            case ast.Call(ast.Name("is_null"), [ast.Name(name)], []):
                return [(self._read_is_null(name, wanted),)]
            case ast.Name():
                return [(Condition.among(self._number_column(node.id), [0], not wanted),)]
        raise ExpressionError("is no comparison. Write one such as 'diastolic < systolic'.")

    def _conditions(self, left: ast.expr, test: str, right: ast.expr) -> Iterator[Condition]:
        if test in ("==", "!=") and isinstance(left, ast.Constant):
            left, right = right, left
        if test in ("in", "not in") or (test in ("==", "!=") and self._is_level(left, right)):
            if not isinstance(left, ast.Name):
                raise ExpressionError("needs a column before 'in'.")
            at, items = self._position(left.id), getattr(right, "elts", None) or [right]
            yield Condition.among(at, [self._value(at, item) for item in items], test in ("in", "=="))
            return
        a, b = self._formula(left), self._formula(right)
        if test in ("==", "<", "<=", "!="):
            yield Condition(("-", a, b), test.replace("!=", "<"))
        if test in (">", ">=", "!="):
            yield Condition(("-", b, a), test.replace("!=", ">").replace(">", "<"))

    def _is_level(self, left: ast.expr, right: ast.expr) -> bool:
        return isinstance(left, ast.Name) and isinstance(right, ast.Constant)

    def _value(self, at: int, node: ast.expr) -> float:
        named = self.layout.columns[at]
        if not named.levels:
            if isinstance(number := self._formula(node), tuple):
                raise ExpressionError("needs plain values after 'in'.")
            return float(number)
        label = str(getattr(node, "value", ""))
        for spell in (str, str.lower):
            if spell(label) in (levels := list(map(spell, named.levels))):
                return worths_of(named)[levels.index(spell(label))]
        if isinstance(node, ast.Constant) and self._is_numeric(at) and node.value in worths_of(named):
            return float(self._formula(node))
        raise ExpressionError(f"names a level that {named.name!r} does not have: {label!r}.")

    def _formula(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Constant(str()):
                raise ExpressionError("uses text where a number belongs.")
            case ast.Name():
                return column(self._number_column(node.id))
            case ast.UnaryOp(ast.USub(), operand):
                inner = self._formula(operand)
                return ("-", 0.0, inner) if isinstance(inner, tuple) else -inner
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                name, a, b = _OPERATORS[type(operator)], self._formula(left), self._formula(right)
                return (*a, b) if name == "+" and isinstance(a, tuple) and a[0] == "+" else (name, a, b)
            case ast.Call(ast.Name(name), [_, *_] as arguments, []) if name in _FUNCTIONS:
                return _called(name, [self._formula(argument) for argument in arguments])
            case ast.IfExp(test, chosen, otherwise):
                return ("if", self._truth(test), self._formula(chosen), self._formula(otherwise))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Call(ast.Name("is_null")):
                return self._truth(node)
        raise ExpressionError(f"uses something other than + - * / **, comparisons and {', '.join(_FUNCTIONS)}.")

    def _truth(self, node: ast.expr) -> Formula:
        """1 where the statement holds, and 0 elsewhere."""
        return _called("min", [_called("max", list(map(_met, clause))) for clause in self.clauses(node)])

    def _position(self, name: str) -> int:
        names = self.layout.names
        if name not in names:
            raise ExpressionError(
                f"names {name!r}: the table lacks it, or it is only carried through.{suggestion(name, names)}"
            )
        return names.index(name)

    def _is_numeric(self, index: int) -> bool:
        return not self.layout.columns[index].levels or bool(spelled_numbers(self.layout.columns[index]))

    def _read_is_null(self, name: str, is_null: bool) -> Condition:
        index = self._position(name)
        named = self.layout.columns[index]
        if named.null_value is None:
            return Condition.among(len(self.layout.columns) + index, [1], is_null)
        null_value = worths_of(named)[int(named.null_value)] if named.levels else named.null_value
        return Condition.among(index, [null_value], is_null)

    def _number_column(self, name: str) -> int:
        if not self._is_numeric(at := self._position(name)):
            raise ExpressionError(f"uses the category {name!r} as a number. Compare it with a level in quotes.")
        return at


def _joined(parts: list[Clauses], needs_all: bool) -> Clauses:
    if needs_all:
        return [clause for part in parts for clause in part]
    if reduce(lambda count, part: count * len(part), parts, 1) > MOST_CLAUSES:
        raise ExpressionError("has too many alternatives. Split it into several rules.")
    return [sum(choice, ()) for choice in product(*parts)]


def _called(name: str, operands: list[Formula]) -> Formula:
    if name in ("min", "max"):
        return reduce(lambda a, b: (name, a, b), operands)
    if len(operands) > 1 + (name == "round"):
        raise ExpressionError(f"gives {name} too many values.")
    return (name, *operands, 0.0)[: 2 + (name == "round")]


def _met(condition: Condition) -> Formula:
    if condition.is_comparison:
        return (condition.test, condition.formula, 0.0)
    listed = _called("max", [("==", condition.formula, value) for value in condition.values])
    return listed if condition.test == "in" else ("-", 1.0, listed)
