"""The text summary of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.clock import describe_duration
from swarmcast.evaluation.bias import find_material_biases
from swarmcast.evaluation.significance import SIGNIFICANCE_LEVEL
from swarmcast.features.calendar import DAY
from swarmcast.report.page import format_number
from swarmcast.report.wording import (
    BASELINE_LABELS,
    describe_biases,
    describe_coverage,
    format_grid_rates,
    format_skill,
)
from swarmcast.space import Params
from swarmcast.training.series_result import SeriesResult

# These limits keep the summary readable.
MAX_LISTED_NAMES = 8
MAX_DETAILED_COLUMNS = 3
# Display names of the ensemble member that is stored as "baseline", by the `baseline` setting.
BASELINE_MEMBER_LABELS = frozendict(
    learnt="linear regression on the target's history",
    origin="last value",
    level="training mean",
    arima="ARIMA",
    weather="weather response curve",
    direction="circular regression",
)


def summarize_run(run: SeriesResult) -> list[str]:
    """Return the scores, warnings, diagnoses, model and data cleaning of `run` as sentences."""
    return [
        *describe_scores(run),
        *describe_forecast_warnings(run),
        *(f"Check: {diagnosis.finding} {diagnosis.remedy}" for diagnosis in run.diagnoses),
        *describe_model(run),
        *describe_data(run),
    ]


def describe_scores(run: SeriesResult) -> list[str]:
    """Describe the test error, the skill, the coverage, any material bias and the assumptions behind them."""
    metrics = run.metrics
    settings = run.settings
    scores = metrics["test"]
    if run.backtest_result.leads.any():
        lead_range = format_lead_range(run.backtest_result.clock, *run.backtest_result.lead_range.tolist())
        subject = f"Forecasts of {settings.target!r}, {lead_range} ahead,"
    else:
        subject = f"Predictions of {settings.target!r}"
    wape_text = "" if scores["wape"] is None else f" (WAPE {scores['wape']:.1f}%)"
    sentences = [
        f"{subject} have an MAE of {format_number(scores['mae'])} in the column's own units{wape_text}, "
        f"in a back-test on {_format_test_period(run)}.",
        _describe_skill(run),
        *describe_coverage(scores),
        *_describe_bias(run),
        *_describe_future_covariates(run),
    ]
    if static_scores := metrics.get("test_without_updating"):
        periods = {"refitted": settings.refit_every, "retuned": settings.retune_every}
        updates = " and ".join(f"{verb} every {_format_period(period)}" for verb, period in periods.items() if period)
        sentences.append(f"The model was {updates}. Without that, the MAE is {format_number(static_scores['mae'])}.")
    if running_scores := metrics.get("test_without_stops"):
        sentences.append(f"Excluding stops in good wind, the MAE is {format_number(running_scores['mae'])}.")
    if grid_scores := metrics.get("grid"):
        nights_text = ", excluding nights" if grid_scores["night_points_left_out"] else ""
        sentences.append(f"In the style of GB/T 40607, over all leads{nights_text}: {format_grid_rates(grid_scores)}.")
        if grid_scores["fourth_hour"] and grid_scores["lead_hours"] != [4, 4]:
            sentences.append(f"At a lead of 4 h: {format_grid_rates(grid_scores['fourth_hour'])}.")
    return sentences


def describe_forecast_warnings(run: SeriesResult) -> list[str]:
    """Return a sentence for each distinct warning in the next forecast."""
    warnings = [] if run.forecast is None else run.forecast.get("warning", [])
    return [
        f"The next forecast is flagged: {text}" for text in dict.fromkeys(warnings) if isinstance(text, str) and text
    ]


def describe_model(run: SeriesResult) -> list[str]:
    """Describe the model or the ensemble, and the number of trials."""
    metrics = run.metrics
    labels = {"baseline": BASELINE_MEMBER_LABELS.get(metrics["baseline"], "baseline")}
    members = [(labels.get(name, name), weight) for name, weight in metrics["blend"].items()]
    members.sort(key=lambda member: -member[1])
    if len(members) > 1:
        model_text = "an ensemble of " + ", ".join(f"{weight:.0%} {label}" for label, weight in members)
    else:
        model_text = members[0][0]
        if metrics["model"] != "auto" and metrics["params"]:
            model_text += f" with {format_parameters(metrics['params'])}"
    sentences = [f"Model: {model_text}."]
    if (trial_count := sum(metrics["trials"].values())) > 1:
        state_counts = ", ".join(f"{count:,} {state}" for state, count in metrics["trials"].items())
        states_text = f" ({state_counts})" if len(metrics["trials"]) > 1 else ""
        sentences[0] += f" Tuning trials: {trial_count:,}{states_text}."
    if metrics["approximate"]:
        sentences.append("The kernel model is a low-rank approximation, and the scores are those of the approximation.")
    return sentences


def describe_data(run: SeriesResult) -> list[str]:
    """Describe all rows and values that were dropped, flagged or filled, and the unused columns."""
    counts = run.metrics["data"]
    sentences = run.task.measurements.series.read_log.format_messages()
    cleaned_columns = [name for name, kind_counts in counts["cleaning"].items() if any(kind_counts.values())]
    for name in cleaned_columns[:MAX_DETAILED_COLUMNS]:
        items = [f"{count:,} {_format_cleaning(kind)}" for kind, count in counts["cleaning"][name].items() if count]
        sentences.append(f"Values of {name!r}: {', '.join(items)}.")
    if other_columns := cleaned_columns[MAX_DETAILED_COLUMNS:]:
        names = _format_names(other_columns)
        sentences.append(f"Values were also flagged or filled in {names}: metrics.json has the counts.")
    if counts["stops"]:
        sentences.append(f"Stops in good wind, excluded from training: {counts['stops']:,} rows.")
    if counts["excluded"]:
        sentences.append(
            f"Excluded from training and scoring by {run.settings.exclude!r}: {counts['excluded']:,} rows."
        )
    if counts["unused_columns"]:
        sentences.append(f"Not used, since not named in `known` or `past`: {_format_names(counts['unused_columns'])}.")
    return sentences


def format_parameters(params: Params) -> str:
    """Format hyperparameters as a list of names and rounded values."""
    return ", ".join(
        f"{name} {format_number(value) if isinstance(value, float) else value}" for name, value in params.items()
    )


def format_baseline(run: SeriesResult, name: str) -> str:
    """Return the display name of the naive forecast `name`. A seasonal one is named after its period."""
    cycle = run.task.spec.features.cycle
    if name != "seasonal_naive" or not cycle or not run.backtest_result.clock.has_timestamps:
        return BASELINE_LABELS[name]
    if not cycle.daily:
        return "yearly seasonal naive"
    return "daily seasonal naive" if cycle.steps > 1 else "weekly seasonal naive"


def format_lead_range(clock: Clock, min_lead: int, max_lead: int) -> str:
    """Format a range of leads, given in steps, with one unit for both ends, such as "15 to 38.75 h"."""
    if min_lead == max_lead:
        return describe_duration(max_lead * clock.step) if clock.has_timestamps else _format_period(max_lead)
    step_length: float
    if clock.months_per_step:
        step_length, unit = clock.months_per_step, "months"
    elif clock.step_seconds is None:
        step_length, unit = 1, "steps"
    elif clock.step_seconds % DAY == 0:
        step_length, unit = clock.step_seconds / DAY, "days"
    elif clock.step_seconds % 3600 == 0 or max_lead * clock.step_seconds >= 3 * 3600:
        step_length, unit = clock.step_seconds / 3600, "h"
    elif clock.step_seconds % 60 == 0:
        step_length, unit = clock.step_seconds / 60, "min"
    else:
        step_length, unit = clock.step_seconds, "s"
    start, end = (round(lead * step_length, 2) for lead in (min_lead, max_lead))
    return f"{start:,g} to {end:,g} {unit}"


def format_p_value(p_value: float) -> str:
    """Format `p_value` with its relation, such as "= 0.03" or "< 0.001"."""
    return "< 0.001" if p_value < 0.001 else f"= {p_value:.2g}"


def _describe_skill(run: SeriesResult) -> str:
    scores = run.metrics["test"]
    baseline = scores["best_baseline"]
    skill = scores["skill"][baseline]
    naive_mae = run.metrics["baselines"][baseline]["mae"]
    baseline_text = f"the best naive forecast, {format_baseline(run, baseline)} (MAE {format_number(naive_mae)})"
    if np.isclose(scores["mae"], naive_mae, rtol=5e-4, atol=1e-12):
        return f"The model has no skill over {baseline_text}."
    if skill is None:
        return f"The model is WORSE than {baseline_text}."
    if skill < 0:
        return f"The skill is {skill:.1%}: the MAE is {format_skill(skill)} than that of {baseline_text}."
    significance_text = _describe_significance(scores["p_value"], favors_model=scores["better"] == "model")
    return f"The skill is {skill:.1%} over {baseline_text}, {significance_text}."


def _describe_significance(p_value: float | None, *, favors_model: bool) -> str:
    """Qualify a positive skill. The test weights origins, not points, so with gaps it may favour the naive forecast."""
    if p_value is None or np.isnan(p_value):
        return "but the test period is too short for a significance test"
    if not favors_model:
        return f"but it is not positive if each origin has equal weight (p {format_p_value(p_value)})"
    return (
        f"which is {'significant' if p_value < SIGNIFICANCE_LEVEL else 'not significant'} (p {format_p_value(p_value)})"
    )


def _describe_bias(run: SeriesResult) -> list[str]:
    if not run.backtest_result.clock.has_timestamps:
        return []
    points = run.points
    return describe_biases(find_material_biases(points.errors, points.days, points.hours))


def _describe_future_covariates(run: SeriesResult) -> list[str]:
    weather = run.metrics.get("weather")
    sentences = [_describe_weather(weather)] if weather else []
    if not (ablated_scores := run.metrics.get("test_without_known")):
        return sentences
    ablated_mae = format_number(ablated_scores["mae"])
    if weather:
        covariates_text = f" or {_format_names(run.task.known_columns)}" if run.task.known_columns else ""
        return [*sentences, f"Without the weather{covariates_text}, the MAE is {ablated_mae}."]
    return [
        f"The scores assume that the future covariates ({_format_names(run.settings.known)}) were known in advance, "
        f"which is optimistic if they are measurements. Without their future values, the MAE is {ablated_mae}."
    ]


def _describe_weather(weather: dict[str, Any]) -> str:
    # Omit directories, so that a shared report does not reveal its author's paths.
    file_names = " and ".join(Path(label).name for label in weather["file"].split(" and "))
    source = f"The model uses {_format_names(weather['columns'])} from {file_names}"
    if copies := weather.get("copies"):
        source += f" (without {_format_names(list(copies))}, which the measurements also contain)"
    if "runs" not in weather:
        return (
            f"{source}, which has no issue times. The scores are optimistic unless each value was forecast at least "
            "as far ahead as it is used. With `issued`, each forecast uses only the runs available at its origin."
        )
    runs_text = f"{weather['runs']:,} runs"
    if weather["issued_every"]:
        runs_text += f", issued every {weather['issued_every']}"
    if weather["missing_runs"]:
        runs_text += f", with {weather['missing_runs']:,} missing"
    delay_hours = weather.get("delay_hours")
    delay_text = f", assuming that a run arrives {delay_hours:g} h after its {weather['issued']}" if delay_hours else ""
    return f"{source}: {runs_text}. Each forecast used only the runs available at its origin{delay_text}."


def _format_test_period(run: SeriesResult) -> str:
    clock = run.backtest_result.clock
    boundary_rows = run.backtest_result.origins[[0, -1]] + run.backtest_result.lead_range
    if not clock.has_timestamps:
        return "rows " + " to ".join(clock.format_iso(boundary_rows))
    is_long = np.ptp(clock.get_local_seconds(boundary_rows)) > 3 * DAY
    length = len("YYYY-MM-DD" if is_long else "YYYY-MM-DD HH:MM")
    return " to ".join(timestamp.replace("T", " ")[:length] for timestamp in clock.format_iso(boundary_rows))


def _format_cleaning(kind: str) -> str:
    return "forward-filled" if kind == "filled" else f"flagged ({kind.replace('_', ' ')})"


def _format_period(period: int | str) -> str:
    if not str(period).isdecimal():
        return str(period)
    return "1 step" if int(period) == 1 else f"{period} steps"


def _format_names(names: Sequence[str]) -> str:
    remainder = f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + remainder
