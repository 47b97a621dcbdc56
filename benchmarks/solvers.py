"""Measure the accuracy of the kernel solvers against reference solvers, and the cost of a search on many rows.

    python benchmarks/solvers.py accuracy [--file FILE.csv --column NAME]
    python benchmarks/solvers.py scale [--file FILE.csv --column NAME]

The rows are sliding windows of one series, scaled to 0..1: a column of the file, or a synthetic wind speed.
"""

import argparse
import itertools
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn import svm
from sklearn.metrics import root_mean_squared_error

import swarmcast as sc

TEST_ROWS = 1_000
EPSILON = 0.01
C_VALUES = frozendict(LSSVR=(1e-2, 1, 30, 1e3), SVR=(1e-2, 0.3, 5, 100))
GAMMA_VALUES = (1e-4, 1e-3, 1e-2, 0.1, 1, 10)


def make_model_and_reference(model_name, C, gamma):
    """Return the estimator with its default solver, and the same model with the reference solver."""
    if model_name == "LSSVR":
        return sc.LSSVR(C, gamma), sc.LSSVR(C, gamma, solver="exact")
    return sc.SVR(C, gamma, EPSILON), svm.SVR(C=C, gamma=gamma, epsilon=EPSILON, cache_size=1000)


def generate_wind_speed(length):
    """Return a 10-minute wind speed: the norm of two AR(1) components, with a daily cycle and multiplicative noise."""
    rng = np.random.default_rng(0)
    eastward, northward = lfilter([1], [1, -0.99], rng.normal(size=(2, length)))
    daily_cycle = 0.2 * np.sin(2 * np.pi * np.arange(length) / 144)
    return np.hypot(eastward, northward) * (1 + daily_cycle + 0.05 * rng.normal(size=length))


def read_column(path, column):
    """Return the non-missing values of `column` in a CSV file."""
    return pd.read_csv(path)[column].dropna().to_numpy(float)


def build_windows(series, row_count, lag_count):
    """Return the lag matrix, of shape (row_count, lag_count), and the value that follows each row."""
    required_length = row_count + lag_count
    if len(series) < required_length:
        sys.exit(f"This benchmark requires {required_length:,} values, but the column has {len(series):,}.")
    series = series[:required_length]
    windows = sliding_window_view((series - series.min()) / np.ptp(series), lag_count + 1)
    return windows[:, :-1].copy(), windows[:, -1].copy()


def fit_and_predict(model, X, y):
    """Return the predictions for the last `TEST_ROWS` rows, and the CPU seconds of the fit on the other rows."""
    start_time = time.process_time()
    model.fit(X[:-TEST_ROWS], y[:-TEST_ROWS])
    fit_seconds = time.process_time() - start_time
    return model.predict(X[-TEST_ROWS:]), fit_seconds


def report_accuracy(series, train_row_count):
    """Print the change in test RMSE and the RMS distance between the predictions, in percent of the reference RMSE."""
    records = []
    for lag_count, model_name in itertools.product([12, 144], C_VALUES):
        X, y = build_windows(series, train_row_count + TEST_ROWS, lag_count)
        y_test = y[-TEST_ROWS:]
        for C, gamma in itertools.product(C_VALUES[model_name], GAMMA_VALUES):
            model, reference = make_model_and_reference(model_name, C, gamma)
            predicted, fit_seconds = fit_and_predict(model, X, y)
            expected, reference_seconds = fit_and_predict(reference, X, y)
            reference_rmse = root_mean_squared_error(y_test, expected)
            records.append(
                {
                    "model": model_name,
                    "columns": lag_count,
                    "approximate": model.approximate_,
                    "RMSE %": 100 * (root_mean_squared_error(y_test, predicted) / reference_rmse - 1),
                    "distance %": 100 * root_mean_squared_error(predicted, expected) / reference_rmse,
                    "speed-up": reference_seconds / fit_seconds,
                }
            )
    aggregations = {
        "RMSE %": ["count", "min", "median", "max"],
        "distance %": ["median", "max"],
        "speed-up": ["min", "median"],
    }
    print(pd.DataFrame(records).groupby(["model", "columns", "approximate"]).agg(aggregations).round(2).to_string())


def measure_search(model_name, series, row_count, jobs):
    """Run 60 trials on 3 folds and the refit, and return a line with the elapsed time and the peak memory."""
    X, y = build_windows(series, row_count, 12)
    model = getattr(sc, model_name)()
    start_time = time.perf_counter()
    sc.SwarmSearchCV(
        model, model.search_space, n_trials=60, cv=3, scoring="neg_root_mean_squared_error", random_state=0, n_jobs=jobs
    ).fit(X, y)
    seconds = time.perf_counter() - start_time
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{model_name} {row_count:>7,} rows, {jobs} workers: {seconds:5.1f} s, {peak_bytes / 1e9:.2f} GB"


def report_scaling(series, jobs):
    """Print the cost of each search. Each runs in a new process, so that its peak memory is measured separately."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for model_name, row_count in itertools.product(C_VALUES, [50_000, 500_000]):
            print(executor.submit(measure_search, model_name, series, row_count, jobs).result(), flush=True)


def main():
    """Parse the command line and run the selected benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["accuracy", "scale"])
    parser.add_argument("--file", help="CSV file with the series")
    parser.add_argument("--column", help="column of the series in the file")
    parser.add_argument("--rows", type=int, default=3_000, help="training rows of the accuracy benchmark")
    parser.add_argument("--jobs", type=int, default=2, help="workers of the scale benchmark")
    args = parser.parse_args()
    if bool(args.file) != bool(args.column):
        parser.error("--file and --column must be used together")
    series = read_column(args.file, args.column) if args.file else generate_wind_speed(501_000)
    if args.benchmark == "accuracy":
        report_accuracy(series, args.rows)
    else:
        report_scaling(series, args.jobs)


if __name__ == "__main__":
    main()
