"""Features at an origin depend on no later data, and on no more history than their specification declares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_noise, make_random_walk, make_seasonal_series, make_series_frame, make_task

from swarmcast.features.feedback import Feedback
from swarmcast.features.history import History
from swarmcast.features.matrix import FeatureMatrix
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable

ROW_COUNT = 2400
ROWS = np.arange(ROW_COUNT)
SEASONAL_VALUES = make_seasonal_series(ROW_COUNT)
# Target values, timestamp options and fit options.
CASES = {
    "daily cycle": (SEASONAL_VALUES, {}, {"horizon": 6}),
    "lead over one cycle": (SEASONAL_VALUES, {}, {"horizon": 30, "gap": 12}),
    "daylight saving": (SEASONAL_VALUES, {"zone": "Europe/Berlin"}, {"horizon": 24, "holidays": "DE"}),
    "make-up days": (SEASONAL_VALUES, {"start": "2024-01-08"}, {"horizon": 30, "holidays": "CN"}),
    "weekly holidays": (SEASONAL_VALUES, {"step": "W", "start": "1980-01-01"}, {"horizon": 4, "holidays": "US"}),
    "lead over one week": (SEASONAL_VALUES, {"start": "2024-02-01"}, {"horizon": 4, "gap": 190}),
    "short cycle": (50 + 9 * (ROWS % 4) + make_noise(ROW_COUNT), {"step": "6h"}, {"horizon": 4}),
    "no cycle": (make_random_walk(ROW_COUNT), {"step": "10min"}, {"horizon": 2}),
    "window": (SEASONAL_VALUES, {}, {"horizon": 30, "features": "window"}),
    "daily steps": (50 + 9 * (ROWS % 7 > 4) + make_noise(ROW_COUNT), {"step": "D"}, {"horizon": 40}),
}


def compute_feature_array(task, day_profiles, inputs, clock, origin, *, full_table=False):
    table = FeatureTable(History(task.spec.features, day_profiles, inputs, clock), 0 if full_table else origin)
    leads = task.spec.leads
    features = table.compute_features(np.full(len(leads), origin), leads)
    columns = features.levels | features.differences | features.linear_terms | features.exogenous
    return np.array([features.last_value, features.scale, *columns.values()], float)


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def case(request):
    values, time_options, fit_options = request.param
    values = np.where(make_noise(ROW_COUNT, 5) > 2, np.nan, values)
    covariates = {"future": make_noise(ROW_COUNT, 1), "past": np.roll(values, -3), "flag": make_noise(ROW_COUNT, 2) > 0}
    frame = make_series_frame(values, **time_options, **covariates)
    task = make_task(frame, known=["future", "flag"], past=["past"], **fit_options)
    source = task.measurements
    return (
        task,
        task.training_data.build_table(task.spec.features).history.day_profiles,
        source.cleaner.clean_inputs(source.series),
    )


@pytest.mark.parametrize("origin", [1990, 2159, 2161, 2175])
def test_features_ignore_values_after_origin(case, origin):
    task, day_profiles, inputs = case
    max_lead = task.spec.features.max_lead
    origin = min(origin, ROW_COUNT - 1 - max_lead)
    corrupted_inputs = {name: values.copy() for name, values in inputs.items()}
    for name, values in corrupted_inputs.items():
        last_available_row = origin + max_lead if name in task.settings.known else origin
        values[last_available_row + 1 :] = -999
    expected = compute_feature_array(task, day_profiles, inputs, task.training_data.clock, origin)
    assert_array_equal(
        compute_feature_array(task, day_profiles, corrupted_inputs, task.training_data.clock, origin), expected
    )


def test_features_need_only_declared_lookback(case):
    task, day_profiles, inputs = case
    spec: FeatureSpec = task.spec.features
    clock = task.training_data.clock
    origin = ROW_COUNT - 9 - spec.max_lead
    start = origin - spec.lookback_rows
    truncated_inputs = {name: values[start : origin + 1 + spec.max_lead] for name, values in inputs.items()}
    actual = compute_feature_array(task, day_profiles, truncated_inputs, clock.shift_rows(start), spec.lookback_rows)
    assert start > 0
    assert_allclose(actual, compute_feature_array(task, day_profiles, inputs, clock, origin), atol=1e-4)


def test_live_table_matches_training_table(case):
    task, day_profiles, inputs = case
    live_features = compute_feature_array(task, day_profiles, inputs, task.training_data.clock, 2000)
    training_features = compute_feature_array(
        task, day_profiles, inputs, task.training_data.clock, 2000, full_table=True
    )
    assert_allclose(live_features, training_features, atol=1e-4)


@pytest.mark.parametrize("name", ["daily cycle", "lead over one cycle", "weekly holidays", "no cycle", "window"])
@pytest.mark.parametrize("direct_steps", [1, 2])
def test_feedback_matches_recomputed_features_at_each_step(name, direct_steps):
    values, time_options, fit_options = CASES[name]
    frame = make_series_frame(
        np.where(make_noise(ROW_COUNT, 5) > 1.2, np.nan, values), **time_options, future=make_noise(ROW_COUNT, 1)
    )
    fit_options = fit_options | {"horizon": fit_options["horizon"] + 3}
    task = make_task(frame, known=["future"], strategy="hybrid", direct_steps=direct_steps, **fit_options)
    spec: FeatureSpec = task.spec.features
    table = task.training_data.build_table(spec)
    origins = np.arange(1500, 1530)
    leads = np.arange(1, spec.max_lead + 1)[:, None]
    forecasts = make_noise(len(leads) * len(origins), 3).reshape(len(leads), -1).astype(np.float32)
    adjusted_forecasts = forecasts - table.get_holiday_effect(origins + leads)
    feedback = Feedback(table, origins, forecasts[:direct_steps])
    for step in range(direct_steps, len(leads)):
        window = np.vstack([adjusted_forecasts[:step][::-1], table.get_window(origins)])[: spec.window]
        expected = FeatureMatrix.from_features(table.compute_recursive_features(window, origins, origins + step + 1))
        assert_allclose(feedback.compute_next_features().values, expected.values, atol=1e-5)
        feedback.append_forecasts(forecasts[step])
