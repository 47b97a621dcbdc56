"""Speed-up from a second worker, on the default fit and on searches that take several seconds.

python benchmarks/cores.py [FILE:TARGET]

Run it on an idle machine.
"""

import sys
import time

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import swarmcast as sc
from swarmcast.data import SAMPLE

ROW_COUNT = 50_000


def print_speedup(name, run_task):
    """Print the wall time of `run_task(jobs)` with one and with two workers."""
    seconds = []
    for jobs in (1, 2):
        start_time = time.perf_counter()
        run_task(jobs)
        seconds.append(time.perf_counter() - start_time)
    print(f"| {name} | {seconds[0]:.1f} s | {seconds[1]:.1f} s | {seconds[0] / seconds[1]:.2f}x |", flush=True)


def main():
    file, _, target = (sys.argv[1] if len(sys.argv) > 1 else f"{SAMPLE}:wind_speed").rpartition(":")
    sc.fit(SAMPLE, "wind_speed", trials=4)  # This keeps the import time out of the measurements.
    print("| Task | One worker | Two workers | Speed-up |\n|---|--:|--:|--:|")
    print_speedup("Default fit, 24 steps", lambda jobs: sc.fit(file, target, horizon=24, jobs=jobs))
    values = np.resize(pd.read_csv(file)[target].dropna().to_numpy(), ROW_COUNT + 24)
    windows = sliding_window_view((values - values.min()) / np.ptp(values), 25)
    for model, trials in ((sc.LSSVR(), 200), (sc.SVR(), 200), (sc.XGBoost(), 60), (sc.MLP(), 24), (sc.DELM(), 300)):

        def run_search(jobs, model=model, trials=trials):
            tuner = sc.SwarmSearchCV(model, n_trials=trials, cv=3, refit=False, random_state=0, n_jobs=jobs)
            tuner.fit(windows[:, :-1], windows[:, -1])

        print_speedup(f"{type(model).__name__}, {trials} trials", run_search)


if __name__ == "__main__":
    main()
