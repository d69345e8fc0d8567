import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import lsi_spark
from lsi_spark.errors import InputError


def test_rubins_rules_worked_by_hand():
    pooled = lsi_spark.pool([1.0, 2.0, 3.0], [0.5, 0.5, 0.5], df_complete=10).iloc[0]
    # Total 1/2 + 4/3 = 11/6, of which 8/11 is due to the gaps.
    df = 1 / ((8 / 11) ** 2 / 2 + 1 / (11 / 13 * 10 * 3 / 11))
    assert pooled[["estimate", "std_error", "df"]].tolist() == pytest.approx([2, (11 / 6) ** 0.5, df])
    assert pooled.fmi == pytest.approx((8 / 3 + 2 / (df + 3)) / (8 / 3 + 1))


def test_draws_that_agree_give_the_complete_data_interval():
    pooled = lsi_spark.pool([{"b": 1.0}] * 3, [{"b": 4.0}] * 3).loc["b"]
    assert pooled.high == pytest.approx(1 + 2 * 1.959964)
    with pytest.raises(InputError, match="at least 2"):
        lsi_spark.pool([1.0], [1.0])


@pytest.fixture(scope="module")
def analyses():
    """The expected figures below are what R's mice 3.15.0 prints for the same four regressions."""
    table = pd.DataFrame(
        {
            "x": np.arange(1, 17.0),
            "z": [0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1, 0],
            "y": [2, 1, 4, 3, 7, 5, 9, 6, 11, 8, 12, 15, 11, 17, 13, 19],
        }
    )
    moved = [pd.Series([k - 2, 3 - k * k / 3, k], [2, 7, 13]) for k in range(1, 5)]
    fits = [smf.ols("y ~ x + z", table.assign(x=table.x.add(by, fill_value=0))).fit() for by in moved]
    return [fit.params for fit in fits], [fit.cov_params() for fit in fits]


def test_covariance_matrices_pool_as_in_mice(analyses):
    estimates, covariances = analyses
    expected = [-0.6903594610, 1.0905077711, 10.25831990, -3.1118939927, 0.5405482086, 0.2176524180]
    for given in (covariances, np.array(covariances), [matrix.iloc[::-1, ::-1] for matrix in covariances]):
        pooled = lsi_spark.pool(estimates, given, 13).loc["z"]
        assert pooled[["estimate", "std_error", "df", "low", "p_value", "fmi"]].tolist() == pytest.approx(expected)


def test_several_terms_are_tested_as_by_mice_d1(analyses):
    small, large = (lsi_spark.pool_test(*analyses, ["x", "z"], df) for df in (13, None))
    assert small.tolist() == pytest.approx([41.18585667, 2, 10.5683894, 1.02492778e-05, 0.0511233068])
    assert large.df2 == pytest.approx(398.2636317, rel=1e-5)
    with pytest.raises(InputError, match="terms that the estimates have"):
        lsi_spark.pool_test(*analyses, ["age"])


def test_ratios_are_pooled_on_the_log_scale():
    pooled = lsi_spark.pool(np.log([1.0, 4.0]), [0.1, 0.1], exponentiate=True).iloc[0]
    assert [pooled.ratio, pooled.ratio_low * pooled.ratio_high] == pytest.approx([2, 4])


def test_multinomial_estimates_are_pooled_by_equation_and_term():
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"const": 1.0, "dose": rng.normal(size=200), "age": rng.normal(size=200)})
    fits = [sm.MNLogit(pd.Series(rng.integers(0, 3, 200), name="grade"), design).fit(disp=0) for _ in range(3)]
    expected = lsi_spark.pool([fit.params[1] for fit in fits], [fit.bse[1] ** 2 for fit in fits])
    estimates = [fit.params for fit in fits]

    pd.testing.assert_frame_equal(lsi_spark.pool(estimates, [fit.cov_params() for fit in fits]).loc["2"], expected)
    pd.testing.assert_frame_equal(lsi_spark.pool(estimates, [fit.bse**2 for fit in fits]).loc[1], expected)
    with pytest.raises(InputError, match="estimates must"):
        lsi_spark.pool([each.to_numpy() for each in estimates], [fit.cov_params() for fit in fits])
