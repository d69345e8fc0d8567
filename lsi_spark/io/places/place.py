"""What the readers and writers need of a path, and how the local disk provides it."""

from __future__ import annotations

import glob
import re
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from lsi_spark.errors import InputError


class Place(ABC):
    """`str(place)` is the path in full, as Spark takes it."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def child(self, name: str) -> Place: ...

    @abstractmethod
    def files(self) -> list[Place]:
        """This file, or the data files under this folder in name order."""

    @abstractmethod
    def ancestors(self) -> list[Place]:
        """The folders above, with links followed."""

    @abstractmethod
    def is_file(self) -> bool: ...

    def version(self) -> object:
        """Something that changes when the file is rewritten, where the file system tells."""
        return None

    def matches(self) -> list[Place]:
        """What exists at this path, which may be a glob."""
        return [self] if self.exists() else []

    def identity(self) -> str:
        """One spelling for all the ways of naming a place."""
        return str(self).rstrip("/")

    def open(self, mode: str = "rb") -> IO[bytes]:
        raise InputError(
            f"Over Spark Connect a CSV must be at a path that the client can open, such as a Volume; {self} is not."
        )

    @property
    def name(self) -> str:
        return str(self).rstrip("/").rpartition("/")[2]


class Movable(Place):
    """A place where an output can be staged and then swapped in."""

    @abstractmethod
    def parent(self) -> Movable: ...

    @abstractmethod
    def child(self, name: str) -> Movable: ...

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move(self, target: Movable) -> None: ...

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def list_names(self, prefix: str) -> list[str]:
        """Return the names in this directory that start with `prefix`, hidden ones included."""

    def has_atomic_rename(self) -> bool:
        """Whether a directory is renamed in one step. An object store copies it file by file."""
        return True

    def read_text(self) -> str:
        with self.open() as stream:
            return stream.read().decode(errors="replace")

    def write_text(self, text: str) -> None:
        self.parent().make_folder()
        with self.open("wb") as stream:
            stream.write(text.encode())


@dataclass(frozen=True)
class LocalPlace(Movable):
    path: Path
    scheme: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}{self.path}"

    def exists(self) -> bool:
        return self.path.exists()

    def child(self, name: str) -> LocalPlace:
        return replace(self, path=self.path / name)

    def parent(self) -> LocalPlace:
        return replace(self, path=self.path.parent)

    def ancestors(self) -> list[Place]:
        return [replace(self, path=folder) for folder in self.path.resolve().parents]

    def is_file(self) -> bool:
        return self.path.is_file()

    def version(self) -> object:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def files(self) -> list[Place]:
        if not self.path.is_dir():
            return [self]
        inside = [self.child(entry.name) for entry in self.path.iterdir() if not is_hidden(entry.name)]
        return sorted((file for place in inside for file in place.files()), key=str)

    def matches(self) -> list[Place]:
        if self.exists():
            return [self]
        found = [path for pattern in _without_braces(str(self.path)) for path in glob.glob(pattern)]  # noqa: PTH207
        return [replace(self, path=Path(path)) for path in sorted(set(found)) if not is_hidden(Path(path).name)]

    def identity(self) -> str:
        return str(self.path.resolve()).rstrip("/")

    def open(self, mode: str = "rb") -> IO[bytes]:
        return self.path.open(mode)

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def move(self, target: Movable) -> None:
        self.path.replace(target.identity())

    def list_names(self, prefix: str) -> list[str]:
        return [entry.name for entry in self.path.iterdir() if entry.name.startswith(prefix)]

    def delete(self) -> None:
        self.path.unlink() if self.is_file() else shutil.rmtree(self.path, ignore_errors=True)


def literal(path: object) -> str:
    """A path that Spark's readers will not take for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", str(path))


def relative(file: Place, folder: Place) -> str:
    return str(file).removeprefix(f"{folder}/")


def is_hidden(name: str) -> bool:
    """Spark's rule for the files in a folder that are not data."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _without_braces(pattern: str) -> list[str]:
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [plain for choice in braces[1].split(",") for plain in _without_braces(before + choice + after)]
