"""Text files that hold several tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_series, split_by_id
from swarmcast.errors import InputError

HOURLY = pd.DataFrame(
    {
        "time": pd.date_range("2024-01-01", periods=96, freq="h"),
        "y": np.random.default_rng(0).uniform(1, 9, 96).round(2),
    }
)
DAILY = pd.DataFrame({"time": HOURLY.time[::24].dt.date, "peak": [50.0, 51, 52, 53]})


@pytest.fixture
def write_blocks(tmp_path):
    def write_file(*blocks):
        path = tmp_path / "export.csv"
        path.write_text("".join(block if isinstance(block, str) else block.to_csv(index=False) for block in blocks))
        return path

    return write_file


@pytest.mark.parametrize("daily", [DAILY, DAILY.assign(low=1.5, rain=0.5)], ids=["same width", "wider"])
@pytest.mark.parametrize("order", [1, -1])
def test_daily_table_is_separate_from_the_hourly_table(write_blocks, daily, order):
    path = write_blocks("Time zone: UTC+8\n\n", *[HOURLY, "\n", daily][::order])
    series = read_series(path)
    assert_array_equal(series.columns["y"], HOURLY.y)
    assert (series.read_log.row_counts["other_table_rows"], series.clock.zone) == (4, "+08:00")
    assert_array_equal(read_series(path, columns=["peak"]).columns["peak"], DAILY.peak)
    assert_array_equal(read_series(path, ReadOptions(sheet="2" if order == 1 else "1")).columns["peak"], DAILY.peak)


def test_daily_totals_under_the_same_header_are_not_merged(write_blocks):
    totals = HOURLY.resample("D", on="time").sum().reset_index().to_csv(index=False, date_format="%Y-%m-%d %H:%M:%S")
    assert_array_equal(read_series(write_blocks(HOURLY, "\n", totals)).columns["y"], HOURLY.y)


def test_blocks_for_the_same_times_are_channels(write_blocks):
    path = write_blocks("Import\n", HOURLY, "\nExport\n", HOURLY[:30].assign(y=0.5))
    series = read_series(path)
    assert_array_equal(series.columns["y [Import]"], HOURLY.y)
    assert_array_equal(series.columns["y [Export]"], [0.5] * 30 + [np.nan] * 66)
    assert_array_equal(read_series(split_by_id(path, ReadOptions(), "table")["Import"]).columns["y"], HOURLY.y)


def test_channels_that_alternate_by_day_are_joined(write_blocks):
    blocks = []
    for date, day in HOURLY.groupby(HOURLY.time.dt.date):
        title = f"\nData for period starting: {date} 00:00:00 for 24 hours\n"
        blocks += [title, day, title, day.assign(y=-day.y).set_axis(["received time", "received"], axis=1)]
    series = read_series(write_blocks(*blocks))
    assert_array_equal(series.columns["y"], HOURLY.y)
    assert_array_equal(series.columns["received"], -HOURLY.y)


def test_consecutive_exports_are_one_table_and_the_later_revision_counts(write_blocks):
    provisional = HOURLY[:50].assign(y=HOURLY.y.mask(HOURLY.index >= 46, 0.0))
    series = read_series(write_blocks(provisional, HOURLY[44:70], HOURLY[70:].assign(z=1.0)[["time", "z", "y"]]))
    assert_array_equal(series.columns["y"], HOURLY.y)


def test_blocks_with_an_id_column_need_the_id_option(write_blocks):
    with pytest.raises(InputError, match="id"):
        read_series(write_blocks(HOURLY.assign(meter="a"), HOURLY.assign(meter="b", y=1.0)))


@pytest.mark.parametrize(
    "summary", ["month,total\n2024-01,500\n2024-02,600\n", "Tag,peak\n2024-01-01,500\n2024-01-02,600\n"]
)
def test_summary_under_other_names_is_not_merged(write_blocks, summary):
    assert_array_equal(read_series(write_blocks(HOURLY, "\n", summary)).columns["y"], HOURLY.y)


def test_logger_message_starts_no_table(write_blocks):
    rest = HOURLY[48:].to_csv(index=False, header=False)
    assert_array_equal(read_series(write_blocks(HOURLY[:48], "Time changed,by user\n", rest)).columns["y"], HOURLY.y)


def test_tables_stacked_on_one_sheet_are_separate(tmp_path):
    with pd.ExcelWriter(tmp_path / "export.xlsx") as writer:
        HOURLY.to_excel(writer, index=False)
        DAILY.to_excel(writer, index=False, startrow=99)
    assert_array_equal(read_series(tmp_path / "export.xlsx").columns["y"], HOURLY.y)
