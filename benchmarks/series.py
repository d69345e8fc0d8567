"""ICU series, beside linear interpolation: python benchmarks/series.py DATA [CASE ...]

The cases follow TSI-Bench (Du et al., 2024) and SAITS (Du, Cote and Liu, 2023) in their stays and variables, with a
random split of their own. The model is fitted on 64% of the stays, and fills a tenth of the observed cells in another
20%. The error is the MAE over those cells, in the training stays' standard deviations.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import lsi_spark

HOURS, KEYS = 48, ["stay", "hour"]
CASES = ("tsi-2012", "tsi-2019", "saits-2012")


def first_hours(folder: Path, case: str) -> pd.DataFrame:
    """Indexed by stay and hour."""
    if case == "tsi-2019":
        table = pd.read_parquet(folder / "physionet2019_full.parquet", filters=[("hospital", "==", "A")])
        table["hour"] = table.groupby("stay").cumcount()
        table = table[table.stay.isin(table.stay[table.hour == HOURS - 1]) & (table.hour < HOURS)]
        return table.set_index(KEYS).loc[:, "HR":"Platelets"].dropna(axis=1, how="all").astype(float)
    events = pd.read_parquet(folder / "physionet2012_long.parquet")
    unused = ["Age", "Gender", "Height", "ICUType", *["Weight", "MechVent"] * (case == "tsi-2012")]
    events = events[events.set == "a"] if case == "tsi-2012" else events
    table = lsi_spark.pivot(events, patient="record_id", time="minute", variable="parameter", value="value", every=60)
    table = table.assign(stay=table.pop("record_id"), hour=table.pop("minute") // 60)
    stays = table.stay[table.hour > 0].unique()
    return (
        table.set_index(KEYS)
        .drop(columns=unused)
        .reindex(pd.MultiIndex.from_product([stays, range(HOURS)], names=KEYS))
    )


def compare(table: pd.DataFrame) -> str:
    rng = np.random.default_rng(0)
    stays = rng.permutation(table.index.unique("stay"))
    training, tested = table.loc[stays[int(0.36 * len(stays)) :]], table.loc[stays[: len(stays) // 5]]
    hidden = tested.notna() & (rng.random(tested.shape) < 0.1)
    holed, start = tested.mask(hidden), time.perf_counter()
    settings = {"patient": "stay", "time": "hour", "look_ahead": True, "estimate": "median", "round_whole": False}
    ours = lsi_spark.fit(training.reset_index(), progress=False, **settings).transform(holed.reset_index())
    seconds = time.perf_counter() - start
    lines = holed.groupby("stay", group_keys=False).apply(lambda stay: stay.interpolate(limit_direction="both"))
    errors = [
        ((filled - tested).abs() / training.std())[hidden].stack().mean()
        for filled in (ours.set_index(KEYS), lines.fillna(training.mean()))
    ]
    return f"lsi {errors[0]:.3f} in {seconds:.0f} s; interpolation {errors[1]:.3f}"


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        print(name, compare(first_hours(Path(sys.argv[1]), name)), flush=True)
