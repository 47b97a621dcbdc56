import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from swarmcast.evaluation.significance import (
    apply_holm_correction,
    count_overlapping_origins,
    run_diebold_mariano_test,
    run_friedman_test,
    run_signed_rank_test,
)


def generate_loss_differences(rng, origin_count, overlap, ar_coefficient=0.0):
    """Return moving sums of `overlap` autoregressive shocks, as overlapping horizons produce."""
    shocks = lfilter([1], [1, -ar_coefficient], rng.normal(size=origin_count + overlap + 199))[200:]
    return np.convolve(shocks, np.ones(overlap), "valid")


def compute_rejection_rate(origin_count, overlap, ar_coefficient=0.0, standard_errors=0):
    rng = np.random.default_rng(0)
    mean_difference = standard_errors * overlap / (1 - ar_coefficient) / np.sqrt(origin_count)
    samples = (
        generate_loss_differences(rng, origin_count, overlap, ar_coefficient) + mean_difference for _ in range(600)
    )
    return np.mean(
        [run_diebold_mariano_test(sample, np.zeros(origin_count), overlap).p_value < 0.05 for sample in samples]
    )


@pytest.mark.parametrize(
    ("origin_count", "overlap", "ar_coefficient"),
    [(30, 1, 0), (200, 1, 0.8), (100, 6, 0), (72, 24, 0), (500, 24, 0), (2000, 24, 0.95)],
)
def test_false_positive_rate_is_near_five_percent(origin_count, overlap, ar_coefficient):
    assert 0.025 < compute_rejection_rate(origin_count, overlap, ar_coefficient) < 0.1


def test_real_difference_is_detected():
    assert compute_rejection_rate(2000, 24, standard_errors=4) > 0.9


def test_statistic_matches_regression_on_low_frequency_cosines():
    difference = np.random.default_rng(1).normal(0.2, 1, 216)
    coefficient_count = 14  # 0.4 n^(2/3)
    cosines = np.cos(np.pi * np.outer(np.arange(216) + 0.5, np.arange(1, coefficient_count + 1)) / 216)
    regression = OLS(difference, np.column_stack([np.ones(216), cosines])).fit()
    expected = regression.params[0] / np.sqrt(regression.ess / coefficient_count / 216)
    test_result = run_diebold_mariano_test(difference, np.zeros(216), 1)
    assert test_result == pytest.approx((expected, 2 * stats.t.sf(expected, coefficient_count)))


def test_long_test_period_matches_newey_west():
    difference = generate_loss_differences(np.random.default_rng(2), 50_000, 6) - 0.1
    newey_west = OLS(difference, np.ones(50_000)).fit(cov_type="HAC", cov_kwds={"maxlags": 100})
    assert run_diebold_mariano_test(difference, np.zeros(50_000), 6).statistic == pytest.approx(
        newey_west.tvalues[0], rel=0.08
    )


def test_insufficient_identical_and_missing_losses():
    losses = np.random.default_rng(3).random(60)
    assert run_diebold_mariano_test(losses, losses[::-1], 24) is None
    assert run_diebold_mariano_test(losses, losses, 1).p_value == 1
    with_gaps = run_diebold_mariano_test(np.r_[losses, np.nan], np.r_[losses[::-1] + 0.1, 5], 1)
    assert with_gaps == run_diebold_mariano_test(losses, losses[::-1] + 0.1, 1)


def test_overlap_counts_origins():
    assert [count_overlapping_origins(np.arange(0, 500, stride), 24) for stride in (1, 7, 24, 48)] == [24, 4, 1, 1]
    assert count_overlapping_origins(np.arange(9), 0) == 1


def test_signed_rank_is_exact_and_ignores_ties():
    scores = np.arange(1.0, 11)
    assert run_signed_rank_test(scores, np.zeros(10)) == pytest.approx((55, 2 / 2**10))
    assert run_signed_rank_test(np.r_[scores[:6], 0, 0, np.nan], np.zeros(9)) == pytest.approx((21, 2 / 2**6))
    assert run_signed_rank_test(scores, scores) == (0, 1)
    assert run_signed_rank_test(np.r_[-scores[:9], 1000], np.zeros(10)).select_better("first", "second") == "first"


def test_signed_rank_is_undefined_for_constant_difference():
    assert run_signed_rank_test(np.full(10, 1.0), np.full(10, 2.0)) is None


def test_friedman_matches_its_formula():
    consistent_ranks = np.tile([1.0, 2, 3], (5, 1))
    assert run_friedman_test(consistent_ranks) == pytest.approx(
        np.exp(-5)
    )  # a statistic of 10, with 2 degrees of freedom
    assert run_friedman_test(np.ones((5, 3))) == 1
    assert run_friedman_test(consistent_ranks[:, :2]) is None


def test_holm_matches_statsmodels_and_skips_missing_p_values():
    p_values = np.random.default_rng(4).random(9) ** 4
    adjusted = apply_holm_correction([None, *p_values])
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p_values, method="holm")[1])
