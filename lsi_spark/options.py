"""The settings as a user may give them, in Python, in YAML or after --set, and their checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

import msgspec
from msgspec import Meta

from lsi_spark.errors import SettingsError, suggestion
from lsi_spark.methods import METHODS, describe
from lsi_spark.settings import COLUMN_LISTS, COLUMN_MAPS, COLUMN_NAMES, Settings


def _between(low: int, high: int, noun: str = "a whole number") -> Meta:
    return Meta(ge=low, le=high, description=f"{noun} from {low} to {high:,}")


Flag = Annotated[bool, Meta(description="true or false")]
Text = Annotated[str, Meta(min_length=1, description="text")]
Column = Annotated[str | int, Meta(description="a column's name")]
Columns = Annotated[str | int | Sequence[str | int], Meta(description="a column's name, or a list of them")]
Texts = Annotated[str | Sequence[str], Meta(description="text, or a list of texts")]
_Values = str | bool | int | float | Sequence[str | bool | int | float]
_Range = Annotated[Sequence[float | None], Meta(min_length=2, max_length=2)]


class Options(TypedDict, total=False):
    """The keywords of `impute`, `fit`, `evaluate` and `profile`. None leaves a setting at its default."""

    method: Text
    seed: Annotated[int, _between(0, 2**31 - 1)]
    effort: Literal["fast", "default", "best"]
    progress: Flag
    device: Literal["auto", "cpu", "cuda"]
    sample_rows: Annotated[int, _between(50, 2_000_000)]

    id: Columns
    exclude: Columns
    numbers: Columns
    categories: Columns
    predictors: Columns
    outcome: Columns
    patient: Column
    time: Column
    look_ahead: Flag
    centre: Column

    estimate: Literal["mean", "median"]
    round_whole: Flag
    bounds: Annotated[Mapping[str | int, _Range], Meta(description="{column: [low, high]}")]
    missing_codes: Annotated[Mapping[str | int, _Values], Meta(description="{column: [codes]}")]
    keep_empty: Annotated[
        Mapping[str | int, str | Mapping[str | int, _Values]],
        Meta(description='{column: "condition"} or {column: {other column: [values]}}'),
    ]
    impute_structural: Flag
    derived: Annotated[Mapping[str | int, str], Meta(description='{column: "formula"}')]
    rules: Texts
    find_rules: Flag
    ignore_rules: Texts
    indicators: Flag
    intervals: Annotated[float, Meta(gt=0, lt=1, description="a level between 0 and 1")]
    draws: Annotated[int, _between(1, 200)]
    shift: Annotated[
        Mapping[str | int, Annotated[float, Meta(gt=-1e300, lt=1e300)]], Meta(description="{column: amount}")
    ]

    k: Annotated[int, _between(1, 200)]
    use_donors: Literal["auto", "always", "never"]
    shareable: Flag
    autoencoder: Flag
    gamma: Annotated[float, Meta(ge=0, description="a number of 0 or more")]
    max_rounds: Annotated[int, _between(1, 100)]
    start_centres: Annotated[int, _between(2, 1000)]
    distinctive_value: Annotated[float, _between(-10, 10, "a number")]
    distance: Literal["euclidean", "manhattan", "minkowski", "hamming"]
    minkowski_p: Annotated[float, _between(1, 10, "a number")]
    weights: Literal["uniform", "distance"]

    input_format: Text
    output_format: Text
    separator: Text
    decimal: Literal[".", ","]
    header: Flag
    skip_rows: Annotated[int, _between(0, 1000)]
    encoding: Text
    sheet: Text


# The methods are listed in one place, which a type checker cannot read.
TYPES: dict[str, Any] = Options.__annotations__ | {"method": Literal[METHODS]}


def checked(given: Mapping[str, Any]) -> Settings:
    """Check every setting, and report all the faults together."""
    faults, accepted = [], {}
    for key, value in given.items():
        if key not in TYPES:
            faults.append(f"There is no setting {key!r}.{suggestion(str(key), TYPES)}")
        elif value is not None:
            try:
                plain = msgspec.to_builtins(value, enc_hook=lambda numpy_value: numpy_value.tolist())
                accepted[key] = _tidied(key, msgspec.convert(plain, TYPES[key]))
            except (msgspec.ValidationError, AttributeError, TypeError):
                faults.append(f"{key} must be {wanted(key)}, not {value!r}.{suggestion(str(value), _choices(key))}")
    settings = Settings(**accepted)
    SettingsError.raise_all([*faults, *_conflicts(settings)])
    return settings


def wanted(key: str) -> str:
    """What a setting takes, in words."""
    return "one of " + ", ".join(_choices(key)) if _choices(key) else get_args(TYPES[key])[1].description


def from_text(key: str, text: str, parse: Callable[[str], Any]) -> Any:
    """A setting's value as typed after --set. Names and marks stay text, where YAML would make "no" false."""
    if key in COLUMN_LISTS and not text.startswith("["):
        return text.split(",")
    if TYPES.get(key) is Texts and not text.startswith("["):
        return text
    return text if TYPES.get(key, Text) in (Text, Column) or _choices(key) else parse(text)


