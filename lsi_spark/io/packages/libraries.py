"""Imports the libraries of the `files` extra, and turns their errors into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from lsi_spark.errors import LsiError, PlatformError


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise PlatformError(f'SAS, Stata, SPSS and Excel files need {name}. Run: pip install ".[files]"') from None


@contextmanager
def refused(kind: type[LsiError], message: str) -> Iterator[None]:
    """The libraries raise errors of many classes, and their messages can quote a cell."""
    try:
        yield
    except (LsiError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise
        raise kind(message) from None
