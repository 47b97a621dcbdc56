"""Holiday calendars, make-up working days and the effects of named holidays."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import fit_ridge, make_noise, make_seasonal_series, make_series_frame, make_task

import swarmcast as sc
from swarmcast.features import holidays
from swarmcast.features.covariates import Covariate
from swarmcast.features.day_profiles import SPECIAL_DAY
from swarmcast.features.holiday_effects import has_holiday_calendar

# The State Council's notice for 2024, up to June.
MAKE_UP_DAYS = pd.to_datetime(["2024-02-04", "2024-02-18", "2024-04-07", "2024-04-28", "2024-05-11"])
HOLIDAY_RANGES = [("01-01", "01-01"), ("02-10", "02-17"), ("04-04", "04-06"), ("05-01", "05-05"), ("06-10", "06-10")]


def to_seconds(*dates):
    return np.array(dates, "M8[s]").astype(np.int64)


def build_covariates(region, start="2024-04-20", step="h") -> list[Covariate]:
    return make_task(
        make_series_frame(make_seasonal_series(300), step, start), holidays=region
    ).spec.features.covariates


def predict_last_leads(frame, origins, **options):
    """Return the last lead's forecast at each origin, from a model trained before the first origin."""
    model = fit_ridge(frame[: min(origins)], **options).forecaster
    return np.array([model.predict(frame[: origin + 1]).forecast.iloc[-1] for origin in origins])


@pytest.fixture(scope="module")
def chinese_office_load():
    frame = make_series_frame(np.zeros(24 * 230), start="2023-10-09")
    days = frame.time.dt.normalize()
    holiday_mask = np.any([days.between(f"2024-{first}", f"2024-{last}") for first, last in HOLIDAY_RANGES], axis=0)
    workday_mask = ((days.dt.day_of_week < 5) & ~holiday_mask) | days.isin(MAKE_UP_DAYS)
    return frame.assign(y=100 + 60 * (workday_mask & frame.time.dt.hour.between(8, 17)) + make_noise(len(frame)))


def test_make_up_day_is_working_day_in_every_feature(chinese_office_load):
    task = make_task(chinese_office_load, horizon=24, holidays="CN", test_size=0.05)
    table = task.training_data.build_table(task.spec.features)
    noon_rows = np.flatnonzero(chinese_office_load.time.isin(pd.to_datetime(["2024-04-07 12:00", "2024-04-14 12:00"])))
    features = table.compute_features(noon_rows - 24, np.array([24, 24]))
    for name in ("last week", "median of 5 weeks", "analogue median"):
        assert_allclose(table.history.to_original_units(features.levels[name]), [160, 100], atol=5, err_msg=name)
    assert features.exogenous["calendar", "Sunday"].tolist() == [False, True]


def test_make_up_day_after_training_is_forecast_as_working_day(chinese_office_load):
    noon_rows = np.flatnonzero(chinese_office_load.time.isin(pd.to_datetime(["2024-05-11 12:00", "2024-05-18 12:00"])))
    assert_allclose(
        predict_last_leads(chinese_office_load, noon_rows - 24, horizon=24, holidays="CN"), [160, 100], atol=8
    )


@pytest.mark.parametrize(
    ("region", "date"),
    [("GB", "2024-08-26"), ("uk", "2024-04-01"), ("de-augsburg", "2024-08-08"), ("DE-bayern", "2024-01-06")],
)
def test_subdivision_holidays_are_included(region, date):
    assert build_covariates(region)[0].compute_values({}, to_seconds(date)) == 1


def test_unknown_country_error_names_option():
    with pytest.raises(sc.InputError, match="`holidays='XX'`"):
        build_covariates("XX")


def test_unknown_subdivision_error_lists_valid_subdivisions():
    with pytest.raises(sc.InputError, match=r"'DE-XX'.*BY"):
        build_covariates("DE-XX")


def test_covariate_without_stored_dates_has_no_default_subdivision_or_make_up_days():
    assert (
        Covariate(name="public holiday", column="GB", known=True, form="holiday").compute_values(
            {}, to_seconds("2024-08-26")
        )
        == 0
    )
    assert (
        Covariate(name="public holiday", column="CN", known=True, form="holiday").list_make_up_days(19_000, 20_000)
        == []
    )


@pytest.mark.parametrize("step", ["h", "W"])
@pytest.mark.parametrize(("region", "year"), [("DE", 2101), ("DE", 1980), ("CN", 2060), ("IN", 2095)])
def test_year_with_incomplete_calendar_is_rejected(region, year, step):
    with pytest.raises(sc.InputError, match=f"no full calendar of {region} for the row of {year}"):
        build_covariates(region, f"{year}-03-01", step)


