"""How a method describes itself, what it is given, and what it must return."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lsi_spark.donors.clusters import TableCounts
from lsi_spark.donors.groups import DonorFiller, Pool
from lsi_spark.donors.kmeans import KMeans, local_kmeans
from lsi_spark.methods.table_rows import TableRows
from lsi_spark.numerics.arrays import Array, PerColumn, Positions
from lsi_spark.numerics.holdout import HeldOut, hide_cells
from lsi_spark.numerics.rows import Drawer, Filler, Shape
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.timeline import Timeline
from lsi_spark.settings import Settings

VALIDATION_ROWS = 10_000
TESTED_ROWS = 4000


@dataclass(frozen=True)
class Study:
    """What the settings and the patients' rows say of the columns."""

    names: list[str]
    whole: PerColumn  # whether it holds whole numbers
    tracked: Positions  # the columns whose history is followed
    static: Positions
    elapsed: int | None  # the time since a patient's first row
    # About so many rows of whole patients, in order of patient and time; None without `patient`. One pass.
    whole_patients: Callable[[int], tuple[Sample, Timeline]] | None
    fills_other_rows: bool  # than those of the table that it is fitted on

    def places(self, names: Iterable[str | None]) -> list[int]:
        """Of those that the model reads."""
        return [self.names.index(name) for name in names if name in self.names]


@dataclass(frozen=True)
class Training:
    sample: Sample  # bounded, in a random order that the table's content decides; the whole table when that is small
    shape: Shape
    table_rows: int
    settings: Settings
    kmeans: KMeans  # the engine's own: MLlib on Spark
    table_cells: Array  # observed in each column of the whole table
    all_rows: TableRows
    study: Study
    budget: Any = None  # what the method's own `budget` returned

    @property
    def counts(self) -> TableCounts:
        return TableCounts(
            self.table_rows, self.table_cells * self.shape.targets, self.sample.observed, self.sample.weights
        )


@dataclass(frozen=True)
class MethodFit:
    filler: Filler | DonorFiller
    held_out: HeldOut
    # For the summary, in JSON's types. Shown by name: rounds, changes (one a round), cluster_sizes, notes.
    facts: dict[str, Any] = field(default_factory=dict)
    held_out_without_donors: HeldOut | None = None

    @property
    def all_held_out(self) -> list[HeldOut]:
        return [held for held in (self.held_out, self.held_out_without_donors) if held]

    def with_held_out(self, change: Callable[[HeldOut], HeldOut]) -> "MethodFit":
        last, *alone = map(change, self.all_held_out)
        return MethodFit(self.filler, last, self.facts, *alone)


@dataclass(frozen=True)
class DrawsFit:
    drawers: tuple[Drawer, ...]
    facts: dict[str, Any]  # as those of a single fill; "draws" is their description for a methods section


@dataclass(frozen=True)
class Method:
    fit: Callable[[Training], MethodFit]
    # What a gap is replaced by, for a paper's methods section; from the settings and the fit's facts.
    words: Callable[[Settings, Mapping[str, Any]], str]
    # Which of METHOD_SETTINGS have an effect, given the others.
    reads: Callable[[Settings], Collection[str]] = lambda settings: ()
    budget: Callable[[Training], Any] = lambda training: None  # a dataclass, which becomes part of the fit's plan
    donors: Literal["never", "optional", "always"] = "never"
    draw: Callable[[Training], DrawsFit] | None = None  # None if it cannot draw
    follows_patients: bool = False  # whether it has models of its own for a patient's other rows, and for centres
    learns_by_gradient: bool = False  # and so needs several rows and columns

    def draws_by_chains(self, settings: Settings) -> bool:
        return self.follows_patients and settings.draws > 1

    def may_use_donors(self, settings: Settings) -> bool:
        return settings.draws == 1 and (
            self.donors == "always" or (self.donors == "optional" and settings.allows_donors)
        )


def with_held_out(train: Callable[[Training], Filler | DonorFiller], training: Training) -> MethodFit:
    """Train once with some of the sample's cells hidden, to measure the error, and once with them all."""
    sample = training.sample.first(VALIDATION_ROWS)
    (hidden,) = hide_cells(sample, training.shape, 1, training.settings.seed)
    visible = sample.without(hidden)
    shape, cells = visible.with_own_means(training.shape), visible.observed.sum(axis=0)
    filler = train(
        replace(training, sample=visible, shape=shape, table_rows=len(visible), kmeans=local_kmeans, table_cells=cells)
    )
    ready = Pool(filler, visible.even()) if isinstance(filler, DonorFiller) else filler
    return MethodFit(train(training), tested_on(sample, hidden, ready))


def tested_on(sample: Sample, hidden: Array, filler: Filler) -> HeldOut:
    """The fills of the `hidden` cells (rows, columns) in the first rows. The filler must not have seen them."""
    tested, places = sample.first_with_places(TESTED_ROWS)
    return HeldOut(tested, hidden[places], filler.fill(tested.without(hidden[places])).values)
