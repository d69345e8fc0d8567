"""Pool a chain's donors, so that nothing in it describes only a few patients."""

from dataclasses import replace

import numpy as np

from lsi_spark.methods.multiple.chain import Chain
from lsi_spark.methods.multiple.steps import STRATUM_WIDTH, Hazards, NumberStep, Step
from lsi_spark.numerics.arrays import Array, Positions
from lsi_spark.numerics.sample import FEWEST_PATIENTS, Sample, count_units


def shareable(chain: Chain, sample: Sample) -> Chain:
    def pooled(model: Step) -> Step:
        return _pooled_donors(chain, model, sample) if isinstance(model, NumberStep) else model

    steps = {step.column: pooled(step) for step in chain.steps}
    outcomes = (
        _pooled_times(each, sample) if isinstance(each, Hazards) else steps[each.column] for each in chain.outcomes
    )
    return replace(chain, steps=tuple(steps.values()), outcomes=tuple(outcomes))


def _pooled_donors(chain: Chain, step: NumberStep, sample: Sample) -> NumberStep:
    """Neighbouring values are replaced by their mean, and each donor's score by one on a line between pooled scores."""
    seen = sample.observed[:, step.column]
    choices = step.values.searchsorted(sample.values[seen, step.column]).clip(0, len(step.values) - 1)
    patients = count_units(sample.units[seen], choices, len(step.values))
    pools = _pools(choices, sample.units[seen], len(step.values))
    means = np.bincount(pools, step.values * patients) / np.bincount(pools, patients)
    values = np.where(np.bincount(pools) == 1, step.values[np.unique(pools, return_index=True)[1]], means)
    own = chain.space.own(step.column)
    scaled = chain.space.encoded(step.column, values)[:, own.searchsorted(step.feature)]
    size = FEWEST_PATIENTS * -(-len(step.donor_scores) // len(np.unique(sample.units[seen])))
    cuts = np.flatnonzero(np.diff(np.rint(step.donor_scores / STRATUM_WIDTH))) + 1
    scores = np.concatenate([_smoothed(stratum, size) for stratum in np.split(step.donor_scores, cuts)])
    is_spike = np.bincount(pools, step.is_spike) > 0
    choices = pools[step.donor_choices].astype(np.int32)
    return replace(step, values=values, scaled=scaled, is_spike=is_spike, donor_scores=scores, donor_choices=choices)


def _pools(choices: Positions, units: Array, count: int) -> Positions:
    """Each rising value's pool. One closes once it has enough patients, and any left over join the last."""
    order, pools, pool = np.argsort(choices, kind="stable"), np.zeros(count, np.int64), 0
    patients: set[int] = set()
    for choice, own in enumerate(np.split(units[order], choices[order].searchsorted(np.arange(1, count)))):
        pools[choice] = pool
        patients.update(own.tolist())
        if len(patients) >= FEWEST_PATIENTS:
            pool, patients = pool + 1, set()
    return pools.clip(0, max(pool - 1, 0))


def _smoothed(rising: Array, size: int) -> Array:
    parts = np.array_split(np.arange(len(rising)), max(len(rising) // size, 1))
    return np.interp(np.arange(len(rising)), [part.mean() for part in parts], [rising[part].mean() for part in parts])


def _pooled_times(hazards: Hazards, sample: Sample) -> Hazards:
    size = FEWEST_PATIENTS * -(-len(hazards.times) // len(np.unique(sample.units)))
    cumulative = np.column_stack([_smoothed(cause, size) for cause in hazards.cumulative.T])
    return replace(hazards, times=_smoothed(hazards.times, size), cumulative=cumulative)
