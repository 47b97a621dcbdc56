"""The hyperparameter searches of a run: for one model preset, for each lead, or for several presets in two rounds."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

lazy from sklearn.base import clone

from swarmcast.errors import InputError
from swarmcast.forecasting.ensemble.members import Member
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.objective import Problem, Trial
from swarmcast.settings.config import build_search_options
from swarmcast.settings.definitions import Settings
from swarmcast.settings.presets import DEFAULT_TRIALS, ModelPreset
from swarmcast.space import Choice, Dimension, Params, Space
from swarmcast.training.problems import SpecSearchObjective, apply_spec_params, build_problem
from swarmcast.training.tuning_set import TuningSet
from swarmcast.tuning import SearchOptions, SearchResult, minimize_objective, tune
from swarmcast.tuning.journal import JournalMismatchError

MAX_TUNING_PAIRS = 24_000  # More rank the candidates more reliably, and make each trial slower.
FIRST_ROUND_FRACTION = 0.5  # Of the trial budget. More ranks the presets more reliably, and leaves less for the best.
SMALL_PROBLEM_PAIRS = 12_000  # Up to this size every preset is fast, and the simple ones are often the most accurate.
MAX_RELATIVE_SCORE_GAP = 0.12  # To the best preset, for a second round. More divides that round among more presets.
DEFAULT_ARIMA_ORDERS = frozendict(p=1, d=1, q=1)
ENSEMBLE_RANKS = (0, 1, 2, 4, 8)  # Of the trials that `ensemble` combines. Wider spacing is more diverse, and weaker.

type ProgressCallback = Callable[[str, int, int | None, float | None], None]
"""Callback that receives the stage, the completed count, the total count and the best score so far."""


@dataclass(frozen=True)
class RunContext:
    """The progress callback and the journal directory of a run. Both are optional."""

    progress: ProgressCallback | None = None
    journal_directory: Path | None = None

    def report_stage(self, stage: str) -> None:
        """Report the start of a `stage` that has no countable steps."""
        if self.progress:
            self.progress(stage, 0, None, None)


@dataclass(frozen=True)
class Search:
    """A completed search: the preset's name, a label that is unique in the run ("xgboost, round 2"), and the result."""

    preset_name: str
    label: str
    result: SearchResult


