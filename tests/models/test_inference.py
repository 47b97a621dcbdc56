"""The lifetime of the cached XGBoost boosters."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

# A module that is still referenced at exit has its globals set to None, in reverse order of import. Whether that
# happens to XGBoost depends on the other libraries in the process, so the script references every module.
FIT_AND_LOAD_SCRIPT = """
import sys

import swarmcast as sc

run = sc.fit("load.csv", "load", model="xgboost", trials=2, jobs=1, out="run")
forecaster = sc.load("run")
forecast = forecaster.predict("load.csv")
sys.retained_modules = list(sys.modules.values())
"""
FIT_COMMAND = "fit load.csv --target load --model xgboost --trials 2 --jobs 1 --out run"


@pytest.mark.parametrize(
    "arguments", [["-c", FIT_AND_LOAD_SCRIPT], ["-m", "swarmcast", *FIT_COMMAND.split()]], ids=["script", "command"]
)
def test_interpreter_exits_without_booster_finalizer_errors(tmp_path, arguments):
    row_count = 600
    load = 10 + np.sin(2 * np.pi * np.arange(row_count) / 24) + np.random.default_rng(0).normal(0, 0.1, row_count)
    timestamps = pd.date_range("2024-01-01", periods=row_count, freq="h")
    pd.DataFrame({"time": timestamps, "load": load}).to_csv(tmp_path / "load.csv", index=False)

    process = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)

    assert process.returncode == 0, process.stderr
    assert "Exception ignored" not in process.stderr
