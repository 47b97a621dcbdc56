"""Sentinel values for missing data, and valid values that resemble one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from synthetic_data import copy_through_model_file

from swarmcast.data import ReadOptions, read_series
from swarmcast.errors import InputError

HOURS = np.arange(2000)
NOISE = np.random.default_rng(0).normal(size=len(HOURS))
LOAD = (5000 + 900 * np.sin(HOURS * np.pi / 12) + 200 * NOISE).round(1)
BATTERY = (10 * NOISE).round(1)
PRICE = (75 + 20 * NOISE).round(2)  # never below zero so far
WIND = (7 * np.random.default_rng(1).weibull(2, len(HOURS))).round(2)
SCATTERED = HOURS % 171 == 17


def make_hourly_frame(**columns):
    return pd.DataFrame(columns).assign(time=lambda frame: pd.date_range("2024-01-01", periods=len(frame), freq="h"))


def read_first_column(data, reference_layout=None, **options):
    return read_series(data, ReadOptions(**options), [data.columns[0]], reference_layout=reference_layout)


def round_trip_layout(series):
    return copy_through_model_file(series.layout)


@pytest.mark.parametrize(
    ("name", "values", "rows", "sentinel", "is_missing"),
    [
        ("y", LOAD, HOURS == 70, -9999, True),
        ("y", BATTERY, HOURS == 70, -999, True),
        ("y", WIND, HOURS == 70, 999.9, True),
        ("y", WIND, HOURS % 24 < 5, -9999, True),
        ("y", WIND, SCATTERED, -200, True),
        ("y", LOAD, SCATTERED, -1000, True),
        ("y", BATTERY, (HOURS > 100) & (HOURS < 180), -200, True),
        ("temperature", BATTERY, SCATTERED, -200, True),
        ("price", PRICE, HOURS == 70, -9999, True),
        ("y", BATTERY, HOURS % 24 == 3, -200, False),
        ("y", np.abs(BATTERY), HOURS % 24 == 3, -200, False),
        ("y", BATTERY, SCATTERED, -200, False),
        ("y", 0 * BATTERY, SCATTERED, -1000, False),
        ("y", PRICE, SCATTERED, -1000, False),
        ("price", PRICE + 200, SCATTERED, -1000, False),
        ("price", PRICE, SCATTERED, 9999, False),
        ("y", WIND.round(), HOURS == 70, 99, False),
    ],
)
def test_sentinel_is_missing_and_valid_value_is_retained(name, values, rows, sentinel, is_missing):
    series = read_first_column(make_hourly_frame(**{name: np.where(rows, sentinel, values)}))
    assert_array_equal(series.columns[name], np.where(rows, np.nan if is_missing else sentinel, values))


FILL_VALUES = [9.969209968386869e36, 9.97e36, 9.999e20, 1e20, float(np.float32(1e20)), -3.4028235e38, 1.797e308, 1e15]
OVERFLOWS = [(2**31 - 1) / 10, 2.14748e8, -(2**31) / 1000, 2**32 - 1, 4294967.3, 65535, 6553.5, 32767 * 0.1, -327.68]
SOLAR = (np.maximum(np.sin((HOURS - 6) * np.pi / 12), 0) * (2000 + 100 * NOISE)).round(1)


@pytest.mark.parametrize("sentinel", [*FILL_VALUES, *OVERFLOWS, -9900])
def test_fill_values_and_overflows_are_missing_in_training_and_live(sentinel):
    for rows in (HOURS == 70, HOURS % 24 == 19):
        assert_array_equal(
            read_first_column(make_hourly_frame(y=np.where(rows, sentinel, SOLAR))).columns["y"],
            np.where(rows, np.nan, SOLAR),
        )
    reference_layout = round_trip_layout(read_first_column(make_hourly_frame(y=SOLAR)))
    assert_array_equal(
        read_first_column(make_hourly_frame(y=[0, sentinel, 0]), reference_layout).columns["y"], [0, np.nan, 0]
    )
    assert np.isnan(read_first_column(make_hourly_frame(y=[sentinel] * 3), reference_layout).columns["y"]).all()
    assert (
        read_first_column(
            make_hourly_frame(y=[0, sentinel, 0]), reference_layout, not_missing=(str(sentinel),)
        ).columns["y"][1]
        == sentinel
    )


def test_interpolated_fill_values_are_missing():
    values = np.where(SCATTERED, 1e20 * np.abs(NOISE), WIND)
    assert_array_equal(np.isnan(read_first_column(make_hourly_frame(y=values)).columns["y"]), SCATTERED)


def test_register_limit_within_range_is_missing_only_if_it_recurs():
    assert read_first_column(make_hourly_frame(y=np.where(HOURS == 70, 6553.5, LOAD + 1000))).columns["y"][70] == 6553.5
    assert_array_equal(
        np.isnan(read_first_column(make_hourly_frame(y=np.where(SCATTERED, 6553.5, LOAD + 1000))).columns["y"]),
        SCATTERED,
    )


@pytest.mark.parametrize(
    "values", [SOLAR * 1e16, LOAD * 2e11, 2.0**31 - 20_000 + (50 * WIND).cumsum() / 10, 64_000.0 + HOURS]
)
def test_large_measurements_and_counters_are_kept(values):
    assert_array_equal(read_first_column(make_hourly_frame(y=values)).columns["y"], values)


def test_unselected_column_is_evidence_of_sentinel():
    data = make_hourly_frame(y=np.where(SCATTERED, -200, BATTERY), other=np.where(SCATTERED, "-200,0", "3,5"))
    assert_array_equal(np.isnan(read_first_column(data).columns["y"]), SCATTERED)


@pytest.mark.parametrize(
    "reference_layout",
    [
        round_trip_layout(read_first_column(make_hourly_frame(y=LOAD))),
        replace(read_first_column(make_hourly_frame(y=LOAD)).layout, deciles={}),
    ],
)
def test_new_sentinel_in_short_file_is_missing(reference_layout):
    assert_array_equal(
        read_first_column(make_hourly_frame(y=[5000, -9999, 5100]), reference_layout).columns["y"], [5000, np.nan, 5100]
    )


def test_stored_sentinel_decisions_apply_to_new_files():
    layout_without_sentinel, layout_with_sentinel = (
        round_trip_layout(read_first_column(make_hourly_frame(y=np.where(SCATTERED, -200, values))))
        for values in (BATTERY, WIND)
    )
    outage = make_hourly_frame(y=np.where(HOURS < 50, -200, WIND))
    assert read_first_column(outage, layout_without_sentinel).columns["y"][0] == -200
    assert np.isnan(
        read_first_column(make_hourly_frame(y=np.where(HOURS % 24, BATTERY, -200)), layout_with_sentinel).columns["y"][
            0
        ]
    )


@pytest.mark.parametrize("option_value", ["-9999", "all"])
def test_read_log_names_sentinel_and_not_missing_option(option_value):
    data = make_hourly_frame(y=np.where(HOURS == 0, -9999, LOAD))
    messages = " ".join(read_first_column(data).read_log.format_messages())
    assert "1 cell holding the code -9999" in messages
    assert "`not_missing=-9999`" in messages
    assert (
        read_first_column(data, round_trip_layout(read_first_column(data)), not_missing=(option_value,)).columns["y"][0]
        == -9999
    )
    assert (
        read_first_column(
            data, round_trip_layout(read_first_column(make_hourly_frame(y=LOAD), not_missing=(option_value,)))
        ).columns["y"][0]
        == -9999
    )
    assert np.isnan(read_first_column(data, missing=("-9999",), not_missing=("all",)).columns["y"][0])


def test_not_missing_rejects_text():
    with pytest.raises(InputError, match="`not_missing`"):
        ReadOptions(not_missing=("none",))
