"""A forecasting task as a regression problem that is scored in the user's units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import numpy as np

from swarmcast.errors import InputError
from swarmcast.evaluation.metrics import get_metric_spec
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.ensemble.weights import Metric
from swarmcast.forecasting.preprocessor import ForecastSpec, compute_sample_weights, fit_preprocessor
from swarmcast.forecasting.sample import Sample
from swarmcast.objective import Objective, Outcome, Problem, Trial, find_best_indices
from swarmcast.settings.presets import ModelPreset
from swarmcast.space import Params, Space
from swarmcast.training.task import ForecastTask
from swarmcast.training.tuning_set import TuningSet
from swarmcast.tuning.estimators import build_objective


@dataclass(frozen=True)
class ForecastLoss:
    """A metric of the forecasts `offset + gain * outputs` against `actual`. Each array has one value per row."""

    metric: Metric
    actual: np.ndarray
    offset: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Score the model's `outputs` for `rows`."""
        return self.metric(self.actual[rows], self.offset[rows] + self.gain[rows] * outputs)


def build_problem(
    tuning_set: TuningSet, spec: ForecastSpec, max_pairs: int | None = None, lead: int | None = None
) -> Problem:
    """Return the regression on at most `max_pairs` (origin, lead) pairs of all training leads, or of one `lead`.

    The baseline is fitted on the rows before the first fold.
    """
    task = tuning_set.primary_task
    # The initial spec draws the rows, so that every searched window is scored on the same ones.
    sampling_spec = replace(task.spec, max_pairs=min(task.spec.max_pairs, max_pairs or task.spec.max_pairs))

    def draw_before(get_stop: Callable[[ForecastTask], int], select_pairs: Any = None) -> Sample:
        return sampling_spec.draw_sample(tuning_set.select_rows(lambda task: (0, get_stop(task))), select_pairs)

    def select_pairs(leads: np.ndarray) -> np.ndarray:
        return sample_rows(np.flatnonzero(leads == lead) if lead else np.arange(len(leads)), max_pairs)

    preprocessor = fit_preprocessor(spec, draw_before(lambda task: task.folds[0].start))
    if len(task.folds) > 1 and not spec.features.is_rich:
        # A short first block may span little of a column's range, so its 0..1 scaling would differ from the refit's.
        preprocessor = fit_preprocessor(spec, draw_before(lambda task: task.folds[-1].start), preprocessor.baseline)
    sample = draw_before(lambda task: task.split_row, select_pairs)
    design = preprocessor.build_design(sample.features, sample.pairs.leads)
    folds = _split_sample(tuning_set.tasks, sample)

    offset = sample.to_scoring_units(design.decode_output(np.zeros(1)))
    gain = sample.std * design.target_scale * design.scale.astype(float)
    loss = ForecastLoss(task.metric_spec.metric, design.align_actual(sample), offset, gain)
    second_loss = None
    if task.settings.second_metric:
        second_loss = replace(loss, metric=get_metric_spec(task.settings.second_metric, task.mase_scale).metric)
    target = design.encode_labels(sample.labels)
    return Problem(
        design.X, target, folds, loss, compute_sample_weights(spec, design, sample), second_loss, task.settings.seed
    )


def _split_sample(tasks: Sequence[ForecastTask], sample: Sample) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the indices of the training pairs and of the validation pairs of `sample`, for each fold."""
    origins = sample.pairs.origins
    target_rows = sample.pairs.times
    folds = []
    for series_folds in zip(*(task.folds for task in tasks), strict=True):
        first, start, stop = np.array(series_folds)[sample.series_index].T
        is_training = (target_rows >= first) & (target_rows < start)
        is_validation = (origins >= start - 1) & (target_rows >= start) & (target_rows < stop)
        if not (is_training.any() and is_validation.any()):
            raise InputError("A validation fold has no forecast to score. Provide more data, or set fewer `folds`.")
        folds.append((np.flatnonzero(is_training), np.flatnonzero(is_validation)))
    return folds


def apply_spec_params(spec: ForecastSpec, params: Params) -> ForecastSpec:
    """Return `spec` with the lag window or the ARIMA orders in `params`, if it has any."""
    if "lags" in params:
        return replace(spec, features=replace(spec.features, window=params["lags"]))
    if "p" in params:
        return replace(spec, arima_order=(params["p"], params["d"], params["q"]))
    return spec


class SpecSearchObjective(Objective):
    """Objective over the lag window or the ARIMA orders too. It delegates to one model objective per such setting."""

    FINALIST_COUNT = 4  # Trials that are rescored in full. More select the best trial more reliably, and take longer.
    MAX_CACHED_OBJECTIVES = 16  # More rebuild fewer objectives, and take more memory.

    def __init__(self, tuning_set: TuningSet, spec: ForecastSpec, preset: ModelPreset, max_pairs: int | None) -> None:
        self._tuning_set = tuning_set
        self._spec = spec
        self._preset = preset
        self._max_pairs = max_pairs
        self._objectives: dict[tuple, Objective] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple:
        """Rebuild the objectives in a worker process, because their locks cannot be pickled."""
        return SpecSearchObjective, (self._tuning_set, self._spec, self._preset, self._max_pairs)

    def snap(self, params: Params, space: Space) -> Params:
        """Round the model's parameters as its own objective does."""
        return params | self._get_model_objective(params).snap(self._get_model_params(params), space)

    def group(self, params: Params) -> tuple:
        """Return the window or the orders, since candidates with equal values share an objective."""
        return tuple(params[name] for name in self._preset.spec_space)

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Score `candidates`, which all belong to one group, given the earlier trials of that group."""
        objective = self._get_model_objective(candidates[0])
        group_key = self.group(candidates[0])
        group_history = [
            replace(trial, params=self._get_model_params(trial.params))
            for trial in history
            if self.group(trial.params) == group_key
        ]
        return [objective.score([self._get_model_params(params)], group_history)[0] for params in candidates]

    def finalists(self, history: Sequence[Trial]) -> list[int]:
        """Return the indices of the best trials, including pruned ones."""
        return find_best_indices(history, self.FINALIST_COUNT, "complete", "pruned")

    def rescore(self, trial: Trial) -> Outcome:
        """Score `trial` in full, without pruning."""
        objective = self._get_model_objective(trial.params)
        model_params = self._get_model_params(trial.params)
        if type(objective).rescore is Objective.rescore:
            return objective.score([model_params], [])[0]
        return objective.rescore(replace(trial, params=model_params))

    def _get_model_params(self, params: Params) -> Params:
        return {name: value for name, value in params.items() if name not in self._preset.spec_space}

    def _get_model_objective(self, params: Params) -> Objective:
        """Return the objective for the group of `params` from a least-recently-used cache."""
        group_key = self.group(params)
        with self._lock:
            objective = self._objectives.pop(group_key, None)
            if objective is None:
                spec = apply_spec_params(self._spec, params)
                problem = build_problem(self._tuning_set.with_features(spec.features), spec, self._max_pairs)
                objective = build_objective(self._preset.estimator, problem, self._preset.space)
            self._objectives[group_key] = objective
            if len(self._objectives) > self.MAX_CACHED_OBJECTIVES:
                del self._objectives[next(iter(self._objectives))]
            return objective
