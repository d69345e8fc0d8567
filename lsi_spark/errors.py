"""Every error that the package raises on purpose. No message holds a cell's value."""

from collections.abc import Iterable
from difflib import get_close_matches


class LsiError(Exception):
    """The root: a mistake that the user can mend. The command prints its message alone."""


class SettingsError(LsiError, ValueError):
    """Settings that are unknown, out of range, or name a column that the table lacks."""

    @classmethod
    def raise_all(cls, faults: list[str]) -> None:
        if faults:
            raise cls(
                faults[0] if len(faults) == 1 else "\n- ".join([f"{len(faults)} faults in the settings:", *faults])
            )


class InputError(LsiError, ValueError):
    """A table or file that cannot be read as it is, or is past a stated limit."""


class OutputError(LsiError):
    """An output that is refused or could not be written. Earlier files are whole."""


class ModelError(LsiError):
    """A model that cannot be saved or loaded as asked."""


class PlatformError(LsiError):
    """The machine or cluster lacks something: a package, Java or a GPU."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the likeliest intended choice, or nothing."""
    by_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_case, n=1)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""
