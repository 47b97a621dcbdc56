"""Compare tuning time with Optuna with pruning, on the same rows, folds and cores.

    python benchmarks/tuning.py [FILE:TARGET] [--rows N] [--trials N] [--lags N] [--models lssvr svr xgboost]

Rows are windows of the target, scaled to [0, 1]. Each library searches the model's default space, refits its best
candidate and predicts the last 30%. Both best candidates are then scored on the validation rows with the reference
solver. The Optuna baseline uses Intel's SVR if scikit-learn-intelex is installed. Run this on an idle machine.
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import optuna
import xgboost
from joblib import cpu_count
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import kernel_approximation, linear_model, pipeline, svm
from sklearn.metrics import root_mean_squared_error as rmse
from threadpoolctl import threadpool_limits

import swarmcast as sc
from swarmcast.data import SAMPLE, ReadOptions, read_series
from swarmcast.models import get_model_class

if find_spec("sklearnex"):
    from sklearnex.svm import SVR as BaselineSVR
else:
    BaselineSVR = svm.SVR

PRUNING_INTERVAL = 25  # Boosting rounds.


class PruningCallback(xgboost.callback.TrainingCallback):
    """Reports the validation RMSE to an Optuna trial, and stops training if the trial is pruned."""

    def __init__(self, trial: optuna.Trial) -> None:
        super().__init__()
        self.trial = trial

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: dict) -> bool:
        """Raise `optuna.TrialPruned` if the trial should stop. XGBoost calls this after each round."""
        if (epoch + 1) % PRUNING_INTERVAL == 0:
            self.trial.report(evals_log["validation_0"]["rmse"][-1], epoch)
            if self.trial.should_prune():
                raise optuna.TrialPruned
        return False


def make_nystroem_ridge(C: float, gamma: float) -> pipeline.Pipeline:
    """Return scikit-learn's closest equivalent of a low-rank LSSVR."""
    features = kernel_approximation.Nystroem(gamma=gamma, n_components=512, random_state=0)
    return pipeline.make_pipeline(features, linear_model.Ridge(1 / C))


BASELINE_MODELS = frozendict(lssvr=make_nystroem_ridge, svr=BaselineSVR, xgboost=xgboost.XGBRegressor)
REFERENCE_MODELS = frozendict(lssvr=partial(sc.LSSVR, solver="exact"), svr=svm.SVR, xgboost=xgboost.XGBRegressor)


def run_optuna_search(model_name: str, X: np.ndarray, y: np.ndarray, validation_start: int, trial_count: int) -> dict:
    """Return the best parameters that Optuna's TPE finds, with the rows from `validation_start` as the holdout."""
    X_train, y_train = X[:validation_start], y[:validation_start]
    X_validation, y_validation = X[validation_start:], y[validation_start:]
    model_factory = BASELINE_MODELS[model_name]

    def evaluate_trial(trial: optuna.Trial) -> float:
        params = {}
        for name, dimension in get_model_class(model_name).search_space.items():
            suggest = trial.suggest_int if isinstance(dimension, sc.Int) else trial.suggest_float
            params[name] = suggest(name, dimension.low, dimension.high, log=dimension.log)
        if model_name != "xgboost":
            return rmse(y_validation, model_factory(**params).fit(X_train, y_train).predict(X_validation))
        callbacks = [PruningCallback(trial)]
        model = model_factory(**params, n_estimators=2000, early_stopping_rounds=30, n_jobs=1, callbacks=callbacks)
        model.fit(X_train, y_train, eval_set=[(X_validation, y_validation)], verbose=False)
        trial.set_user_attr("n_estimators", model.best_iteration + 1)
        return model.best_score

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    with threadpool_limits(1, "blas"):
        study.optimize(evaluate_trial, trial_count, n_jobs=cpu_count(), catch=ValueError)
    return study.best_params | study.best_trial.user_attrs


def compare_searches(model_name: str, X: np.ndarray, y: np.ndarray, trial_count: int) -> str:
    """Tune one model with swarmcast and with Optuna, and return a row of the Markdown table."""
    validation_start = int(0.56 * len(y))
    test_start = int(0.7 * len(y))
    X, y = ((values - values[:test_start].min(0)) / np.ptp(values[:test_start], axis=0) for values in (X, y))
    X_fit, y_fit = X[:test_start], y[:test_start]
    X_test, y_test = X[test_start:], y[test_start:]
    training_rows, validation_rows = np.arange(validation_start), np.arange(validation_start, test_start)

    start_time = time.perf_counter()
    search = sc.SwarmSearchCV(
        get_model_class(model_name)(),
        n_trials=trial_count,
        cv=[(training_rows, validation_rows)],
        scoring="neg_root_mean_squared_error",
        random_state=0,
        n_jobs=-1,
    )
    test_rmse = rmse(y_test, search.fit(X_fit, y_fit).predict(X_test))
    seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    baseline_params = run_optuna_search(model_name, X_fit, y_fit, validation_start, trial_count)
    baseline_test_rmse = rmse(y_test, BASELINE_MODELS[model_name](**baseline_params).fit(X_fit, y_fit).predict(X_test))
    baseline_seconds = time.perf_counter() - start_time

    def compute_reference_rmse(params: dict) -> float:
        model = REFERENCE_MODELS[model_name](**params).fit(X[training_rows], y[training_rows])
        return rmse(y[validation_rows], model.predict(X[validation_rows]))

    best_params = {name: search.best_estimator_.get_params()[name] for name in baseline_params}
    validation_ratio = compute_reference_rmse(best_params) / compute_reference_rmse(baseline_params)
    states = list(search.cv_results_["state"])
    state_counts = " / ".join(str(states.count(state)) for state in ("complete", "pruned", "repeated"))
    return (
        f"| {model_name}, {test_start:,} x {X.shape[1]} | {seconds:.1f} s | {baseline_seconds:.1f} s "
        f"| {baseline_seconds / seconds:.1f}x | {test_rmse / baseline_test_rmse:.3f} | {validation_ratio:.3f} "
        f"| {state_counts} |"
    )


def main() -> None:
    """Run the benchmark and print its results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default=f"{SAMPLE}:wind_speed")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--lags", type=int, default=12)
    parser.add_argument("--models", nargs="+", default=list(BASELINE_MODELS), choices=list(BASELINE_MODELS))
    arguments = parser.parse_args()
    path, _, target = arguments.data.rpartition(":")
    windows = sliding_window_view(
        read_series(path, ReadOptions(), [target]).get_numeric_column(target), arguments.lags + 1
    )
    windows = windows[~np.isnan(windows).any(axis=1)][: arguments.rows]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(
        "| Model, rows | swarmcast | Optuna | Speed-up | Test RMSE ratio | Validation RMSE ratio "
        "| Complete / pruned / repeated |"
    )
    print("|---" * 7 + "|")
    for model_name in arguments.models:
        print(compare_searches(model_name, windows[:, :-1], windows[:, -1], arguments.trials), flush=True)


if __name__ == "__main__":
    main()
