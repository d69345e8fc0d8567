"""How often drift is reported for rows that are like the fit's, and how often for a dead feed or other units.

python benchmarks/drift.py [TABLE.parquet [PATIENT_COLUMN]]

Half of the rows, or of the patients, are fitted on, and batches are drawn from the other half.
"""

import sys

import numpy as np
import pandas as pd

import lsi_spark
from lsi_spark.engines.frames import wrap
from lsi_spark.pipeline.drift import compare_ahead
from lsi_spark.schema.cells import TYPED
from lsi_spark.synthetic import synthetic_records, with_gaps

SIZES = (1, 3, 10, 30, 100, 1000)
BATCHES, FAULTY_BATCHES = 300, 50


def rates(table: pd.DataFrame, patient: str | None) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    owners = table[patient].factorize()[0] if patient else np.arange(len(table))
    fitted, unseen = np.array_split(rng.permutation(owners.max() + 1), 2)
    imputer = lsi_spark.fit(table[np.isin(owners, fitted)], method="mean", patient=patient).fitted.imputer
    measured = [c.name for c in imputer.own_layout.columns if not c.levels and table[c.name].nunique() > 20]

    def drifted(size: int, column: str | None = None, factor: float = 1) -> bool:
        batch = table[np.isin(owners, rng.choice(unseen, size, replace=False))]
        batch = batch.assign(**{column: batch[column].astype(float) * factor}) if column else batch
        findings = compare_ahead(imputer, wrap(batch, imputer.layout).table, TYPED).findings
        return any(column in (None, finding.column) for finding in findings)

    def row(size: int) -> dict[str, float]:
        faults = {"dead feed found": np.nan, "values times 18 found": 18}
        return {f"false alarms in {BATCHES}": sum(drifted(size) for _ in range(BATCHES))} | {
            name: np.mean([drifted(size, rng.choice(measured), factor) for _ in range(FAULTY_BATCHES)])
            for name, factor in faults.items()
        }

    sizes = pd.Index([size for size in SIZES if size <= len(unseen)], name="patients" if patient else "rows")
    return pd.DataFrame(map(row, sizes), sizes)


if __name__ == "__main__":
    path, patient = [*sys.argv[1:], None, None][:2]
    print(rates(pd.read_parquet(path) if path else with_gaps(synthetic_records(20_000)), patient).to_string())
