"""Assessment of one forecaster on new data: whether its error has drifted, and whether its age calls for training."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from swarmcast.data import Source
from swarmcast.evaluation.reference import OriginErrors
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.report.page import format_number
from swarmcast.training.train_window import parse_positive_steps
from swarmcast.workflows.update.input_faults import mask_faults
from swarmcast.workflows.update.monitoring_data import MonitoringData, UpdateOptions, read_monitoring_data

REFIT_PERIOD_COUNT = 4  # Fewer periods keep a model more recent, at the cost of more training.
RETUNE_PERIOD_COUNT = 13  # Likewise, for the much slower search.
MIN_ORIGIN_COUNT = 3  # Fewer origins give an earlier, but noisier, assessment.
MAX_MAE_MULTIPLE = 2  # Of the reference MAE. A lower limit triggers a retune after more storms.

type Decision = Literal["keep", "refit", "retune"]


@dataclass(frozen=True, kw_only=True, eq=False)
class DriftAssessment:
    """The champion's performance on new data, and the action that it calls for."""

    data: MonitoringData
    reasons: list[str]
    action: Decision = "keep"
    recent_errors: OriginErrors | None = None
    """None if the data are insufficient to assess the model."""
    recent_metrics: dict[str, Any] | None = None
    has_drifted: bool = False
    """Whether the MAE relative to the naive forecast's exceeds the drift threshold."""
    has_degraded: bool = False
    """Whether the model has drifted, or its MAE exceeds `MAX_MAE_MULTIPLE` times the reference."""
    has_sensor_fault: bool = False
    """Whether a sensor or an input has failed, so that no model may be trained on the data."""


def assess_drift(model: Forecaster, source: Source, options: UpdateOptions) -> DriftAssessment:
    """Read `source`, and score `model` on the last period of the rows after its training range."""
    data = read_monitoring_data(model, source, options)
    masked_series, ongoing_fault = mask_faults(data)
    if fault := _describe_frozen_target(data) or ongoing_fault:
        reason = f"The model cannot be assessed, as {fault}. If the change is real, fit a new model."
        return DriftAssessment(data=data, reasons=[reason], has_sensor_fault=True)
    data = data.replace_series(masked_series)
    if model.metadata.backtest_reference is None:
        return DriftAssessment(data=data, reasons=["The series had no test period, so it has no reference MAE."])

    max_lead = model.feature_spec.max_lead
    origin_spacing = data.reference.origin_spacing
    period_steps = _parse_steps(data, options.period, "`period`") or data.reference.period
    scheduled_action = _get_scheduled_action(data)
    _parse_steps(data, data.settings.train_window, "`train_window`")  # Rejected even if no challenger is due.
    required_origin_count = max(MIN_ORIGIN_COUNT, (period_steps - max_lead) // 2 // origin_spacing)
    window_steps = max(period_steps, max_lead + required_origin_count * origin_spacing)
    recent_origins = data.origins[data.origins >= data.row_count - window_steps - 1]
    if len(recent_origins) < required_origin_count:
        reason = (
            f"Too few new rows to assess the model. It was trained up to {model.metadata.training_range.end}, and the "
            f"last period has {len(recent_origins):,} later forecast origins; {required_origin_count:,} are required."
        )
        return DriftAssessment(data=data, reasons=[reason])
    return _assess_recent_errors(data, recent_origins, period_steps, scheduled_action)


def _assess_recent_errors(
    data: MonitoringData, origins: np.ndarray, period_steps: int, scheduled_action: Decision
) -> DriftAssessment:
    reference = data.reference
    errors = data.compute_errors(data.champion, origins)
    drift_threshold = reference.compute_ratio_limit(period_steps)
    has_drifted = errors.ratio > drift_threshold
    # New dynamics can raise the naive forecast's error as much as the model's. So can a storm, but then no challenger
    # wins.
    has_high_mae = errors.mae > MAX_MAE_MULTIPLE * reference.mae
    has_degraded = has_drifted or has_high_mae
    metrics = {
        "from": data.series.clock.format_iso(origins[:1])[0],
        "forecasts": len(origins),
        "mae": errors.mae,
        "naive_mae": float(errors.naive.mean()),
        "ratio": errors.ratio,
        "launch_ratio": reference.ratio,
        "limit": drift_threshold,
    }
    reasons = [
        f"Since {metrics['from']}, the model's MAE is {format_number(errors.mae)}, or {errors.ratio:.2f} times the "
        f"naive forecast's. The reference ratio is {reference.ratio:.2f} and the drift threshold is "
        f"{drift_threshold:.2f}: "
        f"{'the model has drifted' if has_drifted else 'no drift'}."
    ]
    if has_high_mae and not has_drifted:
        reasons.append(f"However, the MAE is {errors.mae / reference.mae:.1f} times the reference MAE.")
    if not has_degraded and scheduled_action != "keep":
        reasons.append(f"The model is due for a {scheduled_action} because of its age.")
    return DriftAssessment(
        data=data,
        reasons=reasons,
        action="retune" if has_degraded else scheduled_action,
        recent_errors=errors,
        recent_metrics=metrics,
        has_drifted=has_drifted,
        has_degraded=has_degraded,
    )


def _describe_frozen_target(data: MonitoringData) -> str | None:
    """Return a warning if the target is frozen. A model must not be retrained to forecast a stuck sensor."""
    if data.champion.feature_spec.kind == "same-time":
        return None
    input_check = data.champion.check_inputs(data.series)
    return input_check.find_issues()[0].message if input_check.count_frozen_rows() else None


def _get_scheduled_action(data: MonitoringData) -> Decision:
    """Return the action that the champion's age calls for.

    A model with few rows of the current regime is due sooner: for a retune once they double, and for a refit once they
    grow by half.
    """
    metadata = data.champion.metadata
    period_steps = data.reference.period
    # A refit leaves the tuning range unchanged, so it does not postpone a retune.
    tuning_stop_row = data.get_stop_row(metadata.tuning_range)
    tuning_row_count = tuning_stop_row - data.get_start_row(metadata.tuning_range)
    training_stop_row = data.get_stop_row(metadata.training_range)
    training_row_count = training_stop_row - data.get_start_row(metadata.training_range)
    default_retune_age = min(RETUNE_PERIOD_COUNT * period_steps, tuning_row_count)
    default_refit_age = min(REFIT_PERIOD_COUNT * period_steps, training_row_count // 2)
    retune_age = _parse_steps(data, data.settings.retune_every, "`retune_every`") or default_retune_age
    refit_age = _parse_steps(data, data.settings.refit_every, "`refit_every`") or default_refit_age
    if data.row_count - tuning_stop_row >= retune_age:
        return "retune"
    return "refit" if data.row_count - training_stop_row >= refit_age else "keep"


def _parse_steps(data: MonitoringData, duration: int | str | None, option: str) -> int | None:
    return None if duration is None else parse_positive_steps(data.series.clock, duration, option)
