"""Interval coverage on real tables, and the gain from a patient's history.

python benchmarks/clinical.py DATA intervals heart_disease support2
python benchmarks/clinical.py DATA history physionet2019_sepsis stay ICULOS
"""

import sys
import time
from pathlib import Path

import numpy as np
from cases import Case

import lsi_spark


def intervals(folder: Path, *cases: str) -> None:
    for name in cases:
        case = Case.load(folder, name)
        filled, numbers = (
            lsi_spark.impute(case.holed, intervals=0.9, progress=False),
            case.truth.select_dtypes(np.float64),
        )
        covered = [
            numbers[c].between(filled[f"{c}_low"], filled[f"{c}_high"])[case.hidden[c]]
            for c in numbers
            if f"{c}_low" in filled
        ]
        print(f"{name}: 90% intervals cover {np.concatenate(covered).mean():.1%}", flush=True)


def history(folder: Path, name: str, patient: str, clock: str) -> None:
    case = Case.load(folder, name)
    case = Case(case.truth, case.hidden.assign(**{patient: False, clock: False}))
    holed = case.holed

    def carried_forward() -> object:
        last = holed.sort_values(clock, kind="stable").groupby(patient).ffill().sort_index()
        return last.fillna(holed.mean(numeric_only=True)).fillna(holed.mode().iloc[0])

    runs = {
        "last value carried forward": carried_forward,
        "lsi": lambda: lsi_spark.impute(holed, exclude=patient, round_whole=False, progress=False),
        "lsi with patient and time": lambda: lsi_spark.impute(
            holed, patient=patient, time=clock, round_whole=False, progress=False
        ),
    }
    for label, run in runs.items():
        start = time.perf_counter()
        numbers, labels = case.errors(run())
        print(
            f"{label}: numbers {numbers.mean():.3f}, labels {labels.mean():.3f}, {time.perf_counter() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    {"intervals": intervals, "history": history}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
