"""Forecast logs of an earlier release keep their scores, and accept new forecasts."""

import json
import shutil

import pandas as pd
import pytest
from storage.stored_logs.format_2 import make as format_2
from storage.stored_logs.make import CASES, FIXTURE_DIRECTORY, ISSUE_TIMES, get_input_path, predict_at

import swarmcast as sc
from swarmcast.storage.logged_model import LOG_FORMAT, LoggedModel


def assert_contains(actual, expected):
    """Assert that `actual` matches `expected`. It may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


def read_recorded_scores(case_name):
    return json.loads((FIXTURE_DIRECTORY / f"{case_name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case_name", CASES)
def test_format_1_log_gives_recorded_scores(case_name):
    assert_contains(
        sc.score(FIXTURE_DIRECTORY / f"{case_name}.csv", get_input_path(case_name)).to_json(),
        read_recorded_scores(case_name),
    )


@pytest.mark.parametrize("case_name", CASES)
def test_format_1_log_accepts_new_forecasts(case_name, tmp_path):
    log_path = shutil.copy(FIXTURE_DIRECTORY / f"{case_name}.csv", tmp_path / "log.csv")
    model = sc.load(FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
    sc.log_forecast(model, predict_at(model, case_name, ISSUE_TIMES[-1]), log_path)  # Supersedes a stored one.
    sc.log_forecast(model, forecast := predict_at(model, case_name, "2024-03-31 09:00"), log_path)
    scores = sc.score(log_path, get_input_path(case_name)).metrics
    added_count = (forecast["id"] != "total").sum() if case_name == "fleet" else len(forecast)
    assert scores["points"] == read_recorded_scores(case_name)["points"] + added_count
    assert "by_model" not in scores
    assert log_path.read_bytes().startswith((FIXTURE_DIRECTORY / f"{case_name}.csv").read_bytes())


def test_deleting_row_with_model_record_preserves_other_rows(tmp_path):
    rows = pd.read_csv(FIXTURE_DIRECTORY / "day-ahead.csv", dtype=str)
    rows.drop(index=rows["model"].first_valid_index()).to_csv(log_path := tmp_path / "log.csv", index=False)
    scores = sc.score(log_path, get_input_path("day-ahead")).metrics
    assert scores["points"] == read_recorded_scores("day-ahead")["points"] - 1


@pytest.mark.parametrize("name", format_2.CASES)
def test_format_2_log_gives_recorded_scores(name):
    expected = json.loads((format_2.FIXTURE_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
    actual = sc.score(format_2.FIXTURE_DIRECTORY / f"{name}.csv", format_2.get_input_path(name)).to_json()
    assert_contains(actual, expected)
    assert len(actual["by_model"]) == len(format_2.HORIZONS)


@pytest.mark.parametrize("log_path", sorted(FIXTURE_DIRECTORY.rglob("*.csv")), ids=lambda path: path.stem)
def test_stored_model_records_round_trip_unchanged(log_path):
    for text in pd.read_csv(log_path)["model"].dropna().unique():
        assert json.loads(LoggedModel.from_text(text).to_text()) == json.loads(text) | {"format": LOG_FORMAT}


def test_newer_log_format_requires_upgrade(tmp_path):
    log_path = tmp_path / "log.csv"
    text = (format_2.FIXTURE_DIRECTORY / "irregular.csv").read_text()
    log_path.write_text(text.replace('""format"":2', '""format"":99'))
    with pytest.raises(sc.InputError, match=r"^The log has format 99.*Upgrade"):
        sc.score(log_path, format_2.get_input_path("irregular"))
