"""Compare each column's error with and without found rules, and time their search and enforcement.

python benchmarks/rules.py accuracy DATA/support2.parquet DATA/yale_ed    (Parquet files or directories)
python benchmarks/rules.py time 300x14 10000x2000 1000000x100
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

import lsi_spark
from lsi_spark.model import Model
from lsi_spark.schema.cells import TYPED
from lsi_spark.schema.layout import Layout
from lsi_spark.schema.rules.finding import find_rules
from lsi_spark.schema.rules.keeping import keep_rules
from lsi_spark.schema.rules.rule import Rules
from lsi_spark.settings import Settings

MASKED_FRACTION = 0.1
MAX_DEFAULT_EFFORT_COLUMNS = 200
# An error is clearly higher if it exceeds both this ratio and this many paired standard errors.
MAX_RATIO = 1.1
MAX_Z_SCORE = 2.5


def compare_errors(path: Path, row_count: int, effort: str | None) -> None:
    """Fit once, and transform with and without the rules. Training does not read them, so that is find_rules=False."""
    expected = pyarrow.dataset.dataset(path).head(row_count).to_pandas()
    incomplete = expected.mask(np.random.default_rng(0).random(expected.shape) < MASKED_FRACTION)
    effort = effort or ("fast" if expected.shape[1] > MAX_DEFAULT_EFFORT_COLUMNS else "default")
    model = lsi_spark.fit(incomplete, effort=effort, progress=False)
    imputed = model.transform(incomplete)
    imputer = model.fitted.imputer

    names = [column.name for column in model.summary.columns if column.filled]
    masked = (incomplete[names].isna() & expected[names].notna()).to_numpy()
    null_fraction = imputed[names].isna().to_numpy()[masked].mean()
    print(f"{path.stem}: {len(model.summary.rules)} rules, {null_fraction:.3%} of masked cells stay null", flush=True)
    if not imputer.rules.rules:
        return

    baseline = Model(replace(model.fitted, imputer=replace(imputer, rules=Rules()))).transform(incomplete)
    scores = score_columns(imputer.layout, expected, incomplete, imputed, baseline)
    scores = scores.iloc[[leeway.column for leeway in imputer.rules.leeways]].dropna().sort_values("ratio")
    higher = scores[(scores.ratio > MAX_RATIO) & (scores.z_score > MAX_Z_SCORE)]
    print(f"  {len(scores)} columns in rules, median error ratio {scores.ratio.median():.2f}")
    print(f"  clearly higher: {list(higher.index)}; highest: {scores.tail(3).round(2).T.to_dict('list')}", flush=True)


def score_columns(layout: Layout, *tables: pd.DataFrame) -> pd.DataFrame:
    """Return each column's error with rules over that without, and the paired z-score of the difference in loss.

    `tables` are the complete table, the masked one, and that one imputed with and without the rules.
    """
    expected, incomplete, *outputs = (layout.read(pa.Table.from_pandas(table), TYPED).rows.values for table in tables)
    is_numeric = layout.shape.levels == 0
    residuals = np.array(outputs) - expected
    is_scored = np.isnan(incomplete) & ~np.isnan(residuals).any(axis=0)
    losses, baseline_losses = (
        pd.DataFrame(np.where(is_numeric, values**2, values != 0), columns=layout.names).where(is_scored)
        for values in residuals
    )
    changes = losses - baseline_losses
    ratios = (losses.mean() / baseline_losses.mean()) ** np.where(is_numeric, 0.5, 1)
    return pd.DataFrame({"ratio": ratios, "z_score": (changes.mean() / changes.sem()).fillna(0)})


def ruled_table(rows: int, columns: int) -> pd.DataFrame:
    """Ten factors and a fifth of the cells missing. Each fifty columns have a rule of each kind."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns)) + rng.normal(size=(rows, columns))
    values = (50 + 2 * values).round(1)
    for at in range(0, columns - 9, 50):
        a, b, c, d, e = values[:, at : at + 5].T
        values[:, at + 5 : at + 10] = np.c_[a + b, (c / d).round(3), np.minimum(e, a), d > 50, (d > 50) * b]
    values[rng.random(values.shape) < 0.2] = np.nan
    return pd.DataFrame(values).add_prefix("x")


def cost(rows: int, columns: int) -> None:
    table, start = ruled_table(rows, columns), time.perf_counter()
    model = lsi_spark.fit(table, find_rules=False, progress=False)
    filled = model.transform(table)
    layout, run = model.fitted.imputer.layout, time.perf_counter() - start
    start = time.perf_counter()
    rules = find_rules(layout, model.fitted.sample, Settings())
    finding, keeping, step = time.perf_counter() - start, 0.0, 1_500_000 // columns
    for at in range(0, rows, step):
        seen, fills = (frame[at : at + step][layout.names].to_numpy() for frame in (table, filled))
        start = time.perf_counter()
        keep_rules(rules, layout, seen, np.isnan(seen), fills)
        keeping += time.perf_counter() - start
    print(f"{rows:,} x {columns:,}: {run:.1f} s without rules, {len(rules.rules)} rules", end=", ")
    print(f"finding adds {finding / run:.1%} and keeping {keeping / run:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "time"])
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--effort", help="fast past 200 columns, and otherwise default")
    given = parser.parse_args()
    if given.what == "time":
        lsi_spark.impute(ruled_table(100, 10), progress=False)  # so that imports are not timed
        for case in given.cases:
            cost(*map(int, case.split("x")))
    else:
        for case in given.cases:
            compare_errors(Path(case), given.rows, given.effort)
