"""Race lsi-spark against its rivals, side by side: python benchmarks/speed.py DATA [RACE ...] [--plot FILE.png]

DATA holds the tables of tables.py. Spark races time whole processes, with the same Spark settings on both sides.
Each race prints its runs and then its targets. The exit status is 1 if any target is missed.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tables import table
from timing import COMMAND, Run, in_memory, on_spark, whole_process

from lsi_spark.synthetic import synthetic_records, with_gaps

LOST_BY = 20
SLOW_PEERS = ("knn-imputer", "faiss-imputer", "miceforest", "datafiller")
MILLION = 1_000_000
Targets = Iterator[tuple[str, float, float]]  # what is measured, its value, and the most that it may be


class Track:
    """Runs each entrant once, however many races it is in."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.runs: dict[tuple[str, str, int, int], Run] = {}

    def spark(self, name: str, rows: int, columns: int = 100) -> Run:
        return self._once(("spark", name, rows, columns), lambda source: on_spark(source, name))

    def pandas(self, name: str, rows: int, limit: float | None = None) -> Run:
        return self._once(("pandas", name, rows, 100), lambda source: in_memory(source, name, limit))

    def _once(self, key: tuple[str, str, int, int], measure: Callable[[Path], Run]) -> Run:
        if key not in self.runs:
            run = self.runs[key] = measure(table(self._folder, *key[2:]))
            print(*key, f"{run.seconds:.1f} s, error {run.error:.3f}", run.stages, run.peak_megabytes, flush=True)
        return self.runs[key]


def against(rival_name: str, ours: Run, rival: Run, time: float, error: float) -> Targets:
    yield f"time over {rival_name}", ours.seconds / rival.seconds, time
    yield f"error over {rival_name}", ours.error / rival.error, error


def small_file(track: Track) -> Targets:
    with tempfile.TemporaryDirectory() as scratch:
        with_gaps(synthetic_records(1000)).to_csv(source := Path(scratch, "in.csv"), index=False)
        yield "seconds", whole_process(COMMAND, "impute", "--input", source, "--output", f"{scratch}/o.csv").seconds, 8
        yield "seconds for --help", whole_process(COMMAND, "--help").seconds, 0.3


def pandas_100k(track: Track) -> Targets:
    ours, fast, rival = (track.pandas(name, 100_000) for name in ("lsi-default", "lsi-fast", "iterative-sampled"))
    yield from against("IterativeImputer's", ours, rival, 1, 0.83)
    yield from against("IterativeImputer's, with effort fast", fast, rival, 1 / 2, 1)


def pandas_1m(track: Track) -> Targets:
    ours, rival = (track.pandas(name, MILLION) for name in ("lsi-default", "iterative-sampled"))
    yield from against("IterativeImputer's", ours, rival, 1 / 3, 0.83)


def spark_1m(track: Track) -> Targets:
    ours = track.spark("lsi", MILLION)
    yield from against("the mean's", ours, track.spark("mean", MILLION), 1.5, 0.52)
    yield from against("IterativeImputer's", ours, track.spark("iterative", MILLION), 1, 0.83)


def spark_wide(track: Track) -> Targets:
    yield from against("the mean's", track.spark("lsi", 50_000, 2000), track.spark("mean", 50_000, 2000), 1, 1)


def spark_10m(track: Track, name: str = "lsi", columns: int = 100) -> Targets:
    small, large = (track.spark(name, rows, columns) for rows in (MILLION, 10 * MILLION))
    yield "time over that of a million rows", large.seconds / small.seconds, 10
    growth = large.peak_megabytes["driver"] / small.peak_megabytes["driver"]
    yield "driver's Python memory over that of a million rows, with a tenth for noise", growth, 1.1
    yield "largest Python worker, MB", large.peak_megabytes["worker"], 1000


def spark_donors(track: Track) -> Targets:
    yield from spark_10m(track, "lsi-donors", 12)


def slow_peers(track: Track) -> Targets:
    ours = track.pandas("lsi-default", 100_000)
    for name in SLOW_PEERS:
        rival = track.pandas(name, 100_000, LOST_BY * ours.seconds + 1)
        yield f"time over that of {name}", ours.seconds / rival.seconds, 1 / LOST_BY


def spark_extras(track: Track) -> Targets:
    """Runs that the docs quote, with no target."""
    for name, rows in (("lsi", 100_000), ("mean", 100_000), ("lsi-through-jvm", MILLION), ("lsi-5-draws", MILLION)):
        track.spark(name, rows)
    yield from ()


SPARK_RACES = (spark_1m, spark_wide, spark_10m, spark_donors, spark_extras)
RACES = {
    race.__name__.replace("_", "-"): race for race in (small_file, pandas_100k, pandas_1m, *SPARK_RACES, slow_peers)
}


def plot_scaling(track: Track, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    for name, label in (("lsi", "lsi-spark"), ("mean", "Spark ML Imputer (mean)")):
        runs = track.runs.items()
        points = sorted((key[2], run.seconds) for key, run in runs if key[:2] == ("spark", name) and key[3] == 100)
        axes.loglog(*zip(*points, strict=True), marker="o", label=label)
    axes.set_yticks(ticks := [20, 30, 50, 100, 200, 300], labels=map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.set(xlabel="Rows, of 100 columns", ylabel="Seconds for the whole job")
    axes.margins(0.12)
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES), default=list(RACES))
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    track, missed = Track(given.data), False
    for race in given.races:
        for measure, value, most in RACES[race](track):
            missed |= not value <= most
            verdict = "holds " if value <= most else "MISSED"
            print(f"{verdict} {race}: {measure} {value:.3f}, at most {most:.4g}", flush=True)
    if given.plot:
        plot_scaling(track, given.plot)
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
