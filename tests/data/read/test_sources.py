"""Containers, encodings, delimiters and the preambles and footers around the data."""

import bz2
import gzip
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from swarmcast.data import SAMPLE, ReadOptions, read_and_describe, read_series, split_by_id
from swarmcast.errors import InputError

TIMES = pd.date_range("2024-03-13", periods=30, freq="h")
POWER = 10.25 + np.arange(30)
FRAME = pd.DataFrame({"time": TIMES, "power": POWER})
ROWS = [f"{time},{power}" for time, power in zip(TIMES, POWER, strict=True)]
BODY = "\n".join(ROWS) + "\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.dat"


def assert_expected_series(source, name="power", **options):
    series = read_series(source, ReadOptions(**options), [name])
    assert_array_equal(series.clock.get_time_index(np.arange(len(series))), TIMES)
    assert_array_equal(series.get_numeric_column(name), POWER)
    return series


@pytest.mark.parametrize(
    "text",
    [
        "time,power\n" + BODY,
        "Site report\nLatitude,53.2\nExported,2024-05-01 12:00\n\ntime,power\n" + BODY,
        "2024-05-01\ntime,power\n" + BODY,
        "time,power\nUTC,kW\n" + BODY,
        "time,power\n,[MW]\n" + BODY,
        '"TOA5","7","CR1000","7"\n"TIMESTAMP","power"\n"TS","kW"\n"","Avg"\n' + BODY,
        "sep=,\n# logger 7\n Time , POWER \n\n" + BODY.replace(",", " , "),
        "time,power\n" + BODY + "\n,\nTotal,742.5\n30 rows\nSource: the plant, all rights reserved, 2024\n",
        "time,power\n" + BODY + ",742.5\n",
        "time,power\n" + "\n".join([*ROWS[:9], "time,power", "", *ROWS[9:]]),
        "time,power,,\n" + BODY.replace("\n", ",,\n", 20),
        "time,power\n" + BODY.replace("\n", ",\n"),
        ("time,power\n" + BODY).replace("\n", "\r"),
        ("time,power\n" + BODY).replace("\n", "\r\r\n"),
        ("time,power\n" + BODY).replace(",", "|"),
        ("time,power\n" + BODY).replace(",", ";").replace(".", ","),
        ("time,power\n" + BODY).replace(",", "    "),
        ("date time,power\n" + BODY).replace(",", " "),
        ",power\n" + BODY,
        "time,power,remark\n" + BODY.replace("\n", ',"one; two,\nthree"\n'),
        "time,power\n" + BODY + "2024-03-14 0",
        "time,power\n" + BODY + "2024-03-14 06:00:00,4",
    ],
)
def test_text_layouts_match_clean_file(path, text):
    path.write_bytes(text.encode())
    assert_expected_series(path)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-8-sig", "功率"), ("gbk", "有功功率（千瓦）"), ("utf-16", "Leistung"), ("cp1252", "Température (°C)")],
)
def test_encoding_is_detected(path, encoding, name):
    path.write_bytes(f"time,{name}\n{BODY}".encode(encoding))
    assert list(assert_expected_series(path, name).columns) == [name]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_compressed_text_is_read(path, compress):
    path.write_bytes(compress(f"time,power\n{BODY}".encode()))
    assert_expected_series(path)


def test_parquet_and_frames_match(path):
    FRAME.set_index("time").to_parquet(path)
    for source in (path, FRAME, FRAME.set_index("time"), FRAME.set_index("time").power, FRAME.astype(str)):
        assert_expected_series(source)


def test_input_frame_is_not_mutated():
    frame = FRAME.assign(power=[-9999, -9999, np.inf, *POWER[3:]])
    before = frame.copy()
    assert np.isnan(read_series(frame).columns["power"][:3]).all()
    pd.testing.assert_frame_equal(frame, before)


def test_data_sheet_is_detected_and_two_require_sheet_option(tmp_path):
    def write_workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
            pd.DataFrame({"About": ["turbines"], "Count": [3]}).to_excel(book, sheet_name="Cover")
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
        return tmp_path / "a.xlsx"

    assert_expected_series(write_workbook(North=FRAME))
    two_sheet_path = write_workbook(North=FRAME.assign(power=0), South=FRAME)
    assert_expected_series(two_sheet_path, sheet="south")
    with pytest.raises(InputError, match=r"North, South.*`sheet`"):
        read_series(two_sheet_path)


def test_overlapping_files_merge_in_any_order(tmp_path):
    FRAME[:20].to_csv(tmp_path / "a.csv", index=False)
    FRAME[15:].rename(columns=str.upper).to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    assert assert_expected_series([tmp_path / "b.csv", tmp_path / "a.csv"]).read_log.row_counts["identical_rows"] == 5


