"""The steps that bring all of a patient's rows together."""

from functools import partial

import numpy as np
import pyarrow as pa

from lsi_spark.engines.table import Table, schema_with
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.timeline import Timeline
from lsi_spark.schema.cells import CellFormat
from lsi_spark.schema.history import History
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.tally import without_blank_rows
from lsi_spark_udfs import patients
from lsi_spark_udfs.filling import KNOWN, SERIES, Output
from lsi_spark_udfs.unifying import unify_static


def with_history(
    table: Table, history: History, cell_format: CellFormat, series: patients.SeriesEstimates | None = None
) -> Table:
    """Keyed by patient, and with what the patient's other rows say of each row. One shuffle."""
    table = table.map(partial(patients.add_keys, history, cell_format), schema_with(table, patients.KEYS))
    packed = [pa.field(name, pa.binary()) for name, part in ((KNOWN, history.static), (SERIES, series)) if part]
    added = [*history.fields(), *packed]
    adding = partial(patients.add_history, history, series, cell_format)
    return table.map_groups(adding, schema_with(table, added), patients.ORDER, None)


def whole_patients(
    table: Table, layout: Layout, cell_format: CellFormat, history: History, share: float, seed: int
) -> tuple[Sample, Timeline]:
    """About that share of the patients of a table that has its history, in order of patient and time. One pass."""
    table = table.select([*layout.names, *filter(None, [layout.patient]), *patients.ORDER])
    data = table.map(partial(patients.some_patients, share, seed), table.schema).collect()
    data = without_blank_rows(data, cell_format).sort_by([(name, "ascending") for name in patients.ORDER])
    rows, units = layout.read(data, cell_format).rows, data[patients.PATIENT_KEY].to_numpy().view(np.uint64)
    sample = Sample(rows.values, rows.patients, weights=np.ones(len(rows)), units=units)
    return sample, patients.timeline_of(data, history.look_ahead)


def with_static_unified(table: Table, history: History, output: Output, has_draws: bool) -> Table:
    unifying = partial(unify_static, history, output, has_draws)
    return table.map_groups(unifying, table.schema, [patients.PATIENT_KEY], None)
