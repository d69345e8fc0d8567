"""Finds the file system that a path is on: the local disk, one of Hadoop's, or a Spark Connect server's."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lsi_spark.errors import InputError
from lsi_spark.io.places.place import LocalPlace, Movable, Place, is_hidden, literal

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_BLOCK_BYTES = 4 << 20
_ATOMIC_RENAME_SCHEMES = ("file", "hdfs", "webhdfs", "swebhdfs", "viewfs")


@dataclass(frozen=True)
class HadoopPlace(Movable):
    path: Any
    system: Any
    jvm: Any

    def __str__(self) -> str:
        return self.path.toString()

    def exists(self) -> bool:
        return self.system.exists(self.path)

    def child(self, name: str) -> HadoopPlace:
        return replace(self, path=self.jvm.org.apache.hadoop.fs.Path(f"{self.identity()}/{name}"))

    def parent(self) -> HadoopPlace:
        return replace(self, path=self.path.getParent())

    def ancestors(self) -> list[Place]:
        return [] if self.path.isRoot() else [self.parent(), *self.parent().ancestors()]

    def is_file(self) -> bool:
        return self.system.isFile(self.path)

    def version(self) -> object:
        status = self.system.getFileStatus(self.path)
        return status.getLen(), status.getModificationTime()

    def files(self) -> list[Place]:
        if self.is_file():
            return [self]
        found: list[Place] = []
        for status in self.system.listStatus(self.path):
            place = replace(self, path=status.getPath())
            # Some object stores still list a folder that a rename has emptied.
            if not is_hidden(place.name) and (status.isFile() or place.exists()):
                found += place.files() if status.isDirectory() else [place]
        return sorted(found, key=str)

    def matches(self) -> list[Place]:
        if self.exists():
            return [self]
        found = [replace(self, path=status.getPath()) for status in self.system.globStatus(self.path) or []]
        return sorted((place for place in found if not is_hidden(place.name)), key=str)

    def open(self, mode: str = "rb") -> IO[bytes]:
        if mode == "rb":
            return io.BufferedReader(_JavaStream(self.system.open(self.path), self.jvm), _BLOCK_BYTES)
        return io.BufferedWriter(_JavaStream(self.system.create(self.path), self.jvm), _BLOCK_BYTES)

    def make_folder(self) -> None:
        self.system.mkdirs(self.path)

    def move(self, target: Movable) -> None:
        if not self.system.rename(self.path, self.jvm.org.apache.hadoop.fs.Path(str(target))):
            raise OSError(0, "the file system refused to rename it")

    def list_names(self, prefix: str) -> list[str]:
        name_filter = self.jvm.org.apache.hadoop.fs.GlobFilter(f"{literal(prefix)}*")
        paths = [status.getPath() for status in self.system.listStatus(self.path, name_filter)]
        return [path.getName() for path in paths if self.system.exists(path)]

    def has_atomic_rename(self) -> bool:
        return self.path.toUri().getScheme() in _ATOMIC_RENAME_SCHEMES

    def delete(self) -> None:
        self.system.delete(self.path, True)


class _JavaStream(io.RawIOBase):
    def __init__(self, stream: Any, jvm: Any) -> None:
        self._stream, self._commons = stream, jvm.org.apache.commons.io

    def readable(self) -> bool:
        return True

    writable = readable

    def readinto(self, buffer: Any) -> int:
        block = self._commons.IOUtils.toByteArray(self._commons.input.BoundedInputStream(self._stream, len(buffer)))
        buffer[: len(block)] = block
        return len(block)

    def write(self, block: Any) -> int:
        self._stream.write(bytearray(block))
        return len(block)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


@dataclass(frozen=True)
class ServerPlace(Place):
    uri: str
    spark: SparkSession

    def __str__(self) -> str:
        return self.uri

    def exists(self) -> bool:
        from pyspark.errors import AnalysisException

        try:
            self.files()
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return False
            if "DELTA_INVALID_FORMAT" not in str(error):  # Databricks lists nothing that has a Delta log
                raise
        return True

    def child(self, name: str) -> ServerPlace:
        return replace(self, uri=f"{self.identity()}/{name}")

    def ancestors(self) -> list[Place]:
        parent = replace(self, uri=self.identity().rpartition("/")[0])
        return [parent, *parent.ancestors()] if "/" in parent.identity() else []

    def is_file(self) -> bool:
        return False  # only a listing of all that lies beneath could tell

    def files(self) -> list[Place]:
        listing = self.spark.read.load(self.uri, "binaryFile", recursiveFileLookup=True).select("path")
        return sorted((replace(self, uri=row.path) for row in listing.collect()), key=str)


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def delete_when_jvm_exits(folder: Place, spark: SparkSession | None) -> Callable[[], object]:
    """Hadoop does so once Spark has stopped its tasks. Returns the way to call it off."""
    if spark is None or is_connect(spark):
        return lambda: None
    jvm: Any = spark._jvm
    path = jvm.org.apache.hadoop.fs.Path(f"file:{folder.path}" if isinstance(folder, LocalPlace) else str(folder))
    system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    system.deleteOnExit(path)
    return lambda: system.cancelDeleteOnExit(path)


def locate(path: str, spark: SparkSession | None) -> Place:
    """A path with no scheme is on Spark's default file system; without a JVM, on this machine's."""
    path = os.path.expanduser(path)  # noqa: PTH111 (Path would collapse the slashes of a URI)
    if on_disk := re.match(r"file:(//(localhost)?(?=/))?", path):
        return LocalPlace(Path(path[on_disk.end() :]).resolve(), "file:")
    has_scheme = re.match(r"[a-zA-Z][\w+.-]+:/", path)
    if spark is not None and not is_connect(spark):
        jvm: Any = spark._jvm
        conf = spark._jsparkSession.sessionState().newHadoopConf()
        if has_scheme or jvm.org.apache.hadoop.fs.FileSystem.getDefaultUri(conf).getScheme() != "file":
            hadoop_path = jvm.org.apache.hadoop.fs.Path(path)
            system = hadoop_path.getFileSystem(conf)
            return HadoopPlace(system.makeQualified(hadoop_path), system, jvm)
    if not has_scheme:
        return LocalPlace(Path(path).resolve())
    if spark is None:
        raise InputError(f"{path} is not on this machine's disk, so it needs --engine spark.")
    return ServerPlace(path, spark)
