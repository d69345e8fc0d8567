"""One writer at a time for an output, on any file system.

A writer creates a staging directory beside the output, and then lists the others. If none is live, it holds the lease.
That needs no atomic operation, only a listing that shows what was just created, so it also works on object stores.
"""

from __future__ import annotations

import os
import random
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from zlib import crc32

from lsi_spark.errors import OutputError
from lsi_spark.io.places.place import Movable

HEARTBEAT_SECONDS = 2.0
LEASE_TIMEOUT_SECONDS = 30.0
# A process id can belong to another container with the same host name, so an absent process only shortens the timeout.
EXITED_TIMEOUT_SECONDS = 5.0
_MAX_AGE_SECONDS = 12 * 3600
_POLL_SECONDS = 0.1
_MAX_NAME_LENGTH = 100
_LEASE_FILE = "lease"
_HEARTBEAT_FILE = "heartbeat"


def create_token() -> str:
    """Return 32 hexadecimal digits: the time, by which tokens sort, then the host and the process."""
    return f"{time.time_ns():016x}{_hash_host_name()}{os.getpid():08x}"


def is_abandoned(token: str) -> bool:
    """Whether the run of `token` is taken to be dead, for staging data that has no heartbeat."""
    age_seconds = time.time() - int(token[:16], 16) / 1e9
    return age_seconds > _MAX_AGE_SECONDS or _has_process_exited(token)


def _has_process_exited(token: str) -> bool:
    """Whether `token` was created on this host, by a process that no longer exists."""
    if os.name != "posix" or token[16:24] != _hash_host_name():
        return False
    try:
        os.kill(int(token[24:], 16), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _hash_host_name() -> str:
    return f"{crc32(socket.gethostname().encode()):08x}"


def get_staging_directory(target: Movable, token: str) -> Movable:
    name = target.name
    if len(name) > _MAX_NAME_LENGTH:
        name = f"{name[:_MAX_NAME_LENGTH]}{crc32(name.encode()):08x}"
    return target.parent().child(f".{name}.unfinished-{token}")


def acquire_lease(target: Movable, token: str) -> set[str]:
    """Create the staging directory of `token` once no other writer is live, and return the killed writers' tokens."""
    directory = get_staging_directory(target, token)
    prefix = directory.name.removesuffix(token)
    expired_tokens: set[str] = set()
    while True:
        directory.child(_LEASE_FILE).write_text(token)
        suffixes = {name.removeprefix(prefix) for name in target.parent().list_names(prefix)}
        other_tokens = {suffix for suffix in suffixes - {token} if re.fullmatch("[0-9a-f]+", suffix)}
        if other_tokens <= expired_tokens:
            return other_tokens
        directory.delete()
        expired_tokens |= {other for other in other_tokens - expired_tokens if _wait_for_expiry(target, other)}
        time.sleep(random.SystemRandom().uniform(0, _POLL_SECONDS))  # two writers must not retry in step


def _wait_for_expiry(target: Movable, token: str) -> bool:
    """Return True if the lease of `token` expires, and False if it is released. Raise if it is still being renewed."""
    directory = get_staging_directory(target, token)
    first_heartbeat = _read_heartbeat(directory)
    start_time = time.monotonic()
    while directory.exists():
        is_stale = _has_process_exited(token) or not directory.child(_LEASE_FILE).exists()
        if time.monotonic() - start_time > (EXITED_TIMEOUT_SECONDS if is_stale else LEASE_TIMEOUT_SECONDS):
            if _read_heartbeat(directory) == first_heartbeat:
                return True
            raise OutputError(f"Another job is writing {target}. Run this job again when that one has ended.")
        time.sleep(_POLL_SECONDS)
    return False


def _read_heartbeat(directory: Movable) -> object:
    heartbeat = directory.child(_HEARTBEAT_FILE)
    with suppress(FileNotFoundError):
        return heartbeat.version() if heartbeat.exists() else None
    return None


@contextmanager
def renew_lease(directory: Movable) -> Iterator[None]:
    """Rewrite the heartbeat file of the staging `directory` for as long as the block runs."""
    stopped = Event()

    def write_heartbeats() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # check_lease reports a lease that was lost
                directory.child(_HEARTBEAT_FILE).write_text(create_token())

    thread = Thread(target=write_heartbeats, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def check_lease(target: Movable, token: str) -> None:
    if not get_staging_directory(target, token).child(_LEASE_FILE).exists():
        raise OutputError(f"The staging directory of {target} was removed while this job wrote it. Run the job again.")
