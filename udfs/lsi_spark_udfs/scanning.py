"""Profile and sample a partition."""

from collections.abc import Sequence

import pyarrow as pa

from lsi_spark.schema import reservoir
from lsi_spark.schema.tally import Scan, ScanPlan, scan_batch
from lsi_spark_udfs.batching import Batches

MOST_WAITING = 32  # each holds a sketch of about a megabyte


def scan_partition(plan: ScanPlan, batches: Batches) -> Scan | None:
    scans: list[Scan] = []
    limits = None
    for batch in batches:
        scans.append(scan_batch(batch, plan, limits))
        row_count = sum(len(scan.kept.keys) for scan in scans)
        text_bytes = sum(scan.kept.long_text_bytes.sum() for scan in scans)
        exceeds_limits = row_count > 3 * plan.sample_rows or text_bytes > 2 * reservoir.MAX_LONG_TEXT_BYTES
        if exceeds_limits or len(scans) > MOST_WAITING:
            scans = [Scan.union(scans)]
            limits = scans[0].kept.limits
    return Scan.union(scans) if scans else None


def merge_scans(scans: Sequence[Scan | None]) -> Scan | None:
    found = [scan for scan in scans if scan is not None]
    return Scan.union(found) if len(found) > 1 else next(iter(found), None)


def empty_scan(plan: ScanPlan, schema: pa.Schema) -> Scan:
    return scan_batch(pa.RecordBatch.from_pylist([], schema), plan, None)
