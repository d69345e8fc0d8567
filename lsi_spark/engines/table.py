"""The interface that both engines offer. Everything above it is written once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from lsi_spark.numerics.arrays import Array, RowsByDimensions
from lsi_spark.schema.cells import INTERNAL
from lsi_spark_udfs.batching import Batches

T = TypeVar("T")
BatchFunction = Callable[[Batches], Iterator[pa.RecordBatch]]

ROW_NUMBER = f"{INTERNAL}row"


class Table(Protocol):
    """Functions that are passed in must pickle, and may be given their batches in any number of calls."""

    notes: list[str]
    """What the engine had to use in place of something that the platform lacks."""

    @property
    def check_source(self) -> Callable[[], None]:
        """Raises InputError if files that the table reads again at each pass have changed."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def engine(self) -> str: ...

    @property
    def is_stream(self) -> bool: ...

    @property
    def rows_in_memory(self) -> int | None:
        """How many rows it has, if they are in this process."""

    def select(self, names: Sequence[str]) -> "Table": ...

    def map(self, function: BatchFunction, schema: pa.Schema, nullable: bool = False) -> "Table":
        """Keeps the rows' order. With `nullable`, a column that never had a null may have one until the next step."""

    def map_groups(
        self, function: BatchFunction, schema: pa.Schema, order: Sequence[str], groups: int | None
    ) -> "Table":
        """Rows that share the first column of `order` reach one call, sorted by `order`. One shuffle.

        `groups` is their count, where that column numbers them from 0.
        """

    def union(self, other: "Table") -> "Table":
        """By name. A column that one side lacks is null there."""

    def gather(self, summarize: Callable[[Batches], T]) -> list[T]:
        """One pass, with a result for each task that has rows, in their order."""

    def fold(self, summarize: Callable[[Batches], T], merge: Callable[[Sequence[T]], T]) -> T:
        """One pass. `summarize` must accept no batches at all."""

    def numbered(self) -> "Table":
        """With a ROW_NUMBER column that rises in the rows' order."""

    def in_order(self) -> "Table":
        """Back in the order that `numbered` saw, without that column."""

    def tallied(self, name: str, length: int, lazily: bool) -> tuple["Table", Callable[[], list[int]]]:
        """Without a column of integer lists, and a way to get their sum.

        With `lazily`, the caller promises to evaluate the table first, and the sum costs no pass of its own.
        """

    def kmeans(self, codes: RowsByDimensions, k: int, seed: int) -> Array: ...

    def check_workers(self) -> None:
        """Raise PlatformError if the workers could not run this package."""

    def collect(self) -> pa.Table: ...

    def adopt(self, other: "Table") -> "Table":
        """The other table, on this one's engine."""

    def unwrap(self) -> Any:
        """The pyarrow Table or Spark DataFrame."""


def schema_with(table: Table, fields: Sequence[pa.Field]) -> pa.Schema:
    return pa.schema([*table.schema, *fields])
