"""Find sums, one value in two units, products and ratios. A product is a sum of logarithms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from lsi_spark.numerics.arrays import Array, Positions, Vector
from lsi_spark.schema.rules.evidence import Evidence
from lsi_spark.schema.rules.formulas import Formula, column
from lsi_spark.schema.rules.proof import validate_equation
from lsi_spark.schema.rules.rule import Condition, Rule
from lsi_spark.schema.rules.suspects import SPARE_ROWS, Suspects, regression

MOST_FACTORS, MOST_ITEMS = 4, 30
LOSS_FOR_TIDINESS = 1.2  # how much further a form with round numbers may miss than the regression does


@dataclass(frozen=True)
class Equation:
    """`subject` is `constant` plus the weighted `terms`; in a product, `constant` times their powers."""

    subject: int
    terms: tuple[int, ...]
    weights: tuple[float, ...]
    constant: float
    is_product: bool

    def condition(self) -> Condition:
        pairs = list(zip(self.terms, self.weights, strict=True))
        if not self.is_product:
            terms = (column(at) if weight == 1 else ("*", weight, column(at)) for at, weight in pairs)
            return Condition(("-", column(self.subject), ("+", self.constant, *terms)), "==")
        # Multiplied out, so that no zero is divided by.
        left = _product(column(self.subject), [(at, -power) for at, power in pairs if power < 0])
        return Condition(("-", left, _product(self.constant, [pair for pair in pairs if pair[1] > 0])), "==")

    def in_words(self, names: Sequence[str]) -> str:
        pairs = sorted(zip(self.terms, self.weights, strict=True), key=lambda pair: (pair[1] < 0, pair[0]))
        if self.is_product:
            factors = (f" {'*/'[p < 0]} {names[at]}" + f" ** {abs(p):.6g}" * (abs(p) != 1) for at, p in pairs)
            right = (f"{self.constant:.6g}" + "".join(factors)).removeprefix("1 * ")
        else:
            parts = [f" {'+-'[w < 0]} " + f"{abs(w):.6g} * " * (abs(w) != 1) + names[at] for at, w in pairs]
            parts += [f" {'+-'[self.constant < 0]} {abs(self.constant):.6g}"] if self.constant else []
            right = "".join(parts).removeprefix(" + ").strip()
        return f"{names[self.subject]} = {right}"


def _product(first: Formula, powers: list[tuple[int, float]]) -> Formula:
    factors = (column(at) if power == 1 else ("**", column(at), power) for at, power in powers)
    return reduce(lambda product, factor: ("*", product, factor), factors, first)


def equations(evidence: Evidence, known: Sequence[Rule]) -> list[Rule]:
    """None of them follows from the others, or repeats a `known` one."""
    numbers = evidence.is_number & (evidence.distinct > 1) & (evidence.observed.sum(axis=1) > SPARE_ROWS)
    positive = [(values > 0).sum() > 2 and (values < 0).mean() < 0.1 for values, _ in evidence.tallies]
    found: list[Rule] = []
    for is_product, searched in ((False, numbers), (True, numbers & positive)):
        if searched.sum() > 1:
            found += _independent(_search(evidence, np.flatnonzero(searched), is_product, [*known, *found]))
    return found


def _search(
    evidence: Evidence, columns: Positions, is_product: bool, known: list[Rule]
) -> Iterator[tuple[Equation, Rule]]:
    values = evidence.values[columns]
    rounding = evidence.measured_steps[columns] ** 2 / 12
    if is_product:
        values[values <= 0] = np.nan
        rounding, values = rounding * np.nanmean(values**-2.0, axis=1), np.log(values)
    suspects, tried = Suspects.of(values, rounding), {rule.columns for rule in known}
    places = {at: place for place, at in enumerate(columns.tolist())}
    groups = [[places[at] for at in rule.columns] for rule in known if places.keys() >= set(rule.columns)]
    most_terms = MOST_FACTORS if is_product else MOST_ITEMS
    for target, neighbours in suspects.neighbourhoods():
        # Leaving out one column of each equation that is known keeps the search from finding it again.
        barred = [next(other for other in group[::-1] if other != target) for group in groups if target in group]
        copies = [group[-1] for group in groups if len(group) == 2]  # the same value in other units
        if target in copies:
            continue
        group = sorted([target, *suspects.explain(target, np.setdiff1d(neighbours, barred + copies), most_terms)])
        if len(group) < 2 or len(group) > most_terms + 1:
            continue
        members = tuple(columns[group].tolist())
        if members in tried or any(set(group) <= set(other) for other in groups):
            continue
        tried.add(members)
        for equation in _tidy_forms(values[group], members, group.index(target), is_product):
            condition = validate_equation(evidence, equation.condition())
            if condition and not _merely_close(equation, condition):
                groups.append([places[at] for at in (*equation.terms, equation.subject)])
                yield equation, Rule(equation.in_words(evidence.names), (condition,))
                break


def _merely_close(equation: Equation, condition: Condition) -> bool:
    """With many odd weights, and every column's rounding to excuse it, a regression can mimic a smooth formula."""
    odd_weights = sum(weight != round(weight) for weight in equation.weights)
    return len(condition.rounded) > 1 and odd_weights > 1 and len(equation.terms) > 2


