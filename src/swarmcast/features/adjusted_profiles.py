"""Profiles conditioned on the origin: nearest-neighbour days, a time shift, and the rows around the target row."""

from functools import partial

import numpy as np

from swarmcast.features.columns import Features, Query
from swarmcast.features.profile_table import ProfileTable
from swarmcast.features.profiles import Profile
from swarmcast.features.signal import compute_row_mean, compute_row_median, divide_or_nan
from swarmcast.models.row_blocks import RowIndexer

ADJUSTED_PREFIX = "adjusted: "  # The name prefix of the features here that the "learnt" baseline uses.
MATCH_LAG_HOURS = frozendict({"hours": (0, 1, 2, 4), "cycle": (0, 3, 6, 9, 12, 15, 18, 21)})  # Before the origin.
DISTANCE_OFFSET = 0.15  # Of the mean distance. A lower value gives more weight to the single nearest day.
SLOPE_SHRINKAGE = 1.3  # The divisor of a slope that is estimated from a few dozen days.
POOLED_HOURS = (-2, -1, 0, 1, 2)  # Offsets from the target row over which the local slopes are averaged.
NEIGHBOUR_OFFSETS = (-2, -1, 1, 2)  # Steps from the target row.
CHUNK_PAIRS = 2048  # Pairs matched at once, few enough to stay in the CPU cache.


def add_adjusted_features(features: Features, profiles: ProfileTable, query: Query) -> None:
    """Add the origin-adjusted levels and differences to `features`, which must hold the profile features."""
    history = profiles.history
    cycle = profiles.cycle
    origins, rows = query.origins, query.target_rows
    last_rows = history.get_last_known_rows(rows, origins)
    differences = {}

    neighbour_rows = np.minimum(rows + np.array(NEIGHBOUR_OFFSETS)[:, None], last_rows)
    _, previous_rows, next_rows, _ = neighbour_rows
    local_fits = profiles.predict_local_fit(neighbour_rows.ravel(), np.tile(origins, 4)).reshape(4, -1)
    levels = {f"local fit {offset:+} steps": fit for offset, fit in zip(NEIGHBOUR_OFFSETS, local_fits, strict=True)}
    for name in ("last cycle", "analogue median"):
        features.levels[f"{name} -1 steps"] = profiles.get_statistic(name, previous_rows, origins)
        features.levels[f"{name} +1 steps"] = profiles.get_statistic(name, next_rows, origins)

    # Slopes averaged over several hours have less variance than those of one time of day.
    slopes = [
        profiles.get_statistic("slopes", np.minimum(rows + cycle.hour_steps * hours, last_rows), origins)
        for hours in POOLED_HOURS
    ]
    design = profiles.build_design_matrix(rows, last_rows)
    regressor_anomalies = design - profiles.get_statistic("recent regressors", rows, origins)
    total_effect = _compute_row_dot(sum(slopes[1:], slopes[0]), regressor_anomalies)
    levels["pooled fit"] = features.levels["recent profile"] + total_effect / len(slopes)

    *matches, regression, origin_slope = profiles.map_profiles(partial(_match_chunks, profiles, query), rows, origins).T
    for name, level, residual in zip(MATCH_LAG_HOURS, matches[::2], matches[1::2], strict=True):
        levels[f"matched by {name}"] = level
        differences[f"off days matched by {name}"] = residual
    levels["regressed on origin"] = regression
    features.exogenous["", "slope on origin"] = origin_slope

    day_shape = history.day_shape.get_values(rows)
    previous_day_shapes = history.day_shape.get_values(rows[:, None] - cycle.steps * np.arange(1, 4))
    differences["day shape against recent"] = day_shape - compute_row_mean(previous_day_shapes)
    differences["day shape since origin"] = day_shape - history.day_shape.get_values(origins)
    # The day shape's contribution to the local regression.
    differences["kind of day"] = slopes[POOLED_HOURS.index(0)][:, 0] * design[:, 0]

    hourly_rows = origins[:, None] - cycle.hour_steps * np.arange(min(cycle.steps, 24))
    for name in ("recent profile", "local fit"):
        differences[f"off {name}, median"] = compute_row_median(profiles.get_residuals(name).get_values(hourly_rows))
    for name in ("analogue median", "last week") if cycle.daily else ("analogue median",):
        differences[f"off {name} at origin"] = profiles.get_residuals(name).get_values(origins)
    profile_change = features.levels["profile after"] - features.levels["profile before"]
    for name, width in (("hours", 8 * cycle.hour_steps), ("cycle", cycle.steps), ("cycles", 3 * cycle.steps)):
        differences[f"shift in {name}"] = profile_change * profiles.estimate_time_shift(origins, width)

    levels |= _add_proportional_features(features, profiles, query, next_rows)
    features.levels |= {ADJUSTED_PREFIX + name: values for name, values in levels.items()}
    features.differences |= {ADJUSTED_PREFIX + name: values for name, values in differences.items()}


