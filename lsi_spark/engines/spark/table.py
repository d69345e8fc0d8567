"""The Spark engine. It uses the DataFrame API alone, so it runs on Spark Connect, and it caches nothing.

Inside, columns have plain positional names: a dot, or two names that differ only by case, breaks Spark's Arrow paths.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

from lsi_spark.engines.spark import platform
from lsi_spark.engines.table import ROW_NUMBER, BatchFunction, Table
from lsi_spark.errors import InputError
from lsi_spark.io.failures import reported
from lsi_spark.io.parquet.task_reader import Splits
from lsi_spark.io.places.locating import is_connect
from lsi_spark.io.spark.cores import parallelism
from lsi_spark.io.spark.observing import observed
from lsi_spark.io.spark.types import arrow_field
from lsi_spark.numerics.arrays import Array, RowsByDimensions
from lsi_spark.schema.declared import spark_metadata
from lsi_spark.schema.names import unique_names
from lsi_spark_udfs import transport
from lsi_spark_udfs.batching import Batches
from lsi_spark_udfs.earlier_rows import EARLIER, without_earlier_rows

T = TypeVar("T")

MERGE_TASKS = 4
GROUPS_PER_TASK = 4
_BLOB = [StructField("blob", BinaryType())]
_BLOBS = StructType(_BLOB)


class SparkTable:
    engine = "spark"
    rows_in_memory = None

    def __init__(
        self,
        source: DataFrame,
        fields: Sequence[StructField],
        parent: "SparkTable | None" = None,
        steps: Sequence[BatchFunction] = (),
    ) -> None:
        # Maps in a row wait in `steps` and run as one, since each crossing into Python costs more than most of them.
        self._source, self._fields, self._steps = source, list(fields), tuple(steps)
        self.notes: list[str] = parent.notes if parent else []
        self.check_source: Callable[[], None] = parent.check_source if parent else lambda: None
        self._numbered_partitions: int = parent._numbered_partitions if parent else 0
        self._known_tasks: int | None = parent._known_tasks if parent and parent._source is source else None
        # A column keeps its Spark type, nullability and metadata through every step that keeps its name and type.
        self._originals: dict[str, StructField] = {f.name: f for f in fields} | (parent._originals if parent else {})

    @classmethod
    def of(cls, frame: DataFrame) -> "SparkTable":
        fields = frame.schema.fields
        named = zip(unique_names([field.name for field in fields]), fields, strict=True)
        return cls(frame.toDF(*_plain(len(fields))), [_renamed(field, name) for name, field in named])

    @classmethod
    def from_arrow(cls, spark: SparkSession, data: pa.Table) -> "SparkTable":
        """The rows travel as Arrow bytes, since Spark 3.5 takes no Arrow table and pandas would change their types."""
        declared, data = {f.name: spark_metadata(f) for f in data.schema}, transport.in_spark_types(data)
        chunks = spark.createDataFrame([(blob,) for blob in transport.to_blobs(data)], _BLOBS)
        fields = [StructField(f.name, from_arrow_type(f.type), True, declared[f.name]) for f in data.schema]
        return cls(chunks, fields, steps=[transport.from_blobs])

    def read_in_tasks(self, splits: Splits) -> "SparkTable":
        """The same columns, with rows that never pass through the JVM unless a later step needs it."""
        task_numbers = self.session.range(splits.tasks, numPartitions=splits.tasks)
        table = SparkTable(task_numbers, self._fields, steps=[partial(splits.read, self.schema)])
        table._known_tasks = splits.tasks
        return table

    @cached_property
    def _frame(self) -> DataFrame:
        if not self._steps:
            return self._source
        return self._source.mapInArrow(partial(transport.chained, self._steps), _positional(self._fields))

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(map(arrow_field, self._fields))

    @property
    def is_stream(self) -> bool:
        return self._source.isStreaming

    @property
    def session(self) -> SparkSession:
        return self._source.sparkSession

    def select(self, names: Sequence[str]) -> "SparkTable":
        if list(names) == self.schema.names:
            return self
        places = [self.schema.get_field_index(name) for name in names]
        fields = [self._fields[at] for at in places]
        if self._steps:
            return self._then(partial(transport.selected, names), fields)
        return SparkTable(self._frame.selectExpr(*(f"c{at} AS c{new}" for new, at in enumerate(places))), fields, self)

    def map(self, function: BatchFunction, schema: pa.Schema, nullable: bool = False) -> "SparkTable":
        fields = [self._spark_field(field) for field in schema]
        return self._then(function, [StructField(f.name, f.dataType) for f in fields] if nullable else fields)

    def map_groups(
        self, function: BatchFunction, schema: pa.Schema, order: Sequence[str], groups: int | None
    ) -> "SparkTable":
        keys = [self._column(name) for name in order]
        # An explicit count, or adaptive execution would merge tasks by their bytes and ignore their arithmetic.
        cores = parallelism(self.session)
        tasks = 2 * cores if groups is None else max(min(groups, 4 * cores), groups // GROUPS_PER_TASK)
        tasks = max(tasks, self._numbered_partitions) if groups is None else tasks
        grouped = self._frame.repartition(
            tasks, keys[0] if groups is None else platform.partition(f"{keys[0]} % {tasks}", tasks)
        ).sortWithinPartitions(*keys)
        return SparkTable(grouped, self._fields, self).map(function, schema)

    def union(self, other: Table) -> "SparkTable":
        assert isinstance(other, SparkTable)
        fields = self._fields + [field for field in other._fields if field.name not in self.schema.names]
        places = {field.name: at for at, field in enumerate(fields)}
        aligned = other._frame.toDF(*(f"c{places[field.name]}" for field in other._fields))
        return SparkTable(self._frame.unionByName(aligned, allowMissingColumns=True), fields, self)

    def gather(self, summarize: Callable[[Batches], T]) -> list[T]:
        return transport.load_results(row[0] for row in self._summarized(summarize).collect())

    def fold(self, summarize: Callable[[Batches], T], merge: Callable[[Sequence[T]], T]) -> T:
        """Partial results are merged on the executors, so the driver's share does not grow with the table."""
        if self.is_stream:
            raise InputError(
                "A stream cannot be fitted or profiled. Fit on a table, then call model.transform(stream)."
            )
        partials = self._summarized(summarize)
        if self._known_tasks is None or self._known_tasks > MERGE_TASKS:
            bundles = partials.select("c0", (F.spark_partition_id() % MERGE_TASKS).alias("bundle"))
            partials = bundles.repartition("bundle").mapInArrow(partial(transport.merged, merge), _BLOBS)
        with reported(InputError, "Spark could not read the table"):
            rows = partials.collect()
        return merge(transport.load_results(row[0] for row in rows) or [summarize([])])

    def numbered(self) -> "SparkTable":
        frame = self._frame.withColumn(f"c{len(self._fields)}", F.monotonically_increasing_id())
        numbered = SparkTable(frame, [*self._fields, StructField(ROW_NUMBER, LongType())], self)
        numbered._numbered_partitions = platform.partitions(self._source)
        return numbered

    def in_order(self) -> "SparkTable":
        """Each row returns to the partition that it came from. A plain sort would run the whole job twice."""
        number, count = self._column(ROW_NUMBER), self._numbered_partitions
        home = platform.partition(f"least(shiftright({number}, 33), {count - 1})", count)
        table = SparkTable(self._frame.repartition(count, home).sortWithinPartitions(number), self._fields, self)
        return table._without(ROW_NUMBER)

    def tallied(self, name: str, length: int, lazily: bool) -> tuple["SparkTable", Callable[[], list[int]]]:
        # Few rows have a list, but it can be long, and Spark would plan a sum for each of its places.
        lists = f"concat_ws(',', collect_list(array_join({self._column(name)}, ',')))"

        def summed(text: str | None) -> list[int]:
            return np.array(text.split(",") if text else [], np.int64).reshape(-1, length).sum(axis=0).tolist()

        if not lazily:
            return self._without(name), lambda: summed(self._frame.selectExpr(lists).collect()[0][0])
        if self._steps and not is_connect(self.session):
            counting, counter = platform.counter(self.session, name)  # an Observation copies every row again
            counted = self._then(counting, self._fields)
            return counted._without(name), lambda: [
                sum(part[at] for part in counter.value.values()) for at in range(length)
            ]
        watched, totals = observed(self._frame, [lists], empty="''")
        return SparkTable(watched, self._fields, self)._without(name), lambda: summed(totals()[0])

    def without_earlier_rows(self) -> "SparkTable":
        if self._steps:
            return self._then(without_earlier_rows, [field for field in self._fields if field.name != EARLIER])
        return SparkTable(self._source.where(f"{self._column(EARLIER)} IS NULL"), self._fields, self)._without(EARLIER)

    def kmeans(self, codes: RowsByDimensions, k: int, seed: int) -> Array:
        return platform.kmeans(self.session, codes, k, seed, self.notes)

    def check_workers(self) -> None:
        platform.check_workers(self.session)

    def collect(self) -> pa.Table:
        packed = self._then(transport.packed, _BLOB)._frame
        with reported(InputError, "Spark could not read the table"):
            return transport.unpacked([row[0] for row in packed.collect()], self.schema)

    def adopt(self, other: Table) -> Table:
        return other if isinstance(other, SparkTable) else SparkTable.from_arrow(self.session, other.collect())

    def unwrap(self) -> Any:
        return self._frame.toDF(*self.schema.names)

    def _summarized(self, summarize: Callable[[Batches], Any]) -> DataFrame:
        return self._then(partial(transport.summarized, summarize), _BLOB)._frame

    def _column(self, name: str) -> str:
        return f"c{self.schema.get_field_index(name)}"

    def _without(self, name: str) -> "SparkTable":
        return self.select([other for other in self.schema.names if other != name])

    def _then(self, function: BatchFunction, fields: Sequence[StructField]) -> "SparkTable":
        step = partial(transport.with_names, function, self.schema.names)
        return SparkTable(self._source, fields, self, (*self._steps, step))

    def _spark_field(self, field: pa.Field) -> StructField:
        original = self._originals.get(field.name)
        if original and arrow_field(original).type == field.type:
            return original
        return StructField(field.name, from_arrow_type(field.type))


def _plain(count: int) -> list[str]:
    return [f"c{at}" for at in range(count)]


def _renamed(field: StructField, name: str) -> StructField:
    return StructField(name, field.dataType, field.nullable, field.metadata)


def _positional(fields: Sequence[StructField]) -> StructType:
    return StructType([_renamed(field, name) for name, field in zip(_plain(len(fields)), fields, strict=True)])
