"""A material bias is reported with its size and hours, and noise is not."""

import numpy as np
import pytest
from scipy.signal import lfilter

from swarmcast.evaluation.bias import MaterialBias, find_material_biases
from swarmcast.report.wording import describe_biases


def generate_errors(day_count, seed=0, ar_coefficient=0.7):
    """Return unbiased errors of unit variance, with their days and hours."""
    rows = np.arange(24 * day_count)
    shocks = np.random.default_rng(seed).normal(size=len(rows) + 500)
    errors = lfilter([np.sqrt(1 - ar_coefficient**2)], [1, -ar_coefficient], shocks)[500:]
    return errors, rows // 24, rows % 24


@pytest.mark.parametrize("day_count", [10, 20, 90])
@pytest.mark.parametrize("ar_coefficient", [0, 0.9, 0.98])
def test_unbiased_errors_are_rarely_reported(day_count, ar_coefficient):
    results = [find_material_biases(*generate_errors(day_count, seed, ar_coefficient)) for seed in range(100)]
    assert sum(map(bool, results)) <= 5


@pytest.mark.parametrize("offset", [-0.5, 0.5, 3])
@pytest.mark.parametrize("seed", range(5))
def test_uniform_bias_has_no_hours(offset, seed):
    errors, days, hours = generate_errors(60, seed)
    errors += offset
    (result,) = find_material_biases(errors, days, hours)
    assert result == (pytest.approx(errors.mean()), pytest.approx(np.abs(errors).mean()), ())


@pytest.mark.parametrize("offset", [1, 5])
def test_confined_bias_has_its_hours(offset):
    errors, days, hours = generate_errors(90)
    mask = np.isin(hours, [23, 0, 1, 2])
    errors[mask] -= offset
    (result,) = find_material_biases(errors, days, hours)
    assert result.hours == (0, 1, 2, 23)
    assert result.bias == pytest.approx(errors[mask].mean())


def test_opposite_biases_that_cancel_are_both_reported():
    errors, days, hours = generate_errors(90)
    errors += 1.0 * np.isin(hours, [8, 9]) - np.isin(hours, [15, 16])
    assert [(np.sign(result.bias), result.hours) for result in find_material_biases(errors, days, hours)] == [
        (1, (8, 9)),
        (-1, (15, 16)),
    ]


def test_small_brief_or_zero_bias_is_not_reported():
    errors, days, hours = generate_errors(2000, ar_coefficient=0)
    assert find_material_biases(errors + 0.1, days, hours) == []
    assert find_material_biases(errors[:120] + 5, days[:120], hours[:120]) == []
    assert find_material_biases(0 * errors, days, hours) == []


def test_daily_data_has_no_hours():
    errors = np.random.default_rng(0).normal(2, 1, 100)
    assert [result.hours for result in find_material_biases(errors, np.arange(100), np.zeros(100, int))] == [()]


def test_description_has_direction_size_and_hours():
    assert describe_biases([MaterialBias(2.0, 4.0), MaterialBias(-3.0, 4.0, (0, 1, 9, 23))]) == [
        "Bias: the forecast is too high by 2 on average, which is 50% of the MAE and significant across days.",
        "Bias: in the hours 09:00-10:00 and 23:00-02:00, the forecast is too low by 3 on average, which is 75% of the "
        "MAE in those hours and significant across days.",
    ]
