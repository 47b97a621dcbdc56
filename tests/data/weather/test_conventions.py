"""Publishers' conventions: each encoded file must give the values that it was encoded from."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import make_noise, make_series_frame

import swarmcast as sc
from swarmcast.data.directions import is_direction, parse_compass_points
from swarmcast.data.weather.conventions import is_run_start
from swarmcast.settings.config import validate_settings
from swarmcast.training.reading import read_input_series

HOUR = pd.Timedelta("1h")
ROW_COUNT = 480
POWER = make_series_frame(make_noise(ROW_COUNT))
HOURS = np.arange(ROW_COUNT + 60)
# The mean of the hour that each row ends.
IRRADIANCE = 800 * np.sin((HOURS - 4.5) * np.pi / 12).clip(0) * np.random.default_rng(1).uniform(0.3, 1, len(HOURS))
SPEED = np.random.default_rng(2).uniform(1, 15, len(HOURS)).round(2)
FAST_FIT = {"model": "ridge", "trials": 2, "jobs": 1, "horizon": 4}
POINTS = ["N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"]


def make_runs(**columns):
    issue, lead = (grid.ravel() for grid in np.meshgrid(np.arange(0, ROW_COUNT, 12), np.arange(1, 49), indexing="ij"))
    times = {"issued": POWER.time[0] + issue * HOUR, "time": POWER.time[0] + (issue + lead) * HOUR}
    return pd.DataFrame(times | {name: values[issue + lead] for name, values in columns.items()})


def make_series(**columns):
    return pd.DataFrame({"time": POWER.time} | {name: values[:ROW_COUNT] for name, values in columns.items()})


def accumulate_column(runs, name, window_hours, mean):
    lead = (runs.time - runs.issued) // HOUR
    totals = runs.groupby([runs.issued, (lead - 1) // window_hours])[name].cumsum()
    return runs.assign(**{name: totals / ((lead - 1) % window_hours + 1) if mean else totals})


def read_weather(weather, power=POWER, **options):
    return read_input_series(power, validate_settings({"target": "y", "weather": weather, **options})).weather


def get_values(weather, name, rows, origin=None):
    entries = weather.find_latest_entries(np.array(rows), np.array(rows if origin is None else origin))
    return np.where(entries >= 0, weather.columns[name][entries], np.nan)


class TestRunningMeans:
    @pytest.mark.parametrize("arrival_hours", [0, 5])
    @pytest.mark.parametrize(("name", "window_hours"), [("DSWRF", 6), ("ghi", 6), ("ASWDIR_S", 48), ("unknown", 48)])
    def test_running_means_become_hourly_means(self, name, window_hours, arrival_hours):
        runs = accumulate_column(make_runs(**{name: IRRADIANCE}), name, window_hours, mean=True).round({name: 2})
        weather = read_weather(runs.assign(issued=runs.issued + arrival_hours * HOUR))
        assert get_values(weather, name, range(13, 61), 20) == pytest.approx(IRRADIANCE[13:61], abs=0.5)

    @pytest.mark.parametrize("name", ["DSWRF", "ASOB_S", "ghi"])
    def test_hourly_values_under_same_name_are_unchanged(self, name):
        weather = read_weather(make_runs(**{name: IRRADIANCE}, speed=SPEED))
        assert get_values(weather, name, range(13, 61), 20) == pytest.approx(IRRADIANCE[13:61])
        assert not weather.format.windows

    def test_file_without_runs_has_its_phase_inferred(self):
        runs = accumulate_column(make_runs(dswrf=IRRADIANCE), "dswrf", 6, mean=True).drop_duplicates("time")
        weather = read_weather(runs.drop(columns="issued").assign(time=runs.time + 2 * HOUR))
        assert get_values(weather, "dswrf", range(12, 60)) == pytest.approx(IRRADIANCE[10:58], abs=0.1)

    def test_longwave_flux_takes_window_of_shortwave_flux(self):
        runs = accumulate_column(make_runs(ASOB_S=IRRADIANCE, ATHB_S=-SPEED), "ASOB_S", 48, mean=True)
        weather = read_weather(accumulate_column(runs, "ATHB_S", 48, mean=True))
        assert get_values(weather, "ATHB_S", range(13, 61), 20) == pytest.approx(-SPEED[13:61])

    @pytest.mark.parametrize("hourly_leads", [0, 24])
    def test_three_hourly_totals_reset_every_six_hours(self, hourly_leads):
        runs = accumulate_column(make_runs(APCP=SPEED), "APCP", 6, mean=False)
        lead = (runs.time - runs.issued) // HOUR
        weather = read_weather(runs[(lead % 3 == 0) | (lead <= hourly_leads)])
        expected = SPEED[40:58].reshape(-1, 3).mean(axis=1)
        assert get_values(weather, "APCP", range(41, 58, 3), 20) == pytest.approx(expected)

    def test_saved_model_converts_one_live_run(self, tmp_path):
        power = POWER.assign(y=IRRADIANCE[:ROW_COUNT] / 10 + np.random.default_rng(0).uniform(0, 3, ROW_COUNT))
        hourly = make_runs(ASOB_S=IRRADIANCE)
        runs, live = accumulate_column(hourly, "ASOB_S", 48, mean=True), hourly.issued == POWER.time[456]
        expected = sc.fit(power, "y", weather=hourly, **FAST_FIT).forecaster.predict(power[:466], weather=hourly[live])
        sc.save(sc.fit(power, "y", weather=runs, **FAST_FIT).forecaster, tmp_path / "model.swarmcast")
        forecast = sc.load(tmp_path / "model.swarmcast").predict(power[:466], weather=runs[live])
        assert forecast.forecast.to_numpy() == pytest.approx(expected.forecast.to_numpy(), abs=0.1)


class TestIntervalLabels:
    @pytest.mark.parametrize(
        ("name", "shift"),
        [
            ("shortwave_radiation (W/m²)", 1),
            ("direct_normal_irradiance_previous_day2", 1),
            ("precipitation", 1),
            ("Rad1h", 1),
            ("shortwave_radiation_instant (W/m²)", 0),
            ("temperature_2m", 0),
        ],
    )
    def test_preceding_hour_values_are_aligned_to_their_interval(self, name, shift):
        weather = read_weather(make_series(**{name: SPEED}), stamps="start")
        assert get_values(weather, name, range(10, 20)) == pytest.approx(SPEED[10 + shift : 20 + shift])

    def test_preceding_quarter_hours_are_averaged_over_their_hour(self):
        quarters = make_series_frame(np.zeros(len(SPEED)), "15min", shortwave_radiation=SPEED).drop(columns="y")
        weather = read_weather(quarters, stamps="start")
        assert get_values(weather, "shortwave_radiation", [2]) == pytest.approx([SPEED[9:13].mean()])

    @pytest.mark.parametrize("shift", [0, 1])
    def test_unstated_interval_label_is_inferred_from_target(self, shift):
        expected = IRRADIANCE[shift : ROW_COUNT + shift]
        power = POWER.assign(y=expected * np.random.default_rng(0).normal(1, 0.1, ROW_COUNT))
        weather = read_weather(make_series(shortwave_radiation=IRRADIANCE), power)
        assert get_values(weather, "shortwave_radiation", range(24, 48)) == pytest.approx(expected[24:48])


class TestRunTimes:
    @pytest.mark.parametrize(
        ("name", "per_hour"),
        [("lead_minutes", 60), ("lead (s)", 3600), ("leadDays", 1 / 24), ("step", 60), ("step", 3600), ("steps", 1)],
    )
    def test_unit_of_leads_is_inferred(self, name, per_hour):
        runs = make_runs(speed=SPEED)
        runs[name] = (runs.pop("time") - runs.issued) / HOUR * per_hour
        assert read_weather(runs, issued="issued", lead=name).metadata["lead_hours"] == [1, 48]

    @pytest.mark.parametrize(
        "name",
        ["init_time", "forecast_reference_time", "run", "Analysis Time", "modelRunDate", "origintime", "ref_datetime"],
    )
    def test_run_is_available_hours_after_its_start(self, name):
        runs = make_runs(speed=SPEED).rename(columns={"issued": name})
        assert read_weather(runs, issued=name).arrival_origins[:2].tolist() == [8, 20]
        assert read_weather(runs, issued=name, weather_delay="0h").arrival_origins[:2].tolist() == [0, 12]

    @pytest.mark.parametrize("name", ["issued", "valid_time", "time", "start_time", "runoff"])
    def test_other_names_are_no_run_start(self, name):
        assert not is_run_start(name, [name, "speed"])

    @pytest.mark.parametrize("dropped", [[], ["valid_time"], ["step"]])
    def test_cfgrib_columns_need_no_options(self, dropped):
        runs = make_runs(speed=SPEED).rename(columns={"issued": "time", "time": "valid_time"})
        weather = read_weather(runs.assign(step=runs.valid_time - runs.time).drop(columns=dropped))
        assert (weather.arrival_origins[1], weather.metadata["lead_hours"], list(weather.columns)) == (
            20,
            [1, 48],
            ["speed"],
        )

    def test_export_date_is_no_issue_time(self):
        assert not read_weather(make_series(speed=SPEED).assign(created=pd.Timestamp("2030-01-01"))).has_runs

    @pytest.mark.parametrize("naive_zone", ["UTC", "Asia/Shanghai"])
    @pytest.mark.parametrize("naive_column", ["issued", "time"])
    def test_naive_column_beside_offsets_preserves_leads(self, naive_column, naive_zone):
        runs = make_runs(speed=SPEED)
        runs = runs.assign(issued=runs.issued.dt.tz_localize("UTC"), time=runs.time.dt.tz_localize("UTC"))
        runs[naive_column] = runs[naive_column].dt.tz_convert(naive_zone).dt.tz_localize(None)
        assert read_weather(runs, issued="issued", timezone="Asia/Shanghai").metadata["lead_hours"] == [1, 48]

    def test_ambiguous_naive_zone_is_rejected(self):
        runs = make_runs(speed=SPEED)
        runs = runs.assign(time=(runs.time + 24 * HOUR).dt.tz_localize("UTC"))
        with pytest.raises(sc.InputError, match="'issued' has none"):
            read_weather(runs, issued="issued", timezone="Asia/Shanghai")

    def test_zone_in_preamble_applies_to_both_columns(self, tmp_path):
        path = tmp_path / "weather.csv"
        path.write_text("Time zone: UTC+2\n\n" + make_runs(speed=SPEED).to_csv(index=False))
        metadata = read_weather(path, issued="issued", timezone="Asia/Shanghai").metadata
        assert (metadata["lead_hours"], metadata["start"]) == ([1, 48], f"{POWER.time[7].isoformat()}+08:00")


class TestCopies:
    @pytest.mark.parametrize(
        ("name", "convert"),
        [
            ("y", lambda y: y),
            ("Y (kW)", lambda y: y + np.random.default_rng(5).normal(0, 0.02 * y.std(), len(y))),
            ("output", lambda y: (y / y.std() * 7 + 3).round(2)),
            ("wind_power", lambda y: 1000 * y),
            ("ghi", lambda y: y),
            ("output", lambda y: -y.shift(-3)),
            ("output", lambda y: y.mask(y.index % 20 == 0, 0)),
        ],
    )
    def test_copy_of_target_is_excluded(self, name, convert):
        weather = read_weather(make_series(speed=SPEED).assign(**{name: convert(POWER.y)}))
        assert (list(weather.columns), weather.metadata["copies"]) == (["speed"], {name: "y"})

    @pytest.mark.parametrize("step", ["15min", "3h"])
    def test_copy_at_another_step_is_excluded(self, step):
        copy = POWER.set_index("time").y.resample(step).mean().ffill().rename("output").reset_index()
        assert list(read_weather(copy.assign(speed=np.resize(SPEED, len(copy)))).columns) == ["speed"]

    def test_weather_that_target_was_computed_from_is_kept(self):
        power = POWER.assign(y=10 * np.interp(np.arange(ROW_COUNT), HOURS[::3], SPEED[::3]))
        assert list(read_weather(make_series(speed=SPEED)[::3], power).columns) == ["speed"]

    def test_past_column_is_excluded_and_its_forecast_is_kept(self):
        power = POWER.assign(speed=SPEED[:ROW_COUNT])
        forecast = SPEED + np.random.default_rng(0).normal(0, 1, len(SPEED))
        weather = read_weather(make_runs(speed=forecast, knots=1.94 * SPEED), power, past="speed")
        assert list(weather.columns) == ["speed"]

    @pytest.mark.parametrize(
        ("options", "days"),
        [
            ({"horizon": 16}, [1, 2, 3]),
            ({"horizon": 24}, [2, 3]),
            ({"day_ahead": "09:00"}, [2, 3]),
            ({"horizon": 99}, [3]),
        ],
    )
    def test_previous_runs_that_arrive_too_late_are_excluded(self, options, days):
        weather = make_series(speed=SPEED, **{f"speed_previous_day{day}": SPEED + day for day in (1, 2, 3)})
        assert list(read_weather(weather, **options).columns) == [f"speed_previous_day{day}" for day in days]

    def test_file_of_only_copies_is_rejected(self):
        with pytest.raises(sc.InputError, match="copy of the measured 'y'"):
            read_weather(POWER)


class TestLayouts:
    def test_row_for_each_parameter_is_pivoted(self):
        runs = make_runs(speed=SPEED, ghi=IRRADIANCE)
        rows = runs.melt(["issued", "time"], var_name="ParameterName", value_name="ParameterValue")
        weather = read_weather(rows.sample(frac=1, random_state=0), known="speed")
        assert list(weather.columns) == ["speed"]
        assert get_values(weather, "speed", range(1, 50)) == pytest.approx(SPEED[1:50])

    def test_wgrib2_csv_is_pivoted_by_variable_and_level(self, tmp_path):
        rows = make_runs(**{"10 m above ground": SPEED, "80 m above ground": 2 * SPEED}).melt(["issued", "time"])
        lines = [f'"{row[0]}","{row[1]}","WIND","{row[2]}",9,48,{row[3]}\n' for row in rows.itertuples(index=False)]
        (path := tmp_path / "gfs.csv").write_text("".join(lines))
        weather = read_weather(path, timezone="UTC")
        assert get_values(weather, "WIND 80 m above ground", range(8, 50)) == pytest.approx(2 * SPEED[8:50])
        assert (len(weather.columns), weather.metadata["delay_hours"]) == (2, 8)

    def test_row_for_each_height_is_pivoted(self):
        rows = pd.concat(make_series(u=height * SPEED).assign(heightAboveGround=height) for height in (10.0, 100.0))
        assert get_values(read_weather(rows), "u 100", range(5)) == pytest.approx(100 * SPEED[:5])

    def test_three_years_of_weekly_rows_are_fitted_with_weather(self):
        weather = pd.DataFrame(
            {"time": pd.date_range("2021-01-04", periods=160, freq="7D"), "temperature": SPEED[:160]}
        )
        load = weather[["time"]].assign(y=100 - 3 * weather.temperature)
        metrics = sc.fit(load, "y", weather=weather, **FAST_FIT).metrics
        assert metrics["test"]["mae"] < 0.2 * metrics["test_without_known"]["mae"]

    def test_repeated_parameter_is_rejected(self):
        rows = make_series(speed=SPEED).melt("time")
        with pytest.raises(sc.InputError, match="differing rows"):
            read_weather(pd.concat([rows, rows.assign(value=rows.value + 1)]))

    def test_single_sensor_applies_to_fleet_and_other_id_is_rejected(self):
        fleet = pd.concat(POWER.assign(site=site, y=POWER.y * scale) for site, scale in (("a", 1), ("b", 2)))
        weather = make_series(speed=SPEED).assign(site="mast")
        model = sc.fit(fleet, "y", id="site", weather=weather, **FAST_FIT).forecaster
        history = fleet[fleet.time < POWER.time[400]]
        assert model.predict(history, weather=weather).groupby("id").forecast.count().to_dict() == {"a": 4, "b": 4}
        with pytest.raises(sc.InputError, match="only for 'c'"):
            model.predict(history, weather=weather.assign(site="c"))

    @pytest.mark.parametrize("fill_value", [9.969209968386869e36, 9.999e20, 1e20, -9999, -3.4028235e38])
    def test_fill_value_falls_back_to_run_before(self, fill_value):
        runs = accumulate_column(make_runs(DSWRF=IRRADIANCE), "DSWRF", 6, mean=True)
        runs.loc[(runs.issued == POWER.time[24]) & (runs.time == POWER.time[33]), "DSWRF"] = fill_value
        assert get_values(read_weather(runs), "DSWRF", range(25, 49), 24) == pytest.approx(IRRADIANCE[25:49], abs=0.1)


class TestDirections:
    @pytest.mark.parametrize("name", ["ASWDIR_S", "aswdir_s", "SWDDIR", "fdir", "dir_rad", "Dir (W/m²)"])
    def test_direct_radiation_is_no_direction(self, name):
        assert not is_direction(name, IRRADIANCE / 3)

    @pytest.mark.parametrize(
        ("name", "texts", "expected"),
        [
            ("wind_dir", ["n", "South-West", "calm"], [0, 225, np.nan]),
            ("Windrichtung", ["NO", "OSO", "W"], [45, 112.5, 270]),
            ("dirección", ["NO", "E", "OSO"], [315, 90, 247.5]),
            ("风向", ["东北风", "西南", "南风"], [45, 225, 180]),
            ("D", POINTS, np.arange(16) * 22.5),
        ],
    )
    def test_compass_points_become_degrees(self, name, texts, expected):
        assert parse_compass_points(name, texts) == pytest.approx(expected, nan_ok=True)

    @pytest.mark.parametrize(("name", "texts"), [("region", ["N", "S", "E", "W"]), ("direction", ["in", "out"])])
    def test_categories_are_not_parsed_as_compass_points(self, name, texts):
        assert parse_compass_points(name, texts) is None

    def test_compass_points_in_weather_are_interpolated_as_angles(self):
        weather = read_weather(make_series(D=np.resize(np.repeat(POINTS, 2), ROW_COUNT))[::2])
        assert get_values(weather, "D", [1, 31]) == pytest.approx([11.25, 348.75])

    def test_one_mistyped_compass_point_is_missing(self):
        weather = read_weather(make_series(wind_dir=np.array(["north?", *np.resize(POINTS, ROW_COUNT)])))
        assert get_values(weather, "wind_dir", [0, 3]) == pytest.approx([np.nan, 45], nan_ok=True)

    def test_live_flag_that_is_always_no_is_no_compass_point(self):
        fitted = read_weather(make_series(icing=np.where(SPEED > 8, "yes", "no"))).format
        live = read_input_series(
            POWER, validate_settings({"target": "y", "weather": make_series().assign(icing="no")}), fitted
        ).weather
        assert get_values(live, "icing", [0, 1]).tolist() == [0, 0]

    def test_known_compass_points_are_read_live_from_one_point(self):
        sectors = np.random.default_rng(0).integers(0, 16, ROW_COUNT)
        sectors[-30:] = 0
        power = POWER.assign(y=10 * np.cos(sectors * np.pi / 8), direction=np.array(POINTS)[sectors])
        model = sc.fit(power, "y", known="direction", **FAST_FIT).forecaster
        future = power[-4:].drop(columns="y").assign(direction="S")
        assert model.layout.categories == {}
        assert model.predict(power[:420], future=future.assign(time=power.time[420:424].array)).forecast.max() < -5
