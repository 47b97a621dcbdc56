"""Compare the optimizers with random search on real tuning problems.

    python benchmarks/optimizers.py [FILE:TARGET ...] > table.md
    python benchmarks/optimizers.py --functions > table.md

For each data set, the validation error of LSSVR and SVR is tabulated once over their default search spaces and cached,
and the optimizers search the interpolated table. XGBoost has too many parameters for a table, so each trial trains it.
A file with a `time` column is forecast one step ahead from the target's lags. Any other file is a tabular regression.
With --functions, the swarm optimizers minimize the rotated benchmark functions in 2 to 100 dimensions instead.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits

import swarmcast as sc
from swarmcast.data import SAMPLE
from swarmcast.optimizers import OPTIMIZERS, start_optimizer
from swarmcast.optimizers.functions import FUNCTIONS, BenchmarkFunction
from swarmcast.space import Params, Space

ROW_COUNT = 1000
TRAINING_ROW_COUNT = 700
LAG_COUNT = 12
GRID_SHAPES = frozendict(LSSVR=(26, 26), SVR=(9, 11, 13))
SEED_COUNT_BY_BUDGET = frozendict({30: 31, 60: 31, 300: 7})
XGBOOST_BUDGET = 30
XGBOOST_SEED_COUNT = 5
FIRST_SEED = 100  # The optimizers' constants were chosen with lower seeds.
FUNCTION_DIMS = (2, 10, 30, 100)
FUNCTION_BUDGET = 15_000
FUNCTION_SEED_COUNT = 3
ROUNDING_LIMIT = 1e-16  # Differences between smaller function values are rounding error.
LABELS = {name: optimizer.label for name, optimizer in OPTIMIZERS.items()}


@dataclass(frozen=True, kw_only=True)
class TuningProblem:
    """An objective to minimize with every optimizer, at one budget."""

    name: str
    objective: Callable[[Params], float]
    space: Space
    budget: int
    seed_count: int


def load_regression_data(path: Path, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `ROW_COUNT` rows of inputs and targets, scaled to [0, 1]."""
    table = pd.read_csv(path).dropna(subset=target)
    if "time" in table:
        values = sliding_window_view(table[target].to_numpy(float), LAG_COUNT + 1)
    else:
        values = pd.concat([table.drop(columns=target).select_dtypes("number"), table[target]], axis=1).dropna()
    if len(values) < ROW_COUNT:
        sys.exit(f"{path} has {len(values)} usable rows, but the benchmark requires {ROW_COUNT}.")
    scaled_values = minmax_scale(np.array(values[:ROW_COUNT]))
    return scaled_values[:, :-1], scaled_values[:, -1]


def compute_validation_rmse(model_factory: Callable, X: np.ndarray, y: np.ndarray, params: Params) -> float:
    """Fit a model with `params` on the training rows, and return its RMSE on the remaining rows."""
    model = model_factory(**params).fit(X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT])
    return float(np.sqrt(np.mean((model.predict(X[TRAINING_ROW_COUNT:]) - y[TRAINING_ROW_COUNT:]) ** 2)))


def compute_error_grid(model_name: str, X: np.ndarray, y: np.ndarray, axes: dict[str, np.ndarray]) -> np.ndarray:
    """Return the validation RMSE for each combination of the parameter values in `axes`."""
    grid = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    errors = [compute_validation_rmse(getattr(sc, model_name), X, y, params) for params in grid]
    return np.reshape(errors, [len(axis) for axis in axes.values()])


def interpolate_error(error_grid: np.ndarray, axes: dict[str, np.ndarray], params: Params) -> float:
    """Interpolate `error_grid`, whose `axes` are geometric sequences, at `params`."""
    coordinates = [[np.log(params[name] / axis[0]) / np.log(axis[1] / axis[0])] for name, axis in axes.items()]
    return float(map_coordinates(error_grid, coordinates, order=1, mode="nearest")[0])


def iter_problems(path: Path, target: str, cache: Memory) -> Iterator[TuningProblem]:
    """Yield the tuning problems of one data set."""
    X, y = load_regression_data(path, target)
    for model_name, grid_shape in GRID_SHAPES.items():
        space = getattr(sc, model_name).search_space
        axes = {
            name: np.geomspace(dimension.low, dimension.high, point_count)
            for (name, dimension), point_count in zip(space.items(), grid_shape, strict=True)
        }
        objective = partial(interpolate_error, cache.cache(compute_error_grid)(model_name, X, y, axes), axes)
        problem_name = f"{path.stem}:{target} {model_name}"
        for budget, seed_count in SEED_COUNT_BY_BUDGET.items():
            yield TuningProblem(
                name=problem_name, objective=objective, space=space, budget=budget, seed_count=seed_count
            )
    yield TuningProblem(
        name=f"{path.stem}:{target} XGBoost",
        objective=partial(compute_validation_rmse, partial(sc.XGBoost, n_estimators=20, max_bin=16, n_jobs=1), X, y),
        space=sc.XGBoost.search_space,
        budget=XGBOOST_BUDGET,
        seed_count=XGBOOST_SEED_COUNT,
    )


