"""Error and time on real tables, for lsi-spark, its ablations and its peers.

python benchmarks/accuracy.py DATA [--cases glass nhanes_labs:panel] [--run default best missforest] [--out FILE.csv]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cases import Case
from peers import PEERS, over_best_peer

import lsi_spark
import lsi_spark.methods.lsi.training  # importing torch is not part of any case

OURS: dict[str, dict[str, Any]] = {
    "fast": {"effort": "fast"},
    "default": {},
    "best": {"effort": "best"},
    "cpu": {"device": "cpu"},
    "no-autoencoder": {"autoencoder": False},
    "one-round": {"max_rounds": 1},
    "em": {"method": "em"},
}


def scored(case: Case, filled: pd.DataFrame) -> dict[str, float]:
    """`worst_column` is the highest ratio of a number's error to that of its mean."""
    numbers, labels = case.errors(filled)
    baseline, _ = case.errors(PEERS["mean"](case.holed))
    return {"numeric": numbers.mean(), "categorical": labels.mean(), "worst_column": (numbers / baseline).max()}


def measure(case: Case, name: str) -> list[dict[str, Any]]:
    holed, start = case.holed, time.perf_counter()
    if name in PEERS:
        filled = PEERS[name](holed)
        seconds = time.perf_counter() - start
        return [{"run": name, "seconds": seconds} | scored(case, filled.fillna(PEERS["mean"](holed)))]
    model = lsi_spark.fit(holed, round_whole=False, progress=False, **OURS[name])
    filled = model.transform(holed)
    seconds = time.perf_counter() - start
    estimate = (model.summary.to_frame()["error"] / case.truth.std(numeric_only=True)).mean()
    runs = [{"run": name, "seconds": seconds, "estimate": estimate} | scored(case, filled)]
    if name == "default":
        alone = lsi_spark.Model(model.fitted.without_donors())
        runs.append({"run": "no-donors"} | scored(case, alone.transform(holed)))
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--run", nargs="+", default=["default", "iterative-ridge"], choices=[*OURS, *PEERS])
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    rows = []
    for case_name in given.cases or sorted(file.stem for file in given.data.glob("*.parquet")):
        case = Case.load(given.data, case_name)
        for run in (run for name in given.run for run in measure(case, name)):
            rows.append({"case": case_name} | run)
            print(*(f"{k}={v:.4f}" if isinstance(v, float) else v for k, v in rows[-1].items()), flush=True)
            if given.out:
                pd.DataFrame(rows).round(4).to_csv(given.out, index=False)
    if set(given.run) & set(PEERS):
        runs = pd.DataFrame(rows)
        print("Geometric mean of the error over the best peer's:")
        print(np.exp(np.log(over_best_peer(runs)).groupby(runs["run"]).mean()).round(3).to_string())


if __name__ == "__main__":
    main()
