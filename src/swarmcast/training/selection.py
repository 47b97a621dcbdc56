"""Model selection on the validation folds: baseline, columns, hyperparameters, ensemble weights and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.base import clone  # Lazy, so that invalid input is rejected before the slow import.

from swarmcast.errors import InputError
from swarmcast.features.day_profiles import DayProfiles
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.ensemble.members import QUANTILE_NETWORK_NAME, Member
from swarmcast.forecasting.ensemble.shrinkage import compute_short_history_weight, shrink_weights
from swarmcast.forecasting.ensemble.weights import fit_ensemble_weights
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution, build_quantile_network
from swarmcast.forecasting.predictor import Predictor, train_predictors
from swarmcast.forecasting.preprocessor import ForecastSpec, select_columns
from swarmcast.forecasting.sample import TrainingSet
from swarmcast.forecasting.self_check.hindcast import get_block_length
from swarmcast.parallel.threads import map_in_threads
from swarmcast.settings.config import get_worker_count
from swarmcast.settings.definitions import Settings
from swarmcast.settings.presets import ModelPreset, build_presets
from swarmcast.space import Int, Params
from swarmcast.training.calibration import calibrate_intervals
from swarmcast.training.planning import list_baseline_candidates
from swarmcast.training.problems import build_problem
from swarmcast.training.searches import MAX_TUNING_PAIRS, RunContext, Search, Tuner
from swarmcast.training.task import ForecastTask
from swarmcast.training.tuning_set import TuningSet, build_tuning_set
from swarmcast.tuning import SearchOptions, tune

BASELINE_PAIR_COUNT = 4_000  # For the comparison of baselines. More select more reliably, and are slower.
BASELINE_TREE_COUNT = 100  # The same trade-off, for the boosted trees of that comparison.
MAX_BASELINE_ERROR_RATIO = 0.98  # Of a less robust baseline to the most robust one, to be selected.
SHORT_HISTORY_WIDENING = 0.3  # A few days of validation understate the errors of the following months.
PAIRS_PER_LEAD = 5_000  # With `tune_per_step`. More fit each lead's model better, and are slower.


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The outcome of model selection.

    Attributes
    ----------
    spec : ForecastSpec
        The spec with the selected baseline, window and columns.
    members : list of Member
        The unfitted ensemble members, with their weights.
    interval_model : ConformalIntervals or QuantileDistribution
        The calibrated model of the prediction intervals.
    day_profiles : DayProfiles
        The profiles with which the intervals were calibrated.
    bias_fraction : float
        Fraction of the recent bias that forecasts correct.
    short_history_weight : float
        From 0 for a long validation period to 1 for none.
    searches : list of Search
        All searches.
    best_searches : list of Search
        The searches that the members come from.
    validation_scores : dict
        Out-of-fold metrics. Empty for a pooled series that has no rows in the validation period.
    fold_predictors : list of Predictor
        One predictor per fold, trained on the rows before that fold.
    """

    spec: ForecastSpec
    members: list[Member]
    interval_model: ConformalIntervals | QuantileDistribution
    day_profiles: DayProfiles
    bias_fraction: float
    short_history_weight: float = 0.0
    searches: list[Search] = field(default_factory=list)
    best_searches: list[Search] = field(default_factory=list)
    validation_scores: dict[str, Any] = field(default_factory=dict)
    fold_predictors: list[Predictor] = field(default_factory=list)

    @property
    def ensemble_weights(self) -> dict[str, float]:
        """The total ensemble weight of each member name that has any."""
        names = dict.fromkeys(member.name for member in self.members if member.weight)
        return {name: sum(member.weight for member in self.members if member.name == name) for name in names}

    @property
    def params(self) -> dict[str, Params]:
        """The selected hyperparameters by preset name. With one model per lead, those of the first lead."""
        return {search.preset_name: search.result.scalar_params for search in reversed(self.best_searches)}

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per trial. With several searches, the first column is the search's label."""
        if len(self.searches) == 1:
            return self.searches[0].result.trials
        frames = [search.result.trials.assign(search=search.label) for search in self.searches]
        trials = pd.concat(frames, ignore_index=True)
        outcome_columns = ["value", "state", "seconds"]
        return trials[["search", *trials.columns.drop(["search", *outcome_columns]), *outcome_columns]]


@dataclass(frozen=True)
class TuningResult:
    """The outcome of the searches, before validation. The fields are those of `Selection`."""

    spec: ForecastSpec
    members: list[Member]
    searches: list[Search]
    best_searches: list[Search]


