"""The checked settings of a run, with their defaults. `options.py` checks them; docs/settings.md explains them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lsi_spark.errors import SettingsError, suggestion

COLUMN_LISTS = ("id", "exclude", "numbers", "categories", "predictors", "outcome")
COLUMN_NAMES = ("patient", "time", "centre")
COLUMN_MAPS = ("bounds", "missing_codes", "keep_empty")
# Only some methods read these.
METHOD_SETTINGS = (
    *("device", "k", "use_donors", "autoencoder", "gamma", "max_rounds"),
    *("start_centres", "distinctive_value", "distance", "minkowski_p", "weights"),
)
FILE_SETTINGS = ("input_format", "output_format", "separator", "decimal", "header", "skip_rows", "encoding", "sheet")


@dataclass(frozen=True)
class Settings:
    method: str = "lsi"
    seed: int = 0
    effort: str = "default"
    progress: bool = True
    device: str = "auto"
    sample_rows: int | None = None

    id: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    patient: str | None = None
    time: str | None = None
    look_ahead: bool | None = None
    centre: str | None = None

    estimate: str = "mean"
    round_whole: bool = True
    bounds: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    missing_codes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    keep_empty: Mapping[str, str | Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    impute_structural: bool = False
    derived: Mapping[str, str] = field(default_factory=dict)
    rules: tuple[str, ...] = ()
    find_rules: bool | None = None
    ignore_rules: tuple[str, ...] = ()
    indicators: bool = False
    intervals: float | None = None
    draws: int = 1
    shift: Mapping[str, float] = field(default_factory=dict)

    k: int | None = None
    use_donors: str = "auto"
    shareable: bool = False
    autoencoder: bool = True
    gamma: float = 0.01
    max_rounds: int = 100
    start_centres: int | None = None
    distinctive_value: float = 0.0
    distance: str = "euclidean"
    minkowski_p: float = 3.0
    weights: str = "distance"

    input_format: str | None = None
    output_format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    @property
    def allows_donors(self) -> bool:
        """Where the method leaves the choice."""
        return self.use_donors != "never" and not self.shareable

    @property
    def looks_ahead(self) -> bool:
        """Whether all of a patient's other rows inform a gap. Without a time, no row is later than another."""
        return not self.time or (self.draws > 1 if self.look_ahead is None else self.look_ahead)

    def without_donors(self) -> "Settings":
        return replace(self, use_donors="auto", shareable=True)

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that a setting names, as (setting, column)."""
        yield from (
            (key, name) for key in (*COLUMN_LISTS, *COLUMN_MAPS, "shift", "derived") for name in getattr(self, key)
        )
        yield from ((key, getattr(self, key)) for key in COLUMN_NAMES if getattr(self, key))

    def check_columns(self, names: Sequence[str]) -> None:
        present = set(names)
        SettingsError.raise_all(
            [
                f"{key} names the column {name!r}, which the table lacks.{suggestion(name, names)}"
                for key, name in self.named_columns()
                if name not in present
            ]
        )
