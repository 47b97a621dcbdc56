"""The charts of a day-ahead run show the schedule's times and errors."""

import numpy as np
import pytest


@pytest.fixture(scope="module")
def run(make_data, fit_ridge):
    return fit_ridge(make_data(24 * 60 + 10), day_ahead="09:00", test_size=0.4)


def test_next_forecast_is_plotted_at_its_times(run):
    trace = next(trace for trace in run.figures["forecast"].data if trace.name == "forecast")
    assert list(trace.x) == [f"2024-03-02T{hour:02}:00:00" for hour in range(24)]
    assert list(trace.y) == pytest.approx(run.forecast.forecast.tolist(), rel=1e-4)


def test_autocorrelation_uses_first_value_of_each_schedule(run):
    rows = run.backtest.query("step == 1")
    errors = (rows.forecast - rows.actual).to_numpy()
    errors = errors - errors.mean()
    trace = run.figures["autocorrelation"].data[0]
    assert list(trace.x[:3]) == [1, 2, 3]
    expected = [errors[lag:] @ errors[:-lag] / (errors @ errors) for lag in (1, 2, 3)]
    assert list(trace.y[:3]) == pytest.approx(expected, abs=1e-3)


def test_error_by_lead_has_only_issued_leads(run):
    rows = run.backtest
    expected = (rows.forecast - rows.actual).abs().groupby((rows.time - rows.origin) / np.timedelta64(1, "h")).mean()
    trace = run.figures["error_by_step"].data[0]
    assert list(trace.x) == expected.index.tolist()
    assert list(trace.y) == pytest.approx(expected.tolist(), rel=1e-4)
