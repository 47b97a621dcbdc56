"""The text summary of the scores of logged forecasts."""

from typing import Any

from swarmcast.evaluation.bias import MaterialBias
from swarmcast.evaluation.live_scores import MIN_MAE_RATIO
from swarmcast.report.page import format_number
from swarmcast.report.wording import (
    BASELINE_LABELS,
    describe_biases,
    describe_coverage,
    format_grid_rates,
)

type Metrics = dict[str, Any]

MAX_SERIES_WARNINGS = 20  # More would hide the rest of a fleet's summary.
COUNT_LABELS = frozendict(
    not_measured="Values with no measurement yet, or an excluded one, which are not scored",
    blank="Blank values, which are not scored",
    other_step="Values from a model with another step than the measurements, which are not scored",
    no_model="Values whose model is no longer described in the log, which are not scored",
    flagged="Values issued with a warning, which are scored",
    in_sample="Of those, values for times that the model was trained on, which understate its error",
)


def summarize_scores(
    target: str,
    metrics: Metrics,
    *,
    biases: list[MaterialBias],
    series_metrics: dict[str, Metrics],
    failures: dict[str, str],
) -> list[str]:
    """Return the scores, `biases`, the counts of special values, the comparison with the back-test and the failures."""
    if metrics["points"]:
        sentences = _describe_scores(target, metrics) + describe_biases(biases)
    else:
        sentences = [f"No forecast of {target!r} can be scored yet."]
    sentences += [f"{label}: {metrics[key]:,}." for key, label in COUNT_LABELS.items() if metrics[key]]
    degraded_ids = [series_id for series_id, scores in series_metrics.items() if scores.get("above_backtest")]
    for series_id in degraded_ids[:MAX_SERIES_WARNINGS]:
        sentences.append(f"Check {series_id!r}: {_describe_degradation(series_metrics[series_id])}")
    if (remaining_count := len(degraded_ids) - MAX_SERIES_WARNINGS) > 0:
        sentences.append(f"The live MAE is also above the back-test MAE in {remaining_count:,} more series.")
    sentences += [
        _compare_with_backtest(scores) for scores in metrics.get("by_model", [metrics]) if "backtest" in scores
    ]
    return sentences + [f"Not scored: {series_id!r}. {cause}" for series_id, cause in failures.items()]


def _describe_scores(target: str, metrics: Metrics) -> list[str]:
    sentences = [
        f"Over {metrics['points']:,} measured values, the forecasts of {target!r} have an MAE of "
        f"{format_number(metrics['mae'])} and a bias (forecast minus measured) of {format_number(metrics['bias'])}."
    ]
    if (baseline := metrics["best_baseline"]) is None:
        sentences.append("To compute the skill, provide measurements that start before the issue times.")
    elif (skill := metrics["skill"][baseline]) is not None:
        sentences.append(
            f"The skill is {skill:.1%} over the best naive forecast, "
            f"{BASELINE_LABELS[baseline]} (MAE {format_number(metrics['baselines'][baseline]['mae'])})."
        )
    sentences += describe_coverage(metrics)
    if grid_scores := metrics.get("grid"):
        nights_text = ", excluding nights" if grid_scores["night_points_left_out"] else ""
        sentences.append(f"In the style of GB/T 40607{nights_text}: {format_grid_rates(grid_scores)}.")
    return sentences


def _compare_with_backtest(metrics: Metrics) -> str:
    prefix = ""
    if "model" in metrics:
        prefix = f"{metrics['model']}, {metrics['points']:,} values, MAE {format_number(metrics['mae'])}. "
    if metrics["above_backtest"]:
        return f"{prefix}Check: {_describe_degradation(metrics)}"
    if metrics["above_backtest"] is None:
        conclusion = "There are too few days for a comparison."
    else:
        conclusion = "The live MAE is not clearly above it."
    return f"{prefix}The back-test MAE was {format_number(metrics['backtest']['mae'])}. {conclusion}"


def _describe_degradation(metrics: Metrics) -> str:
    metrics = next(scores for scores in metrics.get("by_model", [metrics]) if scores.get("above_backtest"))
    backtest = metrics["backtest"]
    backtest_skill = backtest["skill"].get(metrics["best_baseline"])
    live_skill = metrics["skill"].get(metrics["best_baseline"])
    has_skills = backtest_skill is not None and live_skill is not None
    if has_skills and 1 - live_skill <= MIN_MAE_RATIO * (1 - backtest_skill):
        cause = "The naive forecast's MAE increased about as much, so these days may have been harder to forecast."
    else:
        cause = "Check the inputs and their units, then run swarmcast update."
    live_mae, backtest_mae = format_number(metrics["mae"]), format_number(backtest["mae"])
    return f"The live MAE, {live_mae}, is clearly above the back-test MAE, {backtest_mae}. {cause}"
