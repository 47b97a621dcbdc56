import json
import shlex
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app

FAST_OPTIONS = ["--model", "ridge", "--trials", "2", "--jobs", "1"]


def make_turbine_frame(row_count=600):
    """Power is proportional to the wind at lag 3, and the wind is an AR(2) process."""
    rng = np.random.default_rng(0)
    wind = 9 + lfilter([1], [1, -0.5, -0.3], rng.normal(size=row_count + 3))
    times = pd.date_range("2024-01-13", periods=row_count, freq="h")
    columns = {
        "record": np.arange(row_count),
        "noise": rng.normal(size=row_count),
        "wind": wind[3:],
        "power": 100 * wind[:-3],
    }
    return pd.DataFrame({"time": times, **columns}).round({"noise": 3, "wind": 3, "power": 1})


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_inspect_recovers_generating_lags():
    inspection = sc.inspect(make_turbine_frame(3000))
    assert (inspection["target"], inspection["target_guessed"], inspection["lags"]["telling"]) == (
        "power",
        True,
        [1, 2],
    )
    assert inspection["lags"]["autocorrelation"]["1"] == pytest.approx(
        make_turbine_frame(3000).power.autocorr(), abs=0.01
    )
    assert list(inspection["lags"]["drivers"]) == ["wind", "noise"]
    assert inspection["lags"]["drivers"]["wind"]["lag"] == 3
    assert (inspection["options"]["past"], inspection["options"]["known"]) == (["wind"], [])


def test_only_column_with_future_values_is_suggested_as_known():
    frame = make_turbine_frame()
    assert sc.inspect(frame.assign(power=frame.power[:590]))["options"]["known"] == ["wind"]
    assert sc.inspect(frame.assign(power=frame.power[:300]))["options"]["known"] == []


def test_table_without_timestamps_is_suggested_as_regression():
    frame = make_turbine_frame().drop(columns="time")
    options = sc.inspect(frame.assign(power=frame.wind**2), "POWER")["options"]
    assert options == {"target": "power", "horizon": 0, "known": ["wind"]}


def test_suggested_command_runs_in_shell_and_preserves_column_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"power": "it's [bold]$power `x`", "wind": "-wind\x1b[31m"}
    frame = make_turbine_frame().rename(columns=names).astype({names["power"]: object})
    frame.loc[50, names["power"]] = "n. gem."
    frame.to_csv("-my data.csv", index=False, date_format="%d/%m/%Y %H:%M")
    reading_arguments = ["--date-format", "%d/%m/%Y %H:%M", "--missing", "n. gem.", "--missing", "-1"]
    output = run_cli("inspect", "./-my data.csv", *reading_arguments)
    assert "\x1b" not in output
    assert "[bold]$power" in output
    assert "a guess" in output
    shell_process = subprocess.run(
        ["bash", "-c", rf"printf '%s\0' {output.splitlines()[-1]}"], capture_output=True, check=True
    )
    program, *arguments = shell_process.stdout.decode().split("\0")[:-1]
    assert program == "swarmcast"
    assert arguments[-6:] == reading_arguments
    assert set(names.values()) <= set(arguments)
    run_cli(*arguments, *FAST_OPTIONS, "--out", "run")
    assert len(pd.read_csv("run/forecast.csv")) == 4


def test_fleet_is_described_per_series(tmp_path):
    frames = [make_turbine_frame(100).assign(unit="A"), make_turbine_frame(200).drop(index=7).assign(unit="B")]
    pd.concat(frames).to_csv(tmp_path / "fleet.csv", index=False)
    inspection = json.loads(run_cli("inspect", tmp_path / "fleet.csv", "--id", "unit", "--json"))
    assert {name: series["missing_steps"] for name, series in inspection["series"].items()} == {"A": 0, "B": 1}
    assert inspection["described"] == "B"
    assert shlex.split(inspection["command"])[-2:] == ["--id", "unit"]
    assert "2024-01-17 03:00" in run_cli("inspect", tmp_path / "fleet.csv", "--id", "unit")


@pytest.mark.parametrize(
    "frame", [make_turbine_frame(3), make_turbine_frame()[["time"]].assign(flat=1.0, blank=np.nan, word="a")]
)
def test_insufficient_data_are_described_without_command(frame, tmp_path):
    frame.to_csv(tmp_path / "poor.csv", index=False)
    output = run_cli("inspect", tmp_path / "poor.csv")
    assert "steps of 1 h" in output
    assert "swarmcast fit" not in output


def test_misspelled_names_are_rejected():
    with pytest.raises(sc.InputError, match="Did you mean 'power'"):
        sc.inspect(make_turbine_frame(), "pwer")
    with pytest.raises(sc.InputError, match="Did you mean 'timezone'"):
        sc.inspect(make_turbine_frame(), time_zone="UTC")
