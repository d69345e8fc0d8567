"""Lets a write clean up after SIGTERM, by which schedulers stop a job. Python's default is to die on the spot."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Terminated(KeyboardInterrupt):
    """Py4J drops a connection that is in mid-call only for this kind of exception."""


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """The block's `finally` clauses run, and then the process dies as it would have. A caller's own handler stays."""
    try:
        with _handling(_unwind, in_place_of=signal.SIG_DFL):
            yield
    except _Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # a container's first process outlives the signal


@contextmanager
def sigterm_postponed() -> Iterator[None]:
    """For a step that must not stop half way, inside `unwinding_on_sigterm`."""
    received = []
    try:
        with _handling(lambda number, _: received.append(number), in_place_of=_unwind):
            yield
    finally:
        if received:
            _unwind()


def _unwind(*_: Any) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the cleaning short
    raise _Terminated


@contextmanager
def _handling(handler: Callable[[int, Any], None], in_place_of: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != in_place_of:
        yield
        return
    try:
        signal.signal(signal.SIGTERM, handler)
        yield
    finally:
        signal.signal(signal.SIGTERM, in_place_of)
