"""The page of a fit."""

import platform
from dataclasses import asdict, replace
from importlib import metadata

import numpy as np
import pyarrow as pa

from lsi_spark.diagnostics.report import figures
from lsi_spark.diagnostics.report.methods_text import methods_paragraph
from lsi_spark.diagnostics.report.page import ROW_BARS, Page, render
from lsi_spark.donors.groups import DonorFiller, Pool
from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.hashing import mix
from lsi_spark.numerics.sample import Sample
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.imputer import Imputer
from lsi_spark.pipeline.patients import whole_patients, with_history
from lsi_spark.settings import Settings
from lsi_spark.summary import COUNT_WORDS, Summary
from lsi_spark.version import __version__

DRAWN_ROWS = 5000
DRAWN_COLUMNS, SHOWN_DRAWS = 24, 10


def fit_page(model: Fitted, summary: Summary) -> Page:
    """The map and the distributions come from the sample, which a loaded model no longer has."""
    imputer, facts, sample = model.imputer, summary.facts, model.sample
    names, own = imputer.layout.names, {column.name for column in summary.columns}
    shown = [at for at, name in enumerate(names) if name in own]
    sizes = sorted(facts.get("cluster_sizes", ()), reverse=True)
    ranks = np.unique(np.linspace(0, len(sizes) - 1, min(len(sizes), ROW_BARS)).astype(int))
    changes = list(enumerate(facts.get("changes", ()), 1))
    defaults, even = asdict(Settings()), sample and sample.even()
    shown_fills = _fills(model, sample) if sample else None
    return render(
        "fit.html",
        summary=summary,
        paragraph=methods_paragraph(model, summary),
        columns=sorted((c for c in summary.columns if c.filled), key=lambda column: -(column.gaps or 0)),
        skipped=[column for column in summary.columns if not column.filled],
        gap_map=figures.gap_map(~even.observed[:, shown], even.units, [names[at] for at in shown]) if even else None,
        distributions=_distributions(imputer, *shown_fills) if shown_fills else [],
        draws=max(len(imputer.drawers), 1),
        drawn=SHOWN_DRAWS,
        chains=(chains := facts.get("chains", {})),
        traces=[(name, figures.trace_lines(chain["trace"])) for name, chain in chains.items()][:DRAWN_COLUMNS],
        lost=facts.get("missing_information", {}),
        by_age=figures.bars(
            [(bin["age"], bin["error"], f"{bin['error']:.2f}") for bin in facts.get("errors_by_age", ())]
        ),
        events=[(words, summary.counts[key]) for key, words in COUNT_WORDS.items() if key in summary.counts],
        changes=figures.bars(
            [(f"round {at}", c, f"{c:.4f}") for at, c in changes[:: -(-len(changes) // ROW_BARS) or 1]]
        ),
        clusters=figures.count_bars([(f"cluster {at + 1}", sizes[at], sizes[at]) for at in ranks]),
        blend=figures.bars([(name, weight, f"{weight:.0%}") for name, weight in facts.get("blend", {}).items()]),
        settings={
            k: v for k, v in asdict(model.settings).items() if v != defaults[k] or k in ("method", "seed", "effort")
        },
        versions=_versions(),
    )


def _distributions(imputer: Imputer, sample: Sample, fills: Array) -> list[figures.Distribution]:
    layout = imputer.layout
    structural = replace(imputer.applicability, conditions=())
    null_mask = structural.find_null_mask(layout, sample.values, ~sample.observed, pa.table({}))
    gaps = ~sample.observed & ~null_mask
    wanted = [
        at for at in np.argsort(-gaps.sum(axis=0), kind="stable") if layout.columns[at].target and gaps[:, at].any()
    ]
    fills, found = layout.limited(fills), []
    weighted_rows = Sample(sample.values[:, :0], weights=sample.weights, units=sample.units)
    for at in wanted:
        column = layout.columns[at]
        values = np.where(gaps[:, at], fills[..., at].round() if column.whole else fills[..., at], sample.values[:, at])
        rows = np.flatnonzero(~null_mask[:, at])
        found.append(figures.distribution(column, values[:, rows], gaps[rows, at], weighted_rows[rows]))
    return [distribution for distribution in found if distribution][:DRAWN_COLUMNS]


def _fills(model: Fitted, sample: Sample) -> tuple[Sample, Array]:
    """Some rows, and their fills or each of their draws: (any, rows, columns)."""
    imputer, history, filler = model.imputer, model.imputer.history, model.imputer.filler
    rows, timeline = sample.first(DRAWN_ROWS), None
    if history and model.rows and (imputer.series or imputer.draws_whole_patients):
        table, share = with_history(model.rows.table, history, model.rows.cell_format), DRAWN_ROWS / model.rows.count
        rows, timeline = whole_patients(table, imputer.layout, model.rows.cell_format, history, share, seed=0)
    if not len(rows):
        return rows, rows.values[None]
    if imputer.drawers:
        keys = mix(np.arange(len(rows), dtype=np.uint64))
        return rows, np.array([drawer.draw(rows, keys) for drawer in imputer.drawers[:SHOWN_DRAWS]])
    fills = (Pool(filler, sample.even()) if isinstance(filler, DonorFiller) else filler).fill(rows).values
    own = np.isin(imputer.layout.names, imputer.own_layout.names)
    series = imputer.series(rows.values[:, own], timeline) if imputer.series and timeline else np.zeros((len(rows), 0))
    return rows, imputer.output().finished(fills, *np.hsplit(series, 2))[None]


def _versions() -> dict[str, str]:
    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    packages = ("pyspark", "torch", "faiss-cpu", "numpy", "pandas", "pyarrow")
    return {"lsi-spark": __version__, "Python": platform.python_version()} | {
        p: installed[p] for p in packages if p in installed
    }
