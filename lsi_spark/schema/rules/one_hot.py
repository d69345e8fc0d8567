"""Find blocks of flags of which each row has exactly one."""

from collections.abc import Iterator

import numpy as np

from lsi_spark.schema.rules.evidence import Evidence
from lsi_spark.schema.rules.formulas import column
from lsi_spark.schema.rules.proof import validate_equation
from lsi_spark.schema.rules.rule import Condition, Rule


def find_one_hot_blocks(evidence: Evidence) -> Iterator[Rule]:
    flags = np.flatnonzero(evidence.is_flag)
    is_set = (evidence.values[flags] == 1).astype(np.float32)
    is_disjoint = is_set @ is_set.T == 0
    rates = is_set.sum(axis=1) / evidence.observed[flags].sum(axis=1)
    is_unused = np.ones(len(flags), bool)
    for first in np.argsort(-rates, kind="stable"):
        block = [first]  # Then greedily the most frequent flag that is never set together with one of the block.
        candidates = is_unused[first] & is_unused & (rates <= rates[first])
        while (candidates := candidates & is_disjoint[block[-1]]).any():
            block.append(np.where(candidates, rates, -1).argmax())
        if len(block) > 1 and rates[block].sum() > 0.8:
            members = sorted(flags[block][is_set[block][:, evidence.complete(flags[block])].any(axis=1)].tolist())
            equation = Condition(("+", -1.0, *map(column, members)), "==")
            if len(members) > 1 and validate_equation(evidence, equation, may_round=False):
                is_unused[block] = False
                names = ", ".join(evidence.names[index] for index in members)
                yield Rule(f"Exactly one of {names} is set", (equation,))
