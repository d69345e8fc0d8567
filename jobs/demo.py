"""Fill a synthetic health-record table with the real job on local Spark, and compare the fills with the truth."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

from lsi_spark.synthetic import NEVER_MISSING, synthetic_records, with_gaps

ROWS = 20_000


def run_job(arguments: list[str | Path], log: Path) -> None:
    """spark-submit prints the job's lines on standard output, and the JVM's on standard error, which goes to `log`."""
    command: list[str | Path] = ["spark-submit", "--master", "local[*]", Path(__file__).with_name("impute.py")]
    progress = [] if sys.stdout.isatty() else ["--quiet"]
    with log.open("w") as jvm_lines:
        if subprocess.run([*command, *arguments, *progress], stderr=jvm_lines).returncode:
            sys.exit(f"The job failed. Spark's own lines are in {log}.")


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    truth = synthetic_records(ROWS)
    holed = with_gaps(truth)
    source, target, report = folder / "synthetic.parquet", folder / "filled", folder / "report.html"
    holed.to_parquet(source)
    print(f"Wrote {ROWS:,} synthetic records to {source}. None describes a real person.", flush=True)
    run_job(["--input", source, "--output", target, "--report", report, "--overwrite"], folder / "spark.log")

    filled, rows = pd.read_parquet(target), []
    for name in truth.columns.drop(list(NEVER_MISSING)):
        gaps = holed[name].isna()
        real, fills = truth[name][gaps], filled[name][gaps]
        if real.dtype.kind in "if":
            rows.append((name, "RMSE", *(((guess - real) ** 2).mean() ** 0.5 for guess in (fills, holed[name].mean()))))
        else:
            rows.append((name, "share wrong", *((real != guess).mean() for guess in (fills, holed[name].mode()[0]))))
    errors = pd.DataFrame(rows, columns=["column", "measure", "lsi", "mean or mode"])
    print("\nThe fills against the synthetic truth:\n" + errors.to_string(index=False, float_format="{:.3f}".format))
    print(
        f"\nOn average the error is {(errors['lsi'] / errors['mean or mode']).mean():.2f} of the mean's. See {report}."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
