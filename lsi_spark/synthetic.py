"""A synthetic health-record table, for the demo and the tests. No row describes a real person."""

import numpy as np
import pandas as pd

PANELS = (("sodium", "creatinine", "urea"), ("haemoglobin", "haematocrit", "white_cells"), ("glucose", "hba1c"))
NEVER_MISSING = ("record_id", "admitted", "note")


def synthetic_records(rows: int, seed: int = 0) -> pd.DataFrame:
    """A complete table in which a few hidden conditions drive the measurements."""
    rng = np.random.default_rng(seed)

    def noise(size: float) -> np.ndarray:
        return rng.normal(0, size, rows)

    age, male, illness = rng.integers(18, 95, rows), rng.random(rows) < 0.5, noise(1)
    height = 163 + 13 * male + noise(6)
    bmi = np.exp(3.28 + noise(0.17))
    diabetic = rng.random(rows) < 1 / (1 + np.exp(2 - 0.15 * (bmi - 27) - 0.02 * (age - 55)))
    kidney = 0.012 * (age - 55) + 0.3 * np.maximum(illness, 0) ** 1.5 + 0.2 * diabetic + noise(0.2)
    haemoglobin = 13.2 + 1.4 * male - 1.2 * kidney + noise(0.9)
    hba1c, systolic = 5.3 + diabetic * rng.gamma(3, 0.8, rows) + noise(0.25), 95 + 0.5 * age - 6 * illness + noise(10)
    return pd.DataFrame(
        {
            "record_id": np.arange(1, rows + 1),
            "admitted": (np.datetime64("2024-01-01") + rng.integers(0, 730, rows).astype("timedelta64[D]")).astype(str),
            "note": [f"synthetic record {number}" for number in range(1, rows + 1)],
            "age": pd.array(age, "Int64"),
            "sex": np.where(male, "male", "female"),
            "diabetic": pd.array(diabetic, "boolean"),
            "ward": np.select([illness > 1, age > 75], ["intensive care", "geriatric"], "general"),
            "height": height.round(1),
            "weight": (bmi * (height / 100) ** 2).round(1),
            "bmi": bmi.round(1),
            "heart_rate": pd.array((78 + 11 * illness + noise(6)).round(), "Int64"),
            "systolic": pd.array(systolic.round(), "Int64"),
            "diastolic": pd.array((20 + 0.45 * systolic + noise(5)).round(), "Int64"),
            "sodium": (140 - 1.5 * np.abs(illness) + noise(2)).round(1),
            "creatinine": (np.exp(kidney + 0.15 * male + noise(0.08)) * 0.85).round(2),
            "urea": (np.exp(1.1 * kidney + noise(0.15)) * 14).round(1),
            "haemoglobin": haemoglobin.round(1),
            "haematocrit": (2.95 * haemoglobin + noise(0.9)).round(1),
            "white_cells": np.exp(2 + 0.3 * illness + noise(0.15)).round(1),
            "glucose": ((28.7 * hba1c - 46.7) * np.exp(0.05 * illness + noise(0.08))).round(1),
            "hba1c": hba1c.round(1),
        }
    )


def with_gaps(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """About a fifth of the cells go missing: some at random, and lab panels as a whole."""
    rng = np.random.default_rng(seed + 1)
    gaps = pd.DataFrame(rng.random(table.shape) < 0.14, table.index, table.columns)
    for panel in PANELS:
        gaps.loc[rng.random(len(table)) < 0.15, list(panel)] = True
    gaps[list(NEVER_MISSING)] = False
    return table.mask(gaps)
