"""A row that covers an interval is read only once that interval has ended."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge, make_noise, make_random_walk, make_series_frame

import swarmcast as sc
from swarmcast.data import ReadOptions, read_series

TIMES = pd.Series(pd.date_range("2024-01-01", periods=48 * 24, freq="30min"))
ENDS = TIMES + pd.Timedelta("30min")
ISSUE = "2024-01-22 09:00"


def format_ranges(start_format, end_format):
    return TIMES.dt.strftime(start_format) + ENDS.dt.strftime(end_format)


def make_day_rows(values, labels):
    return pd.DataFrame(values.reshape(-1, 48), columns=labels).assign(date=TIMES.dt.date.unique())


LAYOUTS = {
    "range": lambda y: pd.DataFrame({"MTU": format_ranges("%d.%m.%Y %H:%M - ", "%d.%m.%Y %H:%M"), "y": y}),
    "iso range": lambda y: pd.DataFrame({"time": format_ranges("%Y-%m-%dT%H:%MZ/", "%Y-%m-%dT%H:%MZ"), "y": y}),
    "clock range": lambda y: pd.DataFrame({"date": TIMES.dt.date, "time": format_ranges("%H:%M-", "%H:%M"), "y": y}),
    "period": lambda y: pd.DataFrame({"date": TIMES.dt.date, "period": TIMES.index % 48 + 1, "y": y}),
    "header": lambda y: pd.DataFrame({"period_start": TIMES, "y": y}),
    "day rows": lambda y: make_day_rows(y, TIMES[:48].dt.strftime("%H:%M")),
    "numbered day rows": lambda y: make_day_rows(y, [f"period {number}" for number in range(1, 49)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{"day_ahead": "09:00"}, {"issue_time": "09:00", "horizon": 4}])
def test_forecast_reads_last_finished_interval_and_no_later_one(layout, options):
    values = make_random_walk(len(TIMES))
    make_frame = LAYOUTS[layout]
    target = "value" if "day rows" in layout else "y"
    run = sc.fit(make_frame(values), target, **options, model="ridge", max_pairs=1500, trials=1, jobs=1)
    model = copy_through_model_file(run.backtest_forecaster)
    expected, unfinished, finished = (
        model.predict(make_frame(values + 2 * np.asarray(rows)), at=ISSUE)
        for rows in (0, TIMES >= ISSUE, ENDS == ISSUE)
    )
    pd.testing.assert_frame_equal(unfinished, expected)
    assert (finished.forecast != expected.forecast).any()
    assert set(run.backtest.origin.dt.strftime("%H:%M")) == {"08:30"}
    backtest = run.backtest[run.backtest.origin.dt.day == 22]
    np.testing.assert_allclose(expected.forecast, backtest.forecast, rtol=1e-5)


@pytest.mark.parametrize(
    "time_format",
    ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S-05:00", "%d.%m.%Y %H:%M -0500", "%d.%m.%Y - %H:%M", "%d.%m.%y-%H:%M"],
)
def test_single_timestamp_is_not_read_as_interval(time_format):
    frame = pd.DataFrame({"time": TIMES.dt.strftime(time_format), "y": make_random_walk(len(TIMES))})
    assert not read_series(frame).layout.starts_interval


def test_periods_label_interval_start_on_25_hour_day():
    periods = [*range(1, 49), *range(1, 51)]
    frame = pd.DataFrame(
        {"date": ["2023-10-28"] * 48 + ["2023-10-29"] * 50, "period": periods, "y": make_random_walk(98)}
    )
    assert read_series(frame, ReadOptions(timezone="Europe/London")).layout.starts_interval


def test_model_from_older_reader_version_keeps_origin():
    frame = LAYOUTS["range"](make_random_walk(len(TIMES)))
    old_layout = replace(read_series(frame).layout, has_start_labels=False, reader_version=2)
    assert not read_series(frame, reference_layout=old_layout).layout.starts_interval


@pytest.mark.parametrize(
    ("step", "time_column", "days_to_end"),
    [("D", "time", None), ("W-MON", "time", None), ("MS", "time", None), ("ME", "time", 1), ("W", "week_ending", 1)],
)
def test_day_week_or_month_is_read_after_it_ends(step, time_column, days_to_end):
    frame = make_series_frame(make_random_walk(150), step, "2005-01-01")
    end = frame.time[140] + pd.Timedelta(days=days_to_end) if days_to_end else frame.time[141]
    renamed_frame = frame.rename(columns={"time": time_column})
    model = fit_ridge(renamed_frame[:130], horizon=2).forecaster
    for at, rows in ((end - pd.Timedelta("15h"), 140), (end, 141)):
        forecast = model.predict(renamed_frame, at=at)
        pd.testing.assert_frame_equal(forecast, model.predict(renamed_frame[:rows]))
    assert forecast.attrs["issued"] == end


@pytest.mark.parametrize("issue", ["00:00", "09:00", "18:00"])
def test_daily_day_ahead_forecast_has_lead_of_two_days(issue):
    frame = make_series_frame(make_random_walk(200), "D")
    run = fit_ridge(frame, day_ahead=issue)
    assert set((run.backtest.time - run.backtest.origin).dt.days) == {2}
    for forecast in (run.predict(frame[:190]), run.predict(frame, at=f"{frame.time[190]:%Y-%m-%d} {issue}")):
        assert forecast.time.tolist() == [frame.time[191]]


@pytest.mark.parametrize(
    ("header", "step"), [("time", "D"), ("period_start", "D"), ("period_start", "h"), ("time", "2h")]
)
def test_coarser_past_covariate_is_read_after_its_interval_ends(header, step):
    target = LAYOUTS["header"](make_random_walk(len(TIMES)))
    starts = pd.date_range(TIMES[0], TIMES.iloc[-1], freq=step)
    covariate_frame = pd.DataFrame({header: starts, "x": make_noise(len(starts))})
    # The oracle: the last value whose interval has ended when the target's row is complete.
    finished = covariate_frame.assign(end=starts + starts.freq)
    expected = pd.merge_asof(ENDS.to_frame("end"), finished, on="end").x
    for files, row_count in (
        ([target, covariate_frame], len(TIMES)),
        ([target[:499], covariate_frame[finished.end <= ENDS[498]]], 499),
    ):
        np.testing.assert_array_equal(
            read_series(files, columns=["y", "x"]).columns["x"][:row_count], expected[:row_count]
        )


@pytest.mark.parametrize(
    ("step", "interval_label", "issue"),
    [("h", "start", "09:00"), ("h", "start", "09:40"), ("h", "end", "09:40"), ("D", None, "09:00")],
)
def test_weather_run_is_used_only_if_it_arrived_by_issue_time(step, interval_label, issue):
    day_count = 30 if step == "h" else 150
    times = pd.date_range("2024-01-01", periods=day_count * (24 if step == "h" else 1), freq=step, tz="Europe/Berlin")
    frame = pd.DataFrame({"time": times, "y": 10 * (signal := make_noise(len(times))) + make_noise(len(times), 1)})
    issues = pd.date_range(f"2024-01-01 {issue}", periods=day_count, freq="D", tz=times.tz)
    runs = pd.concat(
        pd.DataFrame({"issued": time + pd.Timedelta(minutes=delay), "time": times, "x": signal})[
            (times > time - pd.Timedelta("1D")) & (times < time + pd.Timedelta("4D"))
        ]
        for time in issues
        for delay in (0, 1)
    )
    runs["x"] += 0.2 * make_noise(len(runs), 2)
    run = fit_ridge(
        frame, day_ahead=issue, stamps=interval_label, weather=runs, issued="issued", trials=1, max_pairs=1500
    )
    model = run.backtest_forecaster
    at = issues[-3]

    def predict(is_changed, at=at):
        return model.predict(frame, weather=runs.assign(x=runs.x + 0.5 * is_changed), at=at).forecast

    expected = predict(False)
    earlier_at = at - pd.Timedelta("1min")
    np.testing.assert_array_equal(predict(runs.issued > at), expected)
    np.testing.assert_array_equal(predict(runs.issued >= at, earlier_at), predict(False, earlier_at))
    assert (predict(runs.issued == at) - expected).mean() > 2
    backtest = run.backtest[run.backtest.time.isin(model.predict(frame, weather=runs, at=at).time)]
    np.testing.assert_allclose(expected, backtest.forecast, atol=1e-3)
