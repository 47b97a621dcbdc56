"""Forecasts with their input checks and fallbacks: the computation of both `predict` and the back-test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcast.data import Series
from swarmcast.features.history import History
from swarmcast.forecasting.input_validation.fallbacks import (
    FallbackAction,
    InputIssue,
    apply_fallbacks,
    compute_actions,
)
from swarmcast.forecasting.input_validation.input_check import InputCheck
from swarmcast.forecasting.input_validation.padding import detect_padding_at_origins, repair_padding
from swarmcast.forecasting.input_validation.weather_check import find_weather_issues
from swarmcast.forecasting.input_validation.weather_history import find_weather_history_issues
from swarmcast.forecasting.input_validation.windows import find_last_true_rows
from swarmcast.forecasting.model import CheckedForecast, ForecastModel


class ValidatedForecast(NamedTuple):
    """Forecasts after the self-check and the fallbacks."""

    values: np.ndarray
    """Shape (n_origins, n_leads, 1 + n_quantiles). A row with the action `SET_MISSING` keeps the model's values."""
    issues: list[InputIssue]
    """Their masks broadcast to (n_origins, n_leads). Their messages are exact only if there is one origin."""


def forecast_with_fallbacks(
    model: ForecastModel, series: Series, origins: np.ndarray, lead_mask: np.ndarray | None = None, jobs: int = 1
) -> ValidatedForecast:
    """Forecast from the sorted `origins` of `series`, check the inputs at each, and apply the fallbacks.

    `lead_mask`, shape (n_origins, n_leads), selects the leads that are issued. By default, all are.
    """
    check = build_input_check(model, series, origins, lead_mask)
    history = model.build_history(series, check.model_inputs)
    forecast = _forecast_from_origins(model, history, check, jobs)
    if model.feature_spec.max_lead and not model.feature_spec.weather:
        return _fill_from_last_measurement(model, history, check, forecast, jobs)
    return forecast


def build_input_check(
    model: ForecastModel, series: Series, origins: np.ndarray, lead_mask: np.ndarray | None = None
) -> InputCheck:
    """Return the check of `series` at `origins`, against the limits of `model`."""
    leads = model.predictor.spec.leads
    return InputCheck(
        spec=model.feature_spec,
        cleaner=model.cleaner,
        stats=model.stats,
        capacity=model.bounds.capacity,
        is_self_checked=model.short_history_weight is not None,
        lookback_rows=model.lookback_rows,
        series=series,
        inputs=model.cleaner.clean_inputs(series),
        excluded_mask=model.mask_excluded_rows(series),
        origins=origins,
        leads=leads,
        lead_mask=np.ones((len(origins), len(leads)), bool) if lead_mask is None else lead_mask,
    )


def _forecast_from_origins(model: ForecastModel, history: History, check: InputCheck, jobs: int) -> ValidatedForecast:
    forecast = model.forecast(
        check.series, history, check.origins, jobs, detect_invalid_origins=check.detect_invalid_origins
    )
    issues = list(_find_pair_weather_issues(history, check))
    if model.feature_spec.max_lead:
        padding_masks = _detect_padded_covariates(model, check)
        _forecast_with_repaired_padding(model, check, padding_masks, forecast)
        padding_issues = [
            InputIssue(
                f"{name} looks padded, so its values from the previous cycle were used",
                FallbackAction.WIDEN_STRONGLY if check.is_self_checked else FallbackAction.WIDEN_TO_NAIVE,
                is_padded[:, check.leads - 1],
            )
            for name, is_padded in padding_masks.items()
        ]
        issues = [
            *padding_issues,
            *check.find_issues(padding_masks),
            *issues,
            *find_weather_history_issues(history, check),
        ]
    if first_alert := next(filter(None, forecast.alerts), None):
        has_alert = np.array([alert is not None for alert in forecast.alerts])
        issues.append(InputIssue(first_alert.message, FallbackAction.WARN_ONLY, has_alert[:, None]))
    _apply_actions(model, history, check, compute_actions(issues, check.lead_mask.shape), forecast.values)
    return ValidatedForecast(forecast.values, issues)


def _find_pair_weather_issues(history: History, check: InputCheck) -> Iterator[InputIssue]:
    """Yield the weather's issues at the issued leads that it covers. At any other lead, `predict` raises an error."""
    if history.weather is None:
        return
    origins, rows = np.broadcast_arrays(check.origins[:, None], check.origins[:, None] + check.leads)
    is_checked = check.lead_mask & (history.weather.find_entries(rows, origins) >= 0)
    if not is_checked.any():
        return
    issues = find_weather_issues(history, rows[is_checked], origins[is_checked], is_self_checked=check.is_self_checked)
    for message, action, pair_mask in issues:
        mask = np.zeros(is_checked.shape, bool)
        mask[is_checked] = pair_mask
        # At horizon 0 there is no history for a naive forecast.
        is_blank = action == FallbackAction.USE_NAIVE and not history.spec.max_lead
        yield InputIssue(message, FallbackAction.SET_MISSING if is_blank else action, mask)


