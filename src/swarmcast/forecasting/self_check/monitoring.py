"""Detection of inputs that have stopped working, from the size of the recent residuals."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from swarmcast.features.history import History
from swarmcast.forecasting.self_check.hindcast import WINDOW_BLOCKS, Residuals, get_block_length

# A failure is an MAE over the last `block_count` blocks that exceeds both multiples: of the expected error, and of
# the best naive forecast's MAE. The second condition keeps a volatile week, which raises both errors, from counting.
# Each row is (block_count, of the expected error, of the naive MAE, of the naive MAE if an input has moved).
FAILURE_TESTS = ((2, 3.0, 1.3, 0.8), (7, 2.0, 1.1, 0.6), (7, 3.0, 0.7, 0.5))
FALLBACK_RATIO = 1.3  # The corrected MAE over the naive one, above which the naive forecast is used instead.
EXTRAPOLATION_RATIO = 3.0  # The last block's MAE over the typical one, while an input is outside its training range.
MIN_PAIRS = 6
MIN_SHIFT = 2.0  # Of `_compute_shift`, above which an input is named as having moved.
MINOR_INPUT_DISCOUNT = 0.5  # Secondary weather variables move with the season, and matter less.


class Alert(NamedTuple):
    """A warning for every row of a forecast."""

    message: str
    naive_index: int | None = None
    """The naive forecast that replaces the model's, if an input has moved and the corrected model was worse."""


class _InputWindow(NamedTuple):
    """The recent standardized values of one input, and its training range."""

    name: str
    values: np.ndarray
    training_range: np.ndarray
    importance: float


def detect_failure(
    *,
    history: History,
    window: Residuals,
    corrected_errors: np.ndarray,
    covariate_ranges: Mapping[str, tuple[float, float]],
) -> Alert | None:
    """Return an alert if the errors in `window` are far above those of validation, naming the likely cause."""

    def sum_by_block(values: np.ndarray) -> np.ndarray:
        return np.bincount(window.blocks, np.abs(values), WINDOW_BLOCKS)

    pair_counts = sum_by_block(np.ones(len(window)))
    errors = sum_by_block(window.errors)
    expected_errors = sum_by_block(window.paths.expected_error)
    naive_errors = np.array([sum_by_block(window.actual - forecast) for forecast in window.naive_forecasts.T])
    for block_count, max_ratio, max_naive_ratio, moved_naive_ratio in FAILURE_TESTS:
        recent = slice(-block_count, None)
        if pair_counts[recent].sum() < MIN_PAIRS or 2 * np.count_nonzero(pair_counts[recent]) <= block_count:
            continue
        error_sum = errors[recent].sum()
        expected_sum = expected_errors[recent].sum()
        naive_index = int(naive_errors[:, recent].sum(axis=1).argmin())
        naive_sum = naive_errors[naive_index, recent].sum()
        if not error_sum > max_ratio * expected_sum > 0:
            continue
        inputs = list(_list_inputs(history, int(window.rows[-1]), block_count, covariate_ranges))
        moved_input = _find_moved_input(inputs)
        if error_sum <= (moved_naive_ratio if moved_input else max_naive_ratio) * naive_sum:
            continue
        corrected = sum_by_block(corrected_errors)
        is_naive_better = (
            corrected[recent].sum() > FALLBACK_RATIO * naive_sum and corrected[-1] > naive_errors[naive_index, -1]
        )
        cause = _describe_cause(history, inputs, moved_input)
        message = f"the recent MAE is {error_sum / expected_sum:.1f} times that of validation: {cause}"
        # If the inputs look as in training, the plant has changed, and the model follows that better.
        return Alert(message, naive_index if moved_input and is_naive_better else None)

    if pair_counts[-1] < MIN_PAIRS or errors[-1] <= EXTRAPOLATION_RATIO * expected_errors[-1]:
        return None
    block_maes = errors[pair_counts > 0] / pair_counts[pair_counts > 0]
    if len(block_maes) > 7 and block_maes[-1] <= EXTRAPOLATION_RATIO * np.median(block_maes):
        return None
    for recent_input in _list_inputs(history, int(window.rows[-1]), 1, covariate_ranges):
        low, high = recent_input.training_range
        if recent_input.importance == 1 and ((recent_input.values < low) | (recent_input.values > high)).any():
            return Alert(f"{recent_input.name} is outside its training range, and the MAE has risen sharply")
    return None


def _list_inputs(
    history: History, last_row: int, block_count: int, covariate_ranges: Mapping[str, tuple[float, float]]
) -> Iterator[_InputWindow]:
    """Yield the numeric weather variables and covariates in the `block_count` blocks up to `last_row`."""
    spec = history.spec
    rows = np.arange(max(last_row + 1 - block_count * get_block_length(spec), 0), last_row + 1)
    conversion = history.day_profiles.conversion
    if history.weather and conversion:
        weather = history.weather
        entries = weather.find_entries(rows, rows)
        for index, variable in enumerate(weather.spec.variables):
            if variable.form in ("value", "speed") and variable.site != "":
                name = f"the weather of {variable.site!r}" if variable.site else f"{variable.name} in the weather"
                importance = MINOR_INPUT_DISCOUNT if index else 1.0
                yield _InputWindow(name, weather.values[index, entries], conversion.ranges[index], importance)
    for covariate, signal in zip(spec.covariates, history.covariates, strict=True):
        if covariate.form == "value" and not covariate.is_binary and covariate.column in covariate_ranges:
            training_range = covariate.standardizer.transform(np.array(covariate_ranges[covariate.column]))
            yield _InputWindow(covariate.column, signal.get_values(rows), training_range, 1.0)


def _find_moved_input(inputs: list[_InputWindow]) -> str | None:
    """Return the name of the input whose distribution has moved most, if it has moved far."""
    shifts = [recent_input.importance * _compute_shift(recent_input.values) for recent_input in inputs]
    return inputs[int(np.argmax(shifts))].name if shifts and max(shifts) > MIN_SHIFT else None


def _describe_cause(history: History, inputs: list[_InputWindow], moved_input: str | None) -> str:
    if moved_input:
        return f"check the units and source of {moved_input}, which has moved since training"
    if inputs:
        return f"check the time zone and source of {inputs[0].name}, and whether {history.spec.target} has changed"
    return f"{history.spec.target} has changed since training"


def _compute_shift(standardized_values: np.ndarray) -> float:
    """Return how far the mean is from 0 and the standard deviation from 1. Both are so in training."""
    values = standardized_values[~np.isnan(standardized_values)]
    return float(abs(values.mean()) + abs(np.log(values.std() + 0.02))) if len(values) else 0.0
