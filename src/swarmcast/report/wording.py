"""Phrases that the summaries of a run, a fleet and a forecast log share."""

from collections.abc import Mapping, Sequence
from typing import Any

from swarmcast.evaluation.bias import MaterialBias
from swarmcast.report.page import format_number

BASELINE_LABELS = frozendict(
    persistence="persistence",
    seasonal_naive="seasonal naive",
    weekly_naive="weekly naive",
    mean="training mean",
)
SKILL_DEFINITION = "Skill is the share of the best naive forecast's MAE that the model removes."


def describe_coverage(scores: Mapping[str, Any]) -> list[str]:
    """Return a sentence on the coverage of the prediction interval, if `scores` has one."""
    if scores.get("coverage") is None:
        return []
    interval = f"{scores['nominal_coverage']:.0%} prediction interval"
    return [f"The {interval} covered {scores['coverage']:.0%} of the measurements."]


def describe_biases(biases: Sequence[MaterialBias]) -> list[str]:
    """Return a sentence with the direction, size and hours of each of `biases`."""
    sentences = []
    for bias, mae, hours in biases:
        hours_text = f"in the hours {_format_hour_ranges(hours)}, " if hours else ""
        mae_text = "the MAE in those hours" if hours else "the MAE"
        direction = "high" if bias > 0 else "low"
        sentences.append(
            f"Bias: {hours_text}the forecast is too {direction} by {format_number(abs(bias))} on average, "
            f"which is {abs(bias) / mae:.0%} of {mae_text} and significant across days."
        )
    return sentences


def format_skill(skill: float) -> str:
    """Format `skill` as a comparison of two MAEs, such as "12.0% lower"."""
    return f"{abs(skill):.1%} {'lower' if skill >= 0 else 'HIGHER'}"


def format_grid_rates(grid_scores: Mapping[str, Any]) -> str:
    """Format the GB/T 40607 accuracy and qualification rates."""
    return "accuracy rate {accuracy_rate:.1%}, qualification rate {qualification_rate:.1%}".format_map(grid_scores)


def _format_hour_ranges(hours: Sequence[int]) -> str:
    """Format each run of consecutive `hours`, which may cross midnight, such as "23:00-02:00"."""
    ranges = []
    for start in hours:
        if (start - 1) % 24 not in hours:
            stop = next(hour % 24 for hour in range(start, start + 24) if hour % 24 not in hours)
            ranges.append(f"{start:02}:00-{stop or 24:02}:00")
    return " and ".join(ranges) or "00:00-24:00"
