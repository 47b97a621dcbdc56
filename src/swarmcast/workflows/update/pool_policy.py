"""The challenger of a pool, which replaces the global model for all series at once."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swarmcast.data import Series
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.parallel.series_map import map_series
from swarmcast.settings.config import get_worker_count
from swarmcast.settings.definitions import Settings
from swarmcast.settings.presets import build_presets
from swarmcast.training.groups import GroupMember
from swarmcast.training.pipeline import adapt_to_series, fit_group
from swarmcast.training.pool import build_pool_group
from swarmcast.training.searches import RunContext
from swarmcast.training.trained_group import TrainedGroup
from swarmcast.workflows.update.drift import Decision, DriftAssessment
from swarmcast.workflows.update.monitoring_data import MonitoringData
from swarmcast.workflows.update.promotion import MIN_GAIN, UpdateResult, get_participle, inherit_metadata

MAX_DEGRADED_FRACTION = 0.25  # Of a pool's series. A lower limit retunes for fewer series, and more often by chance.


class SeriesSuccessor(NamedTuple):
    """One series' model in a challenger pool, trained on all rows."""

    model: Forecaster
    mae_ratio: float | None
    """Holdout MAE of the challenger divided by the champion's. None if the series has no rows in the holdout."""


class PoolChallenger(NamedTuple):
    """A new global model, with the models and error messages of its series by id."""

    pool: TrainedGroup
    successors: dict[str, SeriesSuccessor]
    failures: dict[str, str]
    holdout_row_count: int

    @property
    def gain(self) -> float:
        """The relative reduction in MAE, as a geometric mean over the series."""
        ratios = [successor.mae_ratio for successor in self.successors.values() if successor.mae_ratio is not None]
        return 1 - float(np.exp(np.mean(np.log(ratios or [1]))))


