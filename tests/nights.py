"""Nights of rows for the tests of --mode, and one story that every kind of output must get right."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import lsi_spark
from lsi_spark.cli import main

# Text that a careless query or path would trip on.
DAYS = ("00501", "it's 2/3 \\ 50%", "x' OR '1'='1")
FITTED = pd.DataFrame({"lab": np.tile([1.5, 2.5, 3.5, 4.5, np.nan], 20), "pulse": np.arange(100) % 40 + 60.5})
MEAN_LAB = 3.0


def night(day, ids, lab=None):
    """Each even id has a gap. The others have `lab`, or the fit's own values."""
    ids = np.array(ids)
    labs = np.where(ids % 2 | (ids % 10 > 1) * (lab is None), lab or ids % 4 + 1.5, np.nan)
    return pd.DataFrame({"id": ids, "lab": labs, "pulse": ids * 7 % 40 + 60.5, "day": day})


def filled(*nights):
    return in_order(pd.concat(nights).fillna({"lab": MEAN_LAB}))


def in_order(rows):
    return sorted(map(tuple, rows[["id", "lab", "pulse", "day"]].astype({"day": object}).to_numpy().tolist()), key=str)


@dataclass
class Nightly:
    """The job with a saved model that fills with the mean, so that every fill is known."""

    folder: Path
    runs: int = 0

    def __post_init__(self):
        lsi_spark.fit(FITTED, method="mean").save(self.folder / "model")

    def words(self, rows, output, *flags):
        self.runs += 1
        rows.to_parquet(source := self.folder / f"in{self.runs}.parquet", index=False)
        paths = ["--model", self.folder / "model", "--input", source, "--output", output]
        return [*map(str, [*paths, "--summary", self.folder / f"summary{self.runs}.json", "--quiet", *flags])]

    def __call__(self, rows, output, *flags):
        return main(["impute", "--engine", "spark", *self.words(rows, output, *flags)])

    @property
    def summary(self):
        return json.loads((self.folder / f"summary{self.runs}.json").read_text())


def play_modes(nightly, output, read, *flags, merges=True):
    """`read` gives the output's rows as a pandas frame."""

    def run(rows, mode, *expected):
        assert nightly(rows, output, "--mode", mode, "--id", "id", *flags) == 0
        assert in_order(read()) == filled(*expected)
        counted = nightly.summary["counts"]["filled"], nightly.summary["drift"]["rows"]
        assert counted == (rows.lab.isna().sum(), len(rows))

    first, second, third = (night(day, range(10 * at, 10 * at + 4), 1.5) for at, day in enumerate(DAYS))
    run(pd.concat([first, second]), "append", first, second)
    run(third, "append", first, second, third)
    third = night(DAYS[2], [21, 30], 2.5)
    run(third, "partitions", first, second, third)
    if merges:
        mended = night(DAYS[0], [1, 11, 40], 4.5)  # row 11 moves to another partition
        for _ in range(2):
            run(mended, "merge", first[first.id != 1], second[second.id != 11], third, mended)
