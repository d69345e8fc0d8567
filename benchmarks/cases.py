"""Real tables with known cells hidden, and the score of a fill.

The data folder holds NAME.parquet files. An optional catalog.json, a list of {"name": ..., "label": ..., "keys": []},
names each table's label and keys, which are dropped. A case is NAME (20% of cells hidden at random) or NAME:MECHANISM.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

MOST_LEVELS = 30
FEWEST_CELLS = 10
MECHANISMS = ("panel", "mar", "mnar", "half", "rare")


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """Numbers as float64, without the label, constant columns, or text with many levels."""
    catalog = folder / "catalog.json"
    entries = [entry for entry in json.loads(catalog.read_text()) if entry["name"] == name] if catalog.exists() else []
    unused = [column for entry in entries for column in (entry["label"], *entry.get("keys", ())) if column]
    table = pd.read_parquet(folder / f"{name}.parquet").drop(columns=unused)
    numeric = table.dtypes.map(pd.api.types.is_numeric_dtype)
    distinct = table.nunique()
    table = table.astype(dict.fromkeys(table.columns[numeric], np.float64))
    return table.loc[:, (distinct > 1) & (numeric | (distinct <= MOST_LEVELS))]


def chosen_cells(table: pd.DataFrame, mechanism: str, rng: np.random.Generator) -> np.ndarray:
    if mechanism == "panel":
        lenders = rng.permutation(len(table))
        return table.isna().to_numpy()[lenders] & (rng.random((len(table), 1)) < 0.5)
    ranks = table.apply(lambda column: column.rank(pct=True)).fillna(0.5).to_numpy()
    columns, driver = np.arange(table.shape[1]), int(table.isna().sum().to_numpy().argmin())
    chances = {
        "": 0.2,
        "half": 0.5,
        "mnar": 0.4 * ranks,
        "mar": 0.4 * ranks[:, [driver]] * (columns != driver),
        "rare": np.where(columns % 5 == 2, 0.95, 0.2),
    }
    return rng.random(table.shape) < chances[mechanism]


@dataclass(frozen=True)
class Case:
    truth: pd.DataFrame
    hidden: pd.DataFrame

    @classmethod
    def load(cls, folder: Path, case: str) -> "Case":
        name, _, mechanism = case.partition(":")
        truth = read_table(folder, name)
        return cls(
            truth, truth.notna() & chosen_cells(truth, mechanism, np.random.default_rng(zlib.crc32(case.encode())))
        )

    @property
    def holed(self) -> pd.DataFrame:
        return self.truth.mask(self.hidden)

    def errors(self, filled: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Each number's RMSE over its SD, and each category's share of wrong levels."""
        scored = self.truth.loc[:, self.hidden.sum() >= FEWEST_CELLS]
        numbers, labels = scored.select_dtypes(np.float64), scored.select_dtypes(exclude=np.float64)
        misses = (filled[numbers.columns].astype(float) - numbers)[self.hidden[numbers.columns]]
        wrong = (filled[labels.columns].astype(object) != labels.astype(object)) & self.hidden[labels.columns]
        return (misses**2).mean() ** 0.5 / numbers.std(), wrong.sum() / self.hidden[labels.columns].sum()
