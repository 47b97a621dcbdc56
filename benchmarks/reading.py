"""Benchmark of reading: speed against pandas, scaling with the row count, one row per day, and the forecast tail.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from swarmcast.data import Cleaner, Tail, read_series

COLUMN_COUNT = 10
TAIL_ROWS = 3000
TAIL_COLUMNS = 5


def make_measurements(row_count: int) -> pd.DataFrame:
    """Return random 10-minute measurements."""
    values = np.random.default_rng(0).normal(500, 100, (row_count, COLUMN_COUNT)).round(2)
    frame = pd.DataFrame(values).add_prefix("sensor_")
    frame.insert(0, "time", pd.date_range("2000-01-01", periods=row_count, freq="10min", unit="s"))
    return frame


def measure_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest duration of `call`, in seconds."""
    return min(timeit.repeat(call, number=1, repeat=repeats))


def measure_peak_megabytes(call: Callable[[], object]) -> float:
    """Return the peak memory of Python, NumPy and Arrow. Arrow's peak never resets, so measure small files first."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak + pa.default_memory_pool().max_memory()) / 1e6


def benchmark_csv(row_count: int, path: Path) -> None:
    """Print the time and memory needed to read a CSV file."""
    csv.write_csv(pa.table(make_measurements(row_count)), path, csv.WriteOptions(quoting_style="none"))
    read_data = partial(read_series, path)
    megabytes = measure_peak_megabytes(read_data)
    seconds = measure_seconds(read_data)
    pandas_seconds = measure_seconds(partial(pd.read_csv, path, parse_dates=["time"]))
    ratio = seconds / pandas_seconds
    print(f"{row_count:>10,} rows: {seconds:.2f} s, {ratio:.2f} of pandas.read_csv's time; {megabytes:.0f} MB")


def benchmark_day_rows(path: Path) -> None:
    """Print the time needed to read a file with one row for each day."""
    days = pd.date_range("2010-01-01", "2019-12-31", name="date")
    quarters = pd.date_range("2010-01-01", periods=96, freq="15min").strftime("T%H%M")
    pd.DataFrame(np.random.default_rng(0).normal(500, 100, (len(days), 96)).round(2), days, quarters).to_csv(path)
    print(f"ten years of 96-column days: {measure_seconds(partial(read_series, path)):.2f} s")


def benchmark_tail(row_count: int) -> None:
    """Print the time needed to read and clean the latest rows of a long DataFrame."""
    frame = make_measurements(row_count).iloc[:, : TAIL_COLUMNS + 1]
    training = read_series(frame[:20_000])
    target, *covariates = names = list(training.columns)
    read_data = partial(read_series, columns=names, reference_layout=training.layout, tail=Tail(target, TAIL_ROWS))
    forms = {"column": frame, "index": frame.set_index("time"), "text": frame.astype({"time": str})}
    for form, data in forms.items():
        print(f"tail, times as {form}: {1000 * measure_seconds(partial(read_data, data), 50):.1f} ms")
    clean_tail = partial(Cleaner.fit(training, target, covariates).clean_inputs, read_data(frame))
    print(f"cleaning the tail: {1000 * measure_seconds(clean_tail, 50):.2f} ms")


if __name__ == "__main__":
    max_row_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        for file_row_count in (max_row_count // 10, max_row_count):
            benchmark_csv(file_row_count, Path(directory) / "measurements.csv")
        benchmark_day_rows(Path(directory) / "days.csv")
    benchmark_tail(max_row_count)
