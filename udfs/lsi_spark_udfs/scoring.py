"""Hide known cells, carry their truth beside the row, and score the fills."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.amputation import Amputer
from lsi_spark.numerics.arrays import PerColumn
from lsi_spark.numerics.rows import split_by
from lsi_spark.numerics.scores import Sums, add_up
from lsi_spark.schema.cells import TYPED, CellFormat, Cells, plain
from lsi_spark.schema.fills import appended, as_stored
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.times import read_times
from lsi_spark_udfs.batching import Batches, packed_rows, unpacked_rows

TRUTH = pa.field("__truth_of_hidden_cells", pa.binary())
Scores = dict[int, Sums]  # by group, where -1 is that of any other rows


@dataclass(frozen=True)
class Exam:
    layout: Layout
    cell_format: CellFormat
    amputer: Amputer
    time: str | None  # where the amputer needs it
    by: str | None
    groups: tuple[str, ...]  # levels of that column


def hide_batches(exam: Exam, seed: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = exam.layout.read(batch, exam.cell_format).rows
        hidden = exam.amputer.hide(rows, seed, read_times(batch, exam.time, exam.cell_format))
        arrays = {
            name: as_stored(pc.if_else(pa.array(cells), None, plain(batch.column(name))), batch.column(name).type)
            for name, cells in zip(exam.layout.names, hidden.T, strict=True)
        }
        group = Cells(batch.column(exam.by) if exam.by else pa.nulls(len(batch)), exam.cell_format).level_codes(
            exam.groups
        )
        yield appended(
            batch,
            arrays | {TRUTH.name: packed_rows(np.column_stack([rows.values, hidden, np.nan_to_num(group, nan=-1)]))},
        )


def score_batches(
    exam: Exam, hidden_means: PerColumn, nearest: tuple[Layout, list[int]] | None, batches: Batches
) -> Scores:
    """With `nearest`, the fills of those columns are what that layout reads."""
    layout, total = exam.layout, Scores()
    for batch in filter(len, batches):
        filled, width = layout.read(batch, exam.cell_format).rows.values, len(layout.columns)
        if nearest:
            own, carried = filled[:, nearest[1]], nearest[0].read(batch, TYPED).rows.values
            filled[:, nearest[1]] = np.where(own == own, own, carried)
        answers = unpacked_rows(batch.column(TRUTH.name), 2 * width + 1)
        scores = {
            group: add_up(answers[at, :width], filled[at], answers[at, width:-1] > 0, layout.shape, hidden_means)
            for group, at in split_by(answers[:, -1].astype(np.int64)).items()
        }
        total = merge_scores([total, scores])
    return total


def merge_scores(parts: Sequence[Scores]) -> Scores:
    groups = sorted({group for part in parts for group in part})
    return {group: Sums.total([part[group] for part in parts if group in part]) for group in groups}