@dataclass(kw_only=True)
class Tuner:
    """Runs and records the searches of one model selection.

    Attributes
    ----------
    tuning_set : TuningSet
        The series to search on.
    spec : ForecastSpec
        The spec to search with. A searched window or ARIMA order is written back to it.
    context : RunContext
        Progress callback and journal directory.
    warm_start : mapping
        Initial parameters, by preset name.
    problem_cache : dict
        Regression problems by (baseline, max_pairs, lead), which tuners of the same series may share.
    searches : list of Search
        All searches so far.
    best_searches : list of Search
        The searches that the ensemble members come from.
    """

    tuning_set: TuningSet
    spec: ForecastSpec
    context: RunContext
    warm_start: Mapping[str, Params]
    problem_cache: dict[tuple, Problem]
    searches: list[Search] = field(default_factory=list)
    best_searches: list[Search] = field(default_factory=list)

    @property
    def _settings(self) -> Settings:
        return self.tuning_set.primary_task.settings

    def tune_presets(self, presets: list[ModelPreset]) -> list[Member]:
        """Search the hyperparameters of `presets`, and return the unfitted ensemble members."""
        options = build_search_options(self._settings)
        self._deadline = time.monotonic() + (options.time_limit or 0)
        if len(presets) > 1:
            return self._tune_in_two_rounds(presets, options)
        (preset,) = presets
        if self._settings.tune_per_step and len(self.spec.training_leads) > 1:
            return [self._tune_each_lead(preset, options)]
        if preset.spec_space:
            best_search = self._tune_with_spec(preset, options)
            self.spec = apply_spec_params(self.spec, best_search.result.params)
        else:
            best_search = self._tune_preset(preset, self._get_problem(self._get_max_pairs()), options)
        self.best_searches = [best_search]
        return self._build_members(preset, best_search.result)

    def _tune_in_two_rounds(self, presets: list[ModelPreset], options: SearchOptions) -> list[Member]:
        """Tune every preset. With a large budget, continue those near the best score from their best parameters."""
        problem = self._get_problem(MAX_TUNING_PAIRS)
        budget = options.trials
        is_single_round = budget is not None and budget <= DEFAULT_TRIALS["auto"]
        trial_count = budget
        if budget:
            first_budget = budget if is_single_round else int(budget * FIRST_ROUND_FRACTION)
            trial_count = max(1, first_budget // len(presets))
        if is_single_round and len(problem.y) > SMALL_PROBLEM_PAIRS:
            presets = [preset for preset in presets if preset.default_weight != 0]
        first_options = _limit_trials(options, trial_count)
        first_round = [
            (preset, self._tune_preset(preset, problem, first_options, remaining_count=2 * len(presets) - index))
            for index, preset in enumerate(presets[:budget])
        ]

        best_score = min(search.result.value for _, search in first_round)
        max_score = best_score + MAX_RELATIVE_SCORE_GAP * abs(best_score)
        qualified = [(preset, search) for preset, search in first_round if search.result.value <= max_score]
        if is_single_round:
            trial_count = 0
        elif budget:
            used_count = sum(len(search.result.history) for _, search in first_round)
            trial_count = (budget - used_count) // len(qualified)
        members = []
        for index, (preset, best_search) in enumerate(qualified):
            if trial_count != 0 and options.optimizer != "none" and preset.space:
                second_options = replace(_limit_trials(options, trial_count), warm_start=best_search.result.params)
                second_search = self._tune_preset(
                    preset, problem, second_options, suffix=", round 2", remaining_count=len(qualified) - index
                )
                best_search = min(best_search, second_search, key=lambda search: search.result.value)
            self.best_searches.append(best_search)
            members += self._build_members(preset, best_search.result)
        return members

    def _tune_each_lead(self, preset: ModelPreset, options: SearchOptions) -> Member:
        leads = self.spec.training_leads.tolist()
        self.best_searches = [
            self._tune_preset(
                preset,
                self._get_problem(None, lead),
                options,
                suffix=f", step {index + 1}",
                remaining_count=len(leads) - index,
            )
            for index, lead in enumerate(leads)
        ]
        return Member(preset.name, [search.result.estimator for search in self.best_searches])

    def _tune_with_spec(self, preset: ModelPreset, options: SearchOptions) -> Search:
        """Search the lag window or the ARIMA orders together with the model's parameters."""
        if hasattr(preset.estimator, "search_stages"):
            raise InputError(
                f"{preset.name} has weights for each input, so it needs a fixed window. Set `lags` to a number."
            )
        objective = SpecSearchObjective(self.tuning_set, self.spec, preset, self._get_max_pairs())
        options = self._bind_options(preset, preset.name, options, remaining_count=1)
        space: Space = {**preset.spec_space, **preset.space}
        if options.optimizer == "none":
            defaults = DEFAULT_ARIMA_ORDERS | {"lags": self.spec.features.window}
            space = {name: _make_constant(dimension, defaults[name]) for name, dimension in preset.spec_space.items()}
            options = replace(options, optimizer="grid", trials=1, constants=None, restarts=1, local_grid=False)
        return self._run_search(preset, preset.name, partial(minimize_objective, objective, space), options)

    def _tune_preset(
        self,
        preset: ModelPreset,
        problem: Problem,
        options: SearchOptions,
        *,
        suffix: str = "",
        remaining_count: int = 1,
    ) -> Search:
        label = preset.name + suffix
        options = self._bind_options(preset, label, options, remaining_count)
        run_search = partial(tune, preset.estimator, problem, preset.space, same_data=True)
        return self._run_search(preset, label, run_search, options)

    def _bind_options(
        self, preset: ModelPreset, label: str, options: SearchOptions, remaining_count: int
    ) -> SearchOptions:
        """Add the journal, the callback, the warm start, and 1 / `remaining_count` of the remaining time."""
        progress = self.context.progress
        journal_directory = self.context.journal_directory
        time_limit = options.time_limit and max(1e-3, (self._deadline - time.monotonic()) / remaining_count)
        searched_names = {*preset.space, *preset.spec_space}
        previous_params = self.warm_start.get(preset.name, {})
        initial_params = {name: value for name, value in previous_params.items() if name in searched_names}
        return replace(
            options,
            time_limit=time_limit,
            warm_start=options.warm_start or initial_params or None,
            journal=journal_directory and journal_directory / f"search-{len(self.searches)}.jsonl",
            progress=progress and (lambda status: progress(f"Tuning {label}", *status)),
        )

    def _run_search(
        self,
        preset: ModelPreset,
        label: str,
        run_search: Callable[[SearchOptions], SearchResult],
        options: SearchOptions,
    ) -> Search:
        try:
            result = run_search(options)
        except JournalMismatchError:
            # The data and settings were already verified, so an upgrade changed the preset's search ranges.
            Path(str(options.journal)).unlink()
            result = run_search(options)
        self.searches.append(Search(preset.name, label, result))
        return self.searches[-1]

    def _get_problem(self, max_pairs: int | None, lead: int | None = None) -> Problem:
        key = (self.spec.baseline, max_pairs, lead)
        problem = self.problem_cache.get(key) or build_problem(self.tuning_set, self.spec, max_pairs, lead)
        if lead is None:
            self.problem_cache[key] = problem
        return replace(problem, seed=self._settings.seed)

    def _get_max_pairs(self) -> int | None:
        """Return the sample size. Pairs of several leads are redundant; with one, only rich features are sampled."""
        if len(self.spec.training_leads) > 1:
            return MAX_TUNING_PAIRS
        return self.spec.max_pairs if self.spec.features.kind == "rich" else None

    def _build_members(self, preset: ModelPreset, result: SearchResult) -> list[Member]:
        is_subsampled = len(self.spec.training_leads) > 1 or self._settings.model == "auto"
        max_pairs = preset.max_pairs if is_subsampled else None
        ranks = [rank for rank in ENSEMBLE_RANKS if rank < len(result.ranking)] if self._settings.ensemble else [0]
        return [
            Member(preset.name, [_build_estimator(preset, result, result.ranking[rank], rank)], max_pairs=max_pairs)
            for rank in ranks
        ]


def _make_constant(dimension: Dimension, default: int) -> Choice:
    """Return a dimension with one value: the one that the user fixed, or else `default`."""
    return Choice(dimension.options[:1] if isinstance(dimension, Choice) else [default])


def _limit_trials(options: SearchOptions, trial_count: int | None) -> SearchOptions:
    return replace(options, trials=trial_count, restarts=min(options.restarts, trial_count or options.restarts))


def _build_estimator(preset: ModelPreset, result: SearchResult, trial: Trial, rank: int) -> Any:
    """Return the unfitted estimator of `trial`. Each `rank` gets another seed, which diversifies the ensemble."""
    if preset.spec_space:
        model_params = {name: value for name, value in trial.params.items() if name not in preset.spec_space}
        return clone(preset.estimator).set_params(**model_params, **trial.outcome.learnt)
    estimator = result.build(trial)
    if rank and isinstance(seed := estimator.get_params().get("random_state"), int):
        estimator.set_params(random_state=seed + rank)
    return estimator
