"""A user's DataFrame as an engine's table, and the filled table as the same kind of DataFrame."""

import sys
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.errors import InputError
from lsi_spark.numerics.threads import in_parallel
from lsi_spark.schema.cells import kind_of, plain
from lsi_spark.schema.declared import Declared
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.names import unique_names
from lsi_spark_udfs.drawing import DRAW

PARALLEL_CELLS = 1_000_000


class Frame(Protocol):
    table: Table

    def restore(self, filled: Table, layout: Layout, copies: int) -> Any: ...

    def as_new(self, table: Table) -> Any: ...


def wrap(df: Any, fitted: Layout | None = None) -> Frame:
    if isinstance(df, pd.DataFrame):
        return PandasFrame(df, fitted)
    if "pyspark" in sys.modules and hasattr(df, "mapInArrow"):
        return SparkFrame(df)
    raise InputError(f"Expected a Spark or pandas DataFrame, not {type(df).__name__}.")


class SparkFrame:
    def __init__(self, df: Any) -> None:
        from lsi_spark.engines.spark.table import SparkTable

        self._names = df.columns
        self.table: Table = SparkTable.of(df)

    def restore(self, filled: Table, layout: Layout, copies: int) -> Any:
        names = filled.schema.names
        typed = [*self._names, *names[len(self._names) :]]
        return filled.unwrap() if typed == names else filled.unwrap().toDF(*typed)

    def as_new(self, table: Table) -> Any:
        return table.unwrap()


class PandasFrame:
    """Only the gaps are written back, so the index, the dtypes and every other cell stay as they were."""

    def __init__(self, df: pd.DataFrame, fitted: Layout | None) -> None:
        self._series, self._df = [series for _, series in df.items()], df
        names, kinds = unique_names(list(df.columns)), {c.name: c.kind for c in fitted.columns} if fitted else {}
        arrays = self._each(lambda at: _to_arrow(self._series[at], kinds.get(names[at])))
        declared = map(_get_declared, self._series)
        fields = map(Declared.field, declared, names, (array.type for array in arrays))
        self.table: Table = LocalTable(pa.table(arrays, pa.schema(fields)))

    def restore(self, filled: Table, layout: Layout, copies: int) -> pd.DataFrame:
        data, df, given = filled.collect(), self._df, self.table.collect()
        rows = np.tile(np.arange(len(df)), copies) if copies > 1 else slice(None)
        data = data.sort_by(DRAW) if copies > 1 else data
        targets = {column.name for column in layout.columns if column.target}

        def column(at: int) -> Any:
            series = self._series[at].iloc[rows]
            if given.schema.names[at] not in targets:
                return series.array.copy()
            return _written_back(
                series, pa.chunked_array(given.column(at).chunks * copies, given.column(at).type), data.column(at)
            )

        added = data.schema.names[df.shape[1] :]
        arrays = [*self._each(column), *(data[name].to_numpy() for name in added)]
        index = df.index[rows]
        result = pd.DataFrame({at: pd.Series(a, dtype=a.dtype, copy=False) for at, a in enumerate(arrays)}, copy=False)
        result.index, result.attrs = index, dict(df.attrs)
        result.columns = df.columns.append(pd.Index(added)) if added else df.columns
        return result

    def as_new(self, table: Table) -> pd.DataFrame:
        return table.collect().to_pandas()

    def _each(self, work: Any) -> list[Any]:
        return in_parallel(work, range(self._df.shape[1]), worthwhile=self._df.size > PARALLEL_CELLS)


def _get_declared(series: pd.Series) -> Declared:
    if series.dtype != "category":
        return Declared()
    levels = series.cat.categories if series.cat.ordered else ()
    return Declared(category=True, ordered_levels=tuple(str(level).strip() for level in levels))


def _to_arrow(series: pd.Series, fitted_kind: str | None) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype == np.float64 and fitted_kind in (None, "float", "integer"):
        return pa.array(series.to_numpy())
    # pandas gives a column of nothing but gaps whichever type it likes.
    if fitted_kind and series.isna().all():
        return pa.nulls(len(series))
    try:
        array = plain(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return pa.nulls(len(series), pa.binary())
    # A categorical's numbers are labels, and must not be averaged.
    return (
        array.cast(pa.string()) if series.dtype == "category" and kind_of(array.type) in ("integer", "float") else array
    )


def _written_back(series: pd.Series, before: pa.ChunkedArray, after: pa.ChunkedArray) -> Any:
    if series.dtype == np.float64 and after.type == pa.float64():
        return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in after.chunks] or [np.zeros(0)])
    before = before.cast(after.type)
    changed = np.flatnonzero(_differs(before, after))
    if not len(changed):
        return series.array.copy()
    fills = after.take(changed).to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        fills = (
            fills.astype(series.cat.categories.dtype)
            if len(series.cat.categories) and series.cat.categories.dtype.kind in "iuf"
            else fills
        )
        series = series.cat.add_categories(pd.Index(fills.unique()).difference(series.cat.categories))
    elif isinstance(series.dtype, pd.SparseDtype):
        return pd.array(after.to_numpy(), series.dtype)
    elif series.isna().all() and _holds_numbers(series.dtype) != (kind_of(after.type) in ("integer", "float")):
        series = series.astype(object)
    values = series.array.copy()
    values[changed] = fills.astype(series.dtype).array
    return values


def _holds_numbers(dtype: Any) -> bool:
    return pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_bool_dtype(dtype)


def _differs(before: pa.ChunkedArray, after: pa.ChunkedArray) -> Any:
    return pc.and_(
        pc.not_equal(before, after).fill_null(True), pc.invert(pc.is_null(after, nan_is_null=True))
    ).to_numpy()
