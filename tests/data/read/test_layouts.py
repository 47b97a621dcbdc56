"""Files as their publishers write them. Each holds 1, 2, 3... in time order."""

import bz2
import datetime as dt
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_and_describe, read_series, split_by_id
from swarmcast.data.read.sources import open_tables
from swarmcast.errors import InputError

HOUR = pd.Timedelta("1h")


def make_time_range(start, days, step="h", zone=None):
    return pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step, tz=zone, inclusive="left")


def make_lines(header, times, format_cells, footer=()):
    return [*header, *(f"{format_cells(time)},{number}" for number, time in enumerate(times, 1)), *footer]


def get_period_number(time, step):
    return (time - time.normalize()) // pd.Timedelta(step) + 1


def make_day_rows(header, labels, times, format_day=lambda time: f"{time:%Y-%m-%d}"):
    days = pd.Series(np.arange(1, len(times) + 1), times).groupby(times.date)
    rows = [[format_day(values.index[0]), *map(str, values), *[""] * (len(labels) - len(values))] for _, values in days]
    return [",".join(row) for row in ([header, *labels], *rows)]


def to_typical_year(time):
    return time.replace(year=(1988, 1996, 1985)[time.month - 1])


MAY, QUARTERS, HALVES = (make_time_range("2023-05-13", 4, step) for step in ("h", "15min", "30min"))
WINTER, NEW_YEAR = make_time_range("2001-01-29", 33), make_time_range("2001-12-30", 4)
GB_SPRING, GB_AUTUMN = (make_time_range(day, 4, "30min", "Europe/London") for day in ("2023-03-25", "2023-10-28"))
TEXAS_SPRING, TEXAS_AUTUMN = (make_time_range(day, 4, "h", "America/Chicago") for day in ("2022-03-12", "2022-11-05"))
TEXAS_QUARTERS = make_time_range("2022-11-05", 3, "15min", "America/Chicago")
ROME_SPRING, ROME_AUTUMN = (make_time_range(day, 4, "h", "Europe/Rome") for day in ("2023-03-25", "2023-10-28"))
HOURS_1_24, HOURS_1_25 = ([f"H{hour}" for hour in range(1, last + 1)] for last in (24, 25))


def format_entsoe_row(time):
    zone_suffix = f" ({time:%Z})" if time.day == 29 and time.hour == 2 else ""
    return f'"{time:%d/%m/%Y %H:%M:%S}{zone_suffix} - {time + HOUR:%d/%m/%Y %H:%M:%S}{zone_suffix}","BZN|IT-North"'


def is_repeated_hour(time):
    return (time - HOUR).hour == time.hour


