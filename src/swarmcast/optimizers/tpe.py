"""The tree-structured Parzen estimator (TPE) of Optuna.

References
----------
Bergstra, Bardenet, Bengio and Kegl (2011), "Algorithms for hyper-parameter optimization".
"""

import warnings
from typing import Any

import numpy as np
lazy import optuna

from swarmcast.optimizers.base import Batches, Setup

# Optuna's time grows with the number of parameters. In more dimensions, each coordinate is a copy of one of this many
# parameters, chosen at random and reflected with probability 0.5.
MAX_PARAMETERS = 24


def run_tpe(setup: Setup, *, startup: float = 10) -> Batches:
    """Run multivariate TPE in the unit cube, after `startup` random trials."""
    box = setup.box
    rng = setup.rng
    dimension_count = box.dimension_count
    is_embedded = dimension_count > MAX_PARAMETERS
    if is_embedded:
        parameter_indices = rng.integers(MAX_PARAMETERS, size=dimension_count)
        category_counts = np.zeros(MAX_PARAMETERS, int)
    else:
        parameter_indices = np.arange(dimension_count)
        category_counts = np.where(box.is_categorical, box.level_counts, 0)
    is_reflected = rng.random(dimension_count) < (0.5 if is_embedded else 0)
    distributions = {str(index): _make_distribution(count) for index, count in enumerate(category_counts)}
    study = _create_study(int(startup), int(rng.integers(2**32)))

    if len(setup.first):
        scores = yield setup.first
        if not is_embedded:  # Otherwise these points generally lie outside the embedded subspace.
            for unit_point, score in zip(box.to_unit(setup.first), scores, strict=True):
                values = map(_to_parameter_value, unit_point.tolist(), category_counts.tolist(), strict=True)
                params = dict(zip(distributions, values, strict=True))
                trial = optuna.trial.create_trial(params=params, distributions=distributions, value=float(score))
                study.add_trial(trial)

    for _ in range(0, setup.budget, setup.population):
        trials = [study.ask(distributions) for _ in range(setup.population)]
        trial_params = [trial.params for trial in trials]  # Each access to `params` makes a deep copy.
        samples = np.array([[params[name] for name in distributions] for params in trial_params])
        unit_samples = np.where(category_counts > 0, (samples + 0.5) / np.maximum(category_counts, 1), samples)
        unit_points = unit_samples[:, parameter_indices]
        scores = yield box.from_unit(np.where(is_reflected, 1 - unit_points, unit_points))
        for pending_trial, score in zip(trials, scores, strict=True):
            study.tell(pending_trial, float(score))


def _make_distribution(category_count: int) -> Any:
    if category_count:
        return optuna.distributions.CategoricalDistribution(range(category_count))
    return optuna.distributions.FloatDistribution(0, 1)


def _to_parameter_value(unit_value: float, category_count: int) -> float:
    return min(int(unit_value * category_count), category_count - 1) if category_count else unit_value


def _create_study(startup_trial_count: int, seed: int) -> optuna.Study:
    """Create a study without Optuna's log message and experimental-feature warnings."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # `multivariate` and `constant_liar` are explicit because their defaults differ between Optuna versions.
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=startup_trial_count, multivariate=True, constant_liar=True, seed=seed
            )
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
