"""Fault flags, gap filling, smoothing and turbine stops."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import copy_through_model_file

from swarmcast.data import Cleaner, CleanOptions, Clock, Fault, Series, fit_stop_rule

ROW_COUNT, TRAINING_ROWS = 6000, 4000
STEPS = np.arange(ROW_COUNT)
NOISE = np.random.default_rng(0).normal(size=(3, ROW_COUNT))
GUSTS = pd.DataFrame(NOISE[:2].T).ewm(alpha=0.03).mean().to_numpy() * 45
WIND = np.hypot(*GUSTS.T).clip(0, 30).round(2)
LOAD = (1000 + 200 * np.sin(2 * np.pi * STEPS / 144) + 10 * NOISE[2]).round(1)
POWER = (1500 * ((WIND - 3) / 9).clip(0, 1) ** 2).round(1)
SUN = np.sin(2 * np.pi * STEPS / 144).clip(0)


def make_series(**columns):
    return Series(
        Clock(step=600_000_000, has_timestamps=True),
        {name: np.array(values, float) for name, values in columns.items()},
    )


def fit_cleaner(series, known=(), **options):
    target, *covariates = series.columns
    return Cleaner.fit(series.slice_rows(0, TRAINING_ROWS), target, covariates, CleanOptions(**options), known)


def find_faults(values, non_causal, **options):
    series = make_series(y=values)
    faults = fit_cleaner(series, **options).flag_faults(series, "y", non_causal)
    return {int(row): Fault(faults[row]) for row in np.flatnonzero(faults)}


def replace_values(values, rows, value):
    values = values.astype(float)
    values[rows] = value
    return values


@pytest.mark.parametrize("non_causal", [False, True])
def test_only_spikes_and_false_zeros_are_flagged(non_causal):
    values = replace_values(replace_values(LOAD, [100, 5000, 5001], 5000), [200, 5200], 0)
    expected = dict.fromkeys([100, 5000, 5001], Fault.SPIKE) | dict.fromkeys([200, 5200], Fault.FALSE_ZERO)
    assert find_faults(values, non_causal) == expected
    assert find_faults(values, non_causal, enabled=False) == {}


def test_frequent_spikes_are_all_flagged():
    assert list(find_faults(replace_values(LOAD, STEPS[50::100], 9000), non_causal=True)) == list(STEPS[50::100])


def test_frozen_run_is_flagged_causally_after_one_hour():
    values = replace_values(WIND, slice(5000, 5020), 6.123)
    assert find_faults(values, non_causal=True) == dict.fromkeys(range(5000, 5020), Fault.FROZEN)
    assert find_faults(values, non_causal=False) == dict.fromkeys(range(5005, 5020), Fault.FROZEN)
    series = make_series(y=values)
    assert_array_equal(fit_cleaner(series).clean_inputs(series)["y"][5000:5020], [6.123] * 5 + [np.nan] * 15)


@pytest.mark.parametrize(
    "values",
    [
        np.full(ROW_COUNT, 7.0),
        100 + 2.0 * STEPS,
        np.random.default_rng(1).poisson(0.1 + 30 * SUN),
        SUN * (800 + 50 * NOISE[0]),
        WIND.clip(2.37),
        POWER,
        np.where(POWER > 0, POWER, -7.4),
        np.repeat(np.random.default_rng(2).uniform(20, 90, ROW_COUNT // 12), 12),
        np.where(STEPS % 144 == 60, 900, 100) + NOISE[0],
        WIND * (1 + 1.5 * np.exp(-(((STEPS - 5000) / 30) ** 2))),
        np.full(ROW_COUNT, np.nan),
    ],
    ids=["constant", "ramp", "counts", "solar", "calms", "rated", "idle", "tariff", "daily pulse", "storm", "empty"],
)
def test_normal_patterns_are_not_flagged(values):
    assert find_faults(values, non_causal=False) == find_faults(values, non_causal=True) == {}


@pytest.mark.parametrize(
    "values",
    [LOAD + 3000 * (STEPS >= 5000), LOAD + 900 * (STEPS - 4999).clip(0), LOAD * (STEPS < 5000)],
    ids=["shift", "steep ramp", "shutdown"],
)
def test_level_shift_is_flagged_for_at_most_two_steps(values):
    assert set(find_faults(values, non_causal=False)) <= {5000, 5001}
    assert find_faults(values, non_causal=True) == {}


def test_gaps_are_forward_filled_up_to_limit():
    series = make_series(y=replace_values(LOAD, np.r_[0, 100:103, 200:260], np.nan))
    cleaner = fit_cleaner(series)
    assert_array_equal(cleaner.clean_inputs(series)["y"], pd.Series(series.columns["y"]).ffill(limit=6))
    assert cleaner.count_faults(series)["y"]["filled"] == 9


def test_known_columns_are_never_flagged_or_smoothed():
    series = make_series(y=LOAD, price=replace_values(LOAD, 5000, 9000))
    assert_array_equal(
        fit_cleaner(series, ["price"], three_sigma=True, smoothing_steps=3).clean_inputs(series)["price"],
        series.columns["price"],
    )


def test_three_sigma_and_smoothing_match_definitions_and_handle_directions():
    northerly_wind = (NOISE[0] * 3 - 8) % 360
    series = make_series(y=NOISE[2], wind_direction=northerly_wind, direct_radiation=300 * SUN)
    training = NOISE[2][:TRAINING_ROWS]
    cleaner = fit_cleaner(series, three_sigma=True)
    assert cleaner.direction_columns == ("wind_direction",)
    assert_array_equal(
        cleaner.flag_faults(series, "y", False) > 0, np.abs(NOISE[2] - training.mean()) > 3 * training.std()
    )
    assert not cleaner.flag_faults(series, "wind_direction", False).any()
    smoothed = fit_cleaner(series, smoothing_steps=4).clean_inputs(series)
    assert_allclose(smoothed["y"], pd.Series(NOISE[2]).rolling(4, min_periods=1).mean(), atol=1e-12)
    assert np.cos(np.radians(smoothed["wind_direction"])).min() > 0.9


def test_power_far_above_capacity_is_fault():
    assert find_faults(replace_values(POWER, slice(5000, 5009), 2600), True, capacity=1500).keys() == set(
        range(5000, 5009)
    )


@pytest.mark.parametrize("seed", range(6))
def test_inputs_depend_only_on_lookback_rows(seed):
    rng = np.random.default_rng(seed)
    values = LOAD.copy()
    for start in rng.integers(TRAINING_ROWS, TRAINING_ROWS + 400, 70):
        values[start : start + rng.integers(1, 9)] = rng.choice([np.nan, 0, 1000.5, 5000, 9000])
    series = make_series(y=values)
    cleaner = copy_through_model_file(fit_cleaner(series, smoothing_steps=seed))
    assert cleaner == fit_cleaner(series, smoothing_steps=seed)
    rows = range(TRAINING_ROWS, TRAINING_ROWS + 400)
    windowed_inputs = [
        cleaner.clean_inputs(series.slice_rows(row - cleaner.lookback_rows, row + 1))["y"][-1] for row in rows
    ]
    assert_allclose(windowed_inputs, cleaner.clean_inputs(series)["y"][rows], rtol=1e-12)


def test_stop_rule_flags_stops_but_not_calms_or_cut_outs():
    is_stopped = STEPS % 500 < 60
    wind = replace_values(WIND, slice(100, 110), 32)
    series = make_series(power=np.where(is_stopped | (wind > 31), -7, POWER), noise=NOISE[2], wind=wind)
    rule = fit_stop_rule(series, "power", ["noise", "wind"])
    flags = rule.flag_stops(series)
    assert flags[is_stopped & (wind > 8) & (wind < 15)].all()
    assert not flags[~is_stopped | (wind < 4)].any()


@pytest.mark.parametrize(
    "target", [LOAD, 10 * WIND + 5 * NOISE[2], WIND - 8, np.random.default_rng(3).poisson(WIND), 0 * WIND]
)
def test_stop_rule_flags_nothing_without_power_curve(target):
    series = make_series(y=target, x=WIND)
    assert not fit_stop_rule(series, "y", ["x"]).flag_stops(series).any()