# The lines, the times of their values, and the column that holds them. `timezone` is set for a named zone.
LAYOUTS = {
    "periods in spring": (
        make_lines(
            ["SETTLEMENT_DATE,SETTLEMENT_PERIOD,y"],
            GB_SPRING,
            lambda t: f"{t:%d-%b-%Y},{get_period_number(t, '30min')}",
        ),
        GB_SPRING,
    ),
    "periods in autumn": (
        make_lines(
            ["settlementDate,settlementPeriod,y"], GB_AUTUMN, lambda t: f"{t:%Y-%m-%d},{get_period_number(t, '30min')}"
        ),
        GB_AUTUMN,
    ),
    "23 hours": (
        make_lines(["Data,Ora,y"], ROME_SPRING, lambda t: f"{t:%Y%m%d},{get_period_number(t, '1h')}"),
        ROME_SPRING + HOUR,
    ),
    "25 hours": (
        make_lines(["Data,Ora,y"], ROME_AUTUMN, lambda t: f"{t:%Y%m%d},{get_period_number(t, '1h')}"),
        ROME_AUTUMN + HOUR,
    ),
    "hour 3 absent": (
        make_lines(["OperDay,HourEnding,y"], TEXAS_SPRING, lambda t: f"{t:%m/%d/%Y},{t.hour + 1}"),
        TEXAS_SPRING + HOUR,
    ),
    "hour ending twice": (
        make_lines(
            ["OperDay,HourEnding,DSTFlag,y"],
            TEXAS_AUTUMN,
            lambda t: f"{t:%m/%d/%Y},{t.hour + 1:02}:00,{'NY'[is_repeated_hour(t)]}",
        ),
        TEXAS_AUTUMN + HOUR,
    ),
    "hour 02X": (
        make_lines(
            ["Date,Hr_End,y"], TEXAS_AUTUMN, lambda t: f"{t:%Y-%m-%d},{t.hour + 1:02}{'X' * is_repeated_hour(t)}"
        ),
        TEXAS_AUTUMN + HOUR,
    ),
    "hour 25 in time order": (
        make_lines(
            ["OPR_DT,OPR_HR,y"], TEXAS_AUTUMN, lambda t: f"{t:%Y-%m-%d},{25 if is_repeated_hour(t) else t.hour + 1}"
        ),
        TEXAS_AUTUMN + HOUR,
    ),
    "hour ending, no 24:00": (
        make_lines(["Datetime,y"], TEXAS_AUTUMN, lambda t: t.tz_localize(None) + HOUR),
        TEXAS_AUTUMN + HOUR,
    ),
    "hour and quarter": (
        make_lines(
            ["Delivery Date,Delivery Hour,Delivery Interval,y"],
            TEXAS_QUARTERS,
            lambda t: f"{t:%m/%d/%Y},{t.hour + 1},{t.minute // 15 + 1}",
        ),
        TEXAS_QUARTERS + HOUR / 4,
    ),
    "bar in quotes": (make_lines(['"MTU (CET/CEST)","Area","y"'], ROME_AUTUMN, format_entsoe_row), ROME_AUTUMN),
    "T0000": (make_day_rows("YMD", QUARTERS[:96].strftime("T%H%M"), QUARTERS, lambda t: f"{t:%Y%m%d}"), QUARTERS),
    "to 24:00": (make_day_rows("日期", [*QUARTERS[1:96].strftime("%H:%M"), "24:00"], QUARTERS), QUARTERS + HOUR / 4),
    "to 0:00": (make_day_rows("date", [f"{t.hour}:{t:%M}" for t in HALVES[1:49]], HALVES), HALVES + HOUR / 2),
    "intervals": (make_day_rows("date", [f"{t:%H:%M}-{t + HOUR:%H:%M}" for t in MAY[:24]], MAY), MAY),
    "h1": (
        make_day_rows("zone,year,month,day", HOURS_1_24, MAY, lambda t: f"7,{t.year},{t.month},{t.day}"),
        MAY + HOUR,
    ),
    "bare numbers": (make_day_rows("日期", list(map(str, range(1, 97))), QUARTERS, lambda t: f"{t:%Y%m%d}"), QUARTERS),
    "P1": (make_day_rows("DATA_DATE", [f"P{number}" for number in range(1, 97)], QUARTERS), QUARTERS),
    "hh_0": (make_day_rows("day", [f"hh_{number}" for number in range(48)], HALVES), HALVES),
    "50 columns in spring": (make_day_rows("date", [f"SP{number}" for number in range(1, 51)], GB_SPRING), GB_SPRING),
    "25 columns in autumn": (make_day_rows("date", HOURS_1_25, ROME_AUTUMN), ROME_AUTUMN + HOUR),
    "a column a day": (
        [
            "time," + ",".join(MAY[::24].strftime("%Y-%m-%d")),
            *(f"{h}:00,{h + 1},{h + 25},{h + 49},{h + 73}" for h in range(24)),
        ],
        MAY,
    ),
    "dates once a day": (make_lines(["Date,Time,y"], MAY, lambda t: f"{'' if t.hour else t.date()},{t:%H:%M}"), MAY),
    "00:00 last": (make_lines(["Date,Time,y"], MAY, lambda t: f"{t:%Y-%m-%d},{t + HOUR:%H:%M}"), MAY + HOUR),
    "spaces in dates": (make_lines(["Date/Time,y"], MAY, lambda t: f"{t:%d %m %Y %H:%M}"), MAY),
    "commented header": (
        make_lines(
            ["# SOURCE: a weather service", "# ", "# STN,YYYYMMDD,   HH,    y", "# "],
            MAY,
            lambda t: f"  260,{t:%Y%m%d},{t.hour + 1:5}",
        ),
        MAY + HOUR,
    ),
    "solar time": (
        make_lines(["ID,MESS_DATUM,MESS_DATUM_WOZ,y"], MAY, lambda t: f"183,{t:%Y%m%d%H}:{t.day},{t:%Y%m%d%H}:00"),
        MAY,
    ),
    "unpadded": (make_lines(["ZONEID,TIMESTAMP,y"], MAY, lambda t: f"1,{t:%Y%m%d} {t.hour}:00"), MAY),
    "day of year": (
        make_lines(
            ["Year_RTM,Day_RTM,Hour_Minute_RTM,y"],
            HALVES,
            lambda t: f"{t.year},{t.day_of_year},{t.hour * 100 + t.minute}",
        ),
        HALVES,
    ),
    "mm twice": (make_lines(["#YY,MM,DD,hh,mm,y"], HALVES, lambda t: f"{t:%Y,%m,%d,%H,%M}"), HALVES),
    "day number": (make_lines(["TurbID,Day,Tmstamp,y"], WINTER, lambda t: f"1,{t.day_of_year},{t:%H:%M}"), WINTER),
    "no year": (
        make_lines(
            ["Yield,,,", "Month,Day,Hour,y"], WINTER, lambda t: f"{t.month},{t.day},{t.hour}", ["Totals, , ,314028"]
        ),
        WINTER,
    ),
    "no year in the cell": (make_lines(["Time stamp,y"], NEW_YEAR, lambda t: f"{t:%b} {t.day} {t:%I:%M %p}"), NEW_YEAR),
    "no year, to 24:00": (
        make_lines(["Date/Time,y"], WINTER, lambda t: f" {t:%m/%d}  {t.hour + 1:02}:00:00"),
        WINTER + HOUR,
    ),
    "bar without quotes": (make_lines(["MTU,Area,y"], MAY, lambda t: f"{t},BZN|NL"), MAY),
    "zone with summer time": (make_lines(["Time zone: (UTC+01:00) Berlin", "time,y"], MAY, str), MAY),
    "details above a unit": (make_lines(["Site,North", "time,kW,y"], MAY, lambda t: f"{t},0"), MAY),
    "typical year": (
        make_lines(["time(UTC),y"], WINTER, lambda t: f"{to_typical_year(t):%Y%m%d:%H%M}"),
        WINTER.tz_localize("UTC"),
    ),
    "TMY3": (
        make_lines(
            ["723170,AIRPORT,NC,-5.0,36.1,-79.95,273", "Date (MM/DD/YYYY),Time (HH:MM),y"],
            WINTER,
            lambda t: f"{to_typical_year(t):%m/%d/%Y},{t.hour + 1:02}:00",
        ),
        WINTER.tz_localize("-05:00") + HOUR,
    ),
    "zone in a table": (
        make_lines(
            [
                "Source,Location ID,City,Time Zone,Local Time Zone,Elevation",
                "NSRDB,1,-,5.5,6,210",
                "Year,Month,Day,Hour,Minute,y",
            ],
            HALVES,
            lambda t: f"{t:%Y,%m,%d,%H,%M}",
        ),
        HALVES.tz_localize("+05:30"),
    ),
    "offset beside zone": (
        make_lines(["latitude,utc_offset_seconds,timezone", "52.5,3600,Europe/Berlin", "", "time,y"], MAY, str),
        MAY.tz_localize("+01:00"),
    ),
    "zone in a line": (make_lines(["# Time zone: UTC", "time,y"], MAY, str), MAY.tz_localize("UTC")),
}