def _tidy_forms(values: Array, members: tuple[int, ...], target: int, is_product: bool) -> Iterator[Equation]:
    """The regression among the `values` (members, rows), with its numbers rounded: the roundest that fit first."""
    values = values[:, ~np.isnan(values).any(axis=0)]
    if values.shape[1] < len(members) + SPARE_ROWS // 2:
        return
    subject = _subject(np.insert(_fit_weights(values, target)[0], target, -1), values.std(axis=1), is_product)
    weights, errors = _fit_weights(values, subject)
    if is_product and len(weights) == 1 and abs(weights[0] - 1) < 0.05:
        return  # two units of one value, on which the search for sums has already decided
    terms = members[:subject] + members[subject + 1 :]
    left, right = values[subject], np.delete(values, subject, axis=0)
    worst = LOSS_FOR_TIDINESS * np.std(left - weights @ right) + 1e-7 * np.abs(left).mean()
    simple = [_roundest(weight, 4 * error) for weight, error in zip(weights, errors, strict=True)]
    equal = np.sign(weights) * _roundest(np.abs(weights).mean(), 2 * errors.mean())  # as in a mean of items
    forms = (weights.round().tolist(), equal.tolist(), simple, weights.tolist())
    for form in filter(all, dict.fromkeys(map(tuple, forms))):
        rest = left - np.array(form) @ right
        centre, room = float(rest.mean()), float(np.sqrt(worst**2 - rest.var()))
        if is_product:
            centre, room = float(np.exp(centre)), room * float(np.exp(centre))
        if np.isfinite(centre + room):
            for constant in dict.fromkeys(_roundest(centre, within) for within in (room, room / 10)):
                yield Equation(members[subject], terms, form, constant, is_product)


def _fit_weights(values: Array, target: int) -> tuple[Vector, Vector]:
    """Return the least-squares weights of the other rows of `values` for the row `target`, with standard errors."""
    others = np.delete(values, target, axis=0)
    scales = others.std(axis=1).clip(1e-100)
    terms = np.vstack([np.ones(values.shape[1]), (others - others.mean(axis=1)[:, None]) / scales[:, None]])
    slopes, _, errors = regression(terms, values[target])
    return slopes[1:] / scales, errors[1:] / scales


def _subject(weights: Vector, spreads: Vector, is_product: bool) -> int:
    """The column that people would put on the left: a sum's total; or the last that leaves the powers whole."""
    if not is_product and len(weights) > 2:
        is_total = (np.sign(weights)[:, None] == np.sign(weights)).sum(axis=1) == 1
        return int(np.argmax(is_total if is_total.any() else np.abs(weights) * spreads))
    powers = weights / weights[:, None]
    is_plain = ((np.abs(powers - powers.round()) < 0.15) & (powers.round() != 0)).all(axis=1) & is_product
    return int(np.flatnonzero(is_plain)[-1]) if is_plain.any() else len(weights) - 1


def _roundest(number: float, within: float) -> float:
    """The fewest digits that are so near, or a share such as one third."""
    within += 1e-7 * abs(number) + 1e-10
    short = [float(f"{number:.{digits}g}") for digits in range(1, 9)]
    fraction = Fraction(number).limit_denominator(MOST_ITEMS) if np.isfinite(number) else Fraction()
    shares = [float(fraction)] * (abs(fraction.numerator) <= 2)
    return next((one for one in (0.0, short[0], *shares, *short) if abs(one - number) <= within), float(number))


def _independent(found: Iterator[tuple[Equation, Rule]]) -> Iterator[Rule]:
    """The shortest equations from which all the others follow."""
    ordered = sorted(found, key=lambda pair: (len(pair[0].terms), pair[0].subject))
    places = {at: place for place, at in enumerate({at: 0 for _, rule in ordered for at in rule.columns})}
    basis = np.zeros((0, len(places)))
    for equation, rule in ordered:
        direction = np.zeros(len(places))
        direction[[places[at] for at in (equation.subject, *equation.terms)]] = [-1, *equation.weights]
        new = direction - basis.T @ (basis @ direction)
        if np.linalg.norm(new) > 0.02 * np.abs(direction[direction != 0]).min():
            basis = np.vstack([basis, new / np.linalg.norm(new)])
            yield rule
