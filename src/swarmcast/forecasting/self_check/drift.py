"""Drift correction: a ridge regression of the recent residuals, applied as far as it has reduced the error."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcast.features.calendar import DAY
from swarmcast.features.history import History
from swarmcast.features.signal import compute_row_mean, fill_nan
from swarmcast.forecasting.self_check.hindcast import BLOCK_WEIGHTS, WINDOW_BLOCKS, Residuals, get_block_length

PENALTY_BLOCKS = 4  # The ridge penalty, as blocks of zero residuals. More shrinks real drift too.
MAX_GAIN_THRESHOLD = 1.25  # The t statistic of the gain up to which a model with a long validation is not corrected.
PROFILE_BLOCKS = 7  # Averaged in the naive forecasts.
LEAD_EXPONENT = 0.25  # Short leads are corrected less, since the model already follows the latest measurements.
MAX_COVARIATES = 6
MAX_STANDARD_SCORE = 4  # Covariates are clipped to it, so that one outlier cannot dominate the regression.


class DriftCorrection(NamedTuple):
    """The coefficients to apply, and the errors that the same procedure would have left in the window."""

    coefficients: np.ndarray
    corrected_errors: np.ndarray


def compute_naive_forecasts(history: History, origins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return standardized forecasts of `rows` that use only the target up to `origins`, shape (n_pairs, n_naive).

    The columns are the last value and the mean of the last `PROFILE_BLOCKS` blocks. A seasonal series adds the mean
    of the same time in recent cycles, and the value one cycle and one week earlier.
    """
    spec = history.spec
    target = history.target
    recent_mean = fill_nan(target.compute_trailing_mean(origins, PROFILE_BLOCKS * get_block_length(spec)), 0)
    columns = [fill_nan(target.get_values(origins), recent_mean), recent_mean]
    if spec.seasonal and spec.cycle:
        cycle_steps = spec.cycle.steps
        week_steps = spec.cycle.longest_period_steps
        latest_rows = rows + (origins - rows) // cycle_steps * cycle_steps
        same_time_values = target.get_values(latest_rows[:, None] - cycle_steps * np.arange(PROFILE_BLOCKS))
        profile = fill_nan(compute_row_mean(same_time_values), recent_mean)
        last_week = target.get_values(rows + (origins - rows) // week_steps * week_steps)
        columns += [profile, fill_nan(same_time_values[:, 0], profile), fill_nan(last_week, profile)]
    return np.column_stack(columns).astype(float)


def build_regressors(
    history: History, origins: np.ndarray, rows: np.ndarray, point: np.ndarray, naive_forecasts: np.ndarray
) -> np.ndarray:
    """Return the regressors of the forecasts `point` of `rows`, shape (n_pairs, n_regressors).

    They are a constant, the forecast, its distance to each naive forecast but the last value and, in proportion to
    the forecast's magnitude, two daily harmonics and the future covariates. `point` is standardized.
    """
    spec = history.spec
    if spec.circular:
        return np.zeros((len(rows), 1))
    modulators = [
        signal.get_values(rows)
        for covariate, signal in zip(spec.covariates, history.covariates, strict=True)
        if covariate.known and covariate.form == "value"
    ][:MAX_COVARIATES]
    if history.weather:
        modulators.append(history.weather.values[0, history.weather.find_entries(rows, origins)])
    if spec.cycle and spec.cycle.daily and spec.cycle.steps > 1:
        angles = (2 * np.pi / DAY * (history.seconds[rows] % DAY)).astype(np.float32)
        modulators += [wave(harmonic * angles) for harmonic in (1, 2) for wave in (np.sin, np.cos)]
    magnitude = np.abs(point - history.standardized_zero)
    columns = [np.ones(len(rows)), point, *(naive_forecasts[:, 1:].T - point)]
    columns += [magnitude * fill_nan(values, 0).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) for values in modulators]
    lead_weights = np.minimum((rows - origins) / get_block_length(spec), 1) ** LEAD_EXPONENT
    return np.column_stack(columns) * lead_weights[:, None]


def fit_drift_correction(window: Residuals, prior_weight: float) -> DriftCorrection:
    """Regress the errors of `window` on its regressors, and scale the result by the evidence that it helps.

    The regression is repeated after each block, and each pair is corrected with the coefficients that its origin
    would have had. The t statistic of the resulting gain in absolute error across blocks, less a threshold that
    `prior_weight` lowers and clipped to 0..1, scales the last coefficients. So a series without drift stays unchanged.
    """
    errors = window.errors
    coefficients_by_block = _solve_expanding_regressions(window)
    available_coefficients = coefficients_by_block[np.maximum(window.issue_blocks + 1, 0)]
    paths = window.paths
    corrected = paths.point + np.einsum("ij,ij->i", window.regressors, available_coefficients)
    corrections = corrected.clip(paths.lower_bound, paths.upper_bound) - paths.point
    pair_gains = np.abs(errors) - np.abs(errors - corrections)
    block_gains = BLOCK_WEIGHTS * np.bincount(window.blocks, pair_gains, WINDOW_BLOCKS)
    gain_norm = np.linalg.norm(block_gains)
    threshold = MAX_GAIN_THRESHOLD * (1 - prior_weight) ** 2
    weight = np.clip(block_gains.sum() / gain_norm - threshold, 0, 1) if gain_norm else 0.0
    return DriftCorrection(weight * coefficients_by_block[-1], errors - weight * corrections)


def _solve_expanding_regressions(window: Residuals) -> np.ndarray:
    """Return zeros, and then the coefficients after each block, shape (n_blocks + 1, n_regressors)."""
    errors = window.errors
    absolute_errors = np.abs(errors)
    mae = absolute_errors.mean() or 1.0
    huber_weights = 1 / np.maximum(absolute_errors / mae, 1)
    augmented = np.column_stack([window.regressors, errors])
    weighted = window.regressors * huber_weights[:, None]
    edges = window.blocks.searchsorted(np.arange(WINDOW_BLOCKS + 1)).tolist()
    products = np.array([weighted[start:stop].T @ augmented[start:stop] for start, stop in pairwise(edges)])
    mean_diagonal = products.sum(axis=0).diagonal() / np.count_nonzero(np.diff(edges))
    penalty = np.diag(PENALTY_BLOCKS * mean_diagonal + 1e-9)
    block_weights = BLOCK_WEIGHTS[:, None, None]
    discounted = np.cumsum(products * block_weights, axis=0) / block_weights
    coefficients = np.linalg.solve(discounted[..., :-1] + penalty, discounted[..., -1:])[..., 0]
    return np.vstack([np.zeros(len(penalty)), coefficients])