@pytest.fixture
def write_csv(tmp_path):
    def write_csv(rows, name="a.csv", encoding="utf-8", end="\n"):
        (tmp_path / name).write_bytes((end.join(rows) + end).encode(encoding))
        return tmp_path / name

    return write_csv


def assert_counts(series, times, name=None):
    assert series.clock.format_iso(np.arange(len(series))) == [time.isoformat() for time in times]
    name = name or ("y" if "y" in series.columns else "value")
    assert_array_equal(series.columns[name], np.arange(1, len(times) + 1))


def make_options(times):
    return ReadOptions(timezone=str(times.tz) if "/" in str(times.tz) else None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_is_independent_of_encoding_and_delimiter(write_csv, layout):
    rows, times = LAYOUTS[layout]
    assert_counts(read_series(write_csv(rows), make_options(times)), times)
    utf16_path = write_csv([row.replace(",", ";") for row in rows], encoding="utf-16", end="\r\n")
    assert_counts(read_series(utf16_path, make_options(times)), times)


@pytest.mark.parametrize("layout", ["periods in autumn", "hour and quarter", "P1", "h1", "day of year", "no year"])
def test_reference_layout_reads_short_file_consistently(write_csv, layout):
    rows, times = LAYOUTS[layout]
    name = "y" if rows[0].endswith(("y", ",")) else "value"
    reference_layout = read_series(write_csv(rows), make_options(times), [name]).layout
    short_series = read_series(write_csv(rows[:4]), None, [name], reference_layout=reference_layout)
    assert_counts(short_series, times[: max(len(short_series), 2)])


@pytest.mark.parametrize("layout", ["periods in spring", "periods in autumn", "23 hours", "50 columns in spring"])
def test_periods_at_clock_change_need_zone(write_csv, layout):
    with pytest.raises(InputError, match=r"counts to (46|50|23).*`timezone='Europe/"):
        read_series(write_csv(LAYOUTS[layout][0]))


def test_48_periods_do_not_fit_short_day(write_csv):
    rows = make_lines(
        ["date,period,y"],
        make_time_range("2023-03-25", 3, "30min"),
        lambda t: f"{t.date()},{get_period_number(t, '30min')}",
    )
    with pytest.raises(InputError, match=r"line 96 .* 23 hours in Europe/London"):
        read_series(write_csv(rows), ReadOptions(timezone="Europe/London"))


def test_selecting_time_of_day_column_disables_unpivoting(write_csv):
    path = write_csv(LAYOUTS["T0000"][0])
    assert_array_equal(read_series(path, columns=["t0015"]).columns["T0015"], [2, 98, 194, 290])
    assert len(read_series(open_tables(path, ReadOptions()), columns=["T0015"])) == 4
    assert_counts(read_series(open_tables(path, ReadOptions())), QUARTERS)
    assert "`target`" in read_and_describe(path)[1]["files"][0]["reshaped"][0]


@pytest.mark.parametrize(("prefix", "step"), [("T", "D"), ("h", "h")])
def test_numbered_plants_and_tables_with_times_of_day_stay_wide(prefix, step):
    plants = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 24)), columns=range(1, 25)).add_prefix(prefix)
    assert len(read_series(plants.set_index(pd.date_range("2024-01-01", periods=40, freq=step))).columns) == 24


