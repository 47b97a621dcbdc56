"""Description of a file before fitting: how it is read, which lags matter, and a suggested `fit` command."""

import os
import re
from typing import Any, Unpack

import numpy as np

from swarmcast.data import ReadOptions, Series, Source, read_and_describe, split_by_id
from swarmcast.data.weather.comparison import MeasuredColumns
from swarmcast.data.weather.reader import read_weather, split_weather_by_id
from swarmcast.errors import InputError, get_flag
from swarmcast.evaluation.diagnoses.target import detect_running_total
from swarmcast.features.calendar import DAY, find_cycle
from swarmcast.features.lags import (
    MAX_WINDOW,
    compute_autocorrelation,
    find_leading_lag,
    find_significant_lags,
    suggest_window,
)
from swarmcast.forecasting.model_inputs import parse_read_options
from swarmcast.forecasting.naive import get_naive_periods
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import InspectKeywords
from swarmcast.settings.command_line import format_shell_command
from swarmcast.settings.config import infer_target
from swarmcast.settings.definitions import Settings
from swarmcast.settings.parameters import to_list
from swarmcast.training.reading import build_weather_format

# In order of decreasing priority.
TARGET_NAME_PATTERNS = (
    r"(?<!re)(?<!re.)active.?power|有功",
    r"power|load|demand|consumption|generation|leistung|netzlast|功率|负荷|(?<![a-z])[kmg]wh?(?![a-z])",
    r"speed|spd|风速",
)
WEATHER_SETTINGS = ("weather", "issued", "lead", "weather_delay")
MIN_VALUE_COUNT = 40  # With fewer values, correlations and lags are mostly noise.
MIN_ROWS_PER_HORIZON_STEP = 30  # A horizon is suggested only if the measurements span it this many times.
SHORT_HORIZON_SECONDS = 4 * 3600  # The ultra-short term of grid codes.
MIN_SEASONAL_AUTOCORRELATION = 0.5  # A lower value suggests a full period for series that barely repeat.
MIN_COVARIATE_CORRELATION = 0.2  # A lower value suggests more covariates, including more useless ones.
MIN_COVARIATE_COVERAGE = 0.8  # Fraction of the target's rows. A lower value suggests covariates with more gaps.
MIN_WEATHER_COVERAGE = 0.9  # Fraction of the origins from which the weather runs must reach a suggested lead.
MAX_COVARIATES = 4  # More may help, but they slow the suggested fit.

type Inspection = dict[str, Any]


