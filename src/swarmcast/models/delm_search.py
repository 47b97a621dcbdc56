"""The search objective for the weights of one DELM layer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from swarmcast.models.delm_stack import LayerStack
from swarmcast.objective import Objective, Outcome, Problem, Trial, find_best_indices
from swarmcast.space import Params

MAX_FLOAT32_COST = 3e6  # C times the total sample weight. Above it, float32 rounding error exceeds the ridge penalty.
FINALIST_COUNT = 3  # Trials rescored in float64. More is slower and seldom changes the best trial.


class LayerSearch(Objective):
    """Scores the weights of a layer by the validation loss of a ridge head on that layer's output.

    The preceding layers, whose encoders are `frozen_weights`, are solved once per fold. Candidates are scored in
    float32 where its precision suffices, and the finalists are then rescored in float64.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        C: float,
        is_bare: bool,
        frozen_weights: Sequence[np.ndarray],
        initial_weights: np.ndarray,
    ) -> None:
        self.problem = problem
        self.C = C
        self.is_bare = is_bare
        self.frozen_weights = frozen_weights
        self.initial_weights = initial_weights
        self.row_weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
        max_total_weight = max(self.row_weights[train_rows].sum() for train_rows, _ in problem.folds)
        # The activations of the bare form vary too little for float32.
        self.uses_float32 = not is_bare and C * max_total_weight <= MAX_FLOAT32_COST

    def starts(self) -> list[Params]:
        """Return the untuned weights as the first candidate."""
        return [{"weights": [*self.frozen_weights, self.initial_weights]}]

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Score each candidate on every fold."""
        stacks = self._float32_stacks if self.uses_float32 else self._float64_stacks
        return [self._score_candidate(stacks, params) for params in candidates]

    def finalists(self, history: Sequence[Trial]) -> list[int]:
        """Return the indices of the best trials if they were scored in float32."""
        return find_best_indices(history, FINALIST_COUNT, "complete") if self.uses_float32 else []

    def rescore(self, trial: Trial) -> Outcome:
        """Score `trial` in float64, the precision of `DELM.fit`."""
        return self._score_candidate(self._float64_stacks, trial.params)

    @cached_property
    def _float32_stacks(self) -> list[LayerStack]:
        return self._build_stacks(np.float32)

    @cached_property
    def _float64_stacks(self) -> list[LayerStack]:
        return self._build_stacks(np.float64)

    def _build_stacks(self, dtype: type) -> list[LayerStack]:
        """Solve the frozen layers on each fold."""
        stacks = []
        for train_rows, validation_rows in self.problem.folds:
            stack = LayerStack(
                self.problem.X[np.append(train_rows, validation_rows)],
                self.problem.y[train_rows],
                self.row_weights[train_rows],
                C=self.C,
                is_bare=self.is_bare,
                dtype=dtype,
            )
            for encoder_weights in self.frozen_weights:
                stack = stack.with_layer(encoder_weights)
            stacks.append(stack)
        return stacks

    def _score_candidate(self, stacks: list[LayerStack], params: Params) -> Outcome:
        problem = self.problem
        fold_predictions = [
            (validation_rows, stack.with_layer(params["weights"][-1]).predict_validation_rows())
            for stack, (_, validation_rows) in zip(stacks, problem.folds, strict=True)
        ]
        fold_losses = tuple(float(problem.loss(rows, predicted)) for rows, predicted in fold_predictions)
        second_loss = None
        if problem.second_loss:
            second_loss = float(np.mean([problem.second_loss(rows, predicted) for rows, predicted in fold_predictions]))
        return Outcome(sum(fold_losses) / len(fold_losses), second=second_loss, fold_losses=fold_losses)