def explaining(settings: Settings) -> Settings:
    """Provenance needs donors, whether or not they pay."""
    may_choose = settings.use_donors == "auto" and describe(settings.method).donors == "optional"
    return replace(settings, use_donors="always") if may_choose else settings


def _choices(key: str) -> tuple[str, ...]:
    return get_args(TYPES[key]) if get_origin(TYPES[key]) is Literal else ()


def _tidied(key: str, value: Any) -> Any:
    """Columns are named by text, and one item stands for a list of one."""
    if key == "keep_empty":
        return {
            str(name): item if isinstance(item, str) else _tidied("missing_codes", item) for name, item in value.items()
        }
    if isinstance(value, dict):
        return {str(name): _tidied(key, item) for name, item in value.items()}
    items = value if isinstance(value, list) else [value]
    if key in COLUMN_LISTS or TYPES[key] is Texts:
        return tuple(map(str, items))
    return items if key in COLUMN_MAPS else str(value) if key in COLUMN_NAMES else value


def _conflicts(settings: Settings) -> Iterator[str]:
    method = describe(settings.method)
    if settings.time and not settings.patient:
        yield "time needs patient: name the column that says whose row it is."
    if settings.intervals and settings.draws > 1:
        yield "intervals describe a single fill. Leave out intervals or draws."
    if settings.look_ahead is not None and not settings.patient:
        yield "look_ahead needs patient: name the column that says whose row it is."
    if settings.centre and settings.centre == settings.patient:
        yield "centre groups patients, so it cannot be the patient column."
    if settings.draws > 1 and not method.draw:
        able = " or ".join(name for name in METHODS if describe(name).draw)
        yield f"draws needs a model of the whole row: use method {able}, not {settings.method}."
    if settings.shift and (settings.draws == 1 or settings.method != "lsi"):
        yield "shift moves the draws of method lsi. Set draws above 1, and leave method at lsi."
    if settings.estimate != "mean" and settings.draws > 1:
        yield "estimate describes a single fill. Leave out estimate or draws."
    if settings.shareable and (method.donors == "always" or settings.use_donors == "always"):
        yield "shareable leaves out the donors, which this method, or use_donors set to always, needs."
    for name, (low, high) in settings.bounds.items():
        if not (float("-inf") if low is None else low) <= (float("inf") if high is None else high):
            yield f"bounds must be {wanted('bounds')} with low <= high, not {[low, high]} for {name!r}."
    for name in sorted(set(settings.numbers) & set(settings.categories)):
        yield f"The column {name!r} is in both numbers and categories. Keep one."
    roles = {*settings.numbers, *settings.categories, *settings.predictors}
    for name in sorted({*settings.id, *settings.exclude} & roles):
        yield f"The column {name!r} is both carried through (id, exclude) and given a role. Keep one."
