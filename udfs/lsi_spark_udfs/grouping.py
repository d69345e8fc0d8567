"""Bring each cluster's donors and the rows that it fills into one task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.donors.groups import DonorFiller, GroupFiller
from lsi_spark.numerics.arrays import Array, PerRow, blocks
from lsi_spark.numerics.rows import Rows
from lsi_spark.schema.cells import INTERNAL, CellFormat, plain
from lsi_spark.schema.fills import appended
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.tally import blank_rows, without_blank_rows
from lsi_spark_udfs.batching import Batches, at_least, joined, packed_rows, resized, runs, unpacked_rows
from lsi_spark_udfs.filling import BATCH_CELLS, Output, fill_batch

GROUP, RECEIVES, ENCODED, KEY, PATIENT, VALUES, DONOR_ID = (
    f"{INTERNAL}{name}" for name in ("group", "receives", "encoded", "key", "owner", "values", "donor")
)
ROUTED = [pa.field(GROUP, pa.int64()), pa.field(RECEIVES, pa.int8()), pa.field(ENCODED, pa.binary())]
DONORS = pa.schema([*ROUTED, (KEY, pa.int64()), (PATIENT, pa.int64()), (VALUES, pa.binary()), (DONOR_ID, pa.string())])
DONATIONS = [pa.field("column", pa.string()), pa.field("donor", pa.string()), pa.field("weight", pa.float64())]
# A group's donors come first, in canonical order, so its recipients can then stream through in bounded memory.
ORDER = (GROUP, RECEIVES, KEY, PATIENT)
RECORD_CELLS = 500_000  # of donors in one batch, as each cell comes with its encoded features
_SIGN = np.uint64(1 << 63)


class Group(NamedTuple):
    filler: GroupFiller
    donor_ids: pa.Array


Work = Callable[[Group, pa.RecordBatch, Array | None], Batches]  # on a batch of recipients and their encoded rows


def signed(keys: PerRow) -> Array:
    """int64 keys that sort as the uint64 ones do."""
    return (keys ^ _SIGN).view(np.int64)


def route_recipients(
    layout: Layout, cell_format: CellFormat, method: DonorFiller, batches: Batches
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, resized(BATCH_CELLS, batches)):
        rows = method.encode(layout.read(batch, cell_format).rows, as_recipients=True)
        yield _recipients(batch, rows, method.route(rows))


def route_donors(
    layout: Layout, cell_format: CellFormat, method: DonorFiller, ids: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, (without_blank_rows(batch, cell_format) for batch in resized(BATCH_CELLS, batches))):
        rows = method.encode(layout.read(batch, cell_format).rows, as_recipients=False)
        yield from _donors(batch, rows, *method.clusters.memberships(rows, method.route(rows)), ids)


def route_both(
    layout: Layout, cell_format: CellFormat, method: DonorFiller, names: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    """For a table that is its own donor table: each row is encoded once. `names` are both sides' columns."""
    for batch in filter(len, resized(BATCH_CELLS, batches)):
        rows = method.encode(layout.read(batch, cell_format).rows, as_recipients=True)
        routes, giving = method.route(rows), np.flatnonzero(~blank_rows(batch, cell_format))
        at, groups = method.clusters.memberships(rows[giving], routes[giving])
        recipients = _recipients(batch, rows, routes)
        # Spark hands over an instant in the session's zone, so the types are the batch's own and not the schema's.
        types = {field.name: field.type for field in (*recipients.schema, *DONORS)}
        for side in chain([recipients], _donors(batch, rows, giving[at], groups, ())):
            own = dict(zip(side.schema.names, side.columns, strict=True))
            arrays = [own[name] if name in own else pa.nulls(len(side), types[name]) for name in names]
            yield pa.RecordBatch.from_arrays(arrays, names=names)


def _recipients(batch: pa.RecordBatch, rows: Rows, routes: Array) -> pa.RecordBatch:
    """`routes` is (rows, 2)."""
    receives = np.ones(len(batch), np.int8)
    return appended(batch, {GROUP: pa.array(routes[:, 0]), RECEIVES: pa.array(receives), ENCODED: _encoded(rows)})


def _donors(batch: pa.RecordBatch, rows: Rows, at: Array, groups: Array, ids: Sequence[str]) -> Batches:
    """One record for each row `at` (records,) and group that it donates to. A row can give to many, so in parts."""
    parts = blocks(len(at), rows.values.shape[1], RECORD_CELLS)
    return (_donor_records(batch, rows, at[part], groups[part], ids) for part in parts)