@document_keywords(InspectKeywords)
def inspect(
    data: Source, target: str | None = None, *, id: str | None = None, **options: Unpack[InspectKeywords]
) -> dict[str, Any]:
    """Describe how `data` is read, its faults and its lag structure, and suggest the options of a fit.

    Parameters
    ----------
    data : path-like, DataFrame, Series or list of them
        Measurements. Several sources are parts of one series.
    target : str, optional
        Column to forecast. Defaults to the name of a pandas Series, and is otherwise inferred from the column names.
    id : str, optional
        Column of series ids in a long-format file. The result then describes the longest series.
    **options
        The settings under Other Parameters.

    Returns
    -------
    dict
        The document that ``swarmcast inspect --json`` prints. Its main keys are:

        - ``files``: the detected format and the timestamp columns of each source.
        - ``rows``, ``start``, ``end``, ``step``, ``timezone``, ``missing_steps``: the time axis.
        - ``columns``, ``text_columns``: the counts, statistics and faults of each column.
        - ``notes``, ``advice``: messages about how the data were read, and about the suggested fit.
        - ``target``, ``target_guessed``: the analysed column, and whether it was inferred.
        - ``lags``: the ``autocorrelation`` by lag, the lags with a significant partial autocorrelation (``telling``),
          the suggested ``window`` in steps, and the cross-correlation with each other column (``drivers``).
        - ``options``, ``command``: the suggested keyword arguments of `fit`, and the equivalent shell command.
        - ``weather``: a description of the weather file, if there is one.
        - ``series``, ``described``: with `id`, the description or ``error`` of each series, and the longest one's id.

        ``lags``, ``options`` and ``command`` are None if the target has fewer than 40 values. The last two are also
        None if the timestamps are irregular.

    Raises
    ------
    InputError
        If `data` cannot be read, `target` or `id` is not one of its columns, or an option is invalid.

    Examples
    --------
    >>> inspection = sc.inspect("load.csv", target="load")
    >>> run = sc.fit("load.csv", **inspection["options"])
    """
    overrides: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    weather_options = {name: overrides.pop(name) for name in WEATHER_SETTINGS if name in overrides}
    read_options = parse_read_options(overrides)
    if target is None:
        target = infer_target(data)
    required_columns = [target] if target else []
    if id is None:
        series, inspection = read_and_describe(data, read_options, required_columns)
    else:
        series, inspection = _read_fleet(data, read_options, id, required_columns)
    is_inferred = target is None
    target = _choose_target(series, inspection) if target is None else series.resolve_name(target)
    if weather_options:
        inspection["weather"] = _describe_weather(series, Settings(**weather_options), target, id, inspection)
    inspection |= {"target": target, "target_guessed": is_inferred, "lags": None, "options": None, "command": None}
    if target is None or np.count_nonzero(~np.isnan(series.get_numeric_column(target))) < MIN_VALUE_COUNT:
        subject = "No column has" if target is None else f"{target!r} does not have"
        advice = [f"{subject} the {MIN_VALUE_COUNT} or more varying numbers needed to suggest a fit."]
        return inspection | {"advice": advice}

    inspection["lags"] = _analyze_lags(series, inspection, target)
    fit_options, advice = _suggest_options(series, inspection, target)
    # A table without timestamps may increase only because it is sorted.
    is_time_ordered = fit_options is None or fit_options["horizon"] or series.clock.has_timestamps
    if fit_options is not None:
        if weather_options:
            max_horizon = inspection["columns"][target]["count"] // MIN_ROWS_PER_HORIZON_STEP
            horizon = max(min(inspection["weather"]["horizon"], max_horizon), 1)
            fit_options |= {"horizon": horizon, **weather_options}
            advice[0] = f"This forecasts {horizon} steps ahead. Change `horizon` as needed, or set `day_ahead`."
        if id:
            fit_options["id"] = id
        fit_options |= {name: getattr(read_options, name) for name in overrides}
        inspection["options"] = {"target": target, **fit_options}
        inspection["command"] = _format_fit_command(data, inspection["options"])
    if is_time_ordered and (diagnosis := detect_running_total(target, series.columns[target])):
        advice.insert(0, f"{diagnosis.finding} {diagnosis.remedy}")
    return inspection | {"advice": advice}


def _describe_weather(
    series: Series, settings: Settings, target: str | None, id_column: str | None, inspection: Inspection
) -> dict[str, Any]:
    if settings.weather is None:
        raise InputError("`issued`, `lead` and `weather_delay` describe a weather file. Name it with `weather`.")
    source = settings.weather
    if id_column:
        source = split_weather_by_id(source, id_column, inspection["series"])[inspection["described"]]
    clock = series.clock
    measured = MeasuredColumns(clock, {target: series.columns[target]}, 0) if target else None
    weather = read_weather(source, series.layout, build_weather_format(settings), (), measured)
    steps = np.arange(len(series)) + clock.first_step
    uncovered_rows = np.flatnonzero(~weather.has_forecast(steps, steps))
    covered_count = len(steps) - len(uncovered_rows)
    # The horizon is one day, or less if the runs do not reach that far from most origins.
    steps_per_day = max(1, round(DAY / (clock.step_seconds or DAY)))
    covered_leads = [
        lead
        for lead in range(1, steps_per_day + 1)
        if weather.has_forecast(steps + lead, steps).sum() > MIN_WEATHER_COVERAGE * (covered_count - lead)
    ]
    detected_format = weather.format
    names_by_kind = {
        "running mean": [name for name, window in detected_format.windows.items() if window.is_mean],
        "total": [*detected_format.reset_times, *detected_format.windows],
        "direction": detected_format.direction_columns,
        "flag": detected_format.flag_columns,
        "preceding interval": [name for name, label in detected_format.interval_labels.items() if label == "end"],
    }
    column_kinds = {
        name: next((kind for kind, names in names_by_kind.items() if name in names), "number")
        for name in weather.columns
    }
    return {
        "file": weather.label,
        **weather.metadata,
        "columns": column_kinds,
        "steps_without": len(uncovered_rows),
        "first_without": clock.format_iso(uncovered_rows[:1])[0] if len(uncovered_rows) else None,
        "horizon": max(covered_leads, default=1),
    }


