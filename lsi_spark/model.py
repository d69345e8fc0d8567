"""A fitted model, as users hold it."""

from dataclasses import replace
from typing import Any

from lsi_spark.diagnostics.report.fit_page import fit_page
from lsi_spark.engines.frames import Frame, wrap
from lsi_spark.engines.local import LocalTable
from lsi_spark.errors import ModelError
from lsi_spark.pipeline.fill import FETCHED_CELLS, Result, explain_table, fill_table
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.schema.cells import TYPED
from lsi_spark.store.saving import save_model
from lsi_spark.summary import Summary


class Model:
    """Fills rows from what it was fitted on, and never learns from them. Get one from `fit` or `load`."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the donors themselves, since a Spark DataFrame cannot leave its session."""
        donors = self.fitted.donors
        if donors is None or donors.table.rows_in_memory is not None:
            return self.__dict__
        if donors.count * len(donors.table.schema) > FETCHED_CELLS:
            raise ModelError("This model's donors are too many to pickle. Use model.save(path, donors=PATH).")
        return {"fitted": replace(self.fitted, rows=replace(donors, table=LocalTable(donors.table.collect())))}

    @property
    def summary(self) -> Summary:
        """The fit: each column's role, gaps and held-out error."""
        return self.fitted.summary

    def transform(self, df: Any) -> Any:
        """Fill a pandas DataFrame, or a Spark one (lazily, streams included). The same kind comes back."""
        return fill_frame(self.fitted, wrap(df, self.fitted.imputer.layout)).data

    def run(self, df: Any) -> Result:
        """As `transform`, but returns `.data` and `.summary()`, with counts of the fills and any drift."""
        return fill_frame(self.fitted, wrap(df, self.fitted.imputer.layout), compares=True)

    def explain(self, df: Any) -> Any:
        """A table of the recipient's id, `column`, `donor` (its id) and `weight`, for each donor of each fill."""
        frame = wrap(df, self.fitted.imputer.layout)
        return frame.as_new(explain_table(self.fitted, frame.table, TYPED))

    def save(self, path: Any, donors: Any = None, overwrite: bool = False, spark: Any = None) -> None:
        """Write the model to a folder or `table:NAME`.

        Donors are patients' rows, so say where they go: `donors=PATH`, or `donors=False` to keep none. In that case
        the model is first fitted again as `shareable`, unless it was fitted so. `spark` is the session for a path
        that only Spark can reach, where the active one will not do.
        """
        place = donors if donors in (None, False, True) else str(donors)
        self.fitted = save_model(self.fitted, str(path), place, overwrite, spark)

    def report(self, path: Any = None, summary: Summary | None = None) -> Any:
        """One offline HTML page, which a notebook displays. It is also written to `path`, if given.

        Pass the `summary` of a `run` to show its counts too.
        """

        return fit_page(self.fitted, summary or self.summary).saved(path)


def fill_frame(fitted: Fitted, frame: Frame, itself: bool = False, compares: bool = False) -> Result:
    result, imputer = fill_table(fitted, frame.table, TYPED, itself=itself, compares=compares), fitted.imputer
    placeholder_columns = (replace(column, target=True) for column in imputer.placeholder_columns)
    written = replace(imputer.layout, columns=(*imputer.layout.columns, *placeholder_columns))
    return replace(result, data=frame.restore(result.data, written, len(imputer.drawers) or 1))


def enable_placeholders(model: Model) -> Model:
    """Return a model that writes a placeholder where `model` leaves a null, as the next stage of a pipeline needs."""
    return Model(replace(model.fitted, imputer=replace(model.fitted.imputer, writes_placeholders=True)))
