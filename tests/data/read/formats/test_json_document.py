"""JSON in the structures that weather and meter services use."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from swarmcast.data import ReadOptions, read_series, split_by_id
from swarmcast.data.read.formats import json_document
from swarmcast.data.read.sources import open_tables
from swarmcast.errors import InputError

TIMES = pd.date_range("2024-03-01", periods=72, freq="h")
ISO = TIMES.strftime("%Y-%m-%dT%H:%M").tolist()
UNIX = TIMES.as_unit("s").asi8.tolist()
VALUES = np.random.default_rng(0).uniform(1, 9, 72).round(3).tolist()
OTHER_VALUES = [value + 10 for value in VALUES]
ROWS = list(zip(ISO, VALUES, strict=True))
RECORDS = [{"time": time, "y": value} for time, value in ROWS]
FRAME = pd.DataFrame(RECORDS)


def index_by_time(time_format, values):
    return dict(zip(TIMES.strftime(time_format), values, strict=True))


def make_records(values):
    return [{"date": time, "value": value} for time, value in zip(ISO, values, strict=True)]


METERS = [
    {"type": "Production", "values": make_records(VALUES)},
    {"type": "FeedIn", "values": make_records(OTHER_VALUES)},
]
DOCUMENTS = {
    "parallel arrays": ({"hourly": {"time": ISO, "y": VALUES}, "daily": {"time": ISO[::24], "z": [1, 2, 3]}}, "y"),
    "named arrays": (
        {"unix_seconds": UNIX, "types": [{"name": "Solar", "data": VALUES}, {"name": "Wind", "data": OTHER_VALUES}]},
        "Solar",
    ),
    "records": (RECORDS, "y"),
    "nested records": ({"energy": {"unit": "Wh", "values": make_records(VALUES)}}, "value"),
    "descending text": (
        {"response": {"data": [{"period": time[:13], "y": str(value)} for time, value in ROWS[::-1]]}},
        "y",
    ),
    "unix records": (
        {"intervals": [{"y": value, "at": 1, "end_at": time} for time, value in zip(UNIX, VALUES, strict=True)]},
        "y",
    ),
    "records beside sources": (
        {"weather": RECORDS, "sources": [{"id": 1, "first_record": ISO[0], "height": 4.5}]},
        "y",
    ),
    "nested objects": (
        {"series": [{"time": time, "data": {"now": {"y": value}, "later": {"y": 0}}} for time, value in ROWS]},
        "now.y",
    ),
    "time keys": (
        {"parameter": {"T2M": index_by_time("%Y%m%d%H", OTHER_VALUES), "WS": index_by_time("%Y%m%d%H", VALUES)}},
        "WS",
    ),
    "time keys of objects": ({time: {"y": value, "z": 1} for time, value in ROWS}, "y"),
    "compact times": (
        {
            "outputs": {
                "hourly": [{"time": time, "P": value} for time, value in index_by_time("%Y%m%d:%H%M", VALUES).items()]
            }
        },
        "P",
    ),
    "pairs": ({"series": [[1000 * time, value] for time, value in zip(UNIX, VALUES, strict=True)]}, "series"),
    "header row": ([["time", "y"], *ROWS], "y"),
    "columns and rows": ({"results": [{"series": [{"columns": ["time", "y"], "values": ROWS}]}]}, "y"),
    "days of hours": (
        {"days": [{"date": ISO[day][:10], "y": 0.5, "hours": RECORDS[day : day + 24]} for day in (0, 24, 48)]},
        "y",
    ),
    "meters": ({"meters": METERS}, "value [Production]"),
    **{orient: (json.loads(FRAME.to_json(orient=orient)), "y") for orient in ("columns", "index", "split", "table")},
}


@pytest.fixture
def write_json(tmp_path):
    def write_document(document):
        path = tmp_path / "download.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document, indent=1))
        return path

    return write_document


def assert_values(series, name, expected=VALUES):
    assert_array_equal(series.columns[name], expected)
    assert series.clock.format_iso([0])[0].startswith("2024-03-01T00:00")
    assert series.clock.step_seconds == 3600


@pytest.mark.parametrize("structure", DOCUMENTS)
def test_each_structure_gives_the_same_series(write_json, structure):
    document, name = DOCUMENTS[structure]
    assert_values(read_series(write_json(document)), name)


def test_json_lines_are_read_without_a_truncated_last_line(write_json):
    series = read_series(write_json("\n".join(map(json.dumps, RECORDS)) + '\n{"time": "2024-'))
    assert_values(series, "y")
    assert series.read_log.row_counts["cut_rows"] == 1


def test_stated_offset_units_and_metadata_are_kept(write_json):
    site = {"latitude": 48.0, "utc_offset_seconds": 3600.0, "timezone": "Europe/Paris"}
    path = write_json(site | {"hourly_units": {"y": "km/h"}, "hourly": {"time": ISO, "y": [None, *VALUES[1:]]}})
    metadata = open_tables(path, ReadOptions())[0].metadata
    assert (metadata["metadata"], metadata["units"]) == (site, {"y": "km/h"})
    series = read_series(path)
    assert_values(series, "y", [np.nan, *VALUES[1:]])
    assert series.clock.zone == "+01:00"


def test_enclosing_field_serves_as_the_id(write_json):
    sources = split_by_id(write_json({"meters": METERS}), ReadOptions(), "type")
    assert_values(read_series(sources["FeedIn"]), "value", OTHER_VALUES)


def test_ambiguous_document_lists_its_tables(write_json):
    path = write_json({"hourly": {"time": ISO, "y": VALUES}, "sparse": {"time": ISO[::2] + ISO[-1:], "y": VALUES[:37]}})
    with pytest.raises(InputError, match=r"JSON.*'hourly'.*'sparse'"):
        read_series(path)
    assert_values(read_series(path, ReadOptions(sheet="hourly")), "y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"error": true, "reason": "Latitude is required"}', "no array.*Latitude is required"),
        ('{"hourly": {"time": [', "not valid JSON at line 1"),
        ("[" * 900 + "]" * 900, "JSON"),
        ("[]", "JSON"),
        ("// note\n" + json.dumps(RECORDS), "not valid JSON at line 1"),
    ],
    ids=["service error", "truncated", "deep", "empty", "comment"],
)
def test_document_without_a_table_is_rejected(write_json, text, message):
    with pytest.raises(InputError, match=message):
        read_series(write_json(text))


def test_size_limit_is_stated(write_json, monkeypatch):
    monkeypatch.setattr(json_document, "MAX_JSON_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        read_series(write_json(RECORDS))


def test_named_parameters_in_each_record_are_columns(write_json):
    records = [
        {"validTime": time, "parameters": [{"name": "t", "values": [value]}, {"name": "ws", "values": [1.5]}]}
        for time, value in ROWS
    ]
    assert_values(read_series(write_json({"timeSeries": records})), "t")


def test_meters_with_equal_values_stay_separate(write_json):
    series = read_series(write_json({"meters": [*METERS, METERS[0] | {"type": "SelfConsumption"}]}))
    assert_values(series, "value [SelfConsumption]")


def test_parallel_arrays_of_different_lengths_are_rejected(write_json):
    with pytest.raises(InputError, match="71 values for the 72 times"):
        read_series(write_json({"time": ISO, "x": VALUES, "y": VALUES[1:]}))


def test_stated_unit_must_be_that_of_the_model(write_json):
    reference = read_series(write_json({"unit": "Wh", "values": RECORDS})).layout
    with pytest.raises(InputError, match="'kWh' here, but was in 'Wh'"):
        read_series(write_json({"unit": "kWh", "values": RECORDS}), reference_layout=reference)
