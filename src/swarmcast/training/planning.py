"""The choice of features and multi-step strategy, from the settings and the training rows."""

import numpy as np

from swarmcast.errors import InputError
from swarmcast.evaluation.metrics import get_metric_spec
from swarmcast.features.calendar import YEAR, Cycle, find_cycle
from swarmcast.features.covariates import Covariate, expand_column, fit_covariates
from swarmcast.features.day_profiles import compute_cycle_strength
from swarmcast.features.holiday_effects import build_holiday_covariates
from swarmcast.features.lags import MAX_WINDOW, suggest_window
from swarmcast.features.schedule import Schedule
from swarmcast.features.spec import FEATURE_SET_VERSION, FeatureSpec
from swarmcast.features.standardizer import Standardizer, fit_standardizer
from swarmcast.features.weather.variables import build_weather_spec
from swarmcast.forecasting import arima
from swarmcast.forecasting.baseline import BaselineKind
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.settings.definitions import Settings
from swarmcast.training.measurements import Measurements

MIN_CYCLE_STRENGTH = 0.2  # Fraction of variance. Lower values fit profiles to more series: slower, and possibly noise.
MIN_RICH_WINDOW = 12  # In steps. A longer window adds means over more steps to the rich features.
MIN_YEARS_FOR_YEARLY_FEATURES = 1.2
MAX_DESIGN_CELLS = 300_000_000  # In the design matrix of window features.


def build_initial_spec(
    settings: Settings, measurements: Measurements, data: Dataset, *, gap: int, horizon: int, schedule: Schedule | None
) -> ForecastSpec:
    """Return the spec that model selection starts from, chosen on the training rows `data`.

    `gap` and `horizon` are in steps.
    """
    max_lead = gap + horizon
    target = data.inputs[settings.target]
    direct_steps = {"direct": max_lead, "recursive": 1, "hybrid": settings.direct_steps}[settings.strategy]
    cycle = find_cycle(data.clock, target) if horizon else None
    is_circular = settings.target in measurements.cleaner.direction_columns
    if is_circular and settings.model == "arima-lssvr":
        raise InputError(f"{settings.target!r} is a direction, which arima-lssvr cannot forecast. Set another `model`.")
    has_strong_cycle = cycle is not None and not is_circular and _is_strong_cycle(cycle, target)
    if is_circular:
        standardizer = Standardizer(std=float(np.degrees(1)))  # Converts degrees to radians.
    else:
        standardizer = fit_standardizer(target, cycle.longest_period_steps if cycle else 1)
    covariates = _build_covariates(settings, measurements, data, cycle)
    if not horizon:
        kind, window = "same-time", 0
    elif settings.model == "arima-lssvr":
        kind, window = "residual", arima.WINDOW_LENGTH
    else:
        kind, window = settings.features, _choose_window(settings, data, has_strong_cycle)
    duration_seconds = len(data) * (data.clock.step_seconds or 0)
    may_vary_yearly = bool(cycle.daily if cycle else data.weather)

    features = FeatureSpec(
        target=settings.target,
        standardizer=standardizer,
        covariates=covariates,
        kind=kind,  # type: ignore[arg-type]
        window=window,
        max_lead=max_lead,
        cycle=cycle,
        seasonal=has_strong_cycle and kind == "rich",
        version=FEATURE_SET_VERSION,
        yearly=may_vary_yearly and duration_seconds > MIN_YEARS_FOR_YEARLY_FEATURES * YEAR,
        recursive=direct_steps < max_lead,
        circular=is_circular,
        weather=build_weather_spec(data.weather, data.clock, data.labels) if data.weather else None,
        schedule=schedule,
        soft_scaling=bool(data.weather) and not horizon and settings.features == "rich",
    )
    cell_count = len(data) * window * (1 + len(covariates))
    if kind == "window" and cell_count > MAX_DESIGN_CELLS:
        raise InputError(
            f"A window of {window} steps of every column is too large: {cell_count:,} values, and the limit is "
            f"{MAX_DESIGN_CELLS:,}. Set fewer `lags`."
        )
    metric_spec = get_metric_spec(settings.metric)
    return ForecastSpec(
        features=features,
        gap=gap,
        horizon=horizon,
        direct_steps=min(direct_steps, max_lead),
        baseline=list_baseline_candidates(settings, features)[0],
        loss=metric_spec.loss,
        emphasis=metric_spec.emphasis,
        pca_components=settings.pca,
        is_linear=settings.model == "ridge",
        max_pairs=settings.max_pairs,
    )


def list_baseline_candidates(settings: Settings, features: FeatureSpec) -> list[BaselineKind]:
    """Return the baselines to compare on validation, the most robust first."""
    if features.kind == "residual":
        return ["arima"]
    if features.circular:
        return ["direction"]
    if features.kind == "same-time":
        # Wind power has point masses at zero and at rated power. These are fixed levels, not offsets from an estimate.
        return ["weather" if features.weather and features.weather.variables[0].form != "speed" else "level"]
    if settings.baseline != "auto":
        return [settings.baseline]
    if features.weather:
        return ["learnt"]
    if features.kind == "window":
        return ["origin", "level"]
    # With a strong cycle, the fitted baseline is far more accurate than the other two, which are special cases of it.
    return ["learnt"] if features.seasonal else ["origin", "learnt", "level"]


def _get_max_window(data: Dataset) -> int:
    return max(2, min(MAX_WINDOW, len(data) // 10))


def _is_strong_cycle(cycle: Cycle, target: np.ndarray) -> bool:
    periods = (cycle.steps, cycle.longest_period_steps)
    return any(compute_cycle_strength(target, period) > MIN_CYCLE_STRENGTH for period in periods if period > 1)


def _choose_window(settings: Settings, data: Dataset, has_strong_cycle: bool) -> int:
    """Return the length of the lag window in steps."""
    if has_strong_cycle and settings.cyclic_lags:
        return settings.cyclic_lags
    if settings.lags == "search":
        return _get_max_window(data)
    if settings.lags == "auto":
        window = suggest_window(data.inputs[settings.target], _get_max_window(data))
        return max(window, MIN_RICH_WINDOW) if settings.features == "rich" else window
    window = data.clock.parse_step_count(settings.lags, "`lags`")
    if not 1 <= window <= len(data) // 3:
        raise InputError(
            f"`lags` must be from 1 to {len(data) // 3:,} steps, a third of the training rows, not {window:,}."
        )
    return window


def _build_covariates(
    settings: Settings, measurements: Measurements, data: Dataset, cycle: Cycle | None
) -> list[Covariate]:
    series = measurements.series
    directions = measurements.cleaner.direction_columns
    covariates = []
    for name in (*settings.known, *settings.past):
        if name in series.columns:
            categories = series.layout.categories.get(name)
            covariates += expand_column(name, name in settings.known, data.inputs[name], directions, categories)
    if settings.holidays:
        row_count = max(int(series.find_measured_rows(settings.target)[-1]) + 1, len(data))
        covariates += build_holiday_covariates(settings.holidays, data.clock, row_count, data.labels)
    local_seconds = data.clock.get_local_seconds(np.arange(len(data)))
    return fit_covariates(covariates, data.inputs, data.labels, local_seconds, cycle, _get_max_window(data))
