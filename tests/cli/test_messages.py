"""Every output of the command line names flags, while Python names keywords and the user's text is unchanged."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from synthetic_data import make_noise, make_seasonal_series, make_series_frame
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app
from swarmcast.forecasting.forecaster import Forecaster

FAST_OPTIONS = ["--model", "ridge", "--trials", 2, "--jobs", 1]


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_error_and_python_warning_name_flags():
    script = (
        "import warnings, swarmcast.cli, swarmcast.workflows.inspect as module, swarmcast as sc\n"
        "def inspect(*arguments, **options):\n"
        "    warnings.warn('Reduce `jobs`.')\n"
        "    sc.fit('a.csv', 'y', test_size=2)\n"
        "module.inspect = inspect\n"
        "swarmcast.cli.main()"
    )
    process = subprocess.run([sys.executable, "-c", script, "inspect", "a.csv"], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("Warning: Reduce --jobs.\nError: --test-size cannot be 2.")


def test_inspect_renders_advice_but_not_column_names_or_ids(tmp_path):
    path = tmp_path / "fleet.csv"
    make_series_frame(make_seasonal_series(200), site="`gap`").rename(columns={"y": "`step`"}).to_csv(path, index=False)
    assert "`horizon`" in sc.inspect(path, id="site")["advice"][0]
    document = json.loads(run_cli("inspect", path, "--id", "site", "--json").stdout)
    assert "--horizon" in document["advice"][0]
    assert (document["target"], document["described"], list(document["series"])) == ("`step`", "`gap`", ["`gap`"])
    output = run_cli("inspect", path, "--id", "site").stdout
    assert "Change --horizon" in output
    assert "\n`step` " in output
    assert "\n`gap` " in output


@pytest.fixture
def flagged_forecast(monkeypatch):
    """Add a warning that names a keyword to every forecast."""
    predict_series = Forecaster.predict_series

    def predict_with_warning(*arguments, **options):
        return predict_series(*arguments, **options).assign(warning="Set `max_age`")

    monkeypatch.setattr(Forecaster, "predict_series", predict_with_warning)


def test_run_files_and_predict_outputs_name_flags(tmp_path, monkeypatch, flagged_forecast):
    monkeypatch.chdir(tmp_path)
    frames = [make_series_frame(make_noise(300), site="`gap`"), make_series_frame(make_noise(4), site="short")]
    pd.concat(frames).to_csv("fleet.csv", index=False)
    fit_output = run_cli("fit", "fleet.csv", "--target", "y", "--id", "site", *FAST_OPTIONS, "--out", "run").stdout
    predict_result = run_cli("predict", "run", "fleet.csv", "--jobs", 1)
    run_cli("predict", "run", "fleet.csv", "--jobs", 1, "--out", "out.csv", "--log", "log.csv")
    (tmp_path / "stdout.csv").write_text(predict_result.stdout)
    for name in ("run/forecast.csv", "stdout.csv", "out.csv", "log.csv"):
        assert pd.read_csv(name)[["id", "warning"]].to_numpy().tolist() == [["`gap`", "Set --max-age"]]
    assert "Warning: `gap`: Set --max-age." in predict_result.stderr
    assert "\n`gap` " in fit_output
    for text in (fit_output, *((tmp_path / "run" / name).read_text() for name in ("metrics.json", "summary.csv"))):
        assert "`" not in text.replace("`gap`", "")
    assert "--" in (tmp_path / "run" / "metrics.json").read_text()
    assert sc.load("run")["`gap`"].predict(frames[0]).warning[0] == "Set `max_age`"
