"""The search objective of LSSVR and SVR. One factor per kernel is shared by every C, epsilon and fold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from swarmcast.models.inference import build_kernel
from swarmcast.models.kernel import screening
from swarmcast.models.kernel.base import MAX_AUTO_EXACT_ROWS, KernelRegressor, compute_scale_gamma
from swarmcast.models.kernel.factor import KernelFactor
from swarmcast.models.kernel.fold_data import FoldData
from swarmcast.models.kernels import Kernel
from swarmcast.objective import Objective, Outcome, Problem, Trial
from swarmcast.space import Choice, Float, Params, Space

GRID_STEPS_PER_DECADE = 5  # A finer grid is slower, and gains less than the validation noise.
MIN_LOG_GRID_STEPS = 20  # Keeps the grid fine in a narrow range.
LINEAR_GRID_STEPS = 100
MULTIPLICATIVE_PARAMETERS = ("C", "gamma", "epsilon")  # Snapped on a log scale even if searched on a linear one.
SCREENING_EXTRA_RANK = 128  # Added to the column count. Higher ranks the candidates more accurately but is slower.
COARSE_EXTRA_RANK = 48  # A second, lower rank, which measures how much the rank limits a candidate.
MAX_CACHE_BYTES = 400e6  # A larger cache recomputes fewer factors.


class FoldSolver:
    """The design matrix of one kernel factor on the rows of all folds. A subclass solves it for any candidate."""

    max_screening_rows: ClassVar[int]

    def __init__(self, data: FoldData, factor: KernelFactor) -> None:
        self.data = data
        self.factor = factor
        self.design = factor.build_design_matrix(data.X)
        self.nbytes = self.design.nbytes

    def solve_folds(self, model: Any, rank: int, is_screening: bool) -> Iterator[np.ndarray]:
        """Yield each fold's intercept and first `rank` coefficients. `is_screening` permits a looser tolerance."""
        raise NotImplementedError

    def predict_folds(self, model: KernelRegressor, rank: int, is_screening: bool = False) -> list[np.ndarray]:
        """Solve each fold with the first `rank` features, and predict its validation rows."""
        fold_predictions = []
        for fold, solution in zip(self.data.folds, self.solve_folds(model, rank, is_screening), strict=True):
            centred_predictions = self.design[fold.validation_rows, : 1 + rank] @ solution.astype(np.float32)
            fold_predictions.append(centred_predictions.astype(float) + self.data.target_mean)
        return fold_predictions


