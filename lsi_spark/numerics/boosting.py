"""How LightGBM is run, and how its trees are kept."""

import re
import zlib
from typing import Any

import numpy as np

from lsi_spark.numerics.arrays import Array

FIXED_OPTIONS = {
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "feature_pre_filter": False,
}
# What a prediction does not read. The counts and the ranges would tell of the rows.
_NEEDLESS = re.compile(r"^(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*\n", re.MULTILINE)


def compressed_trees(booster: Any, rounds: int) -> Array:
    """The first rounds, as LightGBM's text in compressed bytes."""
    text = _NEEDLESS.sub("", booster.model_to_string(rounds).partition("end of trees")[0]) + "end of trees\n"
    text = re.sub(r"feature_infos=.*", "feature_infos=" + " ".join(["none"] * booster.num_feature()), text)
    return np.frombuffer(zlib.compress(text.encode(), 1), np.uint8)


class Trees:
    """Compressed trees, opened at their first use in each process."""

    def __init__(self, compressed: Array) -> None:
        self._compressed, self._booster = compressed, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Trees, (self._compressed,)

    def __call__(self, inputs: Array, raw: bool = False) -> Array:
        """(rows, outputs). With `raw`, logits in place of chances."""
        import lightgbm  # it takes a second, which a model with no trees is spared

        booster = self._booster or lightgbm.Booster(model_str=zlib.decompress(self._compressed.tobytes()).decode())
        self._booster = booster
        return booster.predict(inputs, raw_score=raw, num_threads=1).reshape(len(inputs), -1)
