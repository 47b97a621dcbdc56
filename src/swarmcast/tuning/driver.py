"""The allocation of a search's budget to initial candidates, optimizer runs and the local grid."""

import math
from itertools import count

import numpy as np

from swarmcast import optimizers
from swarmcast.objective import Trial, is_scored
from swarmcast.space import Params
from swarmcast.tuning.loop import SearchLoop
from swarmcast.tuning.options import DEFAULT_TRIALS, UNTUNED, SearchOptions
from swarmcast.tuning.pareto import (
    PARETO_RUN_TRIALS,
    PARETO_WEIGHTS,
    Scalarizer,
    find_pareto_front,
    get_first_value,
    make_chebyshev_scalarizer,
)
from swarmcast.tuning.result import StopReason

MAX_LOCAL_GRID_FRACTION = 1 / 3  # Of the budget. More refines the best trial further, but explores less.
MIN_COLLAPSE_WINDOW = 20  # Recent trials checked, or two batches if larger. Fewer restarts sooner, at times by chance.
COLLAPSE_REPEAT_FRACTION = 0.9  # Of that window. A lower threshold interrupts convergence.
MAX_ATTEMPTS = 3  # Populations in one run. More seldom find a new optimum.


class SearchDriver:
    """The controller of one search stage.

    A stage has one run for each restart or Pareto weight. A run has one or more attempts, each of which starts the
    optimizer with a different seed.
    """

    def __init__(self, loop: SearchLoop, options: SearchOptions, stage: int) -> None:
        self.loop = loop
        self.options = options
        self.stage = stage
        self.encoding = loop.encoding
        self.box = loop.encoding.box
        self.budget = options.trials or math.inf
        self.deadline = options.time_limit or math.inf
        loop.deadline = self.deadline

    def run_search(self) -> StopReason:
        """Spend the budget, adding trials to the loop's history, and return why the optimizer stopped."""
        options = self.options
        if options.optimizer == UNTUNED or not len(self.box.low):
            self.loop.evaluate_candidates(self.encoding.decode_points(np.empty((1, 0))))
            return "exhausted"
        initial_candidates = self.loop.objective.starts()
        if options.warm_start and options.warm_start.keys() & self.encoding.space.keys():
            warm_candidate, self.box = self.encoding.narrow_box(options.warm_start)
            initial_candidates = [warm_candidate]
        initial_trials = list(self.loop.history)  # Empty, unless trials were restored from a journal.
        if initial_candidates and not initial_trials:
            initial_trials = self._evaluate_within_budget(initial_candidates)
        stop_reason = self._run_restarts(initial_trials)
        if options.local_grid and (best_trials := self._get_best_trials(get_first_value, 1)):
            self.loop.deadline = self.deadline
            self._evaluate_within_budget(self.encoding.build_local_grid(best_trials[0].params), snap=False)
        return stop_reason

    def _run_restarts(self, initial_trials: list[Trial]) -> StopReason:
        loop = self.loop
        grid_trials = 0
        if self.options.local_grid:
            grid_trials = int(min(self.encoding.local_grid_size, MAX_LOCAL_GRID_FRACTION * self.budget))
        run_count = self._count_runs()
        stop_reasons: list[StopReason] = []
        for run_index in range(run_count):
            remaining_runs = run_count - run_index
            remaining_trials = self.budget - grid_trials - loop.trial_count
            elapsed_seconds = loop.journal.elapsed_seconds
            loop.deadline = elapsed_seconds + (self.deadline - elapsed_seconds) / remaining_runs
            scalarize: Scalarizer = get_first_value
            if self.options.pareto and run_index:
                weight = PARETO_WEIGHTS[run_index % len(PARETO_WEIGHTS)]
                scalarize = make_chebyshev_scalarizer(find_pareto_front(self._get_complete_trials()), weight)
                initial_trials = self._get_best_trials(scalarize, 3)
            if remaining_trials == math.inf:
                stop_reasons.append(self._run_until_deadline(run_index, scalarize, initial_trials))
            elif remaining_trials >= 1:
                run_budget = math.ceil(remaining_trials / remaining_runs)
                stop_reasons.append(self._run_with_budget(run_budget, run_index, scalarize, initial_trials))
            initial_trials = []
        if "time" in stop_reasons:
            return "time"
        return stop_reasons[-1] if stop_reasons else "trials"

    def _count_runs(self) -> int:
        if not optimizers.find_optimizer(self.options.optimizer).uses_seed:
            return 1
        if self.options.pareto:
            return max(self.options.restarts, 3, int(min(self.budget / PARETO_RUN_TRIALS, len(PARETO_WEIGHTS))))
        return self.options.restarts

    def _run_with_budget(
        self, run_budget: int, run_index: int, scalarize: Scalarizer, initial_trials: list[Trial]
    ) -> StopReason:
        """Spend `run_budget` trials, restarting a collapsed population unless the optimizer is a `:paper` form."""
        optimizer = optimizers.find_optimizer(self.options.optimizer)
        max_attempts = MAX_ATTEMPTS if optimizer.uses_seed and not optimizer.is_paper_form else 1
        final_trial_count = self.loop.trial_count + run_budget
        for attempt_index in range(max_attempts):
            stop_reason = self._run_optimizer(
                remaining_trials=final_trial_count - self.loop.trial_count,
                seed=self._derive_seed(run_index, attempt_index),
                scalarize=scalarize,
                initial_trials=initial_trials,
                stop_on_collapse=attempt_index + 1 < max_attempts,
            )
            if stop_reason != "exhausted" or self.loop.trial_count == final_trial_count:
                break
            initial_trials = []
        return stop_reason

    def _run_until_deadline(self, run_index: int, scalarize: Scalarizer, initial_trials: list[Trial]) -> StopReason:
        """Rerun the optimizer from the best trial with a doubling budget, since optimizers need a finite one."""
        for attempt_index in count():
            first_index = self.loop.trial_count
            stop_reason = self._run_optimizer(
                remaining_trials=DEFAULT_TRIALS * 2**attempt_index,
                seed=self._derive_seed(run_index, attempt_index),
                scalarize=scalarize,
                initial_trials=initial_trials,
                stop_on_collapse=False,
            )
            if stop_reason in ("time", "patience"):
                return stop_reason
            if all(trial.outcome.state == "repeated" for trial in self.loop.history[first_index:]):
                break
            initial_trials = self._get_best_trials(scalarize, 1)
        return "exhausted"

    def _derive_seed(self, run_index: int, attempt_index: int) -> int:
        """Return the user's seed for the first attempt of a search, and an independent seed for every other."""
        indices = (self.stage, run_index, attempt_index)
        if not any(indices):
            return self.options.seed
        return int(np.random.SeedSequence([self.options.seed, *indices]).generate_state(1)[0])

    def _run_optimizer(
        self,
        *,
        remaining_trials: int,
        seed: int,
        scalarize: Scalarizer,
        initial_trials: list[Trial],
        stop_on_collapse: bool,
    ) -> StopReason:
        """Run one attempt. `initial_trials` head the optimizer's first batch and are not evaluated again."""
        options = self.options
        initial_points = None
        if initial_trials:
            initial_points = np.array([self.encoding.encode_params(trial.params) for trial in initial_trials])
        budget = remaining_trials + len(initial_trials)
        batches = optimizers.start_optimizer(
            options.optimizer, self.box, budget, seed, options.population, options.constants, initial_points
        )
        unsent_losses = [scalarize(trial.outcome) for trial in initial_trials]
        best_loss = min(unsent_losses, default=math.inf)
        trials_without_improvement = 0
        first_index = self.loop.trial_count
        try:
            batch = next(batches)
            while True:
                cached_losses = unsent_losses[: len(batch)]
                unsent_losses = unsent_losses[len(batch) :]
                new_points = batch[len(cached_losses) :][:remaining_trials]
                new_losses = self.loop.evaluate_points(new_points, scalarize)
                remaining_trials -= len(new_points)
                for loss in new_losses:
                    if loss < best_loss:
                        best_loss = loss
                        trials_without_improvement = 0
                    else:
                        trials_without_improvement += 1
                if self.loop.is_timed_out:
                    return "time"
                if not remaining_trials:
                    return "trials"
                if options.patience and trials_without_improvement >= options.patience:
                    return "patience"
                if stop_on_collapse and self._has_collapsed(first_index, len(batch), remaining_trials):
                    return "exhausted"
                batch = batches.send(np.array(cached_losses + new_losses, float))
        except StopIteration:
            return "exhausted"
        finally:
            batches.close()

    def _has_collapsed(self, first_index: int, batch_size: int, remaining_trials: int) -> bool:
        """Return whether the attempt that began at trial `first_index` mostly repeats, with budget for another."""
        window = max(2 * batch_size, MIN_COLLAPSE_WINDOW)
        if min(self.loop.trial_count - first_index, remaining_trials) < window:
            return False
        return self.loop.count_repeats(window) >= COLLAPSE_REPEAT_FRACTION * window

    def _evaluate_within_budget(self, candidates: list[Params], snap: bool = True) -> list[Trial]:
        candidate_count = int(min(len(candidates), self.budget - self.loop.trial_count))
        return self.loop.evaluate_candidates(candidates[:candidate_count], snap)

    def _get_complete_trials(self) -> list[Trial]:
        return [trial for trial in self.loop.history if trial.outcome.state == "complete"]

    def _get_best_trials(self, scalarize: Scalarizer, max_count: int) -> list[Trial]:
        trials = self._get_complete_trials() or filter(is_scored, self.loop.history)
        return sorted(trials, key=lambda trial: scalarize(trial.outcome))[:max_count]