def select_model(
    tasks: Sequence[ForecastTask], context: RunContext, warm_start: Mapping[str, Params] | None = None
) -> Selection:
    """Select one model for `tasks`, using only their rows before the test period.

    The first task provides the settings and the initial spec. `warm_start` has initial parameters by preset name.
    """
    task = tasks[0]
    settings = task.settings
    is_auto = settings.model == "auto"
    context.report_stage("Building features")
    tuning_set = build_tuning_set(tasks)
    tuning_result = _run_searches(tuning_set, context, warm_start or {}, {})
    spec = tuning_result.spec
    members = tuning_result.members
    tuning_set = tuning_set.with_features(spec.features)

    context.report_stage("Validating")
    is_ensemble = len(members) > 1 or is_auto
    if is_auto and spec.features.series_one_hot and not spec.horizon:
        members = [*members, *_build_per_series_members(members, len(spec.features.series_one_hot))]
    if spec.features.weather and not spec.features.recursive:
        members = [*members, build_quantile_network(settings.seed, len(spec.leads) > 1)]
    predictors = train_fold_predictors(tuning_set, spec, members)
    if is_auto:
        naive_members = _build_naive_members(spec)
        members = members + naive_members
        predictors = [replace(predictor, members=predictor.members + naive_members) for predictor in predictors]
    validation_cycles = sum(map(_count_validation_rows, tasks)) / get_block_length(spec.features)
    short_history_weight = compute_short_history_weight(validation_cycles) if spec.horizon else 0.0
    if is_ensemble:
        weights = _fit_ensemble_weights(tuning_set, predictors, short_history_weight)
        members = _apply_weights(members, weights)
        predictors = [replace(fold, members=_apply_weights(fold.members, weights)) for fold in predictors]
    calibration = calibrate_intervals(tuning_set, predictors, get_worker_count(settings))
    return Selection(
        spec=spec,
        members=apply_final_params(task, members),
        interval_model=calibration.interval_model.scale_width(1 + SHORT_HISTORY_WIDENING * short_history_weight),
        day_profiles=calibration.day_profiles,
        bias_fraction=calibration.bias_fraction,
        short_history_weight=short_history_weight,
        searches=tuning_result.searches,
        best_searches=tuning_result.best_searches,
        validation_scores=calibration.validation_scores,
        fold_predictors=predictors,
    )


def tune_members(
    task: ForecastTask, context: RunContext, table: FeatureTable | None = None, problem_cache: dict | None = None
) -> TuningResult:
    """Run only the searches for one series.

    Tasks with the same features and folds can share a tuning `table` and a `problem_cache`.
    """
    tuning_set = TuningSet([task], [table or task.tuning_table])
    return _run_searches(tuning_set, context, {}, {} if problem_cache is None else problem_cache)


def apply_final_params(task: ForecastTask, members: list[Member]) -> list[Member]:
    """Return `members` with their presets' final parameters, whose larger models are too slow for validation."""
    params_by_preset = {preset.name: preset.final_params for preset in _get_presets(task)}
    final_members = []
    for member in members:
        params = params_by_preset.get(member.name.split()[0], {})
        estimators = [clone(estimator).set_params(**params) for estimator in member.estimators]
        final_members.append(replace(member, estimators=estimators))
    return final_members


def train_fold_predictors(tuning_set: TuningSet, spec: ForecastSpec, members: list[Member]) -> list[Predictor]:
    """Train one predictor per fold. They serve only for validation, so they sample fewer of the redundant pairs."""
    task = tuning_set.primary_task

    def select_training_rows(index: int) -> TrainingSet:
        return tuning_set.select_rows(lambda task: (task.folds[index].training_start, task.folds[index].start))

    training_sets = [select_training_rows(index) for index in range(len(task.folds))]
    return train_predictors(
        _get_fold_spec(spec, task.settings), members, training_sets, get_worker_count(task.settings)
    )


def shrink_to_fold_size(selection: Selection, settings: Settings) -> Selection:
    """Return `selection` with the smaller models and samples of validation, which suffice for a secondary score."""
    fold_members = selection.fold_predictors[-1].members
    return replace(selection, spec=_get_fold_spec(selection.spec, settings), members=fold_members)


def _get_fold_spec(spec: ForecastSpec, settings: Settings) -> ForecastSpec:
    return spec if settings.tune_per_step else replace(spec, max_pairs=min(spec.max_pairs, MAX_TUNING_PAIRS))


def _run_searches(
    tuning_set: TuningSet, context: RunContext, warm_start: Mapping[str, Params], problem_cache: dict
) -> TuningResult:
    presets = _get_presets(tuning_set.primary_task)
    spec = _select_baseline_and_columns(tuning_set, presets[-1])
    tuner = Tuner(tuning_set=tuning_set, spec=spec, context=context, warm_start=warm_start, problem_cache=problem_cache)
    members = tuner.tune_presets(presets)
    return TuningResult(tuner.spec, members, tuner.searches, tuner.best_searches)


def _get_presets(task: ForecastTask) -> list[ModelPreset]:
    settings = task.settings
    features = task.spec.features
    presets = build_presets(
        settings.model, settings.param, features.is_rich, task.spec.loss, settings.seed, features.seasonal
    )
    if settings.lags == "search" and features.kind in ("rich", "window"):
        presets = [replace(preset, spec_space={"lags": Int(1, features.window)}) for preset in presets]
    if len(presets) > 1 and (presets[0].spec_space or settings.tune_per_step):
        raise InputError("`lags='search'` and `tune_per_step` tune one model. Name it with `model`.")
    if presets[0].spec_space and (settings.tune_per_step or settings.select):
        raise InputError(
            "`lags='search'` and `model='arima-lssvr'` cannot be combined with `tune_per_step` or `select`."
        )
    return presets