@dataclass(frozen=True, eq=False)
class PoolPolicy:
    """Promotion for a pool. A series that is absent or has a sensor fault is not trained on, and keeps its model."""

    fleet: Fleet
    champion: Forecaster
    assessments: Mapping[str, DriftAssessment]
    settings: Settings

    @property
    def scored_count(self) -> int:
        """Number of series with enough new rows to assess."""
        return sum(assessment.recent_errors is not None for assessment in self.assessments.values())

    @property
    def degraded_count(self) -> int:
        """Number of series whose error has drifted or multiplied."""
        return sum(assessment.has_degraded for assessment in self.assessments.values())

    def choose_action(self) -> Decision:
        """Return the action that most scored series call for, or a retune if enough of them have degraded."""
        counts = Counter(assessment.action for assessment in self.assessments.values())
        if counts["retune"] > self.scored_count / 2 or self.degraded_count > MAX_DEGRADED_FRACTION * self.scored_count:
            return "retune"
        return "refit" if counts["retune"] + counts["refit"] > self.scored_count / 2 else "keep"

    def train_challengers(self, action: Decision, context: RunContext) -> Iterator[PoolChallenger]:
        """Yield one challenger, whose search starts from the champion's parameters."""
        assessments = {
            series_id: assessment
            for series_id, assessment in self.assessments.items()
            if not assessment.has_sensor_fault
        }
        settings = replace(self.settings, cluster=None)
        if action == "refit":  # A search with one trial per model evaluates only the champion's parameters.
            model_count = len(build_presets(settings.model, {}, True, "absolute", 0))
            settings = replace(settings, trials=model_count, time_limit=None, restarts=1)
        holdout_row_count = self._get_holdout_row_count()
        panel = {series_id: self._add_capacity_column(assessment.data) for series_id, assessment in assessments.items()}
        group = build_pool_group(panel, settings, holdout_row_count)
        pool = fit_group(group, context, self.champion.metadata.params)
        successors, failures = map_series(
            _build_series_successor,
            (pool, action),
            {series_id: (member, assessments[series_id]) for series_id, member in group.members.items()},
            jobs=get_worker_count(self.settings),
            cluster=self.settings.cluster,
            progress=context.progress,
            stage="Comparing the models",
        )
        yield PoolChallenger(pool, successors, failures, holdout_row_count)

    def describe_challenger(self, challenger: PoolChallenger, action: Decision) -> str:
        """Return a clause with the gain of `challenger`."""
        return (
            f"On a holdout of the last {challenger.holdout_row_count:,} rows, the {get_participle(action)} "
            f"challenger's MAE is {abs(challenger.gain):.1%} {'lower' if challenger.gain > 0 else 'higher'} than the "
            "champion's, as a geometric mean over the series"
        )

    def is_improvement(self, challenger: PoolChallenger, leader: PoolChallenger | None) -> bool:
        """Return whether the only challenger gains at least `MIN_GAIN` over the champion."""
        return challenger.gain >= MIN_GAIN

    def build_result(self, decision: Decision, winner: PoolChallenger | None, reasons: list[str]) -> UpdateResult:
        """Return the result of the fleet and of each series."""
        fleet = self.fleet
        new_models = {}
        if winner:
            new_models = {
                series_id: winner.pool.restore_shared_parts(successor.model)
                for series_id, successor in winner.successors.items()
            }
            template = winner.pool.build_template(new_models, self.champion.metadata.settings)
            fleet = replace(fleet, forecasters=fleet.forecasters | new_models, template=template)
        series_results = {
            series_id: UpdateResult(
                decision=decision if series_id in new_models else "keep",
                reasons=assessment.reasons,
                model=fleet[series_id],
                recent=assessment.recent_metrics,
            )
            for series_id, assessment in self.assessments.items()
        }
        summary = (
            f"{self.scored_count:,} of {len(self.fleet.forecasters):,} series could be assessed, "
            f"and the MAE of {self.degraded_count:,} has degraded."
        )
        return UpdateResult(
            decision=decision,
            reasons=[summary, *reasons],
            model=fleet,
            series=series_results,
            failures=winner.failures if winner else {},
        )

    def _get_holdout_row_count(self) -> int:
        recent_row_counts = [
            assessment.data.row_count - int(assessment.recent_errors.origins[0])
            for assessment in self.assessments.values()
            if assessment.recent_errors is not None
        ]
        row_count = int(np.median(recent_row_counts))
        if self.degraded_count:  # The challenger must be trained on most rows since the change, to learn it.
            row_count //= 2
        return max(row_count, 2 * self.champion.feature_spec.max_lead + 1)

    def _add_capacity_column(self, data: MonitoringData) -> Series:
        """Return the series with the capacity that it was fitted with, so that the new data need no such column."""
        if not isinstance(self.settings.capacity, str):
            return data.series
        capacities = np.full(len(data.series), data.settings.capacity)
        return replace(data.series, columns=data.series.columns | {self.settings.capacity: capacities})


def _build_series_successor(
    shared: tuple[TrainedGroup, Decision], item: tuple[GroupMember, DriftAssessment]
) -> SeriesSuccessor:
    pool, action = shared
    member, assessment = item
    trained_series = adapt_to_series(pool, member)
    challenger_errors = None
    mae_ratio = None
    if assessment.recent_errors is not None:
        champion_errors = assessment.recent_errors.select_since(trained_series.task.split_row - 1)
        if len(champion_errors.origins):
            # The new pool may have assigned other neighbours to the series.
            data = assessment.data.replace_series(trained_series.task.measurements.series)
            challenger_errors = data.compute_errors(trained_series.backtest_forecaster, champion_errors.origins)
            mae_ratio = challenger_errors.mae / champion_errors.mae
    reference_errors = challenger_errors if assessment.has_degraded else None
    metadata = inherit_metadata(assessment.data, trained_series.forecaster, action, reference_errors)
    metadata = replace(metadata, params=pool.selection.params)
    return SeriesSuccessor(pool.strip_shared_parts(replace(trained_series.forecaster, metadata=metadata)), mae_ratio)
