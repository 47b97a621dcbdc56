"""`predict` and `update`, as a cron job calls them."""

import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from operation_data import WEEK_ROWS, make_fleet_frame, make_load_frame, mask_future_rows
from typer.testing import CliRunner

from swarmcast import InputError
from swarmcast.cli.app import app

TRAINING_ROWS = 4 * WEEK_ROWS
FRAME = make_load_frame(TRAINING_ROWS + 2 * WEEK_ROWS, change_row=TRAINING_ROWS)
OPTIONS = ["--target", "load", "--horizon", 3, "--known", "temperature", "--model", "ridge", "--trials", 3, "--jobs", 1]


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write_csv(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("daily")
    run_cli(
        "fit",
        write_csv(mask_future_rows(FRAME[:TRAINING_ROWS], 3), directory / "load.csv"),
        *OPTIONS,
        "--out",
        directory,
    )
    return directory


def test_predict_reproduces_forecast_without_training_imports(run_directory):
    script = "import sys, swarmcast.cli.app as m; m.app(standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    process = subprocess.run(
        [sys.executable, "-c", script, "predict", run_directory, run_directory / "load.csv"],
        capture_output=True,
        text=True,
    )
    assert process.stdout == (run_directory / "forecast.csv").read_text()
    assert process.stdout.startswith("time,forecast,p10,p90\n")
    assert not {
        "swarmcast.settings.config",
        "swarmcast.report",
        "sklearn",
        "jinja2",
        "xgboost",
        "optuna",
        "distributed",
    } & set(process.stderr.split())


def test_predict_writes_warning_to_csv_and_standard_error(run_directory, tmp_path):
    frame = mask_future_rows(FRAME[:TRAINING_ROWS], 3)
    frame.loc[TRAINING_ROWS - 40 : TRAINING_ROWS - 4, "load"] = 1000.0
    result = run_cli("predict", run_directory, write_csv(frame, tmp_path / "stuck.csv"), "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").warning.str.contains("frozen at 1000 for 37 steps").all()
    assert result.stderr.count("frozen") == 1
    assert not result.stdout


def test_predict_accepts_reading_options(run_directory, tmp_path):
    frame = mask_future_rows(FRAME[:TRAINING_ROWS], 3).rename(columns={"time": "when"})
    path = write_csv(frame, tmp_path / "other.csv", date_format="%H.%M %d %m %Y", na_rep="later")
    result = run_cli(
        "predict", run_directory, path, "--time", "when", "--date-format", "%H.%M %d %m %Y", "--missing", "later"
    )
    assert result.stdout == (run_directory / "forecast.csv").read_text()


def test_max_age_rejects_stale_data(run_directory):
    with pytest.raises(InputError, match="more than 3h ago"):
        run_cli("predict", run_directory, run_directory / "load.csv", "--max-age", "3h")
    assert run_cli("predict", run_directory, run_directory / "load.csv", "--max-age", "200y").exit_code == 0


@pytest.mark.parametrize("name", ["model.swarmcast", "load.csv"])
def test_predict_does_not_overwrite_inputs(run_directory, name):
    with pytest.raises(InputError, match="one of the inputs"):
        run_cli("predict", run_directory, run_directory / "load.csv", "--out", run_directory / name)


def test_update_prints_decision_as_json_or_text(run_directory, tmp_path):
    model, path = shutil.copy(run_directory / "model.swarmcast", tmp_path), write_csv(FRAME, tmp_path / "recent.csv")
    document = json.loads(run_cli("update", model, path, "--json", "--period", "5d", "--jobs", 1).stdout)
    assert document["decision"] == "retune"
    assert document["recent"]["ratio"] > document["recent"]["limit"]
    assert document["previous"] == str(tmp_path.resolve() / "model.old-1.swarmcast")
    assert "drifted" in document["reasons"][0]
    assert run_cli("update", model, path).stdout.startswith("Decision: keep\nToo few new rows")


def test_fit_predict_and_update_accept_fleet(tmp_path):
    series = {
        "007": mask_future_rows(FRAME[:200], 3),
        "\x1b[31m": mask_future_rows(make_load_frame(200, 1), 3),
        "new": FRAME[:5],
    }
    path, out = write_csv(make_fleet_frame(series), tmp_path / "fleet.csv"), tmp_path / "run"
    fit_result = run_cli("fit", path, "--id", "site", *OPTIONS, "--out", out)
    assert "Fitted 2 of 3" in fit_result.stdout
    assert "\n007 " in fit_result.stdout
    assert "\\x1b[31m" in fit_result.stdout
    predict_result = run_cli("predict", out, path, "--jobs", 1)
    assert list(pd.read_csv(io.StringIO(predict_result.stdout))) == ["id", "time", "forecast", "p10", "p90"]
    assert "No forecast for 'new'" in predict_result.stderr
    document = json.loads(run_cli("update", out, path, "--json", "--jobs", 1).stdout)
    assert document["series"]["007"]["decision"] == document["decision"] == "keep"
    assert list(document["failures"]) == ["new"]
