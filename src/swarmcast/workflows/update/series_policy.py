"""The challengers of a single series, and the margins by which they must win."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from swarmcast.errors import InputError
from swarmcast.evaluation.reference import OriginErrors
from swarmcast.evaluation.significance import SIGNIFICANCE_LEVEL, run_diebold_mariano_test
from swarmcast.features.holiday_effects import store_holiday_dates
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.report.page import format_number
from swarmcast.training.searches import RunContext
from swarmcast.training.selection import Selection, select_model
from swarmcast.training.task import ForecastTask, build_task
from swarmcast.training.train import train_forecasters
from swarmcast.training.train_window import apply_train_window, get_window_start
from swarmcast.workflows.update.drift import MIN_ORIGIN_COUNT, Decision, DriftAssessment
from swarmcast.workflows.update.promotion import MIN_GAIN, UpdateResult, get_participle, inherit_metadata

SHORT_HISTORY_FRACTION = 0.5  # A challenger with a smaller fraction of the rows discards history, and must gain more.
MIN_SHORT_HISTORY_GAIN = 0.1
DECISIVE_GAIN = 0.3  # After drift this needs no significance test. A lower value adapts sooner, and risks chance wins.


@dataclass(frozen=True, kw_only=True, eq=False)
class SeriesChallenger:
    """A challenger for one series, trained from `start_row` up to the holdout."""

    task: ForecastTask
    selection: Selection
    start_row: int
    training_row_count: int
    errors: OriginErrors


class SeriesPolicy:
    """Promotion for one series. Challengers differ in their first training row, and most gains must be significant."""

    def __init__(self, assessment: DriftAssessment) -> None:
        self.assessment = assessment
        self.data = assessment.data
        self.champion = assessment.data.champion
        self.change_row: int | None = None  # The row at which the error rose, if the model has degraded.
        self._holdout_errors = assessment.recent_errors
        if assessment.recent_errors is not None and assessment.has_degraded:
            self.change_row, self._holdout_errors = self._split_after_change(assessment.recent_errors)

    @property
    def holdout_errors(self) -> OriginErrors:
        """The champion's errors at the origins on which the challengers are scored."""
        assert self._holdout_errors is not None
        return self._holdout_errors

    @cached_property
    def holdout_start_row(self) -> int:
        """The first row that no challenger is trained on."""
        return self.data.get_row_after_origin(int(self.holdout_errors.origins[0]))

    def choose_action(self) -> Decision:
        """Return the action of the series' assessment."""
        return self.assessment.action

    def train_challengers(self, action: Decision, context: RunContext) -> Iterator[SeriesChallenger | str]:
        """Yield challengers trained on all rows, on the champion's regime, and on the rows since the error rose."""
        task = build_task(self.data.series, self.data.settings, self.holdout_start_row)
        first_labeled_row = int(np.argmax(~np.isnan(task.training_data.labels)))
        regime_start_row = self.data.get_start_row(self.champion.metadata.training_range)
        start_rows = {
            get_window_start(task, task.split_row, row if row > first_labeled_row else 0)
            for row in (0, regime_start_row, self.change_row or 0)
        }
        for start_row in sorted(row for row in start_rows if row < task.split_row):
            try:
                yield self._train_challenger(task, start_row, action, context)
            except InputError as error:
                yield f"No challenger can be trained from {self._format_row(start_row)}. {error}"

    def describe_challenger(self, challenger: SeriesChallenger, action: Decision) -> str:
        """Return a clause with the holdout MAE of `challenger` and of the champion."""
        return (
            f"On the holdout from {self._format_row(self.holdout_start_row)}, the champion's MAE is "
            f"{format_number(self.holdout_errors.mae)}, and that of a challenger {get_participle(action)} on the "
            f"rows from {self._format_row(challenger.start_row)} is {format_number(challenger.errors.mae)}"
        )

    def is_improvement(self, challenger: SeriesChallenger, leader: SeriesChallenger | None) -> bool:
        """Return whether the gain suffices, given its significance, the drift and the challenger's training rows."""
        leader_errors = leader.errors if leader else self.holdout_errors
        leader_row_count = leader.training_row_count if leader else self.champion.metadata.training_range.row_count
        gain = 1 - challenger.errors.mae / leader_errors.mae
        overlap = max(1, math.ceil(self.champion.feature_spec.max_lead / self.data.reference.origin_spacing))
        test_result = run_diebold_mariano_test(challenger.errors.model, leader_errors.model, overlap)
        is_significant = test_result is not None and test_result.p_value < SIGNIFICANCE_LEVEL
        has_drifted = self.assessment.has_drifted
        if challenger.training_row_count >= SHORT_HISTORY_FRACTION * leader_row_count:
            return gain >= MIN_GAIN and (is_significant or has_drifted)
        is_decisive = has_drifted and gain >= DECISIVE_GAIN and challenger.errors.ratio < 1
        return is_decisive or (gain >= MIN_SHORT_HISTORY_GAIN and is_significant)

    def build_result(self, decision: Decision, winner: SeriesChallenger | None, reasons: list[str]) -> UpdateResult:
        """Return the result, with `winner` refitted up to the last row."""
        return UpdateResult(
            decision=decision,
            reasons=[*self.assessment.reasons, *reasons],
            model=self._refit_winner(winner, decision) if winner else self.champion,
            recent=self.assessment.recent_metrics,
        )

    def _split_after_change(self, recent_errors: OriginErrors) -> tuple[int, OriginErrors]:
        """Return the change point, and a holdout that leaves most rows since then for the challengers to learn from."""
        reference = self.data.reference
        errors = self.data.compute_errors(self.champion, self.data.origins)
        # The threshold is the geometric mean of the reference error and the recent error.
        if self.assessment.has_drifted:
            threshold = np.sqrt(reference.ratio * recent_errors.ratio) * errors.naive
        else:
            threshold = np.sqrt(reference.mae * recent_errors.mae)
        change_row = errors.find_change_point(threshold)
        changed_origin_count = len(errors.select_since(change_row).origins)
        holdout_origin_count = max(MIN_ORIGIN_COUNT, len(recent_errors.origins) // 4, changed_origin_count // 3)
        return change_row, recent_errors.select_since(recent_errors.origins[-holdout_origin_count:][0])

    def _train_challenger(
        self, task: ForecastTask, start_row: int, action: Decision, context: RunContext
    ) -> SeriesChallenger:
        task = apply_train_window(task, start_row)
        if action == "retune":
            selection = select_model([task], context, self.champion.metadata.params)
        else:
            context.report_stage("Refitting")
            selection = self._get_champion_selection(task)
        (model,) = train_forecasters(task, selection, [task.training_data], start_row)
        return SeriesChallenger(
            task=task,
            selection=selection,
            start_row=start_row,
            training_row_count=model.metadata.training_range.row_count,
            errors=self.data.compute_errors(model, self.holdout_errors.origins),
        )

    def _get_champion_selection(self, task: ForecastTask) -> Selection:
        """Return the champion's features, parameters and intervals, with its holiday dates extended to the new rows."""
        champion = self.champion
        predictor = champion.predictor
        local_seconds = task.training_data.clock.get_local_seconds(np.arange(self.data.row_count))
        covariates = store_holiday_dates(champion.feature_spec.covariates, local_seconds)
        spec = replace(predictor.spec, features=replace(champion.feature_spec, covariates=covariates))
        return Selection(
            spec=spec,
            members=predictor.members,
            interval_model=champion.intervals,
            day_profiles=predictor.day_profiles,
            bias_fraction=champion.bias_fraction,
            short_history_weight=champion.short_history_weight or 0.0,
        )

    def _refit_winner(self, winner: SeriesChallenger, action: Decision) -> Forecaster:
        dataset = winner.task.measurements.build_dataset(self.data.row_count)
        (model,) = train_forecasters(winner.task, winner.selection, [dataset], winner.start_row)
        has_changed = self.change_row is not None
        metadata = inherit_metadata(self.data, model, action, winner.errors if has_changed else None)
        if action == "retune":
            metadata = replace(metadata, params=winner.selection.params)
        if self.change_row is not None:
            metadata = replace(metadata, change_point=self._format_row(winner.start_row or self.change_row))
        return replace(model, metadata=metadata)

    def _format_row(self, row: int) -> str:
        return self.data.series.clock.format_iso([row])[0]
