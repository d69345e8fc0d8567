"""Long free text must neither exceed a message's size limit nor cost the sample its rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsi_spark
from lsi_spark.schema.cells import TYPED
from lsi_spark.schema.tally import ScanPlan
from lsi_spark_udfs import chunking, transport
from lsi_spark_udfs.scanning import merge_scans, scan_partition

BYTE_LIMIT = 200_000
ROW_COUNT = 3000


@pytest.fixture
def notes(monkeypatch):
    monkeypatch.setattr("lsi_spark.schema.reservoir.MAX_LONG_TEXT_BYTES", BYTE_LIMIT)
    rng = np.random.default_rng(0)
    word_counts = rng.integers(20, 400, ROW_COUNT)
    table = pd.DataFrame({"severity": word_counts + rng.normal(size=ROW_COUNT), "lab": rng.normal(size=ROW_COUNT)})
    table.loc[::7, "lab"] = np.nan
    table["note"] = [f"visit {index}" + " word" * count for index, count in enumerate(word_counts)]
    return table


def scan_in_partitions(table, partition_count, batch_rows):
    plan = ScanPlan(TYPED, {}, sample_rows=10_000, seed=0)
    partitions = (pa.Table.from_pandas(table[start::partition_count]) for start in range(partition_count))
    return merge_scans([scan_partition(plan, partition.to_batches(batch_rows)) for partition in partitions])


def test_the_sample_is_bounded_in_bytes_whatever_the_partitioning(notes):
    sample, weights = scan_in_partitions(notes, partition_count=1, batch_rows=ROW_COUNT).sampled
    assert BYTE_LIMIT < sample.nbytes < 1.2 * BYTE_LIMIT
    assert weights.sum() == pytest.approx(ROW_COUNT, rel=0.2)
    assert np.average(sample["severity"], weights=weights) == pytest.approx(notes.severity.mean(), rel=0.1)
    other_sample, other_weights = scan_in_partitions(notes, partition_count=7, batch_rows=50).sampled
    assert other_sample["note"].equals(sample["note"])
    np.testing.assert_array_equal(other_weights, weights)


def test_one_cell_over_the_limit_still_gives_a_sample(notes):
    oversized = notes[:3].assign(note=notes.note[:3] + "x" * BYTE_LIMIT)
    assert len(scan_in_partitions(oversized, partition_count=1, batch_rows=3).sampled[0]) == 1


def test_free_text_gives_the_fit_that_excluding_it_gives(notes):
    model = lsi_spark.fit(notes, method="linear")
    expected = lsi_spark.fit(notes, method="linear", exclude="note")
    assert model.summary.sample_rows == ROW_COUNT
    assert model.summary.columns[2].role == "carried"
    assert model.summary.columns[2].reason != "excluded"
    pd.testing.assert_frame_equal(model.transform(notes), expected.transform(notes))


def test_long_labels_are_imputed_in_full(notes):
    labels = np.where(notes.severity > 100, "high " * 100 + "risk", "low " * 100 + "risk")
    table = notes.assign(note=pd.Series(labels).mask(notes.index % 5 == 0))
    model = lsi_spark.fit(table, method="mode", categories="note")
    assert model.summary.sample_rows < ROW_COUNT
    assert set(model.transform(table).note) == set(labels)


def test_results_travel_in_bounded_chunks_in_any_order(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 100)
    results = [list(range(length)) for length in (0, 40, 1000)]
    chunks = [chunk for result in results for chunk in transport.summarized(list, result)]
    shuffled = [chunks[index] for index in np.random.default_rng(0).permutation(len(chunks))]
    merged = list(transport.merged(lambda partials: sorted(partials, key=len), shuffled))
    assert max(chunk.nbytes for chunk in chunks + merged) < 150
    assert transport.load_results(chunk["blob"][0].as_py() for chunk in merged) == [results]


def test_an_incomplete_message_is_never_dropped_silently(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 100)
    chunks = list(chunking.split_message(bytes(250)))
    with pytest.raises(AssertionError, match="missing"):
        list(chunking.join_messages(chunks[1:]))
