"""The staged rename: an output is written in a hidden directory beside its path, and committed by renaming.

A commit only renames, so `_roll_back` can undo one that stopped: at once after an error, or in the next run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lsi_spark.errors import OutputError
from lsi_spark.io.formats import format_of
from lsi_spark.io.places import leases
from lsi_spark.io.places.locating import delete_when_jvm_exits
from lsi_spark.io.places.place import LocalPlace, Movable, Place, relative
from lsi_spark.io.places.termination import sigterm_postponed, unwinding_on_sigterm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# While files move, this file in the output holds the writer's token. Deleting it is the commit point.
MARKER = "_unfinished"
# Other tools skip MARKER. So each directory that changes also gets a file that they take for data, and cannot read.
GUARD_PREFIX = "UNFINISHED-"
_GUARD_TEXT = "lsi-spark is changing this directory, or was killed. Wait for the job, or run it again.\n"


@dataclass(frozen=True)
class Staging:
    target: Movable
    token: str
    cancel_deletion: Callable[[], object]

    def get_path(self, name: str) -> Movable:
        """Return a path in the staging directory. The whole new output is at `new`."""
        return leases.get_staging_directory(self.target, self.token).child(name)

    def replace_target(self) -> None:
        """Commit `new` as the whole output."""
        new = self.get_path("new")
        exists = self.target.exists()
        if not self.target.has_atomic_rename():
            if exists and self.target.is_file() != new.is_file():
                raise OutputError(f"An object store cannot swap a file and a directory. Delete {self.target} first.")
            if not new.is_file():
                self.change_files([new], self.target.files() if exists else [])
                return
        with self._commit():
            is_one_rename = isinstance(new, LocalPlace) and new.is_file() and self.target.is_file()
            if exists and not is_one_rename:
                self.target.move(self.get_path("replaced"))
            new.move(self.target)

    def change_files(self, batches: Sequence[Movable], removed_files: Sequence[Place]) -> None:
        """Commit the data files under `batches` into the output directory, and take `removed_files` out of it."""
        removed_paths = [relative(file, self.target) for file in removed_files]
        moves = [(self.target.child(path), self.get_path(f"old/{path}")) for path in removed_paths]
        changed_files = [source for source, _ in moves]
        for batch in batches:
            for file in batch.files():
                path = relative(file, batch)
                name = f"part-{self.token}-{batch.name}-{file.name.removeprefix('part-')}"
                changed_files.append(self.target.child(path.removesuffix(file.name) + name))
                moves.append((batch.child(path), changed_files[-1]))
        guards = self._get_guards(changed_files) if len(moves) > 1 else []
        success = batches[0].child("_SUCCESS")
        if moves and success.exists() and not self.target.child(success.name).exists():
            moves.append((success, self.target.child(success.name)))
        marker = self.target.child(MARKER)
        with self._commit():
            self.get_path("marker").write_text(self.token)
            marker.delete()
            _move_file(self.get_path("marker"), marker)
            for guard in guards:
                guard.write_text(_GUARD_TEXT)
            for source, destination in moves:
                _move_file(source, destination)
            for guard in guards:
                guard.delete()
            marker.delete()

    def _get_guards(self, changed_files: Sequence[Movable]) -> list[Movable]:
        format_name = format_of(changed_files[0].name) or "parquet"
        # Spark reads malformed JSON as a row of nulls, but fails on malformed gzip.
        name = f"{GUARD_PREFIX}{self.token}.{'json.gz' if format_name == 'json' else format_name}"
        directories = {str(file.parent()): file.parent() for file in changed_files}
        return [directory.child(name) for directory in directories.values()]

    @contextmanager
    def _commit(self) -> Iterator[None]:
        leases.check_lease(self.target, self.token)
        self.cancel_deletion()  # the staging directory is about to hold earlier files
        with sigterm_postponed():
            yield


@contextmanager
def stage_output(target: Movable, spark: SparkSession | None = None) -> Iterator[Staging]:
    """Become the only writer of `target`, after undoing and deleting whatever killed writers left."""
    token = leases.create_token()
    directory = leases.get_staging_directory(target, token)
    with unwinding_on_sigterm():
        is_consistent = True
        try:
            expired_tokens = leases.acquire_lease(target, token)
            with leases.renew_lease(directory):
                for expired_token in expired_tokens:
                    _roll_back(target, expired_token)
                    leases.get_staging_directory(target, expired_token).delete()
                try:
                    # The JVM may be the process that is signalled, and its tasks can outlive Python's cleanup.
                    yield Staging(target, token, delete_when_jvm_exits(directory, spark))
                except BaseException:
                    is_consistent = False  # if the rollback fails too, the next run needs the staging directory
                    with sigterm_postponed():
                        _roll_back(target, token)
                        is_consistent = True
                    raise
        finally:
            # A failure to clean up must not fail a job that has committed. The next run deletes what is left.
            with sigterm_postponed(), suppress(Exception):
                if is_consistent:
                    directory.delete()


def _roll_back(target: Movable, token: str) -> None:
    """Undo the commit of `token` if it did not finish. This can itself be interrupted and repeated."""
    directory = leases.get_staging_directory(target, token)
    if not target.exists():
        if directory.child("replaced").exists() and directory.child("new").exists():
            directory.child("replaced").move(target)
        return
    marker = target.child(MARKER)
    if target.is_file() or not marker.exists() or marker.read_text() != token:
        return
    old = directory.child("old")
    for path in [relative(file, old) for file in old.files()] if old.exists() else []:
        if not target.child(path).exists():  # an object store copies, and then deletes
            _move_file(old.child(path), target.child(path))
    added_files = [file for file in target.files() if token in file.name]
    for file in sorted(added_files, key=lambda file: file.name.startswith(GUARD_PREFIX)):
        target.child(relative(file, target)).delete()
    marker.delete()


def _move_file(file: Movable, target: Movable) -> None:
    target.parent().make_folder()
    file.move(target)


def is_half_changed(directory: Place, files: Sequence[Place]) -> bool:
    is_marked = isinstance(directory, Movable) and directory.child(MARKER).exists()
    return is_marked or any(file.name.startswith(GUARD_PREFIX) for file in files)


def check_all_arrived(output: object, written: int, visible: int, unit: str = "rows") -> None:
    """Spark commits whatever the driver can see, and calls that a success."""
    if visible != written:
        raise OutputError(
            f"Spark wrote {written:,} {unit} for {output}, but {visible:,} can be seen from here. Use a path that all "
            "machines share, and delete what the executors left on their own disks."
        )


def check_visible(folder: Movable) -> Movable:
    """A Spark Connect server may have written to a disk of its own."""
    if not folder.exists():
        raise OutputError(f"Spark wrote {folder} on a disk that this machine cannot see. Use a shared path or a table.")
    return folder
