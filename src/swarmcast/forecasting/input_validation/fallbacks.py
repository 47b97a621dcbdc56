"""Input issues, and the action that each one applies to the forecast."""

from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np

from swarmcast.features.history import History

SLIGHT_WIDENING_FACTOR = 1.25  # On the interval's width, if a minor input is missing.
STRONG_WIDENING_FACTOR = 2.5  # Restores the coverage of a load forecast that has only four days of history.


class FallbackAction(IntEnum):
    """The change to a forecast row with an input issue, in increasing order of severity."""

    WARN_ONLY = 0
    WIDEN_SLIGHTLY = 1
    WIDEN_STRONGLY = 2
    WIDEN_TO_NAIVE = 3
    """Make the interval at least as wide as that of the naive forecast."""
    INCLUDE_CUT_OUT = 4
    """Extend the interval down to the plant's minimum output."""
    USE_WEATHER_ONLY = 5
    USE_NAIVE = 6
    SET_MISSING = 7


class InputIssue(NamedTuple):
    """A fault in the inputs of a forecast."""

    message: str
    action: FallbackAction
    row_mask: np.ndarray | bool = True
    """The rows of the forecast that it affects."""


WARNING_PREFIXES = frozendict(
    {
        FallbackAction.WARN_ONLY: "",
        FallbackAction.USE_WEATHER_ONLY: "From the weather alone: ",
        FallbackAction.USE_NAIVE: "Naive fallback: ",
        FallbackAction.SET_MISSING: "No forecast: ",
    }
)
WIDENING_PREFIX = "Wider prediction interval: "


def compute_actions(issues: list[InputIssue], shape: tuple[int, ...]) -> np.ndarray:
    """Return the most severe action of `issues` for each forecast row, in an array of `shape`."""
    actions = np.zeros(shape, np.int8)
    for issue in issues:
        np.maximum(actions, np.int8(issue.action), out=actions, where=issue.row_mask)
    return actions


def format_warnings(issues: list[InputIssue], actions: np.ndarray) -> np.ndarray:
    """Return the warning, which may be empty, for each forecast row. `actions` are those of `issues`."""
    masks_by_message: dict[str, np.ndarray] = {}
    for message, _, mask in issues:
        masks_by_message[message] = masks_by_message.get(message, np.zeros(actions.shape, bool)) | mask
    columns = np.array([actions, *masks_by_message.values()]).reshape(-1, actions.size).T
    combinations, combination_indices = np.unique(columns, axis=0, return_inverse=True)
    warnings = [
        WARNING_PREFIXES.get(action, WIDENING_PREFIX) + " and ".join(compress(masks_by_message, is_affected))
        for action, *is_affected in combinations.tolist()
    ]
    return np.array(warnings, object)[combination_indices].reshape(actions.shape)


def apply_fallbacks(
    values: np.ndarray,
    actions: np.ndarray,
    *,
    quantiles: list[float],
    naive_points: np.ndarray,
    naive_offsets: np.ndarray,
    history: History,
    rows: np.ndarray,
    origins: np.ndarray,
) -> np.ndarray:
    """Apply each row's action to `values`, shape (rows, 1 + quantiles). The result is not clipped to the bounds.

    `naive_offsets` has the shape of `values`, and spans the variation of the series around `naive_points`.
    """
    point = values[:, :1]
    offsets = values - point
    widest_offsets = np.where(naive_offsets < 0, np.minimum(naive_offsets, offsets), np.maximum(naive_offsets, offsets))
    values_by_action = {
        FallbackAction.WIDEN_SLIGHTLY: point + SLIGHT_WIDENING_FACTOR * offsets,
        FallbackAction.WIDEN_STRONGLY: point + STRONG_WIDENING_FACTOR * offsets,
        FallbackAction.WIDEN_TO_NAIVE: point + widest_offsets,
        FallbackAction.USE_NAIVE: naive_points[:, None] + naive_offsets,
    }
    if conversion := history.day_profiles.conversion:
        weather_estimate = history.compute_weather_features(rows, origins)[1]
        weather_offsets = np.column_stack(
            [np.zeros(len(rows)), conversion.get_quantile_offsets(weather_estimate, quantiles)]
        )
        weather_values = history.to_original_units(weather_estimate[:, None] + weather_offsets)
        values_by_action[FallbackAction.USE_WEATHER_ONLY] = weather_values
        # The plant either produces about the forecast or shuts down, and the training data do not show which.
        min_output = history.to_original_units(conversion.limits)[0]
        is_lower_quantile = np.array([0.5, *quantiles]) < 0.5
        cut_out_values = np.where(is_lower_quantile, np.minimum(min_output, values), values)
        values_by_action[FallbackAction.INCLUDE_CUT_OUT] = cut_out_values
    conditions = [actions[:, None] == action for action in values_by_action]
    return np.select(conditions, list(values_by_action.values()), values)
