"""Step inference, duplicates, resampling, and reading new data with a model's layout."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import copy_through_model_file

from swarmcast.data import ReadOptions, Tail, read_series
from swarmcast.errors import InputError

NAN = np.nan


def make_frame(row_count, step="10min", start="2024-01-01", zone=None):
    times = pd.date_range(start, periods=row_count, freq=step, tz=zone)
    return pd.DataFrame({"time": times, "y": np.random.default_rng(0).uniform(1, 9, row_count).round(2)})


def read_layout(data, **options):
    return copy_through_model_file(read_series(data, ReadOptions(**options)).layout)


def to_pandas(series, name="y"):
    return pd.Series(series.columns[name], series.clock.get_time_index(np.arange(len(series))))


def assert_series_equal(series, expected):
    assert_array_equal(to_pandas(series).index, expected.index)
    assert_allclose(series.columns["y"], expected)


def test_step_is_inferred_when_most_rows_are_absent():
    sparse = make_frame(3000).sample(frac=0.1, random_state=1)
    assert_series_equal(read_series(sparse), sparse.set_index("time").y.sort_index().asfreq("10min"))


def test_off_grid_rows_are_dropped_and_counted():
    data = make_frame(300)
    series = read_series(
        pd.concat([data, data[5:7].assign(time=data.time[5:7] + pd.to_timedelta(["1min", "5min"]), y=0)])
    )
    assert_array_equal(series.columns["y"], data.y)
    assert series.read_log.row_counts["off_step_rows"] == 2


def test_irregular_timestamps_require_step_unless_rows_are_numbered():
    data = make_frame(5000, "1s").iloc[np.cumsum(np.random.default_rng(2).integers(20, 70, 100))]
    with pytest.raises(InputError, match="`step="):
        read_series(data)
    assert_array_equal(read_series(data, require_regular_step=False).columns["y"], data.y)
    means = data.set_index("time").y.resample("s").ffill().resample("10min").mean()
    assert_allclose(read_series(data, ReadOptions(step="10min")).columns["y"][1:-1], means[1:-1])


def test_oversized_grid_is_rejected():
    with pytest.raises(InputError, match="too many for 200 rows"):
        read_series(pd.concat([make_frame(100, "1s"), make_frame(100, "1s", "2025-01-01")]))


def test_conflicts_average_within_file_and_prefer_last_file():
    data = make_frame(20).assign(y=1.0, wind_direction=350.0)
    other = data[3:4].assign(y=2.0, wind_direction=20.0)
    for rows in (pd.concat([data, other, other]), pd.concat([other, data])):
        series = read_series(rows)
        assert (series.columns["y"][3], series.columns["wind_direction"][3]) == (1.5, 5)
    assert read_series([data, other]).columns["y"][3] == 2
    with pytest.raises(InputError, match="`id`"):
        read_series([data, data.assign(y=2.0)])


def test_future_rows_join_by_timestamp_and_name():
    history, future = make_frame(20).assign(x=1.0), make_frame(24).drop(columns="y").assign(X=np.arange(24.0))
    series = read_series([history, future[::-1]], columns=["y", "x"])
    assert_array_equal(series.columns["y"], [*history.y, *[NAN] * 4])
    assert_array_equal(series.columns["x"], np.arange(24))


def test_rows_are_views_padded_with_nan():
    series = read_series(make_frame(5))
    assert np.shares_memory(series.slice_rows(1, 3).columns["y"], series.columns["y"])
    assert_series_equal(
        series.slice_rows(-1, 7), to_pandas(series).reindex(make_frame(8, start="2023-12-31 23:50").time)
    )


@pytest.mark.parametrize(("step", "rule"), [("1h", "1h"), ("1d", "1D"), ("1w", "W-MON"), ("1mo", "MS")])
@pytest.mark.parametrize("aggregate", ["mean", "sum"])
def test_resampling_matches_pandas_but_for_incomplete_ends(step, rule, aggregate):
    data = make_frame(7001, "30min", "2024-01-03 00:30", "Europe/Berlin")[:-1]
    expected = data.set_index("time").y.resample(rule, closed="left", label="left").agg(aggregate)
    expected.iloc[[0, -1]] = NAN
    assert_series_equal(read_series(data, ReadOptions(step=step, aggregate=aggregate)), expected)


def test_sum_requires_all_values_and_mean_requires_half():
    data = make_frame(24).assign(y=1.0).drop([7, 12, 13, 14, 15])
    assert_array_equal(read_series(data, ReadOptions(step="1h")).columns["y"], [1, 1, NAN, 1])
    assert_array_equal(read_series(data, ReadOptions(step="1h", aggregate="sum")).columns["y"], [6, NAN, NAN, 6])


def test_directions_and_labels_are_not_averaged_as_numbers():
    data = make_frame(4, "30min").assign(wind_dir=[350, 10, 80, 100], sky=list("abba"))
    series = read_series(data, ReadOptions(step="1h", aggregate="sum"))
    assert (series.columns["wind_dir"].tolist(), series.columns["sky"].tolist()) == ([0, 90], [1, 0])


def test_end_labeled_rows_are_summed_in_their_interval():
    data = make_frame(48, "1h", "2024-01-01 01:00")
    expected = data.set_index("time").y.resample("1D", closed="right", label="right").sum()
    assert_series_equal(read_series(data, ReadOptions(step="1d", aggregate="sum", stamps="end")), expected)
    data["time"] = [f"2024-01-0{1 + row // 24} {1 + row % 24}:00" for row in range(48)]
    assert_series_equal(read_series(data, ReadOptions(step="1d", aggregate="sum")), expected)


@pytest.mark.parametrize("step", ["5min", "25min"])
def test_non_multiple_step_is_rejected(step):
    with pytest.raises(InputError, match="not a multiple"):
        read_series(make_frame(100), ReadOptions(step=step))


def test_hourly_forecast_joins_resampled_measurements():
    future = make_frame(2, "1h", "2024-01-01 02:00").drop(columns="y").assign(x=[5, 7])
    series = read_series([make_frame(12).assign(x=1), future], ReadOptions(step="1h"))
    assert_array_equal(series.columns["x"], [1, 1, 5, 7])


def test_short_file_uses_reference_layout():
    def format_day_first(data):
        return data.assign(time=data.time.dt.strftime("%d/%m/%Y %H:%M"))

    reference = read_layout(format_day_first(make_frame(600)))
    short = make_frame(5, start="2024-03-04").iloc[::2]
    assert_series_equal(
        read_series(format_day_first(short), reference_layout=reference), short.set_index("time").y.asfreq("10min")
    )
    assert_series_equal(
        read_series(format_day_first(short[:1]), reference_layout=reference), short[:1].set_index("time").y
    )


def test_other_zone_is_converted_and_unknown_zone_is_rejected():
    berlin = make_frame(50, zone="Europe/Berlin")
    reference = read_layout(berlin)
    naive = berlin.assign(time=berlin.time.dt.tz_localize(None))
    tokyo = berlin.assign(time=berlin.time.dt.tz_convert("Asia/Tokyo").astype(str))
    assert read_series(tokyo, reference_layout=reference).clock.format_iso([0]) == ["2024-01-01T00:00:00+01:00"]
    assert_series_equal(
        read_series(tokyo, ReadOptions(timezone="Europe/Berlin"), reference_layout=read_layout(naive)),
        naive.set_index("time").y,
    )
    assert_series_equal(
        read_series(naive, reference_layout=read_layout(naive, timezone="Europe/Berlin")), berlin.set_index("time").y
    )
    for data, other in ((naive, reference), (berlin, read_layout(naive))):
        with pytest.raises(InputError, match="timezone"):
            read_series(data, reference_layout=other)


def test_other_step_is_converted_only_with_known_aggregate():
    fine, hourly = make_frame(120), make_frame(20, "1h")
    sums = fine.set_index("time").y.resample("1h").sum()
    assert_series_equal(read_series(fine, reference_layout=read_layout(fine, step="1h", aggregate="sum")), sums)
    assert_series_equal(
        read_series(hourly, reference_layout=read_layout(fine, step="1h", aggregate="sum")), hourly.set_index("time").y
    )
    assert_series_equal(
        read_series(fine, ReadOptions(step="1 h", aggregate="sum"), reference_layout=read_layout(hourly)), sums
    )
    for data, reference, message in [
        (fine, read_layout(hourly), "`step='1 h'`"),
        (hourly, read_layout(fine), "every 10 min"),
        (make_frame(20, "1h", "2024-01-01 00:30"), read_layout(hourly), "fall between"),
        (hourly[["y"]], read_layout(hourly), "no dates"),
    ]:
        with pytest.raises(InputError, match=message):
            read_series(data, reference_layout=reference)


ROW_ORDERS = {
    "sorted": lambda data: data,
    "reversed": lambda data: data[::-1],
    "shuffled": lambda data: data.sample(frac=1, random_state=0),
    "newest first": lambda data: pd.concat([data[-40:], data[:-40]]),
    "one row out of order": lambda data: pd.concat([data[:1234], data[-50:-49], data[1234:-50], data[-49:]]),
    "long future": lambda data: data.assign(y=data.y[:-900]),
    "gaps": lambda data: data.sample(frac=0.7, random_state=0).sort_index(),
}


@pytest.mark.parametrize("order", ROW_ORDERS)
@pytest.mark.parametrize("form", ["times", "text", "offsets", "resampled"])
def test_tail_matches_end_of_full_series(order, form):
    data = make_frame(9000, zone="Europe/Berlin" if form == "offsets" else None)
    data = data.assign(y=data.y[:-6], time=data.time.astype(str) if form in ("text", "offsets") else data.time)
    reference = read_layout(data, step="30min" if form == "resampled" else None)
    data = ROW_ORDERS[order](data)
    full_series = to_pandas(read_series(data, reference_layout=reference))
    last = full_series.index.get_loc(full_series.last_valid_index())
    assert_series_equal(read_series(data, reference_layout=reference, tail=Tail("Y", 100)), full_series[last - 99 :])


def test_tail_without_timestamps_keeps_row_numbers():
    data = make_frame(2000)[["y"]]
    assert_series_equal(read_series(data, reference_layout=read_layout(data), tail=Tail("y", 10)), data.y[-10:])


def test_stored_date_format_applies_to_new_files():
    data = make_frame(20, start="2024-03-04")
    text = data.assign(time=data.time.dt.strftime("%d/%m/%Y %H:%M"))
    reference = read_layout(text, date_format="%d/%m/%Y %H:%M")
    for new_data in (text, data, data.astype(str)):
        assert_series_equal(read_series(new_data, reference_layout=reference), data.set_index("time").y)


def test_last_row_and_last_sentinel_are_recorded_per_column():
    history, future = make_frame(40), make_frame(50).drop(columns="y").assign(x=1.0)
    history.loc[[30, 31], "y"], history.loc[32:, "y"] = -9999, NAN
    series = read_series([history, future])
    instants = series.clock.get_instants([31, 39, 49])
    assert series.slice_rows(0, 5).last_row_instants == {"y": instants[1], "x": instants[2]}
    assert series.slice_rows(0, 5).last_sentinel_instants == {"y": instants[0]}


def test_starts_interval_follows_labels_and_resampling():
    data = make_frame(60)
    assert read_layout(data, step="1h").starts_interval
    assert read_layout(data, stamps="start").starts_interval
    assert read_layout(data.rename(columns={"time": "PeriodStart"})).starts_interval
    for options in ({}, {"step": "10min"}, {"step": "1h", "stamps": "end"}):
        assert not read_layout(data, **options).starts_interval