def test_unpivoting_fleet_with_two_quantities_drops_daily_total():
    loads = pd.DataFrame(np.arange(1, 97).reshape(4, 24), columns=HOURS_1_24)
    days = pd.concat([loads.add_prefix("load_"), -loads.add_prefix("temp_")], axis=1)
    days = days.assign(date=MAY[::24], Total=loads.sum(axis=1))
    fleet = split_by_id(pd.concat([days.assign(meter="a"), days.assign(meter="b")]), ReadOptions(), "meter")
    series = read_series(fleet["b"])
    assert list(series.columns) == ["load", "temp"]
    assert_counts(series, MAY + HOUR, "load")


def test_unordered_hour_columns_with_3a_and_3b_are_unpivoted():
    hours = [f"Hour {hour}" for hour in (1, 2, "3A", "3B", *range(4, 25))]
    values = np.insert(np.arange(1, 98, dtype=object), [3, 52, 76], "-").reshape(4, 25)
    days = pd.DataFrame(values, pd.date_range("2023-10-28", periods=4), hours)
    assert_counts(read_series(days, make_options(ROME_AUTUMN)), ROME_AUTUMN + HOUR)
    days = pd.DataFrame(np.arange(1, 97).reshape(4, 24), MAY[::24], HOURS_1_24)
    assert_counts(read_series(days.sort_index(axis=1)), MAY + HOUR)


