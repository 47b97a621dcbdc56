"""Wall time of each job with default settings, on the command line and in Python, on synthetic data of two sizes.

python benchmarks/workflows.py [JOB ...]

The Python times exclude imports. Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import pandas as pd
from fleet import make_fleet
from scipy.signal import lfilter

import swarmcast as sc
from swarmcast.data import SAMPLE
from swarmcast.errors import get_flag

# The rows and the step of the load, the days of wind, and the series of the fleet.
SIZES = {"small": (2_000, "h", 90, 5), "large": (350_000, "15min", 1_800, 200)}
LOAD = {"target": "load", "known": "temperature"}
WEATHER = {"weather": "weather.csv"}
# Each job's function, files and options. Some use the run directory of a previous job.
JOBS = {
    "fit": ("fit", ["load.csv"], LOAD | {"horizon": "24h", "out": "load"}),
    "predict": ("predict", ["load", "load.csv"], {}),
    "update, refitting": ("update", ["load", "later.csv"], {"refit_every": "1d", "dry_run": True}),
    "fit --day-ahead": ("fit", ["load.csv"], LOAD | {"day_ahead": "09:00", "out": "schedule"}),
    "fit --weather": (
        "fit",
        ["wind.csv"],
        WEATHER | {"target": "power", "horizon": 24, "issued": "issued", "out": "wind"},
    ),
    "predict --weather": ("predict", ["wind", "wind.csv"], WEATHER),
    "fit --id": ("fit", ["fleet.csv"], {"target": "load", "id": "meter", "horizon": 24, "out": "fleet"}),
    "predict, a fleet": ("predict", ["fleet", "fleet.csv"], {}),
    "compare": ("compare", ["load.csv"], {"target": "load", "seeds": 3, "trials": 30, "out": "comparison"}),
}


def simulate_ar_process(rng, row_count, autocorrelation):
    return lfilter([(1 - autocorrelation**2) ** 0.5], [1, -autocorrelation], rng.normal(size=row_count))


def write_inputs(row_count, step, day_count, series_count):
    rng = np.random.default_rng(0)
    times = pd.date_range("2014-01-01", periods=row_count, freq=step)
    hours = times.hour + times.minute / 60
    rows_per_day = pd.Timedelta("1D") // (times[1] - times[0])
    temperature = 10 - 8 * np.cos(2 * np.pi * times.day_of_year / 365) + 4 * simulate_ar_process(rng, row_count, 0.99)
    load = 100 - 20 * np.cos(2 * np.pi * hours / 24) - 12 * (times.day_of_week > 4) + 2 * np.abs(temperature - 15)
    frame = pd.DataFrame(
        {"time": times, "load": load + 3 * simulate_ar_process(rng, row_count, 0.9), "temperature": temperature}
    ).round({"load": 2, "temperature": 2})
    frame.to_csv("later.csv", index=False)
    frame = frame[: row_count - 18 * rows_per_day]
    frame.assign(load=frame.load[: -2 * rows_per_day]).to_csv("load.csv", index=False)

    times = pd.date_range("2014-01-01", periods=24 * day_count, freq="h")
    speed = np.abs(7 + 3 * simulate_ar_process(rng, 24 * day_count, 0.95))
    power = np.clip((speed - 3) / 9, 0, 1) ** 2 + 0.02 * rng.normal(size=len(times))
    pd.DataFrame({"time": times, "power": power.clip(0, 1).round(3)})[:-60].to_csv("wind.csv", index=False)
    issued = np.repeat(np.arange(0, len(times) - 48, 12), 48)
    valid = issued + np.arange(len(issued)) % 48 + 1
    forecast = np.abs(speed[valid] + simulate_ar_process(rng, len(valid), 0.9)).round(2)
    pd.DataFrame({"issued": times[issued], "time": times[valid], "ws": forecast}).to_csv("weather.csv", index=False)
    make_fleet(series_count).to_csv("fleet.csv", index=False)


def run_in_subprocess(function, files, options):
    flags = [get_flag(name) if value is True else f"{get_flag(name)}={value}" for name, value in options.items()]
    subprocess.run([sys.executable, "-m", "swarmcast", function, *files, *flags], check=True, capture_output=True)


def run_in_python(function, files, options):
    if function == "predict":
        return sc.load(files[0]).predict(files[1], **options)
    return getattr(sc, function)(*files, **{name: value for name, value in options.items() if name != "out"})


def measure_time(function, *arguments):
    start_time = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start_time
    return f"{seconds:.{2 if seconds < 1 else 1}f} s", result


def main():
    cells = {name: [] for name in sys.argv[1:] or JOBS}
    sc.fit(SAMPLE, "wind_speed", trials=4).report_html()  # This keeps the import time out of the measurements.
    for size, shape in SIZES.items():
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            write_inputs(*shape)
            for name in (name for name in JOBS if name in cells):
                cells[name].append(measure_time(run_in_subprocess, *JOBS[name])[0])
                seconds, result = measure_time(run_in_python, *JOBS[name])
                cells[name].append(seconds)
                if name in ("fit", "fit --id"):
                    cells.setdefault(f"{name}: the report", []).extend(["", measure_time(result.report_html)[0]])
                print(size, name, cells[name][-2:], file=sys.stderr)
    print("| Job | Small, command | Small, Python | Large, command | Large, Python |\n|---|--:|--:|--:|--:|")
    for name, row in cells.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
