"""Timestamp formats, time zones and calendar steps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_series
from swarmcast.errors import InputError

HOURS = pd.date_range("2024-02-01", periods=72, freq="h")
AUTUMN = pd.date_range("2024-10-26", periods=300, freq="10min", tz="Europe/Berlin")
FORMATS = [
    *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %H.%M.%S"),
    *(
        "%d-%b-%Y %H:%M",
        "%b %d, %Y %I:%M%p",
        "%a, %d %B %Y %H:%M",
        "%Y年%m月%d日 %H时%M分",
        "%Y%m%d%H%M",
        "%Y%m%d:%H%M",
    ),
    *("%d/%m/%y %H:%M", "%y-%m-%d %H:%M", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f000"),
]


def read_time_columns(columns, **options):
    columns = columns if isinstance(columns, dict) else {"time": columns}
    frame = pd.DataFrame(columns)
    return read_series(frame.assign(y=np.arange(len(frame))), ReadOptions(**options), ["y"])


def assert_times(series, expected):
    assert series.clock.format_iso(np.arange(len(series))) == [time.isoformat() for time in expected]
    assert_array_equal(series.columns["y"], np.arange(len(expected)))


@pytest.mark.parametrize("pattern", FORMATS)
def test_timestamp_format_is_parsed(pattern):
    assert_times(read_time_columns(HOURS.strftime(pattern)), HOURS)
    assert_times(read_time_columns(HOURS.strftime(pattern), date_format=pattern), HOURS)


ENDS = HOURS + pd.Timedelta("1h")


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H:%M")},
        {"day": HOURS.date, "clock": HOURS.time},
        {"day": HOURS.normalize(), "hr": HOURS.hour},
        {"date": HOURS.strftime("%Y%m%d").astype(int), "time": HOURS.hour * 100},
        {"date": HOURS.date, "Settlement period": HOURS.hour + 1},
        {"Year": HOURS.year, "Month": HOURS.month, "Day": HOURS.day, "Hour": HOURS.hour, "Minute": 0},
        {"year": HOURS.year, "doy": HOURS.day_of_year, "hour": HOURS.hour},
        {"MTU": HOURS.strftime("%d.%m.%Y %H:%M - ") + ENDS.strftime("%d.%m.%Y %H:%M (CET/CEST)")},
        {"time": HOURS.strftime("%Y-%m-%d %H:%M-") + ENDS.strftime("%H:%M")},
        {"date": HOURS.date, "time": HOURS.strftime("%H:%M - ") + ENDS.strftime("%H:%M")},
        {"from": HOURS, "to": ENDS},
        {"exported": "2024-05-01", "valid": HOURS},
        {"time": [f"{t.year}/{t.month}/{t.day} {'下午' if t.hour > 11 else '上午'}{t:%I:%M}" for t in HOURS]},
        {"time": (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")},
        {"time": HOURS + pd.to_timedelta(np.resize([-3, 0, 4], 72), "ms")},
        {"time": HOURS + pd.to_timedelta(np.resize([-3, 1, 14, 2, 7], 72), "s")},
        {"time": HOURS.to_period("h")},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_split_and_numeric_timestamps_are_parsed(columns):
    assert_times(read_time_columns(columns), HOURS)


def test_hour_24_ends_day():
    assert_times(read_time_columns([f"{time:%Y-%m-%d} {time.hour + 1}:00" for time in HOURS]), ENDS)
    assert_times(read_time_columns({"date": HOURS.date, "Hour Ending": HOURS.hour + 1}), ENDS)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_unix_times_are_utc(unit):
    assert_times(read_time_columns({"t": HOURS.as_unit(unit).asi8}), HOURS.tz_localize("UTC"))


def test_numeric_measurements_are_not_timestamps():
    assert not read_time_columns(
        {"load": 45_000.0 + np.arange(50), "runtime": np.arange(50) * 0.5}
    ).clock.has_timestamps


def test_date_order_is_inferred_from_regularity_or_rejected():
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    assert_times(read_time_columns(months.strftime("%d/%m/%Y")), months)
    assert_times(read_time_columns(months.strftime("%m/%d/%Y")), months)
    for times in (HOURS[:24], months[:12]):
        with pytest.raises(InputError, match="`date_format"):
            read_time_columns(times.strftime("%d/%m/%Y %H:%M"))
        for date_format in ("%d/%m/%Y %H:%M", "%d/%m/%Y", "DD/MM/YYYY"):
            assert_times(read_time_columns(times.strftime("%d/%m/%Y %H:%M"), date_format=date_format), times)


@pytest.mark.parametrize(
    ("frequency", "pattern", "step"),
    [
        ("MS", "%Y-%m", "1 month"),
        ("MS", "%b-%y", "1 month"),
        ("MS", "%Y%m", "1 month"),
        ("MS", "%Y年%m月", "1 month"),
        ("ME", "%Y-%m-%d", "1 month"),
        ("QE", "%d.%m.%Y", "3 months"),
        ("YS", "%Y-%m-%d", "1 year"),
        ("W-MON", "%G-W%V", "1 week"),
        ("28D", "%Y-%m-%d", "4 weeks"),
    ],
)
def test_calendar_steps_continue_past_data(frequency, pattern, step):
    times = pd.date_range("2019-02-01", periods=40, freq=frequency)
    clock = read_time_columns(times[:30].strftime(pattern)).clock
    assert clock.describe_step() == step
    assert_array_equal(clock.get_time_index(np.arange(40)), times)
    assert [clock.find_row(times[35] + pd.Timedelta(hours=hours)) for hours in (-1, 0, 1)] == [35, 35, 36]


@pytest.mark.parametrize("times", [AUTUMN, pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin")])
def test_timestamps_across_clock_changes_are_parsed(times):
    assert_times(read_time_columns(times), times)
    assert_times(read_time_columns(times.astype(str)), times)
    assert_times(read_time_columns(times.strftime("%d.%m.%Y %H:%M %Z")), times)
    assert_times(read_time_columns(times.tz_localize(None), timezone="europe/berlin"), times)
    assert_times(read_time_columns({"Time (UTC)": times.tz_convert(None)}, timezone="Europe/Berlin"), times)
    local_seconds = times.tz_localize(None).as_unit("s").asi8
    assert_array_equal(read_time_columns(times).clock.get_local_seconds(np.arange(len(times))), local_seconds)


def test_repeated_hour_is_resolved_in_reversed_and_duplicated_rows():
    frame = pd.DataFrame({"time": AUTUMN.tz_localize(None), "y": np.arange(300)})
    for rows in (frame[::-1], pd.concat([frame, frame]), frame.loc[frame.index.repeat(2)]):
        assert_times(read_series(rows, ReadOptions(timezone="Europe/Berlin")), AUTUMN)


def test_local_times_without_zone_stay_as_written_with_hint():
    series = read_time_columns(AUTUMN.tz_localize(None))
    assert (len(series), series.columns["y"][-1], series.read_log.row_counts["conflicting_rows"]) == (294, 299, 6)
    assert any("`timezone`" in sentence for sentence in series.read_log.format_messages())


def test_nonexistent_local_time_error_suggests_fixed_offset():
    times = pd.date_range("2024-03-30", periods=60, freq="h")
    with pytest.raises(InputError, match=r"02:00:00 \(row 26 .*`timezone='\+01:00'`"):
        read_time_columns(times, timezone="Europe/Berlin")
    assert_times(read_time_columns(times, timezone="+01:00"), times.tz_localize("+01:00"))


def test_local_days_span_clock_changes():
    days = pd.date_range("2024-03-01", periods=300, freq="D", tz="America/New_York")
    assert_times(read_time_columns(days), days)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("2024-02-31 05:00", "Cannot read the time '2024-02-31 05:00' in row 5"),
        ("2042-02-01 05:00", "2042-02-01 05:00:00 in row 5 .* far from the others"),
        ("2024-02-01 05:00+01:00", "no offset"),
    ],
)
def test_error_names_mistyped_timestamp(cell, message):
    cells = list(HOURS.astype(str))
    cells[5] = cell
    with pytest.raises(InputError, match=message):
        read_time_columns(cells)


def test_unparsable_timestamps_require_date_format():
    with pytest.raises(InputError, match="`date_format"):
        read_time_columns(HOURS.strftime("day %j of %Y, %H h"))
    assert_times(read_time_columns(HOURS.strftime("day %j of %Y, %H h"), date_format="day %j of %Y, %H h"), HOURS)


def test_clock_parses_durations_and_timestamps():
    clock = read_time_columns(AUTUMN).clock
    step_counts = [clock.parse_step_count(text, "`horizon`") for text in (24, "24", "4h", "90min", "2d", "1h 30min")]
    assert step_counts == [24, 24, 24, 9, 288, 9]
    assert clock.find_row("2024-10-26 00:11") == clock.find_row("2024-10-25T22:20Z") == 2
    for text in ("15min", "-1", "1.5", "soon", "1mo", ""):
        with pytest.raises(InputError, match="`horizon`"):
            clock.parse_step_count(text, "`horizon`")
    with pytest.raises(InputError, match="year first"):
        clock.find_row("01/11/2024")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    pattern=st.sampled_from(FORMATS),
    step=st.sampled_from(["30min", "1h", "3h"]),
    separators=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    missing_text=st.sampled_from(["", "-", "NaN", "-9999", "absent rows"]),
    preamble_and_footer=st.sampled_from([("", ""), ("Export\nSite: 7\n\n", ""), ("", "\nEnd of report\n")]),
)
def test_csv_round_trip_preserves_timestamps_and_values(
    tmp_path_factory, seed, pattern, step, separators, encoding, missing_text, preamble_and_footer
):
    rng = np.random.default_rng(seed)
    times = pd.date_range(pd.Timestamp("2015-01-01") + pd.Timedelta(days=seed), periods=200, freq=step)
    values = rng.normal(500, 300, 200).round(2)
    values[rng.choice(np.arange(1, 199), 20)] = np.nan
    frame = pd.DataFrame({"数据时间": times.strftime(pattern), "有功功率": values})
    frame = pd.concat([frame, frame[50:60]]).sample(frac=1, random_state=seed)
    frame = frame.dropna() if missing_text == "absent rows" else frame
    text = frame.to_csv(index=False, sep=separators[0], decimal=separators[1], na_rep=missing_text)
    path = tmp_path_factory.mktemp("form") / "a.txt"
    path.write_bytes(text.join(preamble_and_footer).encode(encoding))
    series = read_series(path)
    assert_array_equal(series.clock.get_time_index(np.arange(len(series))), times)
    assert_array_equal(series.get_numeric_column("有功功率"), values)