def _select_baseline_and_columns(tuning_set: TuningSet, preset: ModelPreset) -> ForecastSpec:
    """Select the baseline with which the untuned `preset` validates best, and then the columns to keep."""
    spec = tuning_set.primary_task.spec
    settings = tuning_set.primary_task.settings
    estimator = clone(preset.estimator)
    if estimator.get_params().get("n_estimators", 0) is None:
        estimator.set_params(n_estimators=BASELINE_TREE_COUNT)

    def score_baseline(baseline: Any) -> float:
        max_pairs = BASELINE_PAIR_COUNT * (4 if settings.model == "auto" else 1)
        problem = build_problem(tuning_set, replace(spec, baseline=baseline), max_pairs)
        return tune(estimator, problem, {}, SearchOptions("none", 1)).value

    baselines = list_baseline_candidates(settings, spec.features)
    if len(baselines) > 1:
        errors = np.array(map_in_threads(score_baseline, baselines, get_worker_count(settings)))
        errors[0] -= (1 - MAX_BASELINE_ERROR_RATIO) * abs(errors[0])
        spec = replace(spec, baseline=baselines[int(errors.argmin())])
    if settings.select:
        sample = spec.draw_sample(tuning_set.select_rows(lambda task: (0, task.folds[0].start)))
        spec = replace(spec, columns=select_columns(spec, sample, settings.select))
    if settings.tune_per_step:
        spec = replace(spec, max_pairs=max(spec.max_pairs, PAIRS_PER_LEAD * len(spec.training_leads)))
    return spec


def _build_per_series_members(members: list[Member], series_count: int) -> list[Member]:
    """Return boosted trees for each series of a small pool, which fit site effects better than an indicator does."""
    tree_members = [member for member in members if member.name == "xgboost"][:1]
    return [
        Member("xgboost by series", member.estimators * (series_count + 1), by_series=True) for member in tree_members
    ]


def _build_naive_members(spec: ForecastSpec) -> list[Member]:
    names = ["baseline", "persistence"] if spec.horizon else []
    if spec.horizon and spec.features.seasonal:
        names += ["seasonal naive", "recent profile"]
    if spec.horizon and spec.features.weather:
        names.append("weather estimate")
    return [Member(name) for name in names]


def _fit_ensemble_weights(
    tuning_set: TuningSet, predictors: list[Predictor], short_history_weight: float
) -> np.ndarray:
    """Return one weight per member of the fold `predictors`, fitted on their out-of-fold forecasts."""
    task = tuning_set.primary_task
    sampling_spec = replace(predictors[0].spec, max_pairs=MAX_TUNING_PAIRS // len(predictors))

    def forecast_fold(index: int) -> np.ndarray:
        """Return the actual values in row 0, and one row of forecasts per member."""
        predictor = predictors[index]
        validation_rows = tuning_set.select_rows(lambda task: (task.folds[index].start, task.folds[index].stop))
        sample = sampling_spec.draw_sample(validation_rows)
        design = predictor.preprocessor.build_design(sample.features, sample.pairs.leads)
        member_forecasts = sample.to_scoring_units(predictor.predict_members(design, sample.pairs.leads))
        return np.vstack([design.align_actual(sample), member_forecasts])

    values = np.hstack(map_in_threads(forecast_fold, range(len(predictors)), get_worker_count(task.settings)))
    names = [member.name for member in predictors[0].members]
    weighted_count = len(names)
    if names[-1] == QUANTILE_NETWORK_NAME and task.settings.model != "auto":
        weighted_count -= 1  # With a named model, the quantile network provides only the intervals.
    # With weather or a strong cycle, persistence is not the simple model to fall back on.
    has_simple_model = task.spec.features.weather or task.spec.features.seasonal
    persistence_index = names.index("persistence") if "persistence" in names and not has_simple_model else None
    prior_by_name = (
        {} if QUANTILE_NETWORK_NAME in names else {preset.name: preset.default_weight for preset in _get_presets(task)}
    )
    priors = np.array([(prior_by_name.get(name) or 0) / names.count(name) for name in names[:weighted_count]])
    actual = values[0]
    forecasts = values[1 : 1 + weighted_count]
    metric = task.metric_spec.metric
    weights = fit_ensemble_weights(forecasts, actual, metric, persistence_index, priors, _count_validation_rows(task))
    if has_simple_model:
        mae = np.abs(forecasts - actual).mean(axis=1)
        weights = shrink_weights(weights, names[:weighted_count], mae, short_history_weight)
    return np.append(weights, np.zeros(len(names) - weighted_count))


def _count_validation_rows(task: ForecastTask) -> int:
    return int(np.count_nonzero(~np.isnan(task.training_data.labels[task.folds[0].start :])))


def _apply_weights(members: list[Member], weights: np.ndarray) -> list[Member]:
    """Set the weights, and drop the members without weight except the quantile network."""
    return [
        replace(member, weight=float(weight))
        for member, weight in zip(members, weights, strict=True)
        if weight or member.name == QUANTILE_NETWORK_NAME
    ]