def _read_fleet(
    data: Source, read_options: ReadOptions, id_column: str, required_columns: list[str]
) -> tuple[Series, Inspection]:
    """Return the longest series and its description, which has those of all series under "series"."""
    inspections: dict[str, Inspection] = {}
    longest_series = None
    longest_id = ""
    for series_id, source in split_by_id(data, read_options, id_column).items():
        try:
            series, inspections[series_id] = read_and_describe(source, read_options, required_columns)
        except InputError as error:
            inspections[series_id] = {"error": str(error)}
            continue
        if longest_series is None or inspections[series_id]["rows"] > inspections[longest_id]["rows"]:
            longest_series = series
            longest_id = series_id
    if longest_series is None:
        messages = (f"In {id_column} {series_id!r}: {result['error']}" for series_id, result in inspections.items())
        raise InputError(next(messages, "`data` has no rows."))
    return longest_series, inspections[longest_id] | {"described": longest_id, "series": inspections}


def _list_varying_columns(series: Series, inspection: Inspection) -> list[str]:
    """Return the non-constant numeric columns, except directions and record counters."""
    return [
        name
        for name, column in inspection["columns"].items()
        if column["kind"] in ("number", "flag")
        and column["min"] < column["max"]
        and not column["first_text"]
        and not _is_counter(series.columns[name])
    ]


def _is_counter(values: np.ndarray) -> bool:
    increments = np.diff(values[~np.isnan(values)])
    median_increment = np.median(increments)
    return bool(median_increment > 0 and np.mean(increments == median_increment) > 0.9)


def _choose_target(series: Series, inspection: Inspection) -> str | None:
    """Return the likeliest target. Names in `TARGET_NAME_PATTERNS` are preferred, and running totals come last."""
    columns = inspection["columns"]
    names = [
        name
        for name in _list_varying_columns(series, inspection)
        if columns[name]["kind"] != "flag" and columns[name]["count"] >= MIN_VALUE_COUNT
    ]
    matches = [name for pattern in TARGET_NAME_PATTERNS for name in names if re.search(pattern, name, re.IGNORECASE)]
    candidates = matches + names
    for name in candidates:
        if not (series.clock.has_timestamps and detect_running_total(name, series.columns[name])):
            return name
    return candidates[0] if candidates else None


