"""The stage that adds donors, for the columns where they repay the search."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lsi_spark.donors.clusters import fit_clusters
from lsi_spark.methods.description import Training
from lsi_spark.methods.lsi.blend import Blend
from lsi_spark.methods.lsi.donor_experts import Completed, DonorSearch
from lsi_spark.methods.lsi.metric_training import Learners, learn_metric
from lsi_spark.methods.lsi.rounds import LsiFiller, ModelFiller, Progress
from lsi_spark.methods.lsi.rounds_training import round_in_table, rounds_in_sample, whole_clusters
from lsi_spark.methods.lsi.trees_stage import Refined
from lsi_spark.methods.lsi.validation import Fold, Stage
from lsi_spark.numerics.arrays import PerColumn, PerFeature
from lsi_spark.numerics.recognition import HeldOutCells

# On a table too large to keep its donors regardless, the shares of the held-out error that they must remove:
PROMISING_GAIN = 0.01  # in the sample, before a smooth table is searched at its real density
WORTHWHILE_COLUMN_GAIN = 0.004  # from a column, for its gaps to be searched
FINE_TREE_GAIN = (
    0.04  # trees that gain this much are a sign of fine structure, which a thin sample of donors would miss
)
PROBE_STEPS = 15  # of the metric, for that first look


class WithDonors(NamedTuple):
    filler: LsiFiller | None
    stages: list[Stage]  # one a round
    facts: dict[str, Any]


def with_donors(
    training: Training,
    models: ModelFiller,
    folds: Sequence[Fold],
    refined: Refined,
    held_out: Callable[[], HeldOutCells],
) -> WithDonors:
    settings, budget, scaler, before = training.settings, training.budget, models.scaler, refined.stage
    progress = [
        Progress(Completed(stages[0], fold.known, fold.rows.patients), np.stack(stages))
        for fold, stages in zip(folds, refined.completions, strict=True)
    ]
    checked, completed = folds[0].visible, progress[0].rows.z
    k = settings.k or int(np.clip(len(training.sample) // 8, 8, budget.most_donors))
    preferred = {model.column: model.reads for model in refined.models.models} if refined.models else {}

    def learned(rows: Learners, density: int, steps: int) -> DonorSearch:
        return DonorSearch(learn_metric(scaler, rows, density, preferred, steps, settings.seed), k)

    def gains(stage: Stage) -> PerColumn:
        """A column that is followed over time gains nothing, as its series model will outweigh its donors."""
        return stage.gains(before) * ~np.isin(np.arange(scaler.columns), training.study.tracked)

    regardless = budget.keeps_donors or settings.use_donors == "always"
    promising = regardless or (refined.facts.get("tree_gain", 0) >= FINE_TREE_GAIN and budget.searches_cheaply)
    tries_table = budget.tries_table and 2 * len(checked) < training.table_rows and len(folds) == 1
    if not (tries_table and promising):
        steps, most_rounds = (PROBE_STEPS, 1) if tries_table else (budget.metric_steps, budget.max_rounds)
        search = learned(Learners(completed, checked.observed, checked.weights), len(checked), steps)
        trials = list(zip(folds, progress, strict=True))
        stages = rounds_in_sample(training, trials, search, before, min(most_rounds, settings.max_rounds))
        if not regardless and gains(stages[-1]).mean() < (PROMISING_GAIN if tries_table else budget.donor_gain):
            return _left_out(gains(stages[-1]))
    counts = training.counts._replace(observed=checked.observed, weights=checked.weights)
    clusters = fit_clusters(scaler.code(completed), counts, budget.cluster_rows, training.kmeans, settings.seed)
    if tries_table:
        search = learned(whole_clusters(training, models, clusters), training.table_rows, budget.metric_steps)
    filler = LsiFiller(models, clusters, search, training.shape.targets, ())
    if tries_table:
        tested = round_in_table(training, folds[0], progress[0], filler, held_out())
        stages = [Stage.of(tested, scaler, len(before.z))]
        if not regardless:
            searched = filler.searched & (gains(stages[0]) >= WORTHWHILE_COLUMN_GAIN)
            blend = _only_for(stages[0].blend, searched[scaler.source], len(progress[0].estimates) - 1)
            filler, stages = replace(filler, searched=searched), [Stage.of(tested, scaler, len(before.z), blend)]
            if gains(stages[0]).mean() < budget.donor_gain:
                return _left_out(gains(stages[0]))
    facts = {"donor_gain": 1 - stages[-1].error / before.error, "k": k, "cluster_sizes": clusters.sizes.tolist()}
    facts["donor_columns"] = int(filler.searched.sum())
    return WithDonors(replace(filler, blends=tuple(stage.blend for stage in stages)), stages, facts)


def _only_for(blend: Blend, searched: PerFeature, last_completion: int) -> Blend:
    """Any other feature keeps the models' last completion."""
    alone = np.where(np.arange(len(blend.logits)) == last_completion, 0, -1e4).astype(blend.logits.dtype)
    return replace(blend, logits=np.where(searched, blend.logits, alone[:, None]))


def _left_out(gains: PerColumn) -> WithDonors:
    gain = float(gains.mean())
    note = (
        f"Donors changed the held-out error by {-gain:+.1%}, too little to pay for a search of this table, "
        "so the fills come from the fitted models alone. Set use_donors to always to search anyway."
    )
    return WithDonors(None, [], {"donor_gain": gain, "notes": [note]})
