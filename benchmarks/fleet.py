"""Time and memory of a default fit and a forecast for a synthetic fleet with one year of hourly data per series.

The forecast is made four weeks after training, so that its self-check has a full window.

python benchmarks/fleet.py 100 1000
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.signal import lfilter

TRAINING_HOURS = 8760
HOURS = TRAINING_HOURS + 4 * 168


def make_fleet(series_count):
    rng = np.random.default_rng(0)
    hours = np.arange(HOURS)
    times = pd.date_range("2024-01-01", periods=HOURS, freq="h")
    weather = lfilter([0.15], [1, -0.98], rng.normal(size=HOURS))

    def make_meter(number):
        daily_cycle = np.sin(2 * np.pi * (hours - rng.uniform(4, 10)) / 24) * rng.uniform(0.1, 0.4)
        noise = lfilter([0.03], [1, -0.8], rng.normal(size=HOURS))
        load = rng.lognormal(4, 1) * (1.5 + daily_cycle - 0.15 * (times.day_of_week > 4) + 0.1 * weather + noise)
        return pd.DataFrame({"time": times, "meter": f"m{number}", "load": load.round(2)})

    return pd.concat(map(make_meter, range(series_count)))


def measure_command(command, directory):
    """Return the wall time of `command`, and the peak total memory of its process and its workers, as text."""
    start_time = time.perf_counter()
    peak_bytes = 0
    process = psutil.Popen(["swarmcast", *command], cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak_bytes = max(
                peak_bytes, sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
            )
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"swarmcast {command[0]} failed")
    return f"{command[0]} {time.perf_counter() - start_time:.0f} s, {peak_bytes / 1e9:.1f} GB"


def main():
    for series_count in map(int, sys.argv[1:] or [100]):
        with tempfile.TemporaryDirectory() as directory:
            fleet = make_fleet(series_count)
            fleet[fleet.index < TRAINING_HOURS].to_csv(Path(directory) / "fleet.csv", index=False)
            fleet.to_csv(Path(directory) / "latest.csv", index=False)
            fit_command = ["fit", "fleet.csv", "--id", "meter", "--target", "load", "--horizon", "24", "--out", "run"]
            predict_command = ["predict", "run", "latest.csv", "--out", "forecast.csv"]
            print(
                f"{series_count} series:",
                "; ".join(measure_command(command, directory) for command in (fit_command, predict_command)),
                flush=True,
            )


if __name__ == "__main__":
    main()
