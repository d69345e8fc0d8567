"""Rubin's rules: one estimate, and an honest interval, from the analyses of several draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from lsi_spark.errors import InputError
from lsi_spark.numerics.arrays import Array


def pool(
    estimates: Any, variances: Any, df_complete: float | None = None, level: float = 0.95, exponentiate: bool = False
) -> pd.DataFrame:
    """Pool estimates, one row a draw and one column a term, and their variances or covariance matrices.

    `df_complete` is the residual degrees of freedom of one analysis. With it, the degrees of freedom are those of
    Barnard and Rubin (1999); without it, the sample is taken as large. `fmi` is the fraction of missing information.
    `exponentiate` adds `ratio`, `ratio_low` and `ratio_high`: odds or hazard ratios, from their logarithms.

    >>> pool([1.0, 2.0, 3.0], [0.5, 0.5, 0.5])[["estimate", "std_error", "df"]].round(3).values.tolist()
    [[2.0, 1.354, 3.781]]
    """
    q, u = _checked(estimates, variances, df_complete)
    if not 0 < level < 1:
        raise InputError("level must lie between 0 and 1.")
    draws, estimate, between = len(q), q.mean(), q.var()
    within = pd.Series((u.diagonal(axis1=1, axis2=2) if u.ndim == 3 else u).mean(axis=0), q.columns)
    total = within + (1 + 1 / draws) * between
    due_to_gaps = (1 - within / total).clip(lower=0).fillna(0)
    inverse_df = due_to_gaps**2 / (draws - 1)
    if df_complete is not None and np.isfinite(df_complete):
        inverse_df += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - due_to_gaps))
    df, error = 1 / inverse_df, np.sqrt(total)
    margin = scipy.stats.t.ppf((1 + level) / 2, df) * error
    pooled = pd.DataFrame(
        {
            "estimate": estimate,
            "std_error": error,
            "df": df,
            "low": estimate - margin,
            "high": estimate + margin,
            "p_value": 2 * scipy.stats.t.sf((estimate / error).abs(), df),
            "within": within,
            "between": between,
            "fmi": due_to_gaps + (1 - due_to_gaps) * 2 / (df + 3),
        }
    )
    ratios = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high"} if exponentiate else {}
    return pooled.assign(**{name: np.exp(pooled[source]) for name, source in ratios.items()})


def pool_test(
    estimates: Any, covariances: Any, terms: Sequence[Any] | None = None, df_complete: float | None = None
) -> pd.Series:
    """Test that several `terms`, or all, are 0: the Wald test D1 of Li, Raghunathan and Rubin (1991).

    It returns the F `statistic`, `df1`, `df2`, `p_value`, and `riv`, the mean relative increase in variance.
    With `df_complete`, `df2` is that of Reiter (2007).

    >>> pool_test([[1.0, 0.2], [1.2, 0.4], [0.8, 0.3]], [[[0.1, 0], [0, 0.1]]] * 3).round(3).tolist()
    [4.088, 2.0, 48.0, 0.023, 0.333]
    """
    q, u = _checked(estimates, covariances, df_complete)
    at = q.columns.get_indexer([terms] if isinstance(terms, str) else q.columns if terms is None else list(terms))
    if u.ndim != 3 or not len(at) or (at < 0).any():
        raise InputError("pool_test needs a covariance matrix for each draw, and terms that the estimates have.")
    draws, count, mean, within = len(q), len(at), q.iloc[:, at].mean().to_numpy(), u.mean(axis=0)[np.ix_(at, at)]
    if np.linalg.matrix_rank(within / np.sqrt(np.outer(within.diagonal(), within.diagonal()) + 1e-300)) < count:
        raise InputError("The terms' covariance matrix is singular. Leave out a term that the others decide.")
    increase = (1 + 1 / draws) * np.trace(np.linalg.solve(within, q.iloc[:, at].cov().to_numpy())) / count
    statistic = mean @ np.linalg.solve(within, mean) / count / (1 + increase)
    df = _denominator_df(count, draws, max(float(increase), 1e-12), df_complete)
    p_value = scipy.stats.f.sf(statistic, count, min(df, 1e12))
    return pd.Series({"statistic": statistic, "df1": count, "df2": df, "p_value": p_value, "riv": increase})


def _denominator_df(terms: int, draws: int, increase: float, df_complete: float | None) -> float:
    t = terms * (draws - 1)
    large = (
        4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2 if t > 4 else t * (1 + 1 / terms) * (1 + 1 / increase) ** 2 / 2
    )
    if df_complete is None or not np.isfinite(df_complete):
        return large
    a, complete = increase * t / max(t - 2, 1), (df_complete + 1) / (df_complete + 3) * df_complete
    first, second = complete - 2 * (1 + a), complete - 4 * (1 + a)
    if t <= 4 or second <= 0:  # where Reiter's expansion does not hold
        return min(large, complete)
    series = first / ((1 + a) ** 2 * second) + (8 * first / second**2 + 4 / second) / (1 + a) + 4 / (second * first)
    return 4 + 1 / (1 / second + a**2 / (t - 4) * (series + 16 * first / second**3 + 8 / second**2))


def _checked(estimates: Any, variances: Any, df_complete: float | None) -> tuple[pd.DataFrame, Array]:
    """The estimates (draws, terms), and in their order the variances (draws, terms) or (draws, terms, terms)."""
    try:
        q, u = _convert_inputs(estimates, variances)
    except (TypeError, ValueError):
        raise InputError(
            "estimates must hold a number or a vector of numbers for each draw, and variances a number, a vector or a "
            "covariance matrix. Pass a matrix of estimates as a DataFrame, with one column for each equation."
        ) from None
    if u.shape not in (q.shape, (*q.shape, q.shape[1])) or len(q) < 2:
        raise InputError(
            f"pool needs estimates and variances of one shape with at least 2 draws, not {q.shape} and {u.shape}."
        )
    spreads = u.diagonal(axis1=1, axis2=2) if u.ndim == 3 else u
    if not (np.isfinite(q.to_numpy(float)).all() and np.isfinite(u).all() and (spreads >= 0).all()):
        raise InputError(
            "Every estimate must be finite and every variance 0 or more. One of the analyses may have failed."
        )
    if df_complete is not None and not df_complete > 0:
        raise InputError("df_complete must be above 0.")
    return q, u


def _convert_inputs(estimates: Any, variances: Any) -> tuple[pd.DataFrame, Array]:
    if isinstance(estimates, list | tuple) and all(isinstance(each, pd.DataFrame) for each in estimates):
        flattened = [_flatten_equations(*pair) for pair in zip(estimates, variances, strict=True)]
        estimates = [estimate for estimate, _ in flattened]
        variances = [variance for _, variance in flattened]
    q = pd.DataFrame(estimates).astype(float)
    if not isinstance(variances, pd.DataFrame | dict) and all(np.ndim(each) == 2 for each in variances):
        matrices = [_in_order(_in_order(pd.DataFrame(each), q.columns).T, q.columns) for each in variances]
        shapes = {(len(matrices), *matrix.shape) for matrix in matrices}
        return q, np.array(matrices, float) if len(shapes) == 1 else np.zeros(0)
    return q, _in_order(pd.DataFrame(variances), q.columns).to_numpy(float)


def _flatten_equations(estimate: pd.DataFrame, variance: Any) -> tuple[pd.Series, pd.Series | pd.DataFrame]:
    """Index a multinomial model's (term, equation) matrix by (equation, term), as its covariance matrix is."""
    flat_estimate = estimate.unstack()
    if isinstance(variance, pd.DataFrame) and variance.shape == estimate.shape:
        return flat_estimate, variance.unstack()
    terms = flat_estimate.index.get_level_values(-1)
    if not isinstance(variance, pd.DataFrame) or list(variance.index.get_level_values(-1)) != list(terms):
        raise ValueError("The covariance matrix is not indexed by equation and term.")
    # statsmodels numbers the equations in `params`, and names their outcomes in `cov_params()`.
    return flat_estimate.set_axis(variance.index), variance


def _in_order(table: pd.DataFrame, terms: pd.Index) -> pd.DataFrame:
    """By name where the names are the terms', and otherwise by position."""
    return table[terms] if set(table.columns) == set(terms) else table
