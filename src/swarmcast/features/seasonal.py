"""The features of a strongly seasonal series: its profiles, and the target's recent residuals from them."""

import numpy as np

from swarmcast.features.columns import Features, Query
from swarmcast.features.profile_table import ProfileTable, compute_cycle_lags
from swarmcast.features.signal import fill_nan
from swarmcast.features.spec import RESIDUAL_CYCLES

PROFILE_LEVELS = (
    "last cycle", "cycle before last", "mean of 7 cycles", "median of 7 cycles", "mean of 28 cycles",
    "highest of 14 cycles", "recent profile", "analogue mean", "analogue median", "last week", "median of 5 weeks",
)  # fmt: skip
MAIN_PROFILES = ("recent profile", "local fit")
RESIDUAL_PROFILES = (*MAIN_PROFILES, "last cycle", "median of 5 weeks")


def add_profile_features(features: Features, profiles: ProfileTable, query: Query) -> None:
    """Add the profile levels, residuals and covariate anomalies to `features`, and set its error scale."""
    history = profiles.history
    spec = history.spec
    origins, rows = query.origins, query.target_rows
    next_rows = np.minimum(rows + 1, history.get_last_known_rows(rows, origins))
    latest = profiles.latest
    features.levels |= {name: profiles.get_statistic(name, rows, origins) for name in PROFILE_LEVELS if name in latest}
    features.levels["local fit"] = profiles.predict_local_fit(rows, origins)
    features.levels["profile before"] = profiles.get_statistic("recent profile", rows - 1, origins)
    features.levels["profile after"] = profiles.get_statistic("recent profile", next_rows, origins)
    for name in RESIDUAL_PROFILES:
        if name in latest:
            _add_residual_features(features, profiles, query, name)
    features.differences["day shape"] = history.day_shape.get_values(rows)
    if anomalies := history.day_profiles.anomalies:
        features.linear_terms |= anomalies.compute_features(history.seconds[rows], history.seconds[origins])
    # The local regression's in-sample MAE, and its out-of-sample MAE over the last cycle.
    features.differences["misfit"] = profiles.get_statistic("misfit", rows, origins)
    features.differences["recent misses"] = profiles.absolute_errors.compute_trailing_mean(origins, spec.trailing_steps)

    seasonal_change = spec.standardizer.seasonal_change
    recent_dispersion = fill_nan(
        latest["scatter"].compute_trailing_mean(origins, spec.trailing_steps) / seasonal_change, 0.7
    )
    target_dispersion = fill_nan(profiles.get_statistic("scatter", rows, origins) / seasonal_change, recent_dispersion)
    features.scale = (target_dispersion + recent_dispersion) / 2 + np.float32(0.1)
    features.exogenous["profile", "scale"] = np.log(features.scale)
    features.exogenous["profile", "scatter"] = target_dispersion / features.scale
    _add_covariate_anomalies(features, profiles, query)


def _add_covariate_anomalies(features: Features, profiles: ProfileTable, query: Query) -> None:
    """Add each lagged covariate's difference from its mean at the same time in earlier cycles."""
    spec = profiles.history.spec
    origins, rows = query.origins, query.target_rows
    for index, (covariate, signal) in enumerate(zip(spec.covariates, profiles.history.covariates, strict=True)):
        if not covariate.has_lag_features:
            continue
        anomaly = profiles.get_residuals(f"recent {index}", signal)
        columns = {"anomaly at origin": anomaly.get_values(origins)}
        if covariate.known:
            columns["anomaly"] = signal.get_values(rows) - profiles.get_statistic(f"recent {index}", rows, origins)
        if covariate.known and not covariate.is_binary:
            columns["off analogues"] = signal.get_values(rows) - profiles.get_statistic(
                f"analogue {index}", rows, origins
            )
            columns["anomaly of hours"] = anomaly.compute_trailing_mean(rows, 4 * profiles.cycle.hour_steps)
            columns["cycle anomaly"] = anomaly.compute_trailing_mean(rows, spec.trailing_steps)
            columns["cycle anomaly at origin"] = anomaly.compute_trailing_mean(origins, spec.trailing_steps)
        features.exogenous |= {(covariate.name, name): values for name, values in columns.items()}


def _add_residual_features(features: Features, profiles: ProfileTable, query: Query, name: str) -> None:
    """Add the features "off NAME ...": recent values and trailing means of the target minus the profile `name`."""
    history = profiles.history
    spec = history.spec
    origins = query.origins
    hour_steps = profiles.cycle.hour_steps
    residuals = profiles.get_residuals(name)
    columns = {}
    for lag in range(min(3 if name in MAIN_PROFILES else 1, spec.window)):
        rows = query.window_ends - lag
        if name == "local fit":
            expected = profiles.predict_local_fit(rows, origins)
        else:
            expected = profiles.get_statistic(name, rows, origins)
        columns[f"at lag {lag}"] = query.window_statistics[f"lag {lag}"] - expected
    columns["in cycle"] = residuals.compute_trailing_mean(origins, spec.trailing_steps)
    if name in MAIN_PROFILES:
        # "in proportion" is the recent relative residual, applied to the profile at the target row.
        widths = (
            {"cycle": spec.trailing_steps}
            if spec.recursive
            else {"cycle": spec.trailing_steps, "hours": 3 * hour_steps}
        )
        for label, width in widths.items():
            magnitude = (
                np.abs(profiles.latest[name].compute_trailing_mean(origins, width) - history.standardized_zero) + 0.1
            )
            relative_residual = residuals.compute_trailing_mean(origins, width) / magnitude
            columns[f"in proportion, {label}"] = relative_residual * np.abs(
                features.levels[name] - history.standardized_zero
            )
        if not spec.recursive:
            columns |= {
                f"in {hours} hours": residuals.compute_trailing_mean(origins, hours * hour_steps) for hours in (3, 8)
            }
        columns["in cycles"] = residuals.compute_trailing_mean(origins, RESIDUAL_CYCLES * spec.trailing_steps)
        # "last time" is the latest measured row with the target row's phase in the cycle.
        lagged_rows = query.target_rows - compute_cycle_lags(history, query.target_rows, origins) * profiles.cycle.steps
        columns["last time"] = residuals.get_values(lagged_rows)
        columns["around last time"] = residuals.compute_trailing_mean(
            np.minimum(lagged_rows + hour_steps, origins), 3 * hour_steps
        )
    features.differences |= {f"off {name} {label}": values for label, values in columns.items()}
