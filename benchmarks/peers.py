"""Other imputers, each as a function from a DataFrame of floats and labels to a filled one.

Install them with: pip install -r benchmarks/requirements.txt
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

SAMPLED_ROWS = 10_000
Imputer = Callable[[pd.DataFrame], pd.DataFrame]


def over_best_peer(runs: pd.DataFrame) -> pd.Series:
    """Each run's numeric error, over the lowest that a peer reached on its case."""
    return runs["numeric"] / runs["case"].map(runs[runs["run"].isin(PEERS)].groupby("case")["numeric"].min())


def _labels(table: pd.DataFrame) -> list[str]:
    return [name for name in table if table[name].dtype != np.float64]


def through_matrix(fill: Callable[[np.ndarray], np.ndarray]) -> Imputer:
    """For an imputer of numbers: z-scores and indicator columns go in, and the highest indicator wins."""

    def impute(table: pd.DataFrame) -> pd.DataFrame:
        numbers = table.drop(columns=_labels(table))
        centre, spread = numbers.mean().to_numpy(), numbers.std().where(lambda sd: sd > 0, 1).to_numpy()
        indicators = {n: pd.get_dummies(table[n], dtype=float).mask(table[n].isna(), axis=0) for n in _labels(table)}
        filled = fill(np.hstack([(numbers.to_numpy() - centre) / spread, *indicators.values()]))
        edges = np.cumsum([numbers.shape[1], *(block.shape[1] for block in indicators.values())])
        first, *blocks = np.split(filled, edges[:-1], axis=1)
        result = pd.DataFrame(first * spread + centre, table.index, numbers.columns)
        for (name, levels), block in zip(indicators.items(), blocks, strict=True):
            result[name] = levels.columns[block.argmax(axis=1)]
        return result[table.columns]

    return impute


def through_categoricals(fill: Imputer) -> Imputer:
    def impute(table: pd.DataFrame) -> pd.DataFrame:
        plain = table.astype(dict.fromkeys(_labels(table), "category"))
        return fill(plain.set_axis([f"v{at}" for at in range(table.shape[1])], axis=1)).set_axis(table.columns, axis=1)

    return impute


def _iterative(*estimator: Any, **options: Any) -> Any:
    import sklearn.experimental.enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    return IterativeImputer(*estimator, random_state=0, skip_complete=True, **options)


def _ridge() -> Any:
    from sklearn.linear_model import Ridge

    return _iterative(Ridge(alpha=30), max_iter=4)


def ridge_pipeline() -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), _ridge())


def _knn(x: np.ndarray) -> np.ndarray:
    from sklearn.impute import KNNImputer

    return KNNImputer(n_neighbors=10, weights="distance").fit_transform(x)


def _faiss(x: np.ndarray) -> np.ndarray:
    from faiss_imputer import FaissImputer

    return FaissImputer(n_neighbors=10, donor_policy="available").fit_transform(x)


def _datafiller(table: pd.DataFrame) -> pd.DataFrame:
    from datafiller import MultivariateImputer

    return MultivariateImputer()(table)


def _miceforest(table: pd.DataFrame) -> pd.DataFrame:
    from miceforest import ImputationKernel

    kernel = ImputationKernel(table, mean_match_candidates=0, random_state=0)
    kernel.mice(3)
    return kernel.complete_data()


def _missforest(x: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import RandomForestRegressor

    return _iterative(RandomForestRegressor(max_features="sqrt", random_state=0, n_jobs=-1), max_iter=4).fit_transform(
        x
    )


def _hyperimpute(x: np.ndarray) -> np.ndarray:
    from hyperimpute.plugins.imputers import Imputers

    return Imputers().get("hyperimpute", random_state=0).fit_transform(pd.DataFrame(x)).to_numpy()


PEERS: dict[str, Imputer] = {
    "mean": through_matrix(lambda x: np.where(np.isnan(x), np.nanmean(x, axis=0), x)),
    "iterative": through_matrix(lambda x: _iterative().fit_transform(x)),
    "iterative-ridge": through_matrix(lambda x: _ridge().fit_transform(x)),
    "iterative-sampled": through_matrix(lambda x: _ridge().fit(x[:SAMPLED_ROWS]).transform(x)),
    "knn-imputer": through_matrix(_knn),
    "faiss-imputer": through_matrix(_faiss),
    "datafiller": through_categoricals(_datafiller),
    "miceforest": through_categoricals(_miceforest),
    "missforest": through_matrix(_missforest),
    "hyperimpute": through_matrix(_hyperimpute),
}