def _add_proportional_features(
    features: Features, profiles: ProfileTable, query: Query, next_rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Add each proportional covariate's recent maximum ("top") and fraction of it. Return the implied levels."""
    history = profiles.history
    origins, rows = query.origins, query.target_rows
    levels = {}
    for index, (covariate, signal) in enumerate(zip(history.spec.covariates, history.covariates, strict=True)):
        if f"top {index}" not in profiles.latest:
            continue
        recent_max = profiles.get_statistic(f"top {index}", rows, origins)
        zero_offset = covariate.standardizer.mean / covariate.standardizer.std
        features.exogenous[covariate.name, "share of top"] = (signal.get_values(rows) + zero_offset) / recent_max
        features.exogenous[covariate.name, "share of top around"] = (
            signal.compute_trailing_mean(next_rows, 3) + zero_offset
        ) / recent_max
        features.exogenous[covariate.name, "top"] = recent_max
        for name in ("top", "ratio"):
            levels[f"by {name} of {covariate.name}"] = profiles.get_statistic(f"by {name} {index}", rows, origins)
    return levels


def _match_chunks(profiles: ProfileTable, query: Query, profile: Profile, indices: RowIndexer) -> np.ndarray:
    rows = query.target_rows[indices]
    boundaries = range(CHUNK_PAIRS, len(rows), CHUNK_PAIRS)
    chunks = zip(np.split(query.origins[indices], boundaries), np.split(rows, boundaries), strict=True)
    return np.vstack([_match_cycles(profiles, profile, *chunk) for chunk in chunks])


def _match_cycles(profiles: ProfileTable, profile: Profile, origins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Predict `rows` from the earlier cycles that are nearest to the current one before `origins`.

    Each entry of `MATCH_LAG_HOURS` gives two columns: the distance-weighted mean of those cycles, and the current
    cycle's mean difference from them. The last two columns are the prediction and the slope of a regression on the
    value at the origin.
    """
    values = profile["earlier values"].get_values(rows)
    prior_weights = profile["earlier weights"].get_values(rows)
    ones = np.ones(values.shape[1], np.float32)
    columns = []
    for lag_hours in MATCH_LAG_HOURS.values():
        lags = np.minimum(profiles.cycle.hour_steps * np.array(lag_hours), profiles.history.spec.trailing_steps)
        match_rows = origins - lags[:, None]
        differences = profiles.history.target.get_values(match_rows)[..., None] - profile["earlier values"].get_values(
            match_rows
        )
        differences[np.isnan(differences[..., 0])] = 0
        distance = np.abs(differences).sum(axis=0)
        distance *= (len(ones) / (distance @ ones + 1e-3))[:, None]
        distance += DISTANCE_OFFSET
        weights = _normalize_rows(prior_weights / (distance * distance * distance))
        columns.append(_compute_row_dot(values, weights))
        columns.append(_compute_row_dot(differences.sum(axis=0), weights) / len(lag_hours))

    origin_differences = differences[0]
    weights = _normalize_rows(prior_weights)
    mean_value = _compute_row_dot(values, weights)
    mean_difference = _compute_row_dot(origin_differences, weights)
    centered = origin_differences - mean_difference[:, None]
    weights *= centered
    slope = -_compute_row_dot(values, weights) / (SLOPE_SHRINKAGE * _compute_row_dot(centered, weights) + 1e-3)
    return np.column_stack([*columns, mean_value + slope * mean_difference, slope])


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    return divide_or_nan(weights, np.einsum("ij->i", weights)[:, None])


def _compute_row_dot(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, weights)
