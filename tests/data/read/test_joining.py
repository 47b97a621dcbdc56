"""Joins of files whose steps, interval labels or zones differ from the target's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from swarmcast.data import ReadOptions, Tail, read_series, split_by_id
from swarmcast.data.interpolation import align_values
from swarmcast.data.read.table import build_table
from swarmcast.errors import InputError

NAN = np.nan
START = pd.Timestamp("2024-01-01")


def make_ramp(name, row_count, step="1h", start="0h", header="time"):
    """Return a frame whose values are the hours from START to their timestamps."""
    times = pd.date_range(START + pd.Timedelta(start), periods=row_count, freq=step)
    return pd.DataFrame({header: times, name: (times - START) / pd.Timedelta("1h")})


def read_joined(*files, known=("x",), reference=None, **options):
    return read_series(files, ReadOptions(**options), ["y", "x"], future_covariates=known, reference_layout=reference)


def get_covariate_at_target(series):
    return series.columns["x"][~np.isnan(series.columns["y"])]


def make_labeled_table(label, frame):
    return replace(build_table(frame), label=label)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_matches_numpy_and_pandas(seed):
    values, instants = np.random.default_rng(seed).normal(size=120), 10 * np.arange(120) + seed
    query_times = np.arange(10, 1190, 4)
    assert_allclose(align_values(instants, values, 10, query_times, 4), np.interp(query_times, instants, values))
    forward_filled = pd.Series(values, instants).reindex(query_times, method="ffill")
    assert_array_equal(align_values(instants, values, 10, query_times, 4, "held"), forward_filled)
    means = pd.Series(values).groupby(instants // 60).mean()
    assert_allclose(align_values(instants, values, 10, 60 * np.arange(20), 60), means)


def test_gaps_stay_nan_and_directions_wrap_around():
    instants, query_times = np.array([0, 10, 20, 30]), np.arange(-5, 40, 5)
    aligned = align_values(instants, np.array([350, 10, NAN, 90]), 10, query_times, 5, "direction")
    assert_array_equal(aligned, [NAN, 350, 0, 10, NAN, NAN, NAN, 90, NAN])
    assert_array_equal(
        align_values(instants, np.array([350, 10, 5, 5]), 10, np.array([0, 30]), 20, "direction"), [0, NAN]
    )


@pytest.mark.parametrize(
    ("step", "start", "offset_hours"), [("1h", "-30min", 0), ("3h", "-1h", 0), ("15min", "0h", 0.375)]
)
def test_weather_join_keeps_target_step(step, start, offset_hours):
    power, weather = make_ramp("y", 48), make_ramp("x", 300, step, start)
    reference = read_joined(power.assign(x=1.5)).layout
    for series in (
        read_joined(power, weather),
        read_joined(weather[:9], weather[9:], power),
        read_joined(power, weather, reference=reference),
    ):
        assert series.clock.describe_step() == "1 h"
        assert_allclose(get_covariate_at_target(series), power.y + offset_hours)


@pytest.mark.parametrize(
    ("target", "other", "step", "offset_hours"),
    [
        ("period_start", "period_end", "1h", 1),
        ("time", "PeriodEnd", "1h", 1),
        ("period_end", "period_start", "1h", -1),
        ("period_end", "time", "1h", 0),
        ("period_start", "period_end", "30min", 0.75),
        ("period_start", "period_end", "3h", 2),
    ],
)
def test_intervals_align_for_either_label(target, other, step, offset_hours):
    power = make_ramp("y", 48, header=target)
    assert_allclose(
        get_covariate_at_target(read_joined(power, make_ramp("x", 200, step, "-6h", other))), power.y + offset_hours
    )


def test_new_measurements_use_model_interval_label():
    reference = read_joined(make_ramp("y", 48, header="period_start").assign(x=1)).layout
    series = read_joined(make_ramp("y", 48, header="period_end").assign(x=1), reference=reference)
    assert series.clock.format_iso([0]) == ["2023-12-31T23:00:00"]
    assert series.layout.starts_interval


@pytest.mark.parametrize("header", ["time", "period_end"])
@pytest.mark.parametrize(("step", "start"), [("1h", "-90min"), ("3h", "-3h"), ("10min", "-1h"), ("1h", "0h")])
def test_past_covariate_alignment_is_causal(step, start, header):
    power = make_ramp("y", 48)
    age = power.y - get_covariate_at_target(read_joined(power, make_ramp("x", 400, step, start, header), known=()))
    assert age.between(0, 2).all()


@pytest.mark.parametrize("values", [[0, 1, 0, 1], list("abab")])
def test_flags_and_categories_are_forward_filled(values):
    assert_array_equal(
        get_covariate_at_target(read_joined(make_ramp("y", 12), make_ramp("x", 4, "3h").assign(x=values))),
        np.repeat([0, 1, 0, 1], 3),
    )


def test_daily_rows_take_the_mean_of_their_local_day():
    days, hours = (pd.date_range("2024-03-20", "2024-04-10", freq=step, tz="Europe/Berlin") for step in "Dh")
    series = read_joined(pd.DataFrame({"time": days[:-1], "y": 1}), pd.DataFrame({"time": hours, "x": hours.day}))
    assert_allclose(get_covariate_at_target(series), days[:-1].day)


def test_irregular_measurements_get_the_weather_at_their_times():
    power = make_ramp("y", 9000, "1s").iloc[np.cumsum(np.random.default_rng(2).integers(20, 70, 100))]
    assert_allclose(
        get_covariate_at_target(
            read_series(
                [power, make_ramp("x", 5)], None, ["y", "x"], future_covariates=["x"], require_regular_step=False
            )
        ),
        power.y,
    )


def test_two_weather_runs_are_rejected_only_within_one_file():
    power, run = make_ramp("y", 200), make_ramp("x", 24, start="200h")
    newer = run.assign(x=run.x + 1)
    with pytest.raises(InputError, match=r"b\.csv, 'x' .* 2024-01-09T08:00"):
        read_joined(power, make_labeled_table("b.csv", pd.concat([run, newer])))
    with pytest.raises(InputError, match="two weather runs"):
        read_joined(pd.concat([power, run, newer]))
    assert_array_equal(read_joined(power, run, pd.concat([newer, newer])).columns["x"][200:], newer.x)


def test_repeated_dst_hour_is_not_second_weather_run():
    times = pd.date_range("2024-10-26", periods=49, freq="h", tz="Europe/Berlin").tz_localize(None)
    series = read_joined(pd.DataFrame({"time": times[:20], "y": 1}), pd.DataFrame({"time": times, "x": np.arange(49)}))
    assert series.columns["x"][26] == 26.5


def test_join_drops_no_rows():
    assert read_joined(make_ramp("y", 48), make_ramp("x", 48)).read_log.format_messages() == []


def test_error_names_invalid_file():
    reference = read_series(make_ramp("y", 48)).layout
    with pytest.raises(InputError, match=r"b\.csv has steps of 10 min"):
        read_series(
            [
                make_labeled_table("a.csv", make_ramp("y", 48)),
                make_labeled_table("b.csv", make_ramp("y", 48, "10min", "48h")),
            ],
            reference_layout=reference,
        )
    duplicated = pd.concat([make_ramp("x", 48), make_ramp("x", 48).assign(x=-1)])
    with pytest.raises(InputError, match=r"In b\.csv, 48 timestamps"):
        read_joined(make_labeled_table("a.csv", make_ramp("y", 48)), make_labeled_table("b.csv", duplicated), known=())


def test_naive_timestamps_joined_with_utc_require_timezone():
    power, weather = make_ramp("y", 48), make_ramp("x", 60).assign(time=lambda rows: rows.time.dt.tz_localize("UTC"))
    with pytest.raises(InputError, match=r"a\.csv have no zone.*timezone"):
        read_joined(make_labeled_table("a.csv", power), weather)
    with pytest.raises(InputError, match="timezone"):
        read_series(make_ramp("x", 48), reference_layout=read_series(weather).layout)
    assert_allclose(get_covariate_at_target(read_joined(power, weather, timezone="America/Denver")), power.y + 7)


def make_iso_frame(start, end, zone="Europe/Berlin"):
    return pd.DataFrame({"time": [time.isoformat() for time in pd.date_range(start, end, freq="h", tz=zone)], "y": 1})


@pytest.mark.parametrize(
    ("new_data", "expected_end"),
    [
        (make_iso_frame("2024-10-20", "2024-11-02"), "2024-11-02T00:00:00+01:00"),
        (make_iso_frame("2024-11-01", "2024-11-02"), "2024-11-02T00:00:00+01:00"),
        (make_iso_frame("2024-09-01", "2024-09-02", "UTC"), "2024-09-02T02:00:00+02:00"),
        (make_iso_frame("2024-09-01", "2024-09-02", "Asia/Tokyo"), "2024-09-01T17:00:00+02:00"),
    ],
)
def test_model_fitted_in_summer_follows_dst_change(new_data, expected_end):
    series = read_series(new_data, reference_layout=read_series(make_iso_frame("2024-08-01", "2024-08-20")).layout)
    assert series.clock.format_iso([len(series) - 1]) == [expected_end]


def test_fixed_offset_without_dst_is_preserved():
    reference = read_series(make_iso_frame("2024-02-01", "2024-05-01", "Etc/GMT-1")).layout
    assert read_series(make_iso_frame("2024-06-01", "2024-06-02"), reference_layout=reference).clock.zone == "+01:00"


def test_files_from_two_seasons_make_one_zone():
    series = read_series([make_iso_frame("2024-10-01", "2024-10-20"), make_iso_frame("2024-11-01", "2024-11-20")])
    assert series.clock.zone == "Europe/Berlin"


def test_tail_includes_full_history_of_finer_weather():
    power, weather = make_ramp("y", 2000), make_ramp("x", 12_200, "10min")
    reference = read_joined(power, weather).layout
    end = read_series(
        [power, weather], None, ["y", "x"], future_covariates=["x"], reference_layout=reference, tail=Tail("y", 200)
    )
    assert_allclose(get_covariate_at_target(end), power.y[-200:] + 25 / 60)


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]"])
@pytest.mark.parametrize("space", ["", " "])
def test_tail_finds_recent_row_in_middle_of_frame(dtype, space):
    data = make_ramp("y", 70_000).astype({"time": str}).astype({"time": dtype})
    unordered = pd.concat([data[:35_001], data[-1:].assign(time=space + data.time), data[35_001:-1]])
    series = read_series(unordered, reference_layout=read_series(data[:50]).layout, tail=Tail("y", 10))
    assert_array_equal(series.columns["y"], data.y[-10:])


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ([1.0, 2.5], ["1", "2.5"]),
        (["1.0", "1", "2"], ["1", "2"]),
        (["007", "7", "-1", "'-1"], ["007", "7", "-1", "'-1"]),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"]),
    ],
)
def test_ids_merge_only_when_numerically_equal(cells, ids):
    assert list(split_by_id(make_ramp("y", len(cells)).assign(id=cells), ReadOptions(), "id")) == ids


def test_series_id_uses_model_spelling():
    assert list(split_by_id(make_ramp("y", 2).assign(id=[1, 2]), ReadOptions(), "id", ["1.0", "2.0"])) == ["1.0", "2.0"]


def test_error_names_file_without_rows_for_series():
    power = pd.concat([make_ramp("y", 48).assign(id=name) for name in "ab"])
    fleet = split_by_id(
        [power, make_labeled_table("weather.csv", make_ramp("x", 48).assign(id="a"))], ReadOptions(), "id"
    )
    assert len(read_joined(*fleet["a"])) == len(read_series(fleet["b"])) == 48
    with pytest.raises(InputError, match=r"no rows for 'b' in weather\.csv"):
        read_joined(*fleet["b"])