def test_calendar_coverage_is_reported_for_each_time():
    times = to_seconds("2024-05-01", "2100-12-31", "2101-01-01")
    assert has_holiday_calendar(build_covariates("DE"), times).tolist() == [True, True, False]
    assert has_holiday_calendar([], times).all()


@pytest.mark.parametrize(("region", "step"), [("CN", "D"), ("US", "W")])
def test_stored_dates_do_not_depend_on_package_version(region, step, monkeypatch, tmp_path):
    frame = make_series_frame(100 + 9 * (np.arange(300) % 7 > 4) + make_noise(300), step, "2018-01-01")
    sc.save(fit_ridge(frame, holidays=region).forecaster, tmp_path / "model.swarmcast")
    covariates = sc.load(tmp_path / "model.swarmcast").feature_spec.covariates
    times = to_seconds(*frame.time)

    def read_calendars():
        return [
            (covariate.compute_values({}, times).tolist(), covariate.list_make_up_days(*covariate.stored_day_range))
            for covariate in covariates
        ]

    expected = read_calendars()
    monkeypatch.setattr(holidays, "_load_calendar", lambda region, year: holidays._YearCalendar({}, [], False))
    assert read_calendars() == expected
    assert any(expected[0][0])
    assert has_holiday_calendar(covariates, times).all()


def test_renamed_holiday_is_identified_by_stored_dates(monkeypatch):
    covariates = build_covariates("US", "2015-01-05", "W-MON")
    (thanksgiving,) = (covariate for covariate in covariates if covariate.name == "Thanksgiving Day")
    original_function = holidays.group_days_by_name

    def group_by_uppercase_name(*args):
        return {name.upper(): days for name, days in original_function(*args).items()}

    monkeypatch.setattr(holidays, "group_days_by_name", group_by_uppercase_name)
    assert thanksgiving.compute_values({}, to_seconds("2024-11-18", "2024-11-25")).tolist() == [0, 1]


def test_holiday_names_do_not_depend_on_locale(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "uk")
    assert "Good Friday" in holidays.group_days_by_name("DE-SL", 19_000, 19_400)


@pytest.mark.parametrize(("step", "days_before"), [("W-MON", 0), ("W-SUN", 6)])
@pytest.mark.parametrize(("seasonal_amplitude", "strategy"), [(0, "direct"), (150, "direct"), (150, "recursive")])
def test_weekly_forecast_has_separate_effect_per_holiday(step, days_before, seasonal_amplitude, strategy):
    frame = make_series_frame(np.zeros(470), step, "2012-01-01")
    mondays = frame.time - pd.Timedelta(days=days_before)
    sundays = mondays + pd.Timedelta(days=6)
    holy_week_mask = sundays.dt.date.isin([easter(year) for year in range(2012, 2022)])
    unity_day_mask = (mondays.dt.strftime("%m%d") <= "1003") & (sundays.dt.strftime("%m%d") >= "1003")
    unity_day_mask &= (mondays.dt.month > 8) & (sundays.dt.month < 11)
    seasonality = seasonal_amplitude * np.cos(2 * np.pi * mondays.dt.day_of_year / 365)
    expected = 1000 + seasonality - 200 * holy_week_mask + 100 * unity_day_mask
    rows = np.flatnonzero(holy_week_mask | unity_day_mask)[-4:]
    rows = np.concatenate([rows, rows + 1, rows + 2])
    frame["y"] = expected + 10 * make_noise(470)
    forecasts = predict_last_leads(frame, rows - 2, horizon=2, holidays="DE", strategy=strategy)
    assert_allclose(forecasts, expected[rows], atol=45)


@pytest.mark.parametrize("step", ["MS", "ME"])
def test_monthly_forecast_follows_easter_between_months(step):
    frame = make_series_frame(np.zeros(12 * 20), step, "2005-01-01")
    months = frame.time.dt.strftime("%Y-%m")
    has_good_friday = months.isin([f"{easter(year) - pd.Timedelta(days=2):%Y-%m}" for year in range(2005, 2025)])
    expected = 1000 + 200 * np.cos(2 * np.pi * frame.time.dt.month / 12) - 120 * has_good_friday
    rows = np.flatnonzero(months.isin(["2023-03", "2023-04", "2024-03", "2024-04"]))
    assert_array_equal(has_good_friday[rows], [False, True, True, False])
    frame["y"] = expected + 8 * make_noise(len(frame))
    assert_allclose(predict_last_leads(frame, rows - 1, holidays="DE"), expected[rows], atol=35)


def test_frequent_holidays_have_special_day_type():
    task = make_task(make_series_frame(make_seasonal_series(24 * 40), start="2024-01-20"), holidays="CN")
    history = task.training_data.build_table(task.spec.features).history
    assert set(history.clock.get_time_index(np.flatnonzero(history.day_types == SPECIAL_DAY)).day) == set(range(10, 17))
