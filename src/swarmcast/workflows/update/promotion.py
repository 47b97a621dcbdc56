"""The champion/challenger sequence of `update`, which a single series and a pool share."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from swarmcast.errors import InputError
from swarmcast.evaluation.reference import OriginErrors
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.metadata import ModelMetadata
from swarmcast.settings.config import replace_custom_optimizer
from swarmcast.storage.schema import get_stored_fields
from swarmcast.training.searches import RunContext
from swarmcast.workflows.update.drift import Decision
from swarmcast.workflows.update.monitoring_data import MonitoringData

# A gain is the relative reduction in MAE on the holdout.
MIN_GAIN = 0.02  # A lower minimum replaces more models because of noise.


@dataclass(frozen=True, kw_only=True)
class UpdateResult:
    """The result of `update`.

    Attributes
    ----------
    decision : {"keep", "refit", "retune"}
        What was done. It is "keep" if no challenger was due or none won. For a fleet of separate models, it is the
        strongest of the series' decisions.
    reasons : list of str
        Sentences that explain the decision.
    model : Forecaster or Fleet
        The model to use from now on.
    recent : dict or None
        The champion's scores over the last period: its first origin (`from`), the number of `forecasts`, `mae` and
        `naive_mae` in the target's units, their `ratio`, the reference `launch_ratio`, and the drift threshold `limit`.
        None for a fleet, and if the data were insufficient.
    previous : pathlib.Path or None
        The backup of the model file, if that was replaced.
    series : dict of str to UpdateResult
        For a fleet, the result of each series by id.
    failures : dict of str to str
        For a fleet, the error message of each series that could not be updated, by id.
    """

    decision: Decision
    reasons: list[str]
    model: Forecaster | Fleet = field(repr=False)
    recent: dict[str, Any] | None = None
    previous: Path | None = None
    series: dict[str, UpdateResult] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON-serializable values.

        Returns
        -------
        dict
            The attributes other than `model`, without those that are empty or None.
        """
        attributes = {
            "decision": self.decision,
            "reasons": self.reasons,
            "recent": self.recent,
            "previous": self.previous and str(self.previous),
            "series": {series_id: result.to_json() for series_id, result in self.series.items()},
            "failures": self.failures,
        }
        return {name: value for name, value in attributes.items() if value}


class PromotionPolicy[Challenger](Protocol):
    """The steps and thresholds in which a single series and a pool differ."""

    @property
    def champion(self) -> Forecaster:
        """The model in use or, for a pool, its template."""

    def choose_action(self) -> Decision:
        """Return the action that the drift assessments call for."""

    def train_challengers(self, action: Decision, context: RunContext) -> Iterator[Challenger | str]:
        """Yield each challenger, scored on the holdout, or a message if that one cannot be trained."""

    def describe_challenger(self, challenger: Challenger, action: Decision) -> str:
        """Return a clause that compares the MAE of `challenger` with the champion's."""

    def is_improvement(self, challenger: Challenger, leader: Challenger | None) -> bool:
        """Return whether `challenger` clearly beats `leader`, or the champion if that is None."""

    def build_result(self, decision: Decision, winner: Challenger | None, reasons: list[str]) -> UpdateResult:
        """Return the result, with `winner` trained on all rows as its model, or the champion if there is none."""


def run_promotion[Challenger](policy: PromotionPolicy[Challenger], context: RunContext) -> UpdateResult:
    """Train the challengers that `policy` calls for, and promote the best one if it clearly beats the champion."""
    action = policy.choose_action()
    if action == "keep":
        return policy.build_result("keep", None, [])
    reasons: list[str] = []
    if action == "retune":
        _, optimizer_notes = replace_custom_optimizer(policy.champion.metadata.settings)
        reasons += optimizer_notes
    leader = None
    try:
        for challenger in policy.train_challengers(action, context):
            if isinstance(challenger, str):
                reasons.append(challenger)
                continue
            if policy.is_improvement(challenger, leader):
                verdict = "it wins" if leader is None else "it also beats the previous challenger"
                leader = challenger
            else:
                verdict = "no clear gain" if leader is None else "no clear gain over the winning challenger"
            reasons.append(f"{policy.describe_challenger(challenger, action)}: {verdict}.")
    except InputError as error:
        reasons.append(f"No challenger can be trained on these data. {error}")
    return policy.build_result("keep" if leader is None else action, leader, reasons)


def inherit_metadata(
    data: MonitoringData, model: Forecaster, action: Decision, reference_errors: OriginErrors | None
) -> ModelMetadata:
    """Return the champion's metadata with the training range of its successor `model`.

    After a regime change the back-test's error is no longer a valid reference, and `reference_errors` replace it.
    """
    training_range = model.metadata.training_range
    metadata = replace(data.champion.metadata, training_range=training_range)
    if action == "retune":
        metadata = replace(metadata, tuning_range=training_range)
    if reference_errors is not None:
        reference = replace(data.reference, mae=reference_errors.mae, ratio=reference_errors.ratio)
        metadata = replace(metadata, backtest_reference=get_stored_fields(reference))
    return metadata


def get_participle(action: Decision) -> str:
    """Return the past participle of `action`, for messages."""
    return "retuned" if action == "retune" else "refitted"
