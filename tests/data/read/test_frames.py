"""Polars and Arrow frames give the same results as pandas frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import swarmcast as sc
from swarmcast.data import ReadOptions, read_series, split_by_id
from swarmcast.data.read import frames
from swarmcast.errors import InputError

FIT_OPTIONS = {"horizon": 3, "model": "ridge", "trials": 2, "jobs": 1}


@pytest.fixture(params=[pl.DataFrame, pl.LazyFrame, pa.table], ids=["polars", "lazy", "arrow"])
def convert(request):
    return lambda frame: request.param(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata())


def make_frame(row_count=400, seed=0):
    generator = np.random.default_rng(seed)
    times = pd.date_range("2024-03-20", periods=row_count, freq="h", tz="Europe/Berlin")
    covariate = generator.uniform(0, 10, row_count)
    return pd.DataFrame({"time": times, "y": 20 + 3 * covariate + generator.normal(size=row_count), "x": covariate})


def assert_series_equal(actual, expected):
    assert actual.layout == expected.layout
    assert list(actual.columns) == list(expected.columns)
    assert_array_equal(list(actual.columns.values()), list(expected.columns.values()))


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-31", periods=6, freq="h"),
        pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Berlin", unit="ms"),
        pd.date_range("2024-03-31", periods=6, freq="h", tz="UTC", unit="ns"),
        pd.date_range("2024-03-31", periods=6).date,
        pd.date_range("2024-03-30", periods=6).strftime("%d.%m.%Y"),
    ],
    ids=["naive", "zone", "utc", "date", "text"],
)
def test_times_and_nulls_match_pandas(convert, times):
    frame = pd.DataFrame(
        {
            "time": times,
            "number": [1.5, None, 3, 4, 5, 6],
            "count": pd.array([1, 2, None, 4, 5, 6]),
            "flag": pd.array([True, None, False, True, True, False]),
            "text": ["rain", None, "fog", "rain", "fog", "sun"],
            "category": pd.Categorical(["b", "a", None, "b", "a", "a"]),
        }
    )
    assert_series_equal(read_series(convert(frame)), read_series(frame))


@pytest.mark.parametrize(("name", "expected_name"), [("y", "y"), ("", "value")])
def test_polars_series_is_one_column(name, expected_name):
    series = read_series(pl.Series(name, [1.5, None, 3.5]))
    assert_array_equal(series.columns[expected_name], [1.5, np.nan, 3.5])


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["7", "unused", "007"]), pl.String])
def test_categorical_ids_keep_their_text(dtype):
    frame = pd.concat([make_frame(9, 0).assign(site="007"), make_frame(9, 1).assign(site="7")])
    sources = split_by_id(pl.from_pandas(frame).cast({"site": dtype}), ReadOptions(), "site")
    assert list(sources) == ["007", "7"]
    assert_series_equal(read_series(sources["7"]), read_series(make_frame(9, 1)))


def test_list_may_mix_libraries(convert):
    frame = make_frame(30)
    assert_series_equal(read_series([convert(frame[:20]), frame[20:]]), read_series(frame))


def test_other_types_are_rejected():
    with pytest.raises(InputError, match=r"Polars .* not dict"):
        read_series({"y": [1, 2, 3]})


def test_lazy_frame_above_row_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(frames, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="limit of 5"):
        read_series(pl.LazyFrame({"y": range(9)}))


def run_workflows(convert, log_path, is_fleet):
    """Return the results of each workflow, with weather for one series and with future covariates for a fleet."""
    frame = make_frame()
    if is_fleet:
        frame = pd.concat([frame.assign(site="a"), make_frame(seed=1).assign(site="b")]).astype({"site": "category"})
    history, recent = frame[frame.index < 350], frame[frame.index < 390]
    covariates = convert(frame.drop(columns="y"))
    inputs = {"future": covariates} if is_fleet else {"weather": covariates}
    options = {"id": "site", "known": ["x"]} if is_fleet else {}
    weather = {} if is_fleet else inputs
    history, recent = (convert(rows if is_fleet else rows.drop(columns="x")) for rows in (history, recent))
    run = sc.fit(history, "y", **inputs, **options, **FIT_OPTIONS)
    forecast = run.forecaster.predict(history, **inputs)
    sc.log_forecast(run.forecaster, forecast, log_path)
    reports = [
        sc.inspect(history, "y", id=options.get("id"), **weather) | {"options": None},  # they hold the weather frame
        sc.update(run.forecaster, recent, **weather, jobs=1).decision,
    ]
    return [run.forecast, forecast, sc.score(log_path, recent).points], reports


@pytest.mark.parametrize("is_fleet", [False, True])
def test_workflows_match_pandas(tmp_path, is_fleet):
    expected_frames, expected_reports = run_workflows(pd.DataFrame, tmp_path / "pandas.csv", is_fleet)
    for index, convert in enumerate([pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.table]):
        actual_frames, actual_reports = run_workflows(convert, tmp_path / f"{index}.csv", is_fleet)
        assert actual_reports == expected_reports
        for actual, expected in zip(actual_frames, expected_frames, strict=True):
            assert_frame_equal(actual, expected, check_exact=True)


def test_comparison_matches_pandas():
    options = FIT_OPTIONS | {"optimizer": "random", "seeds": 1}
    expected, actual = (sc.compare(data, "y", **options).runs for data in (make_frame(), pl.from_pandas(make_frame())))
    assert_frame_equal(actual.drop(columns="seconds"), expected.drop(columns="seconds"), check_exact=True)