def run_searches(problem: TuningProblem) -> Iterator[dict]:
    """Yield a record per optimizer and seed. Published forms are skipped for XGBoost, where trials are expensive."""
    print(problem.name, problem.budget, file=sys.stderr)
    names = [name for name in OPTIMIZERS if "XGBoost" not in problem.name or not name.endswith(":paper")]
    for name, seed in itertools.product(names, range(FIRST_SEED, FIRST_SEED + problem.seed_count)):
        start_time = time.process_time()
        result = sc.minimize(problem.objective, problem.space, optimizer=name, n_trials=problem.budget, seed=seed)
        yield {
            "problem": problem.name,
            "budget": problem.budget,
            "optimizer": name,
            "error": result.value,
            "ms_per_trial": 1000 * (time.process_time() - start_time) / len(result.history),
        }


def format_tuning_report(runs: pd.DataFrame) -> str:
    """Return Markdown tables of the records from `run_searches`."""
    runs = runs.assign(excess=100 * (runs.error / runs.groupby("problem").error.transform("min") - 1))
    is_xgboost = runs.problem.str.endswith("XGBoost")
    excess, xgboost_excess = (
        subset.pivot_table("excess", "optimizer", ["budget", "problem"], aggfunc="median", sort=False)
        for subset in (runs[~is_xgboost], runs[is_xgboost])
    )
    columns = {
        f"Excess at {budget}, %": excess[budget].mean(axis=1).map("{:.2f}".format) for budget in SEED_COUNT_BY_BUDGET
    }
    matches_tpe = excess[30].le(excess[60].loc["tpe"])
    columns["At 30, as good as TPE at 60"] = matches_tpe.sum(axis=1).astype(str) + f" of {matches_tpe.shape[1]}"
    columns[f"XGBoost at {XGBOOST_BUDGET}, %"] = xgboost_excess.mean(axis=1).map("{:.2f}".format)
    columns["ms per trial"] = runs[runs.budget == 60].groupby("optimizer").ms_per_trial.median().map("{:.2f}".format)
    summary = pd.DataFrame(columns, index=excess.index).fillna("")
    excess.columns = [f"{problem} {budget}" for budget, problem in excess.columns]
    return "\n\n".join(
        [
            "Excess is the validation RMSE relative to the lowest that any run found: the median over seeds, then the "
            "mean over problems. The time is for 60 evaluations, and includes the search loop and the interpolation.",
            format_markdown(summary.rename(index=LABELS).rename_axis("Optimizer")),
            "Excess in % by data set, model and number of evaluations:",
            format_markdown(excess.T.map("{:.2f}".format).rename_axis("Problem")),
        ]
    )


def compute_median_best_value(name: str, function: BenchmarkFunction) -> float:
    """Return the median over seeds of the lowest value of `function` that the optimizer `name` finds."""
    best_values = []
    for seed in range(FIRST_SEED, FIRST_SEED + FUNCTION_SEED_COUNT):
        generator = start_optimizer(name, function.box, FUNCTION_BUDGET, seed)
        batch_values = [function(next(generator))]
        while len(batch_values) * len(batch_values[0]) < FUNCTION_BUDGET:
            batch_values.append(function(generator.send(batch_values[-1])))
        best_values.append(np.min(batch_values))
    return float(np.median(best_values))


def run_function_benchmark() -> str:
    """Return a Markdown table of each swarm optimizer's improvement over random search."""
    names = ["boa", "iboa", "poa", "bes", "gwo", "hgwo", "pso", "ga"]
    columns = {}
    for dim in FUNCTION_DIMS:
        functions = [BenchmarkFunction(f"{name}:rotated", dim) for name in FUNCTIONS]
        random_search_values, *optimizer_values = np.array(
            [[compute_median_best_value(name, function) for function in functions] for name in ["random", *names]]
        ).clip(ROUNDING_LIMIT)
        log_ratios = [np.log10(random_search_values / values) for values in optimizer_values]
        columns[f"{dim} dimensions"] = [f"{np.median(ratios):.1f} ({np.sum(ratios >= 0)})" for ratios in log_ratios]
    table = pd.DataFrame(columns, index=[LABELS[name] for name in names]).rename_axis("Optimizer")
    return (
        f"Orders of magnitude below random search, as the median over {len(FUNCTIONS)} functions. In parentheses, the "
        f"number of functions on which the optimizer is at least as good.\n\n{format_markdown(table)}"
    )


def format_markdown(table: pd.DataFrame) -> str:
    """Return `table`, whose cells are strings, as Markdown."""
    table = table.reset_index()
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.columns, ["---"] * table.shape[1], *table.to_numpy()])


def main() -> None:
    """Run the benchmark and print its results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", metavar="FILE:TARGET", default=[f"{SAMPLE}:wind_speed"])
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "swarmcast-surfaces")
    parser.add_argument("--functions", action="store_true")
    arguments = parser.parse_args()
    cache = Memory(arguments.cache, verbose=0)
    records = []
    with threadpool_limits(1):
        if arguments.functions:
            print(run_function_benchmark())
            return
        for path, _, target in (reference.rpartition(":") for reference in arguments.data):
            for problem in iter_problems(Path(path), target, cache):
                records.extend(run_searches(problem))
    print(format_tuning_report(pd.DataFrame(records)))


if __name__ == "__main__":
    main()