def _donor_records(batch: pa.RecordBatch, rows: Rows, at: Array, groups: Array, ids: Sequence[str]) -> pa.RecordBatch:
    """A row's features travel as one binary cell."""
    keys, rows = signed(rows.keys[at]), rows[at]
    patients = signed(np.zeros(len(at), np.uint64) if rows.patients is None else rows.patients)
    names = [plain(batch.column(name)).take(at).cast(pa.string()) for name in ids] or [pa.nulls(len(at), pa.string())]
    routed = [pa.array(groups), pa.array(np.zeros(len(at), np.int8)), _encoded(rows)]
    own = [pa.array(keys), pa.array(patients), packed_rows(rows.values), pc.binary_join_element_wise(*names, "|")]
    return pa.RecordBatch.from_arrays([*routed, *own], schema=DONORS)


def _encoded(rows: Rows) -> pa.Array:
    return pa.nulls(len(rows), pa.binary()) if rows.encoded is None else packed_rows(rows.encoded)


def _decoded(batch: pa.RecordBatch) -> Array | None:
    cells = batch.column(ENCODED)
    return unpacked_rows(cells, len(cells[0].as_py()), np.uint8) if cells.null_count < len(cells) else None


def of_groups(groups: Sequence[int], batches: Batches) -> Iterator[pa.RecordBatch]:
    return (batch.filter(pc.is_in(batch.column(GROUP), pa.array(groups, pa.int64()))) for batch in batches)


def fill_groups(output: Output, method: DonorFiller, batches: Batches) -> Iterator[pa.RecordBatch]:
    return _by_group(output.layout, method, partial(_filled, output), batches)


def explain_groups(
    output: Output, method: DonorFiller, ids: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    """The recipient's ids and DONATIONS, once for each donor of each fill."""
    return _by_group(output.layout, method, partial(_explained, output, ids), batches)


def _filled(output: Output, group: Group, batch: pa.RecordBatch, encoded: Array | None) -> Batches:
    yield fill_batch(output, group.filler, batch, encoded)


def _explained(
    output: Output, ids: Sequence[str], group: Group, batch: pa.RecordBatch, encoded: Array | None
) -> Batches:
    reading = output.layout.read(batch, output.cell_format)
    wanted, _ = output.wanted(batch, reading)
    left = np.ones(wanted.shape)
    left[:, output.followed] -= output.series(batch)[1]
    for donations in group.filler.explain(replace(reading.rows, encoded=encoded)):
        weights = donations.weights * left[donations.rows, donations.column, None]
        row, rank = np.nonzero((weights > 0) & wanted[donations.rows, donations.column, None])
        column = pa.repeat(output.layout.columns[donations.column].name, len(row))
        parts = column, group.donor_ids.take(donations.donors[row, rank]), pa.array(weights[row, rank], pa.float64())
        recipients = batch.select(list(ids)).take(donations.rows[row])
        yield appended(recipients, {field.name: part for field, part in zip(DONATIONS, parts, strict=True)})


def _by_group(layout: Layout, method: DonorFiller, work: Work, batches: Batches) -> Iterator[pa.RecordBatch]:
    """A call for each group, so that one group's donors are let go before the next one's are prepared."""
    for _, pieces in groupby(runs(batches, GROUP, RECEIVES), lambda piece: piece.column(GROUP)[0].as_py()):
        yield from _in_group(layout, method, work, pieces)


def _in_group(layout: Layout, method: DonorFiller, work: Work, pieces: Batches) -> Iterator[pa.RecordBatch]:
    """The group's donors come before its recipients."""
    donors = pa.RecordBatch.from_pylist([], DONORS)
    for receives, side in groupby(pieces, lambda piece: piece.column(RECEIVES)[0].as_py()):
        if not receives:
            donors = _first_donors(side, method.clusters.most_donors)
            continue
        rows, donor_ids = _unpacked(layout, donors), donors.column(DONOR_ID)
        del donors
        group = Group(method.with_donors(rows), donor_ids)
        for batch in at_least(BATCH_CELLS, side):
            own = batch.select([name for name in batch.schema.names if name not in DONORS.names])
            yield from work(group, own, _decoded(batch))


def _first_donors(pieces: Batches, most: int) -> pa.RecordBatch:
    records: list[pa.RecordBatch] = []
    for piece in pieces:
        records.append(piece.select(DONORS.names))
        if sum(map(len, records)) >= most:
            break
    return joined(records).slice(0, most)


def _unpacked(layout: Layout, donors: pa.RecordBatch) -> Rows:
    values = unpacked_rows(donors.column(VALUES), len(layout.columns))
    patients = donors.column(PATIENT).to_numpy().view(np.uint64) ^ _SIGN if layout.patient else None
    return Rows(values, patients, _decoded(donors))