def _analyze_lags(series: Series, inspection: Inspection, target: str) -> dict[str, Any]:
    values = series.columns[target]
    max_lag = max(1, min(MAX_WINDOW, inspection["columns"][target]["count"] // 10))
    seasonal_periods = get_naive_periods(find_cycle(series.clock, values)).values()
    reported_lags = sorted({1, 2, *(period for period in seasonal_periods if period < len(values) // 3)})
    autocorrelations = compute_autocorrelation(values, reported_lags[-1])
    covariates = {}
    for name in _list_varying_columns(series, inspection):
        if name != target and (correlation := _compute_correlation(values, series.columns[name])) is not None:
            lag, change_correlation = find_leading_lag(values, series.columns[name], max_lag)
            covariates[name] = {"correlation": correlation, "lag": lag, "change_correlation": change_correlation}
    return {
        "autocorrelation": {str(lag): float(autocorrelations[lag]) for lag in reported_lags},
        "telling": find_significant_lags(values, max_lag),
        "window": suggest_window(values, max_lag),
        "drivers": dict(sorted(covariates.items(), key=lambda item: -_get_max_correlation(item[1]))),
    }


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return the Pearson correlation, or None if the arrays share too few values or one of them is constant."""
    valid_mask = ~np.isnan(first + second)
    if valid_mask.sum() < MIN_VALUE_COUNT or not (np.ptp(first[valid_mask]) and np.ptp(second[valid_mask])):
        return None
    return float(np.corrcoef(first[valid_mask], second[valid_mask])[0, 1])


def _get_max_correlation(covariate: dict[str, Any]) -> float:
    return max(abs(covariate["correlation"]), abs(covariate["change_correlation"]))


def _suggest_options(series: Series, inspection: Inspection, target: str) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the horizon and the covariates, and messages that explain them. The first is about the horizon."""
    measured_rows = np.flatnonzero(~np.isnan(series.columns[target]))
    min_correlation = max(MIN_COVARIATE_CORRELATION, 3 / np.sqrt(len(measured_rows)))
    covariates = [
        name
        for name, covariate in inspection["lags"]["drivers"].items()
        if _get_max_correlation(covariate) > min_correlation
        and np.mean(~np.isnan(series.columns[name][measured_rows])) > MIN_COVARIATE_COVERAGE
    ][:MAX_COVARIATES]
    if covariates and not series.clock.has_timestamps:
        message = "Without regular times, this predicts each row's target from its other columns, like a power curve."
        return {"horizon": 0, "known": covariates}, [message]
    if series.read_log.row_counts["irregular_rows"]:
        return None, ["A forecast needs a regular step. Choose one to resample to, such as `step='1h'`."]
    horizon = _suggest_horizon(series, inspection, len(measured_rows))
    first_future_row = measured_rows[-1] + 1
    # A long run of missing targets at the end indicates a failed sensor, not future rows.
    has_future_rows = horizon <= len(series) - first_future_row < len(series) / 8
    future_covariates = [
        name
        for name in covariates
        if has_future_rows and not np.isnan(series.columns[name][first_future_row:][:horizon]).any()
    ]
    past_covariates = [name for name in covariates if name not in future_covariates]
    advice = [f"This forecasts {horizon} {'steps' if horizon > 1 else 'step'} ahead. Change `horizon` as needed."]
    if future_covariates:
        advice.append("The `known` columns continue after the last measurement, so they are assumed to be forecasts.")
    if past_covariates:
        advice.append("Move a column from `past` to `known` only if you will have a forecast of it.")
    return {"horizon": horizon, "known": future_covariates, "past": past_covariates}, advice


def _suggest_horizon(series: Series, inspection: Inspection, measured_count: int) -> int:
    """Return one period of a seasonal series, or else a few hours, or 1 if the data are too short for those."""
    seasonal_periods = [
        int(lag)
        for lag, value in inspection["lags"]["autocorrelation"].items()
        if int(lag) > 2 and value > MIN_SEASONAL_AUTOCORRELATION
    ]
    short_horizon = int(SHORT_HORIZON_SECONDS // (series.clock.step_seconds or np.inf))
    candidates = (*seasonal_periods[:1], short_horizon)
    return next((horizon for horizon in candidates if 0 < MIN_ROWS_PER_HORIZON_STEP * horizon <= measured_count), 1)


def _format_fit_command(data: Source, options: dict[str, Any]) -> str:
    words = ["swarmcast", "fit", *map(_format_path, to_list(data))]
    for name, values in options.items():
        for value in to_list(values):
            words += [str(get_flag(name)), _format_path(value) if name == "weather" else str(value)]
    return format_shell_command(words)


def _format_path(source: Any) -> str:
    """Return the path of `source` in a form that is not parsed as an option, or "FILE" for an in-memory table."""
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "FILE"
    return f"./{path}" if path.startswith("-") else path
