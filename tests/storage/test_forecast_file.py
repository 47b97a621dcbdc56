"""The formats of `predict --out`, and what each may replace."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from swarmcast.errors import InputError
from swarmcast.storage import table_formats
from swarmcast.storage.forecast_file import save_forecast

READERS = {
    ".csv": pd.read_csv,
    ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    ".parquet": pd.read_parquet,
    ".json": lambda path: pd.DataFrame(json.loads(path.read_text(encoding="utf-8"))),
}


@pytest.fixture
def dst_forecast():
    timestamps = pd.date_range("2024-10-27", periods=25, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"id": "007", "time": timestamps, "forecast": np.r_[np.nan, np.arange(24) / 7e9], "warning": ""}
    )
    frame.attrs["issued"] = {"007": timestamps[0]}
    return frame


@pytest.mark.parametrize("extension", READERS)
def test_save_forecast_preserves_values_and_repeated_dst_hour(dst_forecast, tmp_path, extension):
    for _ in range(2):  # The second call replaces the file.
        save_forecast(dst_forecast, path := tmp_path / f"a{extension.upper()}")
    actual = READERS[extension](path)
    assert [pd.Timestamp(time).isoformat() for time in actual.time] == [time.isoformat() for time in dst_forecast.time]
    np.testing.assert_allclose(actual.forecast, dst_forecast.forecast, rtol=1e-14)
    assert list(tmp_path.iterdir()) == [path]


def test_workbook_stores_ids_as_text(tmp_path):
    ids = ["=1+1", "{=A1}", "007", "mailto:nobody", "风机 1"]
    save_forecast(
        pd.DataFrame({"id": ids, "time": pd.Timestamp("2024-03-01 06:00"), "forecast": 1}), tmp_path / "a.xlsx"
    )
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows(min_row=2))
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [
        (series_id, "s", None) for series_id in ids
    ]
    assert rows[0][1].value == pd.Timestamp("2024-03-01 06:00")


@pytest.mark.parametrize("extension", READERS)
def test_save_forecast_rejects_table_with_other_columns(dst_forecast, tmp_path, extension):
    content = table_formats.ENCODERS[extension](dst_forecast.assign(price=3.0))
    content = content.encode() if isinstance(content, str) else content
    for existing_content in (content, content[: len(content) // 2]):
        (path := tmp_path / f"a{extension}").write_bytes(existing_content)
        with pytest.raises(InputError, match="not an earlier forecast"):
            save_forecast(dst_forecast, path)
        assert path.read_bytes() == existing_content


def test_save_forecast_rejects_workbook_with_added_sheet(dst_forecast, tmp_path):
    save_forecast(dst_forecast, path := tmp_path / "a.xlsx")
    (workbook := openpyxl.load_workbook(path)).create_sheet("bids")
    workbook.save(path)
    with pytest.raises(InputError, match="not an earlier forecast"):
        save_forecast(dst_forecast, path)


def test_failed_write_preserves_previous_forecast(dst_forecast, tmp_path, monkeypatch):
    save_forecast(dst_forecast[:3], path := tmp_path / "a.xlsx")
    monkeypatch.setattr(table_formats, "MAX_SHEET_ROWS", 24)
    with pytest.raises(InputError, match="has 25 rows, and a sheet's limit is 24"):
        save_forecast(dst_forecast, path)
    assert len(READERS[".xlsx"](path)) == 3