def test_rows_before_malformed_row_are_read(write_csv):
    rows = make_lines(["time,y"], MAY, str)
    assert_counts(read_series(write_csv([*rows[:3], "restart,", *rows[3:]])), MAY)


def test_months_and_hours_of_shuffled_samples_are_features():
    frame = pd.DataFrame({"month": WINTER.month, "day": WINTER.day, "hour": WINTER.hour, "y": 1.0})
    assert not read_series(frame.sample(frac=1, random_state=0)).clock.has_timestamps
    assert not read_series(frame.assign(day=WINTER.day_of_week + 1)).clock.has_timestamps


def test_real_gap_of_year_is_no_typical_year():
    times = WINTER.where(WINTER.month == 1, WINTER + pd.DateOffset(years=1))
    assert len(read_series(pd.DataFrame({"time": times, "y": 1.0}))) == len(times) + 8760


def test_energyplus_file_is_read(write_csv):
    header = ["LOCATION,A,-,NLD,IWEC,062400,52.3,4.77,1.0,-2.0", *["COMMENTS,0"] * 6, "DATA PERIODS,1,1,Data"]
    rows = make_lines(header, WINTER, lambda t: f"{to_typical_year(t):%Y,%m,%d},{t.hour + 1},60,C9")
    assert_counts(read_series(write_csv(rows)), WINTER.tz_localize("+01:00") + HOUR, "temperature")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (["quantity,speed,speed", "height,10,80"], ["speed 10", "speed 80"]),
        (["time,speed,direction", ",80 m,78 m"], ["speed", "direction"]),
        (["Time,Power,", ",max,avg"], ["Power max", "Power avg"]),
        (["Report,,", ",Power,", "Time,max,avg"], ["Power max", "Power avg"]),
        ([",North,South", "Time,power,power", ",kW,kW"], ["North power", "South power"]),
        (["region,DE,FR", "variable,load,load", "time,actual,actual"], ["DE load actual", "FR load actual"]),
        (["time,power,power", ",kW,kW"], ["power [column 2]", "power [column 3]"]),
    ],
)
def test_multi_row_header_is_joined(write_csv, header, names):
    series = read_series(write_csv(make_lines(header, MAY, lambda t: f"{t},0")))
    assert list(series.columns) == names
    assert_counts(series, MAY, names[1])


def test_total_row_is_dropped_but_total_id_is_retained(write_csv):
    assert len(read_series(write_csv(["item,y", *(f"{number},{number}" for number in range(30)), "Total,435"]))) == 30
    rows = ["region,y", *(f"{region},{number}" for region in ("North", "Total") for number in range(30))]
    assert len(read_series(split_by_id(write_csv(rows), ReadOptions(), "region")["Total"])) == 30


@pytest.mark.parametrize("header", [['"TOA5","a","CR1000"', "TIMESTAMP,site,y"], ["SETTLEMENTDATE,REGION,y"]])
def test_publisher_end_labels_are_recognized(write_csv, header):
    path = write_csv(make_lines(header, HALVES + HOUR / 2, lambda t: f"{t},a"))
    sums = read_series(path, ReadOptions(step="1h", aggregate="sum"), ["y"])
    assert_array_equal(sums.columns["y"], np.arange(1, 193).reshape(-1, 2).sum(axis=1))
    start_label_layout = read_series(path, ReadOptions(stamps="start"), ["y"]).layout
    assert_counts(read_series(path, None, ["y"], reference_layout=start_label_layout), HALVES + HOUR / 2)


def test_reader_version_1_keeps_names_and_timestamps(write_csv):
    old_layout = read_series(write_csv(make_lines(["time,H鰄e,80"], MAY, lambda t: f"{t},0"), "old.csv")).layout
    header = ['"TOA5","Time zone: UTC+8"', "quantity,speed,speed", "height,Höhe,80"]
    path = write_csv(make_lines(header, MAY, lambda t: f"{t},0"), encoding="cp1252")
    series = read_series(path, None, ["80", "H鰄e"], reference_layout=replace(old_layout, reader_version=1))
    assert_counts(series, MAY, "80")
    assert series.layout.reader_version == 1


