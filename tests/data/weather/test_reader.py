"""Weather files, against values worked out by hand or with pandas."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import make_noise, make_series_frame

import swarmcast as sc
from swarmcast.settings.config import validate_settings
from swarmcast.training.reading import read_input_series

HOUR = pd.Timedelta("1h")
POWER = make_series_frame(make_noise(240))


def make_runs(leads, interval_hours=12, value=lambda issue, lead: 100.0 * issue + lead):
    issue, lead = (grid.ravel() for grid in np.meshgrid(np.arange(0, 240, interval_hours), leads, indexing="ij"))
    start = POWER.time[0]
    return pd.DataFrame(
        {"issued": start + issue * HOUR, "time": start + (issue + lead) * HOUR, "x": value(issue, lead)}
    )


def read_available_values(weather, rows, origin, power=POWER, column="x", **options):
    issued = {"issued": "issued"} if "issued" in weather else {}
    series = read_input_series(power, validate_settings({"target": "y", "weather": weather, **issued, **options}))
    entries = series.weather.find_latest_entries(
        np.array(rows) + series.clock.first_step, np.array(origin + series.clock.first_step)
    )
    return np.where(entries >= 0, series.weather.columns[column][entries], np.nan).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_origin_uses_latest_available_value(seed):
    rng = np.random.default_rng(seed)
    weather = make_runs(np.arange(1, 37))
    lengths = rng.choice([0, 5, 20, 36], 20).repeat(36)  # some runs are missing, and some cut short
    weather = weather[weather.time - weather.issued <= lengths * HOUR].sample(frac=1, random_state=seed)
    for origin in rng.integers(0, 200, 10):
        arrived = weather[weather.issued + 3 * HOUR <= POWER.time[origin]]
        expected = arrived.sort_values("issued").groupby("time").x.last().reindex(POWER.time[origin : origin + 30])
        np.testing.assert_array_equal(
            read_available_values(weather, range(origin, origin + 30), origin, weather_delay="3h"), expected
        )


def test_missing_run_or_value_falls_back_to_previous_run():
    weather = make_runs(np.arange(1, 37)).assign(z=lambda rows: rows.x + 0.5)
    weather.loc[weather.x == 3603, "x"] = np.nan
    weather = weather[weather.issued != POWER.time[24]]
    assert read_available_values(weather, [26, 48, 49], 25) == pytest.approx([1214, 1236, np.nan], nan_ok=True)
    assert read_available_values(weather, [38, 39], 36) == [3602, 1227]


def test_runs_that_go_from_hourly_to_three_hourly_are_interpolated_within_each_run():
    assert read_available_values(make_runs([*range(1, 12), *range(12, 37, 3)]), [14, 25, 26, 48], 12) == pytest.approx(
        [1202, 1213, 1214, 1236]
    )


def test_finer_weather_is_averaged():
    assert read_available_values(
        make_series_frame(np.zeros(960), "15min", x=np.arange(960.0) ** 2 % 97).drop(columns="y"), [1], 0
    ) == [31.5]


def test_directions_are_interpolated_as_angles():
    weather = make_series_frame(np.zeros(120), "2h", wd=np.resize([350.0, 10, 100, 200], 120)).drop(columns="y")
    assert read_available_values(weather, [1, 3], 0, column="wd") == pytest.approx([0, 55])


def test_utc_weather_is_aligned_to_local_measurements():
    weather = make_series_frame(np.zeros(240), zone="UTC", x=np.arange(240.0) % 7).drop(columns="y")
    assert read_available_values(weather, [10], 0, timezone="Asia/Shanghai") == [2]
    with pytest.raises(sc.InputError, match="`timezone`"):
        read_available_values(weather, [10], 0)


def test_period_end_weather_is_aligned_to_its_interval():
    weather = pd.DataFrame({"period_end": POWER.time, "x": np.arange(240.0) % 7})
    assert read_available_values(weather, [2, 3], 0, POWER.rename(columns={"time": "period_start"})) == [3, 4]


@pytest.mark.parametrize("restart", [6, 24, None])
def test_totals_become_hourly_amounts(restart):
    weather = make_runs(np.arange(1, 37), value=lambda issue, lead: 1.0 + (issue + lead) % 5)
    bucket = (weather.time - HOUR).dt.floor(f"{restart}h") if restart else 0 * weather.x
    totals = weather.assign(x=weather.groupby([weather.issued, bucket]).x.cumsum())
    assert read_available_values(totals, range(13, 49), 12) == pytest.approx(
        read_available_values(weather, range(13, 49), 12)
    )


def test_radiation_and_rain_are_not_classified_as_totals():
    rng = np.random.default_rng(0)
    sun = (800 * np.sin((np.arange(240) - 6) * np.pi / 12)).clip(0)
    rain = rng.exponential(size=240) * (rng.random(240) < 0.15)
    weather = make_series_frame(np.zeros(240), x=sun, rain=rain).drop(columns="y")
    assert read_available_values(weather, range(240), 0) == pytest.approx(sun)
    assert read_available_values(weather, range(240), 0, column="rain") == pytest.approx(rain)


@pytest.mark.parametrize(
    "format_lead", [str, "{}h".format, "{:02}:00".format, "PT{}H".format, lambda lead: lead * HOUR]
)
def test_lead_is_hours_or_duration(format_lead):
    weather = make_runs(np.arange(1, 37))
    by_lead = weather.assign(lead=((weather.time - weather.issued) // HOUR).map(format_lead)).drop(columns="time")
    assert read_available_values(by_lead, range(13, 49), 12, lead="lead") == read_available_values(
        weather, range(13, 49), 12
    )


@pytest.mark.parametrize(
    ("corrupt", "options", "message"),
    [
        (lambda rows: rows.drop(columns="issued"), {}, "`issued`"),
        (lambda rows: pd.concat([rows, rows.assign(x=rows.x + 1)]), {}, "one row for each issue time"),
        (lambda rows: rows.assign(x="cloudy"), {}, "no column of numbers"),
        (lambda rows: rows.assign(lead="soon"), {"lead": "lead"}, "'soon' in row 0"),
        (lambda rows: rows, {"issued": "run"}, "`issued` column"),
        (lambda rows: rows[["x"]], {}, "Found no times"),
    ],
)
def test_invalid_file_error_names_cause(corrupt, options, message):
    with pytest.raises(sc.InputError, match=message):
        read_available_values(corrupt(make_runs(np.arange(1, 37))), [1], 0, **options)
