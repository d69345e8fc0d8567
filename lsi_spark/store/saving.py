"""Save a model and its donor table, and find both again."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from lsi_spark import io
from lsi_spark.donors.groups import DonorFiller
from lsi_spark.engines.files import as_table, write_table
from lsi_spark.engines.local import LocalTable
from lsi_spark.engines.table import Table
from lsi_spark.errors import ModelError
from lsi_spark.io.places.locating import locate
from lsi_spark.pipeline.fit import fit_shareable
from lsi_spark.pipeline.fitted import Fitted, TrainingRows
from lsi_spark.schema.cells import CellFormat
from lsi_spark.settings import Settings
from lsi_spark.store.archive import packed, unpacked
from lsi_spark.store.fingerprint import fingerprint, matches


def check_destination(
    path: str, donors: str | bool | None, overwrite: bool, spark: Any, inputs: tuple[Any, ...] = ()
) -> None:
    io.check_output(inputs, path, overwrite, spark)
    if isinstance(donors, str):
        if io.is_delimited(donors):
            raise ModelError("The donor table must keep its types. Give a folder or table:NAME, not a CSV file.")
        io.check_output([*inputs, path], donors, overwrite, spark)


def save_model(fitted: Fitted, path: str, donors: str | bool | None, overwrite: bool, spark: Any) -> Fitted:
    """Return the model with its donors' path set. The donors are written first, so a saved model always has them."""
    rows = fitted.donors
    if rows and donors is not False and not isinstance(donors, str):
        raise ModelError(
            "This model fills from donors, which are patients' rows. Say where to keep them with donors=PATH "
            "(--donors PATH), or keep none with donors=False (--no-donors)."
        )
    spark = spark or getattr(rows and rows.table, "session", None) or io.running_session(path, donors)
    io.check_output([rows.path] if rows and rows.path else [], path, overwrite, spark)
    if not rows or not isinstance(donors, str):
        needs_refit = donors is False and not fitted.settings.shareable
        io.write_blob(packed(_shareable(fitted) if needs_refit else fitted, None), path, overwrite, spark)
        return fitted
    donor_path = _resolve_path(donors, spark)
    io.check_output([donor_path], path, True, spark)
    layout = fitted.imputer.own_layout
    if donor_path != rows.path or not io.exists(donor_path, spark):
        inputs = (rows.path,) if rows.path and rows.path != donor_path else ()
        check_destination(path, donor_path, overwrite, spark, inputs)
        _write_donors(rows.table, donor_path, overwrite, spark)
        # A second evaluation of a Spark DataFrame can give other rows, so the fingerprint reads the written table.
        written = replace(rows, table=_read_donors(donor_path, spark))
        rows = replace(rows, path=donor_path, fingerprint=fingerprint(written, layout))
    donor_record: dict[str, Any] = {
        "path": donor_path,
        "count": rows.count,
        "text": rows.cell_format.text,
        "decimal": rows.cell_format.decimal,
        "fingerprint": rows.fingerprint or fingerprint(rows, layout),
    }
    if not donor_record["fingerprint"]["marks"]:
        raise ModelError(f"The training table now has no rows, so donors={donors} is empty. Fit the model again.")
    io.write_blob(packed(fitted, donor_record), path, overwrite, spark)
    return replace(fitted, rows=rows)


def _shareable(fitted: Fitted) -> Fitted:
    fitted.without_donors()  # a method that needs them is refused before any work
    if fitted.rows is None:
        raise ModelError(
            "Saving with donors=False fits again, and this model no longer has its rows. Load it with its "
            "donors, or fit it again with shareable set. To save it as it is, leave out donors."
        )
    return fit_shareable(fitted)


def _write_donors(table: Table, path: str, overwrite: bool, spark: Any) -> None:
    if isinstance(table, LocalTable) and spark and io.needs_spark(path):
        from lsi_spark.engines.spark.table import SparkTable

        table = SparkTable.from_arrow(spark, table.collect())
    write_table(table, path, Settings(), overwrite)


def _read_donors(path: str, spark: Any) -> Table:
    spark = None if io.is_small_local(path, Settings(), spark) else spark or _get_active_session()
    return as_table(io.read(path, Settings(), spark, ordered=False))


def _get_active_session() -> Any:
    return io.running_session("table:")


def load_model(path: str, donors: str | bool | None, spark: Any) -> Fitted:
    """A `path` that the local disk lacks is read through the active session, as `save_model` may have written it."""
    if spark is None and (io.needs_spark(path) or io.is_missing_local(path)):
        spark = _get_active_session()
    return opened(io.read_blob(path, spark), path, donors, spark)


def model_id(data: bytes) -> str:
    """Of a saved model's bytes: the checksum that is stored with them."""
    return sha256(data).hexdigest()


def opened(data: bytes, path: str, donors: str | bool | None, spark: Any) -> Fitted:
    """The model whose bytes were read from `path`."""
    fitted, place = unpacked(data, path)
    if donors is False or not isinstance(fitted.imputer.filler, DonorFiller):
        return fitted.without_donors()
    where = _resolve_path(donors, spark) if isinstance(donors, str) else place["path"]
    spark = spark or io.running_session(where)
    if not io.exists(where, spark):
        raise ModelError(
            f"The donor table of {path} is not at {where}. Name its place with donors=PATH (--donors PATH)."
        )
    table = _read_donors(where, spark)
    cell_format = CellFormat(place["text"], place["decimal"])
    fitted.imputer.check_fits(table.schema, cell_format, as_donors=True)
    rows = TrainingRows(table, cell_format, table.rows_in_memory or place["count"], where)
    if "fingerprint" in place and not matches(place["fingerprint"], rows, fitted.imputer.own_layout):
        raise ModelError(
            f"The table at {where} has rows that the model at {path} was not fitted on, so it is not its donor table. "
            "Name the right one with donors=PATH (--donors PATH), or fit again."
        )
    return replace(fitted, rows=rows)


def _resolve_path(path: str, spark: Any) -> str:
    """Make `path` absolute. One without a scheme is on the default file system of `spark`, which may be HDFS."""
    if io.needs_spark(path) or path.startswith("file:"):
        return path
    with io.reported(ModelError, f"Cannot resolve donors={path}"):
        return str(locate(path, spark))
