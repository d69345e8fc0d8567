"""The parts that a saved model is made of. docs/format.md lists them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

PartClass = TypeVar("PartClass", bound=type)


class Kind(NamedTuple):
    name: str
    version: int


KINDS: dict[type, Kind] = {}


def saved_as(name: str, version: int = 1) -> Callable[[PartClass], PartClass]:
    """Let a frozen dataclass be saved, under a name that outlives the class's own name and module.

    The version stands for its fields and for the formulas that read them. A constant that is open to tuning is a
    field, so that tuning it leaves saved models alone.
    """

    def register(cls: PartClass) -> PartClass:
        KINDS[cls] = Kind(name, version)
        return cls

    return register
