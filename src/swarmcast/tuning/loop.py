"""The search loop, which evaluates each distinct candidate once and records it in the journal."""

import math
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from swarmcast.objective import Objective, Outcome, Trial, is_scored
from swarmcast.space import Params
from swarmcast.tuning.encoding import Encoding
from swarmcast.tuning.journal import CandidateMismatchError, Journal
from swarmcast.tuning.pareto import Scalarizer
from swarmcast.tuning.result import drop_vectors
from swarmcast.tuning.serialization import deserialize_outcome, serialize_outcome
from swarmcast.tuning.workers import Evaluator, ItemResult, WorkItem, get_candidates


class SearchLoop:
    """The evaluation of one search stage, batch by batch.

    `on_progress` receives the trial count and the best value. `snap` enables `Objective.snap`. A journal key has the
    form "{stage}.{batch}.{item}.{candidate}", and "{stage}.{batch}.cut" marks a batch that reached the deadline.

    Attributes
    ----------
    history : list of Trial
        The trials so far, in the order in which they were proposed.
    deadline : float
        The value of `journal.elapsed_seconds` after which no candidate starts.
    is_timed_out : bool
        Whether the last batch reached the deadline.
    """

    def __init__(
        self,
        *,
        objective: Objective,
        encoding: Encoding,
        evaluator: Evaluator,
        journal: Journal,
        on_progress: Callable[[int, float], None] | None = None,
        stage: int = 0,
        budget: float = math.inf,
        pareto: bool = False,
        snap: bool = True,
    ) -> None:
        self.objective = objective
        self.encoding = encoding
        self.journal = journal
        self.history: list[Trial] = []
        self.deadline = math.inf
        self.is_timed_out = False
        self._evaluator = evaluator
        self._on_progress = on_progress
        self._stage = stage
        self._budget = budget
        self._pareto = pareto
        self._snap = snap
        self._best_progress = (True, math.inf)  # (is_estimate, value), so that any complete trial sorts first.
        self._outcomes_by_key: dict[Hashable, Outcome] = {}
        self._batch_count = 0

    @property
    def trial_count(self) -> int:
        """The number of trials so far."""
        return len(self.history)

    def evaluate_points(self, points: np.ndarray, scalarize: Scalarizer) -> list[float]:
        """Evaluate an optimizer's `points`, of shape (n_points, n_coordinates), and return their scalar losses."""
        return [scalarize(trial.outcome) for trial in self.evaluate_candidates(self.encoding.decode_points(points))]

    def count_repeats(self, window: int) -> int:
        """Count the repeated candidates among the last `window` trials."""
        return sum(trial.outcome.state == "repeated" for trial in self.history[-window:])

    def evaluate_candidates(self, candidates: Sequence[Params], snap: bool = True) -> list[Trial]:
        """Evaluate one batch and return its trials in order, omitting those that the deadline prevented."""
        if snap and self._snap:
            candidates = [self.objective.snap(params, self.encoding.space) for params in candidates]
        keys = [self.encoding.make_key(params) for params in candidates]
        groups = self._group_new_candidates(candidates, keys)
        items = [[candidates[index] for index in group] for group in groups]

        trials_by_index: dict[int, Trial] = {}
        for result in self._run_batch(items, self.deadline):
            group = groups[result.item_index]
            seconds = result.seconds / len(result.outcomes)
            for index, outcome in zip(group, result.outcomes, strict=True):
                trials_by_index[index] = Trial(candidates[index], outcome, seconds, self._stage)
            group_trials = [trials_by_index[index] for index in group]
            self._report_progress(group_trials, len(self.history) + len(trials_by_index))

        new_indices = sorted(trials_by_index)
        new_trials = [trials_by_index[index] for index in new_indices]
        self._rescore_trials(new_trials, self._select_contenders(new_trials))
        for index, trial in zip(new_indices, new_trials, strict=True):
            trials_by_index[index] = trial
            self._outcomes_by_key[keys[index]] = trial.outcome

        trials = [
            trials_by_index.get(index) or self._make_repeated_trial(candidates[index], self._outcomes_by_key[key])
            for index, key in enumerate(keys)
            if key in self._outcomes_by_key
        ]
        self.history += trials
        self._report_progress(new_trials, len(self.history))
        return trials

    def finalize_ranking(self) -> list[Trial]:
        """Rescore the finalists, and return the complete trials, best first."""
        history = self.history
        finalists = self.objective.finalists(history) if any(map(is_scored, history)) else []
        self._rescore_trials(history, finalists)
        if finalists:
            self._propagate_rescores(finalists)
        ranked_indices = sorted(
            (index for index, trial in enumerate(history) if trial.outcome.state == "complete"),
            key=lambda index: (index not in finalists, history[index].outcome.value),
        )
        ranking = [history[index] for index in ranked_indices]
        if ranking and self._on_progress:
            self._on_progress(len(history), ranking[0].outcome.value)
        return ranking

    def restore_unreplayed_trials(self) -> None:
        """Add the journal's trials that cannot be replayed to the history.

        Trials with a `Vector` fail the checksum and are dropped, because the journal omits vector values.
        """
        restored_trials: dict[Hashable, Trial] = {}
        for entry in self.journal.stop_replay(self._stage):
            params, _ = self.encoding.narrow_box(entry.get("params", {}))
            if self._compute_checksum(params) != entry["check"]:
                continue
            key = self.encoding.make_key(params)
            if key not in self._outcomes_by_key:
                # A second entry for a candidate is a rescore, and replaces the first.
                result = self._parse_entries(0, [entry])
                restored_trials[key] = Trial(params, result.outcomes[0], result.seconds, self._stage)
        self.history += restored_trials.values()
        self._outcomes_by_key |= {key: trial.outcome for key, trial in restored_trials.items()}
        self._batch_count = 0
        self._report_progress(list(restored_trials.values()), len(self.history))

    def _propagate_rescores(self, finalists: Sequence[int]) -> None:
        """Copy rescored values to their repeats, and mark any other trial with a lower value as pruned."""
        history = self.history
        make_key = self.encoding.make_key
        rescored_outcomes = {make_key(history[index].params): history[index].outcome for index in finalists}
        complete_values = [outcome.value for outcome in rescored_outcomes.values() if outcome.state == "complete"]
        best_value = min(complete_values, default=-math.inf)
        for index, trial in enumerate(history):
            if trial.outcome.state == "repeated" and (outcome := rescored_outcomes.get(make_key(trial.params))):
                history[index] = self._make_repeated_trial(trial.params, outcome)
            elif trial.outcome.state == "complete" and trial.outcome.value < best_value:
                history[index] = replace(trial, outcome=replace(trial.outcome, state="pruned"))

    def _select_contenders(self, new_trials: list[Trial]) -> list[int]:
        if self._pareto:
            return [index for index, trial in enumerate(new_trials) if trial.outcome.state == "pruned"]
        return self.objective.contenders(new_trials, self.history) if any(map(is_scored, new_trials)) else []

    def _rescore_trials(self, trials: list[Trial], indices: Sequence[int]) -> None:
        """Replace the outcomes at `indices` in place. The deadline is ignored, so that a complete trial exists."""
        if not indices:
            return
        was_timed_out = self.is_timed_out
        # All results are collected first, because `trials` may be the history that the workers are reading.
        for result in list(self._run_batch([trials[index] for index in indices], math.inf)):
            index = indices[result.item_index]
            trial = trials[index]
            trials[index] = replace(trial, outcome=result.outcomes[0], seconds=trial.seconds + result.seconds)
        self.is_timed_out = was_timed_out

    def _report_progress(self, new_trials: Sequence[Trial], trial_count: int) -> None:
        if self._on_progress:
            sort_keys = [(trial.outcome.state != "complete", trial.outcome.value) for trial in new_trials]
            self._best_progress = min([self._best_progress, *sort_keys])
            self._on_progress(trial_count, self._best_progress[1])

    def _group_new_candidates(self, candidates: Sequence[Params], keys: Sequence[Hashable]) -> list[list[int]]:
        """Return the indices of the distinct unevaluated candidates, grouped by `Objective.group`."""
        groups: dict[Hashable, list[int]] = {}
        new_keys: set[Hashable] = set()
        for index, key in enumerate(keys):
            if key not in self._outcomes_by_key and key not in new_keys:
                new_keys.add(key)
                group_key = self.objective.group(candidates[index])
                # The tuple prevents a collision between an integer group key and an index.
                groups.setdefault(index if group_key is None else (group_key,), []).append(index)
        return list(groups.values())

    def _make_repeated_trial(self, params: Params, original: Outcome) -> Trial:
        outcome = Outcome(
            original.value, "repeated", second=original.second, error=original.error, fold_losses=original.fold_losses
        )
        return Trial(params, outcome, 0.0, self._stage)

    def _run_batch(self, items: Sequence[WorkItem], deadline: float) -> Iterator[ItemResult]:
        """Replay the items that are in the journal, then evaluate and record the others."""
        self._batch_count += 1
        journal = self.journal
        batch_key = f"{journal.key_prefix}{self._stage}.{self._batch_count}"
        if journal.entries and items:
            self._verify_candidates(batch_key, items)
        timeout_key = f"{batch_key}.cut"
        has_recorded_timeout = journal.entries.pop(timeout_key, None) is not None
        pending_indices = []
        for item_index, item in enumerate(items):
            if journal.entries and (result := self._replay_item(batch_key, item_index, item)):
                yield result
            else:
                pending_indices.append(item_index)

        # Unreplayed entries were written after this batch, so it did not reach the deadline.
        remaining_seconds = math.inf if journal.entries else deadline - journal.elapsed_seconds
        if pending_indices and not has_recorded_timeout and (remaining_seconds > 0 or not self.history):
            # Pruning considers only the first objective, so with a history it would drop points of the Pareto front.
            history = [] if self._pareto else self.history
            for result in self._evaluator.evaluate_items(
                [items[index] for index in pending_indices],
                history,
                remaining_seconds=remaining_seconds,
                remaining_trials=self._budget - len(self.history),
            ):
                result = ItemResult(pending_indices[result.item_index], result.outcomes, result.seconds)
                if journal.path:
                    self._record_item(batch_key, items[result.item_index], result)
                yield result

        self.is_timed_out = has_recorded_timeout or (not journal.entries and journal.elapsed_seconds > deadline)
        if self.is_timed_out and not has_recorded_timeout:
            journal.append_entries({timeout_key: {}})

    def _record_item(self, batch_key: str, item: WorkItem, result: ItemResult) -> None:
        entries = {
            f"{batch_key}.{result.item_index}.{index}": {
                "params": drop_vectors(params, self.encoding.space),
                "check": self._compute_checksum(params),
                "outcome": serialize_outcome(outcome),
                "seconds": result.seconds / len(result.outcomes),
            }
            for index, (params, outcome) in enumerate(zip(get_candidates(item), result.outcomes, strict=True))
        }
        self.journal.append_entries(entries)

    def _replay_item(self, batch_key: str, item_index: int, item: WorkItem) -> ItemResult | None:
        """Return the recorded result if all of `item` is recorded, since a score may depend on its whole group."""
        keys = [f"{batch_key}.{item_index}.{index}" for index in range(len(get_candidates(item)))]
        entries = [self.journal.entries.pop(key, {}) for key in keys]
        return self._parse_entries(item_index, entries) if all(entries) else None

    def _verify_candidates(self, batch_key: str, items: Sequence[WorkItem]) -> None:
        """Raise `CandidateMismatchError` unless the journal's next entries are of this batch and its candidates."""
        checksums = {
            f"{batch_key}.{item_index}.{index}": self._compute_checksum(params)
            for item_index, item in enumerate(items)
            for index, params in enumerate(get_candidates(item))
        }
        entries = self.journal.entries
        recorded_keys = list(takewhile(lambda key: key.startswith(f"{batch_key}."), entries))
        if not recorded_keys or any(entries[key].get("check") != checksums.get(key) for key in recorded_keys):
            raise self.journal.make_resume_error("its candidates are not those of this search", CandidateMismatchError)

    def _parse_entries(self, item_index: int, entries: list[dict[str, Any]]) -> ItemResult:
        try:
            outcomes = [deserialize_outcome(entry["outcome"]) for entry in entries]
            return ItemResult(item_index, outcomes, sum(entry["seconds"] for entry in entries))
        except (KeyError, TypeError, AttributeError) as error:
            raise self.journal.make_resume_error("it is damaged") from error

    def _compute_checksum(self, params: Params) -> int:
        return zlib.crc32(self.encoding.encode_params(params).tobytes())
