"""Parsing of numbers, units, sentinel values and categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_series
from swarmcast.errors import InputError

NAN = np.nan


@pytest.fixture
def read_cells(tmp_path):
    def write_and_read(cells, sep=";", other_column=None, reference=None, **options):
        frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(cells), freq="h"), "y": cells})
        frame.assign(x=other_column or 1).to_csv(tmp_path / "a.csv", sep=sep, index=False)
        return read_series(tmp_path / "a.csv", ReadOptions(**options), ["y"], reference_layout=reference)

    return write_and_read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.103,00", "987,5", "1.000"], [12103, 987.5, 1000]),
        (["12,103.00", "987.5", "1,000"], [12103, 987.5, 1000]),
        (["1 234,5", "1\xa0000", "1\u202f002"], [1234.5, 1000, 1002]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,5E+03", "2,5e-1"], [1500, 0.25]),
        (["−3.5", "(2.5)", "4.5-", "+1", "１２"], [-3.5, -2.5, -4.5, 1, 12]),
        (["12.5 kW", "13kW", "0"], [12.5, 13, 0]),
        (["45%", "7,5 %"], [45, 7.5]),
        (["$1,200.50", "-$3.00"], [1200.5, -3]),
        (["1", "-", "NAN", "n/a", "#N/A", " ", "NULL", "inf", "-Infinity"], [1, *[NAN] * 8]),
        (["TRUE", "false", "Yes", "no", ""], [1, 0, 1, 0, NAN]),
    ],
)
def test_locale_number_formats_are_parsed(read_cells, cells, values):
    assert_array_equal(read_cells(cells).get_numeric_column("y"), values)


@pytest.mark.parametrize("cells", [["1.234", "2.345"], ["1,234", "2,345"]])
def test_ambiguous_separator_requires_other_evidence(read_cells, cells):
    separator, other = (".", ",") if "." in cells[0] else (",", ".")
    with pytest.raises(InputError, match=r"line 2 .*`decimal="):
        read_cells(cells)
    for decimal, values in ((separator, [1.234, 2.345]), (other, [1234, 2345])):
        assert_array_equal(read_cells(cells, decimal=decimal).get_numeric_column("y"), values)
        assert_array_equal(read_cells(cells, other_column=f"0{decimal}5").get_numeric_column("y"), values)
        assert_array_equal(
            read_cells(cells, reference=read_cells([f"0{decimal}5"] * 2).layout).get_numeric_column("y"), values
        )


@pytest.mark.parametrize(("separator", "sep"), [(",", ","), (".", ";"), (".", "\t")])
def test_three_digit_integers_imply_thousands_separator(read_cells, separator, sep):
    values = np.arange(800, 1800, 25)
    assert_array_equal(
        read_cells([f"{value:,}".replace(",", separator) for value in values], sep).get_numeric_column("y"), values
    )


@pytest.mark.parametrize("sentinel", [-99, -99.99, -200, -999.25, -9999, 9999, -32768])
def test_repeated_outlying_sentinel_is_missing(read_cells, sentinel):
    values = np.random.default_rng(0).uniform(-10, 2000, 300).round(1)
    values[[5, 70]] = sentinel
    series = read_cells(values)
    assert_array_equal(series.get_numeric_column("y"), np.where(values == sentinel, NAN, values))
    assert series.read_log.cell_counts["y"]["codes"] == 2
    assert np.isnan(read_cells([sentinel, 5.5], reference=series.layout).get_numeric_column("y")[0])


@pytest.mark.parametrize(
    "values",
    [[*np.linspace(-190, 400, 100), -200, -200], [*np.linspace(960, 998, 100), 999, 999], [0, -200] * 50],
    ids=["net load", "pressure", "setpoint"],
)
def test_plausible_value_is_not_sentinel(read_cells, values):
    assert_array_equal(read_cells(values).get_numeric_column("y"), values)


def test_missing_option_accepts_numbers_and_words(read_cells):
    assert_array_equal(
        read_cells(["1", "-1.0", "Err", "2"], missing=("-1", "ERR")).get_numeric_column("y"), [1, NAN, NAN, 2]
    )


@pytest.mark.parametrize("word", ["offline", "OFF", "1.2.3", "12x"])
def test_text_cell_is_missing_in_covariate_and_rejected_in_target(read_cells, word):
    series = read_cells(["1.5", "2.5", word, "3.5"])
    assert_array_equal(series.columns["y"], [1.5, 2.5, NAN, 3.5])
    assert series.layout.categories == {}
    assert "1 cell holding text" in series.read_log.format_messages()[0]
    with pytest.raises(InputError, match=f"'{word}' in line 4 .*missing"):
        series.get_numeric_column("y")


def test_mixed_units_are_rejected(read_cells):
    with pytest.raises(InputError, match="mixes 'kW' with 'MW'"):
        read_cells(["900 kW", "950 kW", "1.1 MW"])
    with pytest.raises(InputError, match="'MW' here, but was in 'kW'"):
        read_cells(["1 MW", "2 MW"], reference=read_cells(["900 kW", "950 kW"]).layout)


def test_labels_are_numbered_in_time_order_and_keep_their_codes():
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=5), "y": ["None", "rain", None, "Rain", "fog"]})
    series = read_series(frame[::-1])
    assert series.layout.categories == {"y": ["None", "rain", "fog"]}
    assert_array_equal(series.columns["y"], [0, 1, NAN, 1, 2])
    assert_array_equal(
        read_series(frame[:2].assign(y=["snow", "fog"]), reference_layout=series.layout).columns["y"], [3, 2]
    )


def test_frame_with_mixed_dtypes_is_parsed():
    frame = pd.DataFrame(
        {"a": [1.234, "2,5", None], "b": pd.array([True, None, False]), "c": pd.Categorical(list("xyx"))}
    )
    assert_array_equal(list(read_series(frame).columns.values()), [[1.234, 2.5, NAN], [1, NAN, 0], [0, 1, 0]])


def test_workbook_text_uses_separator_of_other_columns(tmp_path):
    frame = pd.DataFrame({"y": [44, "2.504", 980], "x": [3, "1.234,5", 7]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert_array_equal(read_series(tmp_path / "a.xlsx").get_numeric_column("y"), [44, 2504, 980])
    frame[["y"]].to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="`decimal="):
        read_series(tmp_path / "a.xlsx")


def test_labels_match_after_normalization():
    series = read_series(pd.DataFrame({"y": ["Föhn", "Fo\u0308hn", "ＦＯＧ", "fog."]}))
    assert_array_equal(series.columns["y"], [0, 0, 1, 1])
