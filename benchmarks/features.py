"""Time swarmcast's commands and options, through the command line and through Python.

python benchmarks/features.py [FILE:TARGET]

The series needs about 13,000 rows for the back-test to reach 10,000 origins. Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import swarmcast as sc
from swarmcast.data import SAMPLE
from swarmcast.models.kernels import KERNEL_NAMES
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.settings.config import get_worker_count
from swarmcast.training.backtest import run_backtest


def measure_call[T](label: str, repeat_count: int, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call `function` `repeat_count` times, print the median duration as a table row, and return the last result."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function(*args, **kwargs)
        durations.append(time.perf_counter() - start_time)
    median_seconds = float(np.median(durations))
    duration_text = f"{median_seconds:.2f} s" if median_seconds > 0.1 else f"{1000 * median_seconds:.1f} ms"
    print(f"| {label} | {duration_text} |", flush=True)
    return result


def run_command(*arguments: object) -> None:
    """Run the command line in a subprocess."""
    subprocess.run([sys.executable, "-m", "swarmcast", *map(str, arguments)], check=True, capture_output=True)


def measure_forecasting(frame: pd.DataFrame, data_path: str, target: str, output_directory: Path) -> None:
    """Time fitting, back-testing, saving and predicting with each strategy, and then `predict` and `update`."""
    step = frame["time"][1] - frame["time"][0]
    large_frame = pd.DataFrame(
        {"time": pd.date_range(end=frame["time"].iloc[-1], periods=1_000_000, freq=step)}
        | {target: np.resize(frame[target].to_numpy()[::-1], 1_000_000)[::-1]}
    )
    for strategy in ("direct", "hybrid", "recursive"):
        label = f"`fit`, auto, 24 steps, {strategy}"
        run = measure_call(label, 1, sc.fit, frame, target, horizon=24, strategy=strategy)
        with limit_native_threads():
            origins = np.arange(len(frame) - 24)[-10_000:]
            label = f"Back-test of {len(origins):,} origins, {strategy}"
            setup = replace(run.task.backtest_setup, origins=origins)
            measure_call(label, 1, run_backtest, run.backtest_forecaster, setup, jobs=get_worker_count(run.settings))
        measure_call(f"Run directory with its report, {strategy}", 1, run.save, output_directory / strategy)
        forecaster = sc.load(output_directory / strategy)
        measure_call(f"Loaded model, a million rows passed in, {strategy}", 30, forecaster.predict, large_frame)
    measure_call("`swarmcast predict`", 5, run_command, "predict", output_directory / "direct", data_path)
    measure_call("`swarmcast update`", 1, run_command, "update", output_directory / "direct", data_path)


def measure_tuning(frame: pd.DataFrame, target: str) -> None:
    """Time a search on window features for each model, and a comparison of optimizers."""
    options = {"features": "window", "lags": 12, "trials": 60}
    for kernel in KERNEL_NAMES:
        label = f"`fit`, lssvr, {kernel}"
        measure_call(label, 1, sc.fit, frame, target, model="lssvr", param={"kernel": kernel}, **options)
    for model in ("svr", "xgboost", "delm", "mlp", "ridge", "arima-lssvr"):
        measure_call(f"`fit`, {model}", 1, sc.fit, frame, target, model=model, **options)
    label = "`compare`, lssvr, 3 optimizers, 5 seeds"
    measure_call(label, 1, sc.compare, frame, target, optimizer=["boa", "pso"], seeds=5, **options)


def main() -> None:
    """Print all timings as a Markdown table."""
    data_path, _, target = (sys.argv[1] if len(sys.argv) > 1 else f"{SAMPLE}:wind_speed").rpartition(":")
    frame = pd.read_csv(data_path, parse_dates=["time"])
    print("| Operation | Time |\n|---|---|")
    measure_call("`swarmcast --help`", 5, run_command, "--help")
    measure_call("`swarmcast inspect`", 3, run_command, "inspect", data_path)
    with tempfile.TemporaryDirectory() as output_directory:
        measure_forecasting(frame, data_path, target, Path(output_directory))
    measure_tuning(frame, target)


if __name__ == "__main__":
    main()
