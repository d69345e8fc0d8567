"""The `keep_empty` setting: conditions, in the language of `rules`, under which a column stays null."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lsi_spark.errors import SettingsError, suggestion
from lsi_spark.numerics.arrays import Array, RowsByColumns
from lsi_spark.numerics.parts import saved_as
from lsi_spark.schema.cells import CellFormat, Cells
from lsi_spark.schema.layout import NULL_LEVEL, Column, Layout
from lsi_spark.schema.observed import Observed
from lsi_spark.schema.rules.declared import ExpressionError, ExpressionReader, get_column_names, parse_expression
from lsi_spark.schema.rules.evidence import spelled_numbers, worths_of
from lsi_spark.schema.rules.formulas import columns_of
from lsi_spark.schema.rules.rule import Condition
from lsi_spark.settings import Settings

# A numeric column with at most this many distinct values holds codes, so a value that it lacks is an error.
MAX_CODE_COUNT = 20


@saved_as("null-condition")
@dataclass(frozen=True)
class NullCondition:
    """`target` stays null in a row that meets one condition of each clause.

    In a condition, index i is the value of `columns[i]`, and `len(columns) + i` is whether the input lacks that value.
    """

    target: str
    text: str
    columns: tuple[Column, ...]
    clauses: tuple[tuple[Condition, ...], ...]

    def read_operands(
        self,
        batch: pa.RecordBatch | pa.Table,
        cell_format: CellFormat,
        layout_indices: Mapping[str, int],
        missing_mask: RowsByColumns,
    ) -> list[Array]:
        """Return an array of shape (row_count,) for each index that a condition can name."""
        values = []
        null_flags = []
        for column in self.columns:
            cells = column.cells(batch, cell_format)
            values.append(_read_levels(column, cells) if column.levels else column.read(cells))
            is_missing = missing_mask[:, layout_indices[column.name]] if column.name in layout_indices else cells.gaps
            null_flags.append(is_missing.astype(float))
        return [*values, *null_flags]

    def evaluate(self, operands: Sequence[Array], layout_indices: Mapping[str, int], null_mask: RowsByColumns) -> Array:
        """Return the rows that meet it. A comparison with a value that is missing or in `null_mask` is false."""
        cells = dict(enumerate(operands))
        for index, column in enumerate(self.columns):
            if column.name in layout_indices and column.name != self.target:
                cells[index] = np.where(null_mask[:, layout_indices[column.name]], np.nan, cells[index])

        def evaluate_condition(condition: Condition) -> Array:
            operand_values: Array = np.stack([cells[index] for index in columns_of(condition.formula)])
            is_unknown = np.isnan(operand_values).any(axis=0)
            return condition.holds(cells) & ~is_unknown

        with np.errstate(all="ignore"):
            clause_masks = [np.any(list(map(evaluate_condition, clause)), axis=0) for clause in self.clauses]
        return np.all(clause_masks, axis=0)


def _read_levels(column: Column, cells: Cells) -> Array:
    """Return the number that stands for each cell's level: infinity for any other label, and NaN for a missing one."""
    level_masks = [cells.matches([level]) for level in column.levels]
    return np.select([*level_masks, cells.gaps], [*worths_of(column), np.nan], np.inf)


def parse_conditions(settings: Settings, column_names: Sequence[str]) -> dict[str, ast.expr]:
    """Return the syntax tree for each column in `keep_empty`. It needs no data, so it runs before the scan."""
    trees = {}
    errors = []
    for target, condition in settings.keep_empty.items():
        try:
            tree = parse_expression(condition) if isinstance(condition, str) else _convert_mapping(condition)
            for name in get_column_names(tree):
                if name not in column_names:
                    raise ExpressionError(f"names {name!r}, which the table lacks.{suggestion(name, column_names)}")
            trees[target] = tree
        except ExpressionError as error:
            errors.append(_describe_error(target, condition, error))
    SettingsError.raise_all(errors)
    return trees


def compile_conditions(
    settings: Settings, layout: Layout, sample: pa.Table, cell_format: CellFormat
) -> tuple[NullCondition, ...]:
    """Return the conditions of `keep_empty`. Raise SettingsError for a value that no row of `sample` can match."""
    conditions = []
    errors = []
    for target, tree in parse_conditions(settings, sample.schema.names).items():
        try:
            columns = tuple(
                _describe_column(name, tree, settings, layout, sample, cell_format) for name in get_column_names(tree)
            )
            clauses = ExpressionReader(Layout(columns, None)).read_clauses(tree)
            conditions.append(NullCondition(target, ast.unparse(tree), columns, tuple(clauses)))
        except ExpressionError as error:
            errors.append(_describe_error(target, settings.keep_empty[target], error))
    SettingsError.raise_all(errors)
    return tuple(conditions)


def _describe_error(target: str, condition: object, error: ExpressionError) -> str:
    return f"keep_empty for {target!r} is {str(condition)[:200]!r}, which {error}"


def _convert_mapping(condition: Mapping[str, Sequence[Any]]) -> ast.expr:
    """Convert {"sex": ["m"], "alive": ["no"]} to the tree of `sex in ["m"] or alive in ["no"]`."""
    if not condition or not all(condition.values()):
        raise ExpressionError("lists no value, so it cannot match.")
    comparisons: list[ast.expr] = [
        ast.Compare(ast.Name(name), [ast.In()], [ast.List([ast.Constant(value) for value in values])])
        for name, values in condition.items()
    ]
    return ast.BoolOp(ast.Or(), comparisons)


def _find_listed_values(name: str, tree: ast.expr) -> Iterator[Any]:
    """Yield the constants that `tree` tests the column `name` against with ==, !=, in or not in."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                if any(isinstance(side, ast.Name) and side.id == name for side in (left, right)):
                    items = [left, *getattr(right, "elts", [right])]
                    yield from (item.value for item in items if isinstance(item, ast.Constant))


def _describe_column(
    name: str, tree: ast.expr, settings: Settings, layout: Layout, sample: pa.Table, cell_format: CellFormat
) -> Column:
    """Return how a condition reads the column, which may be a passthrough one. It holds no value from the data."""
    listed_values = list(_find_listed_values(name, tree))
    declared_codes = settings.missing_codes.get(name, ())
    # A condition can name a missing code, such as that for "not applicable".
    missing_codes = tuple(code for code in declared_codes if code not in listed_values)
    observed = Observed(name, Cells(sample[name], cell_format, missing_codes))
    cells = observed.cells
    column = Column(name, cells.kind, target=False, missing_codes=missing_codes, notation=cells.notation)
    is_numeric = observed.is_numeric and not any(isinstance(value, str) for value in listed_values)
    is_continuous = is_numeric and observed.distinct > MAX_CODE_COUNT
    for value in listed_values:
        if not is_continuous and value not in declared_codes and not cells.matches([value]).any():
            raise ExpressionError(
                f"cannot match: no sampled row of {name!r} has the value {value!r}. Use a value that the column has, "
                "or a condition such as 'age < 18' or 'is_null(age)'."
            )
    if is_numeric:
        tail = next((modelled.tail for modelled in layout.columns if modelled.name == name), None)
        return replace(column, tail=tail)
    if cells.kind in ("string", "boolean"):
        with_all_levels = replace(column, levels=cells.levels(np.ones(len(sample))))
        if spelled_numbers(with_all_levels) and not observed.is_numeric:  # Such as yes and no.
            return with_all_levels
    # A date has no listed value, as only is_null can test it.
    return replace(column, levels=tuple(dict.fromkeys(map(str, listed_values))) or (NULL_LEVEL,))