def test_headerless_file_keeps_first_row(path):
    path.write_text(BODY)
    assert_expected_series(path, "column 2")


@pytest.mark.parametrize(
    ("text", "values"),
    [("y\n1,5\n2,25\n\n4,5\n\n", [1.5, 2.25, np.nan, 4.5]), ("x,y\n-,-\n1,2\n\n3,4", [np.nan, 2, 4])],
)
def test_rows_without_timestamps_are_steps(path, text, values):
    path.write_text(text)
    series = read_series(path)
    assert not series.clock.has_timestamps
    assert_array_equal(series.columns["y"], values)


def test_duplicate_header_selects_neither_column(path):
    path.write_text("time,power,power\n" + BODY.replace("\n", ",1\n"))
    with pytest.raises(InputError, match=r"power \[column 2\], power \[column 3\]"):
        read_series(path, columns=["power"])
    assert_expected_series(path, "power [column 2]")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"time,power\n", "no rows"),
        (bytes(range(256)) * 9, "not text|no rows"),
        (gzip.compress(BODY.encode())[:-20], "damaged"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (f"time,power\n{BODY.replace('.', ',')}".encode(), "more cells"),
        (f"time,power\n{BODY.replace('15.25', '15,25')}".encode(), "Line 7 .* more cells"),
        (("time,power,remark\n" + BODY.replace("\n", ",a\n").replace("15.25,a", '15.25,"a')).encode(), "quote"),
        (("time" + ",x" * 2000 + "\n2024-01-01" + ",1" * 2000).encode(), "limit is 2,000"),
    ],
    ids=range(10),
)
def test_invalid_files_are_rejected(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_series(path)


def test_errors_name_missing_file_directory_and_column(tmp_path):
    with pytest.raises(InputError, match=r"no file .*absent\.csv"):
        read_series(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Cannot read"):
        read_series(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'power'"):
        read_series(FRAME, columns=["powr"])


def test_excessive_compression_ratio_is_rejected(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", bytes(70 << 20))
    with pytest.raises(InputError, match="unpacks to over"):
        read_series(path)


def test_fleet_preserves_ids_and_requires_id_option(path):
    ids = ["007", "NA", "1e3", "7"]
    pd.concat(FRAME.assign(site=site, power=POWER + index) for index, site in enumerate(ids)).to_csv(path, index=False)
    fleet = pickle.loads(pickle.dumps(split_by_id(path, ReadOptions(), "Site")))
    assert list(fleet) == ids
    for index, site in enumerate(ids):
        assert_array_equal(read_series(fleet[site]).columns["power"], POWER + index)
    with pytest.raises(InputError, match="id='site'"):
        read_series(path, columns=["power"])


def test_description_reports_detected_format(path):
    rows = [f"{time:%d.%m.%Y %H:%M};{power};a".replace(".25", ",25") for time, power in zip(TIMES, POWER, strict=True)]
    rows[3:6] = [rows[3].replace("13,25", "-9999"), rows[4].replace("14,25", "-9999"), rows[0]]
    path.write_text("Bericht\nZeit;P;Art\n" + "\n".join(rows))
    description = read_and_describe(path)[1]
    assert (description["start"], description["end"], description["step_seconds"]) == (
        "2024-03-13T00:00:00",
        "2024-03-14T05:00:00",
        3600,
    )
    assert (description["missing_steps"], description["duplicates"], description["decimal"]) == (1, 1, ",")
    assert description["files"][0].items() >= {"delimiter": ";", "header_line": 2, "time_format": "day first"}.items()
    assert (
        description["columns"]["P"].items()
        >= {"count": 27, "min": 10.25, "max": 39.25, "missing_codes": [-9999]}.items()
    )
    assert description["text_columns"]["Art"]["labels"] == ["a"]


def test_sample_file_matches_pandas():
    series, frame = read_series(SAMPLE), pd.read_csv(SAMPLE, index_col="time")
    assert_array_equal(pd.DataFrame(series.columns), frame)


def test_long_file_matches_pandas(path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 2)).round(4), columns=["a", "b"])
    frame.set_index(pd.date_range("2020-01-01", periods=len(frame), freq="min")).to_csv(path)
    assert_array_equal(pd.DataFrame(read_series(path).columns), frame)


@pytest.mark.parametrize(
    ("last", "is_retained"), [("114", True), ("114.2", True), ("11", False), ("1", False), ("114.", False)]
)
def test_last_line_with_fewer_decimals_is_retained_if_plausible(tmp_path, last, is_retained):
    (tmp_path / "a.csv").write_text("y\n" + "".join(f"{110 + row % 7:.2f}\n" for row in range(40)) + last)
    assert len(read_series(tmp_path / "a.csv")) == 40 + int(is_retained)