def save_workbook(path, sheets, hidden=()):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_sheets_are_stacked_without_hidden_ones(tmp_path):
    rows = [[time.to_pydatetime(), number] for number, time in enumerate(MAY, 1)]
    sheets = {"a": rows[:50], "b": rows[50:93], "begun": rows[93:], "raw": [[time, 0] for time, _ in rows]}
    path = save_workbook(tmp_path / "a.xlsx", {name: [["time", "y"], *rows] for name, rows in sheets.items()}, ["raw"])
    assert_counts(read_series(path, ReadOptions(sheet="all")), MAY)
    assert not read_series(path, ReadOptions(sheet="raw")).columns["y"].any()
    with pytest.raises(InputError, match=r"sheets: a, b\. .*`sheet='all'`"):
        read_series(path)


@pytest.mark.parametrize("midnight", [dt.timedelta(days=1), dt.datetime(1900, 1, 1)])
def test_workbook_hour_24_is_parsed(tmp_path, midnight):
    times_of_day = [*(dt.time(hour) for hour in range(1, 24)), midnight]
    long = [["Date", "Time", "y"], *([t.date(), times_of_day[t.hour], number] for number, t in enumerate(MAY, 1))]
    wide = [
        ["Date", *times_of_day],
        *([t.date(), *range(24 * number + 1, 24 * number + 25)] for number, t in enumerate(MAY[::24])),
    ]
    for rows in (long, wide):
        assert_counts(read_series(save_workbook(tmp_path / "a.xlsx", {"data": rows})), MAY + HOUR)


def test_matlab_variables_are_read(tmp_path):
    path, counts = tmp_path / "a.mat", np.arange(1, 97)
    days = (MAY - pd.Timestamp("2000-01-01")) / pd.Timedelta("1D") + 730_486
    scipy.io.savemat(path, {"t": days.to_numpy(), "site": {"x": np.array([-counts, counts]), "height": 80}})
    assert_counts(read_series(path), MAY, "site.x_2")
    scipy.io.savemat(path, {"train": counts, "test": counts[:30]}, do_compression=True)
    assert len(read_series(path, ReadOptions(sheet="test"))) == 30
    with pytest.raises(InputError, match=r"train \(96 rows\), test \(30 rows\).*`sheet`"):
        read_series(path)
    for content, message in ((path.read_bytes()[:200], "damaged|cannot be opened"), (b"MATLAB 7.3 MAT-file", "-v7")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_series(path)


def test_matlab_file_that_unpacks_to_far_more_than_its_size_is_rejected(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"x": np.zeros(9 << 20)}, do_compression=True)
    with pytest.raises(InputError, match="unpacks to over"):
        read_series(tmp_path / "a.mat")


def test_bzip2_level_1_is_read(write_csv):
    path = write_csv(make_lines(["time,y"], MAY, str))
    path.write_bytes(bz2.compress(path.read_bytes(), 1))
    assert_counts(read_series(path), MAY)


def test_model_keeps_encoding_and_delimiter_that_were_given(write_csv):
    path = write_csv([row.replace(",", "~") for row in make_lines(["time,Мощность"], MAY, str)], encoding="cp1251")
    reference_layout = read_series(path, ReadOptions(encoding="cp1251", delimiter="~")).layout
    assert_counts(read_series(path, reference_layout=reference_layout), MAY, "Мощность")
    for options in ({"encoding": "utf-8"}, {"encoding": "rot13"}, {"delimiter": "ab"}, {"delimiter": '"'}):
        with pytest.raises(InputError, match=f"(`|--){next(iter(options))}"):
            read_series(path, ReadOptions(**options))


def test_late_non_ascii_text_and_trailing_padding_are_read(write_csv):
    rows = make_lines(
        ["time,state,y"], make_time_range("2020-01-01", 400), lambda t: f"{t},{'Störung' if t.month == 12 else 'ok'}"
    )
    assert read_series(write_csv([*rows, "\x1a"], encoding="cp1252")).layout.categories == {"state": ["ok", "Störung"]}


def test_files_that_share_column_join_without_dropping_rows():
    frame = pd.DataFrame({"time": MAY, "site": 7})
    assert not read_series([frame.assign(y=1.0), frame.assign(t=2.0)]).read_log.format_messages()