class KernelSearch(Objective):
    """Screens every candidate on a factor of low rank and, in a large problem, on a sample of the rows.

    If that used all rows and met the model's tolerance, the trial is complete. Otherwise it is pruned, unless it may be
    the best so far: then it is promoted, and scored again as the final model.
    """

    def __init__(
        self, template: KernelRegressor, solver_class: type[FoldSolver], problem: Problem, space: Space
    ) -> None:
        self.template = template
        self.solver_class = solver_class
        self.problem = problem
        screening_rank = min(problem.X.shape[1] + SCREENING_EXTRA_RANK, template.max_rank)
        self.coarse_rank = max(screening_rank - (SCREENING_EXTRA_RANK - COARSE_EXTRA_RANK), screening_rank // 3)
        self.full_data = FoldData(problem, template.max_rank)
        self.screening_data = FoldData(problem, screening_rank, solver_class.max_screening_rows)
        C_dimension = space.get("C", Choice([template.C]))
        self.max_C = max(C_dimension.options) if isinstance(C_dimension, Choice) else C_dimension.high
        self.solver_cache: dict[tuple[FoldData, Kernel, float], FoldSolver] = {}  # Least recently used first.

    def snap(self, params: Params, space: Space) -> Params:
        """Round each continuous parameter to a grid, so that candidates share factors and near-duplicates are equal."""
        return {
            name: _snap_to_grid(name, value, dimension) if isinstance(dimension := space.get(name), Float) else value
            for name, value in params.items()
        }

    def group(self, params: Params) -> tuple | None:
        """Return the parameter values that determine the factor, or None if there are none."""
        return tuple(value for name, value in params.items() if name not in ("C", "epsilon")) or None

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Screen each candidate."""
        promoted_trials = screening.get_promoted_trials(history)
        return [self._screen_candidate(params, promoted_trials) for params in candidates]

    def contenders(self, batch: Sequence[Trial], history: Sequence[Trial]) -> list[int]:
        """Return the indices in `batch` of the trials to promote."""
        return screening.select_contenders(batch, history)

    def finalists(self, history: Sequence[Trial]) -> list[int]:
        """Return the indices in `history` of the trials to compare when the search ends."""
        return screening.select_finalists(history)

    def rescore(self, trial: Trial) -> Outcome:
        """Score a pruned `trial` as the final model, and keep its screening curve."""
        if trial.outcome.state == "complete":
            return trial.outcome
        outcome = self._score_full_model(self.template.copy_with_params(trial.params))
        return replace(outcome, curve=trial.outcome.curve)

    def _screen_candidate(self, params: Params, promoted_trials: Sequence[Trial]) -> Outcome:
        model = self.template.copy_with_params(params)
        if model.solver == "exact" or model.max_rank != self.template.max_rank:
            return self._score_separate_fits(model)
        data = self.screening_data
        solver = self._get_solver(data, model, self.max_C)
        tolerance = self._compute_tolerance(model, model.C)
        rank = solver.factor.select_rank(tolerance)
        is_accurate = model.is_factor_accurate(solver.factor, tolerance)
        outcome = self._score_predictions(data, solver.predict_folds(model, rank, is_screening=not is_accurate))
        if is_accurate and not data.is_sampled:
            return outcome

        coarse_loss = outcome.value
        if not is_accurate and rank > self.coarse_rank:
            coarse_predictions = solver.predict_folds(model, self.coarse_rank, is_screening=True)
            coarse_loss = self._score_predictions(data, coarse_predictions).value
        curve = (coarse_loss, outcome.value)
        estimated_loss = screening.estimate_full_loss(params, curve, promoted_trials)
        return Outcome(estimated_loss, "pruned", second=outcome.second, curve=curve)

    def _score_separate_fits(self, model: KernelRegressor) -> Outcome:
        """Call `model.fit` on each fold, without a shared factor."""
        data = self.full_data
        fold_predictions = []
        for fold in data.folds:
            model.fit(data.X[fold.train_rows], data.y[fold.train_rows], fold.weights)
            fold_predictions.append(model.predict(data.X[fold.validation_rows]) + data.target_mean)
        return self._score_predictions(data, fold_predictions)

    def _score_full_model(self, model: KernelRegressor) -> Outcome:
        if model.solver == "auto" and len(self.problem.y) <= MAX_AUTO_EXACT_ROWS:
            return self._score_separate_fits(model)
        next_half_decade = 10 ** (math.ceil(2 * math.log10(model.C)) / 2)
        solver = self._get_solver(self.full_data, model, next_half_decade)
        rank = solver.factor.select_rank(self._compute_tolerance(model, model.C))
        return self._score_predictions(self.full_data, solver.predict_folds(model, rank))

    def _get_solver(self, data: FoldData, model: KernelRegressor, max_C: float) -> FoldSolver:
        """Return a cached or new solver whose factor is built for any C up to `max_C`.

        The factor depends only on the cache key, so no score depends on the order of the candidates.
        """
        kernel = build_kernel(model, self._scale_gamma if model.gamma == "scale" else float(model.gamma))
        key = (data, kernel, max_C)
        solver = self.solver_cache.pop(key, None)
        if solver is None:
            factor = data.landmark_pool.factorize_kernel(kernel, self._compute_tolerance(model, max_C))
            solver = self.solver_class(data, factor)
        if solver.nbytes <= MAX_CACHE_BYTES / 4:
            self.solver_cache[key] = solver

        cached_bytes = 0
        for cached_key, cached_solver in reversed(self.solver_cache.copy().items()):  # Other threads modify the cache.
            cached_bytes += cached_solver.nbytes
            if cached_bytes > MAX_CACHE_BYTES:
                self.solver_cache.pop(cached_key, None)
        return solver

    def _score_predictions(self, data: FoldData, fold_predictions: list[np.ndarray]) -> Outcome:
        problem = self.problem
        results = [(fold.problem_rows, predicted) for fold, predicted in zip(data.folds, fold_predictions, strict=True)]
        fold_losses = tuple(float(problem.loss(rows, predicted)) for rows, predicted in results)
        second_loss = None
        if problem.second_loss is not None:
            second_loss = sum(float(problem.second_loss(rows, predicted)) for rows, predicted in results) / len(results)
        return Outcome(sum(fold_losses) / len(fold_losses), second=second_loss, fold_losses=fold_losses)

    def _compute_tolerance(self, model: KernelRegressor, C: float) -> float:
        return model.compute_factor_tolerance(C * self.full_data.max_total_weight, self.full_data.target_std)

    @cached_property
    def _scale_gamma(self) -> float:
        """The value of `gamma="scale"` on the largest fold."""
        fold = max(self.full_data.folds, key=lambda fold: len(fold.weights))
        return compute_scale_gamma(self.full_data.X[fold.train_rows], fold.weights)


def _snap_to_grid(name: str, value: float, dimension: Float) -> float:
    """Return the grid point of `dimension` that is nearest to `value`, rounded to six significant digits."""
    low, high = dimension.low, dimension.high
    if low == high:
        return value
    if low > 0 and (dimension.log or name in MULTIPLICATIVE_PARAMETERS):
        decades = math.log10(high / low)
        step = decades / max(round(GRID_STEPS_PER_DECADE * decades), MIN_LOG_GRID_STEPS)
        grid_value = low * 10 ** (step * round(math.log10(value / low) / step))
    else:
        step = (high - low) / LINEAR_GRID_STEPS
        grid_value = low + step * round((value - low) / step)
    rounded_value = float(f"{grid_value:.6g}")
    return float(min(max(rounded_value, low), high))