def _detect_padded_covariates(model: ForecastModel, check: InputCheck) -> dict[str, np.ndarray]:
    """Return a mask, shape (n_origins, max_lead), of the rows after each origin for each padded future covariate."""
    masks = {}
    for name in model.known_columns:
        if name in model.layout.categories:
            continue
        values = check.series.columns[check.series.resolve_name(name)]
        future_rows = check.origins[:, None] + np.arange(1, model.feature_spec.max_lead + 1)
        is_padded = detect_padding_at_origins(
            values,
            np.where(future_rows <= check.last_rows[:, None], values[future_rows], np.nan),
            check.origins,
            cycle=model.feature_spec.cycle,
            max_zero_run_length=model.stats.ranges[name].max_zero_run_length if name in model.stats.ranges else 0,
            lookback_rows=check.lookback_rows,
        )
        if is_padded.any():
            masks[name] = is_padded
    return masks


def _forecast_with_repaired_padding(
    model: ForecastModel, check: InputCheck, padding_masks: dict[str, np.ndarray], forecast: CheckedForecast
) -> None:
    """Overwrite `forecast` at each origin with padding, whose repaired covariates no other origin shares."""
    spec = model.feature_spec
    for index in np.flatnonzero(np.any([mask.any(axis=1) for mask in padding_masks.values()], axis=0)):
        origin = int(check.origins[index])
        start = max(origin + 1 - check.lookback_rows, 0)
        stop = origin + 1 + spec.max_lead
        window = check.series.slice_rows(start, stop)
        inputs = {name: values[start:stop] for name, values in check.model_inputs.items()}
        for name, mask in padding_masks.items():
            inputs[name] = repair_padding(inputs[name], np.pad(mask[index], (origin + 1 - start, 0)), spec.cycle)
        window_origins = np.array([origin - start])
        forecast.values[index] = model.forecast(
            window,
            model.build_history(window, inputs),
            window_origins,
            detect_invalid_origins=build_input_check(model, window, window_origins).detect_invalid_origins,
        ).values[0]


def _apply_actions(
    model: ForecastModel, history: History, check: InputCheck, actions: np.ndarray, values: np.ndarray
) -> None:
    """Apply `actions`, shape (n_origins, n_leads), to `values` in place, and clip the changed rows to the bounds."""
    is_changed = check.lead_mask & (actions > FallbackAction.WARN_ONLY) & (actions < FallbackAction.SET_MISSING)
    if not is_changed.any():
        return
    quantiles = model.intervals.quantiles
    indices = np.flatnonzero(is_changed.any(axis=1))
    origins = check.origins[indices]
    is_changed = is_changed[indices]
    actions = actions[indices]
    changed_values = values[indices]
    naive_points = changed_values[..., 0].copy()
    naive_offsets = np.tile(
        history.spec.standardizer.std * np.sign([0, *np.subtract(quantiles, 0.5)]), (len(indices), 1)
    )
    if history.spec.max_lead:
        needs_naive = np.isin(actions, (FallbackAction.WIDEN_TO_NAIVE, FallbackAction.USE_NAIVE)).any(axis=1)
        for position in np.flatnonzero(needs_naive):
            naive_points[position], naive_offsets[position] = check.predict_naive(indices[position], quantiles)
    positions, lead_indices = np.nonzero(is_changed)
    fallback_values = apply_fallbacks(
        changed_values[is_changed],
        actions[is_changed],
        quantiles=quantiles,
        naive_points=naive_points[is_changed],
        naive_offsets=naive_offsets[positions],
        history=history,
        rows=origins[positions] + check.leads[lead_indices],
        origins=origins[positions],
    )
    lower, upper = model.bounds.compute_limits(history, origins, check.leads)
    values[indices[positions], lead_indices] = fallback_values.clip(lower[is_changed, None], upper[is_changed, None])


def _fill_from_last_measurement(
    model: ForecastModel, history: History, check: InputCheck, forecast: ValidatedForecast, jobs: int
) -> ValidatedForecast:
    """At unmeasured origins, use the forecast from the last measurement for the rows it covers, if it has no issue."""
    leads = check.leads
    measured_rows = find_last_true_rows(~np.isnan(check.measured_target), check.origins)
    delays = check.origins - measured_rows
    indices = np.flatnonzero((delays > 0) & (delays < len(leads)) & (measured_rows >= 0))
    if not len(indices):
        return forecast
    previous_origins, previous_indices = np.unique(measured_rows[indices], return_inverse=True)
    previous = _forecast_from_origins(model, history, check.replace_origins(previous_origins), jobs)
    has_issue = np.zeros((len(previous_origins), len(leads)), bool)
    for issue in previous.issues:
        has_issue |= issue.row_mask
    shifted_lead_indices = np.arange(len(leads)) + delays[indices, None]
    is_covered = check.lead_mask[indices] & (shifted_lead_indices < len(leads))
    sources = (previous_indices[:, None], shifted_lead_indices.clip(max=len(leads) - 1))
    is_covered &= ~(has_issue[sources] & is_covered).any(axis=1, keepdims=True)
    is_filled = np.zeros(check.lead_mask.shape, bool)
    is_filled[indices] = is_covered
    forecast.values[is_filled] = previous.values[sources][is_covered]
    issues = [issue._replace(row_mask=issue.row_mask & ~is_filled) for issue in forecast.issues]
    fill_issue = InputIssue(check.format_outage_message(indices[0]), FallbackAction.WARN_ONLY, is_filled)
    return ValidatedForecast(forecast.values, [fill_issue, *issues])
