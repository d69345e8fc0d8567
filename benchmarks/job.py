"""Time the job on any table, with its peak memory and the plan that it took.

python benchmarks/job.py TABLE.parquet [the job's other flags]
"""

import json
import sys
import tempfile
from pathlib import Path

from timing import JOB, SPARK_SUBMIT, whole_process


def main(source: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output, summary_path = Path(scratch, "out"), Path(scratch, "summary.json")
        job = [JOB, "--input", source, "--output", output, "--summary", summary_path, *flags]
        run, summary = whole_process(*SPARK_SUBMIT, *job), json.loads(summary_path.read_text())
    print(source, f"{run.seconds:.0f} s", run.stages, run.peak_megabytes)
    print({key: value for key, value in summary.items() if key not in ("columns", "rules", "settings")}, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
