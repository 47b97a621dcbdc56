"""Publishers' conventions, date rows, zones and unparsed times. Each file holds 1, 2, 3... in time order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_and_describe, read_series, split_by_id
from swarmcast.errors import InputError

ENDS = pd.date_range("2024-01-13 00:30", periods=144, freq="30min")
EPW_HEADER = ["LOCATION,A,-,NLD,IWEC,062400,52.3,4.77,1.0,-2.0", *["COMMENTS,0"] * 6]


@pytest.fixture
def write_file(tmp_path):
    def write_rows(rows, encoding="utf-8"):
        (path := tmp_path / "data.csv").write_text("\n".join(rows) + "\n", encoding=encoding)
        return path

    return write_rows


def assert_sequence(series, times, name="y"):
    assert_array_equal(series.columns[name], np.arange(1, len(times) + 1))
    assert list(series.clock.get_time_index(np.arange(len(series)))) == list(times)


def make_frame(times, name="time"):
    return pd.DataFrame({name: times, "y": np.arange(1, len(times) + 1)})


@pytest.mark.parametrize("day_order", [1, -1])
@pytest.mark.parametrize("time_order", [1, -1])
@pytest.mark.parametrize(("times", "date_suffix"), [(ENDS, ";;"), (ENDS - ENDS.freq, "")])
def test_date_rows_apply_to_times_below(write_file, day_order, time_order, times, date_suffix):
    rows = ["Récapitulatif en W", "", "Date et heure de relève;y;Nature"]
    for day in range(3)[::day_order]:
        rows += [f"{times[48 * day]:%d/%m/%Y}{date_suffix}"]
        rows += [
            *(f"{times[index]:%H:%M:%S};{index + 1};Réelle" for index in range(48 * day, 48 * day + 48)[::time_order]),
            "",
        ]
    assert_sequence(read_series(write_file(rows), None, ["y"]), times)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Uhr", ENDS.strftime("%H:%M")[::-1]),
        ("when", ENDS.strftime("%d янв 2024 г. %H:%M")),
        ("Time (s)", np.arange(144)[::-1] * 0.5),
        ("Time (s)", np.delete(np.arange(150) * 0.5, range(40, 46))),
        ("hour", ENDS.hour[::-1]),
    ],
)
def test_unparsed_times_are_rejected_or_noted(name, cells):
    with pytest.raises(InputError, match="seems to hold times"):
        read_series(make_frame(cells, name), None, ["y"])
    assert "file order" in " ".join(read_and_describe(make_frame(cells, name))[1]["notes"])


@pytest.mark.parametrize(("name", "cells"), [("Uhr", ENDS.strftime("%H:%M")), ("Time (s)", np.arange(144) * 0.5)])
def test_regular_times_without_dates_count_as_steps(name, cells):
    assert_sequence(read_series(make_frame(cells, name), None, ["y"]), range(144))


def make_mms_rows(table, time_name, times=ENDS):
    records = [
        f'D,{table},2,"{time:%Y/%m/%d %H:%M:%S}",{region},{value},'
        f'"{time + pd.Timedelta(seconds=value):%Y/%m/%d %H:%M:%S}"'
        for value, time in enumerate(times, 1)
        for region in ("SA1", "VIC1")
    ]
    header = f"I,{table},2,{time_name},REGIONID,y,LASTCHANGED"
    return ["C,NEMP.WORLD,X,AEMO,PUBLIC,2024/03/03,20:00:03,04,DEMAND,04", header, *records, 'C,"END OF REPORT",8']


@pytest.mark.parametrize("time_name", ["SETTLEMENTDATE", "INTERVAL_DATETIME", "DATETIME"])
def test_mms_times_end_their_interval(write_file, time_name):
    source = split_by_id(write_file(make_mms_rows("ROOFTOP,ACTUAL", time_name)), ReadOptions(), "REGIONID")["SA1"]
    assert_sequence(read_series(source, None, ["y"]), ENDS)
    sums = read_series(source, ReadOptions(step="1h", aggregate="sum"), ["y"])
    assert_array_equal(sums.columns["y"], np.arange(1, 145).reshape(-1, 2).sum(axis=1))
    local = read_series(source, ReadOptions(timezone="Australia/Sydney"), ["y"])
    assert_sequence(local, ENDS.tz_localize("+10:00"))


def test_mms_file_with_several_tables_needs_sheet(write_file):
    path = write_file(make_mms_rows("A,PRICE", "SETTLEMENTDATE") + make_mms_rows("A,LOAD", "SETTLEMENTDATE", ENDS[:50]))
    with pytest.raises(InputError, match="A_PRICE, A_LOAD"):
        read_series(path)
    assert_sequence(read_series(split_by_id(path, ReadOptions(sheet="a_price"), "REGIONID")["SA1"], None, ["y"]), ENDS)


def test_aemo_names_in_a_frame_end_the_interval_except_for_an_older_model():
    assert read_series(make_frame(ENDS, "SETTLEMENTDATE")).layout.has_end_labels
    assert not read_series(make_frame(pd.date_range("2024", periods=30), "SETTLEMENTDATE")).layout.has_end_labels
    reference = replace(read_series(make_frame(ENDS)).layout, reader_version=2)
    assert_sequence(read_series(make_frame(ENDS, "INTERVAL_DATETIME"), reference_layout=reference), ENDS)


def test_nem12_channels_are_columns_and_null_intervals_are_missing(write_file):
    rows = ["100,NEM12,202401200000,A,B"]
    for channel in ("E1", "B1"):
        rows.append(f"200,4102000000,E1B1,1,{channel},N1,123,kWh,30,")
        rows += [
            f"300,2024011{3 + day},{','.join(str(48 * day + index) for index in range(1, 49))},V,,," for day in range(3)
        ]
    series = read_series(write_file([*rows, "400,1,46,A,,", "400,47,48,N,,", "900"]))
    assert_sequence(series, ENDS, "E1")
    assert series.layout.has_end_labels
    assert np.flatnonzero(np.isnan(series.columns["B1"])).tolist() == [142, 143]
    with pytest.raises(InputError, match=r"Line 3 .* NEM12 300"):
        read_series(write_file([*rows[:2], "300,20240113,1,2,A"]))


@pytest.mark.parametrize("minutes", [(30, 60), (0, 30), (60, 60)])
def test_subhourly_epw_records_get_timestamps(write_file, minutes):
    records = [
        f"2024,1,{13 + index // 48},{index // 2 % 24 + 1},{minutes[index % 2]},C9,{index + 1}" for index in range(144)
    ]
    series = read_series(write_file([*EPW_HEADER, "DATA PERIODS,1,2,Data", *records]))
    assert_sequence(series, ENDS.tz_localize("+01:00"), "temperature")


def test_epw_sentinels_apply_per_field(write_file):
    sentinels = "99.9,99.9,999,999999,9999,9999,9999,9999,9999,9999,999999,999900,999999,9999,999,999,99,99,9999,99999"
    records = [f"2024,1,13,{hour},60,C9,{sentinels},9,0,999,.999,999,99,999,999,99" for hour in range(1, 24)]
    series = read_series(
        write_file([*EPW_HEADER, "DATA PERIODS,1,1,Data", *records, "2024,1,13,24,60,C9,1,1,99" + ",1" * 26])
    )
    counts = {name: np.isfinite(series.columns[name]).sum() for name in series.layout.sentinels}
    assert {name for name, count in counts.items() if count > 1} == {
        "minute_field",
        "weather_observed",
        "weather_codes",
    }
    assert series.columns["relative_humidity"][-1] == 99


@pytest.mark.parametrize(("version", "order"), [("4", 1), ("5", -1)])
def test_matlab_day_numbers_parse_across_dst_change(tmp_path, version, order):
    times = pd.date_range("2024-10-26", periods=400, freq="10min", tz="Europe/Berlin")
    days = (times.tz_localize(None) - pd.Timestamp("2000-01-01")) / pd.Timedelta("1D") + 730_486
    scipy.io.savemat(tmp_path / "a.mat", {"t": days.values[::order], "y": np.arange(1.0, 401)[::order]}, format=version)
    assert_sequence(read_series(tmp_path / "a.mat", ReadOptions(timezone="Europe/Berlin")), times)


@pytest.mark.parametrize("zone", ["Africa/Cairo", "Australia/Lord_Howe", "America/St_Johns", "Africa/Casablanca"])
def test_offsets_are_matched_against_all_zones(zone):
    times = pd.date_range("2024-01-01", periods=1500, freq="6h", tz=zone)
    clock = read_series(make_frame(times.map(pd.Timestamp.isoformat))).clock
    assert clock.format_iso(np.arange(1500)) == list(times.map(pd.Timestamp.isoformat))


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Europe/London", "America/Denver", "Pacific/Auckland", "Africa/Cairo"]
)
def test_local_midnights_as_unix_times_are_days(zone):
    days = pd.date_range("2024-01-01", periods=360)
    times = days.tz_localize(zone, nonexistent="shift_forward")
    frame = make_frame(times.as_unit("s").asi8)
    series = read_series(frame)
    assert_sequence(series, times)
    assert list(series.clock.get_time_index(np.arange(360)).date) == list(days.date)
    assert_sequence(read_series(frame, reference_layout=series.layout), times)
    with pytest.raises(InputError, match="`timezone="):
        read_series(frame, reference_layout=read_series(frame[:40]).layout)


def test_date_format_with_offsets_keeps_the_local_clock():
    times = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin")
    date_format = "%d.%m.%Y %H:%M %z"
    series = read_series(make_frame(times.strftime(date_format)), ReadOptions(date_format=date_format))
    assert series.clock.format_iso(np.arange(72)) == list(times.map(pd.Timestamp.isoformat))


def test_utc_times_after_a_possible_clock_change_need_timezone():
    summer, winter = (pd.date_range(start, periods=72, freq="h", tz="UTC") for start in ("2024-07-01", "2024-12-01"))
    reference = read_series(make_frame(summer.tz_convert("+02:00"))).layout
    assert read_series(make_frame(summer + pd.Timedelta(days=30)), reference_layout=reference).clock.zone == "+02:00"
    for times in (winter, winter.tz_convert("+09:00")):
        with pytest.raises(InputError, match="`timezone`"):
            read_series(make_frame(times), reference_layout=reference)
    for zone in ("Europe/Berlin", "+02:00"):
        assert (
            read_series(make_frame(winter), ReadOptions(timezone=zone), reference_layout=reference).clock.zone == zone
        )


def test_column_missing_among_garbled_names_suggests_encoding(write_file):
    path = write_file(["일시,풍속", *(f"{time},1" for time in ENDS)], encoding="cp949")
    with pytest.raises(InputError, match="`encoding`"):
        read_series(path, None, ["풍속"])
    assert len(read_series(path, ReadOptions(encoding="cp949"), ["풍속"])) == 144
