"""`score`: evaluate logged forecasts against later measurements, for one series or a fleet."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from swarmcast.data import ReadOptions, Source, read_series, split_by_id
from swarmcast.data.clean.faults import FaultLimits, flag_column_faults
from swarmcast.data.read.reader import merge_stored_options
from swarmcast.data.read.sources import open_tables
from swarmcast.data.series import match_name
from swarmcast.errors import InputError
from swarmcast.evaluation import live_scores
from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.observations import Observations, select_counted_rows
from swarmcast.forecasting.aggregation import INCOMPLETE_TOTAL_TEXT
from swarmcast.forecasting.angles import unwrap_angles
from swarmcast.forecasting.cold_start import make_cold_start_layout
from swarmcast.forecasting.model_inputs import parse_read_options
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import ReadingKeywords
from swarmcast.report.score.result import LiveScores
from swarmcast.settings.parameters import to_list
from swarmcast.storage.atomic import write_file
from swarmcast.storage.file_types import is_score_report
from swarmcast.storage.forecast_log import IN_SAMPLE_WARNING
from swarmcast.storage.log_reader import NO_MODEL_INDEX, QUANTILE_COLUMN_PATTERN, ForecastLog, read_log
from swarmcast.storage.logged_model import LoggedModel
from swarmcast.storage.manifest import check_not_input, check_output_path

COUNT_KEYS = ("forecasts", "points", "not_measured", "blank", "flagged", "in_sample", "other_step", "no_model")

type ObservationLoader = Callable[[str, int, int | None], Observations]  # Takes a series id, a step and a maximum lead.


class RowGroup(NamedTuple):
    """The log rows of one kind of model, and the most recently logged model of that kind."""

    model: LoggedModel
    rows: pd.DataFrame


@document_keywords(ReadingKeywords)
def score(
    log: str | os.PathLike[str],
    data: Source,
    target: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **read_options: Unpack[ReadingKeywords],
) -> LiveScores:
    """Score logged forecasts against the measurements.

    Parameters
    ----------
    log : str or path-like
        A forecast log, written by `log_forecast` or ``swarmcast predict --log``.
    data : DataFrame, path-like or list of path-like
        The measurements. The naive forecasts use the rows up to each issue time, so the data should start a week
        before the first one.
    target : str, optional
        The measured column. The default is the column that was forecast. It is required if the log has several
        targets, or if the column has another name in `data`.
    out : str or path-like, optional
        An HTML file for the report, or an existing directory in which to write score.html. By default, no file is
        written.
    **read_options
        The settings under Other Parameters. Their defaults are those of the latest logged model.

    Returns
    -------
    LiveScores
        The MAE, bias, coverage and skill: overall, by day, by lead and, for a fleet, by series. Values without a
        measurement are counted and not scored.

    Raises
    ------
    InputError
        If `log` has no complete forecast, if `data` cannot be read or matches no logged series, or if `out` is an
        input or an existing file other than a score report.
    """
    log_path = Path(log).expanduser()
    options = parse_read_options(read_options)
    report_path = None if out is None else _resolve_report_path(Path(out).expanduser(), [log_path, *to_list(data)])
    forecast_log = _read_target_log(log_path, target)
    rows = forecast_log.rows[forecast_log.rows["model"] != NO_MODEL_INDEX]
    rows_by_id = dict(iter(rows.groupby("id", observed=True, sort=False))) if "id" in rows else {"": rows}
    groups_by_id = {
        series_id: _group_by_kind(series_rows, forecast_log.models) for series_id, series_rows in rows_by_id.items()
    }
    latest_model = _get_latest_model(rows, forecast_log.models)
    target = target or latest_model.target
    tables = open_tables(data, merge_stored_options(options, latest_model.layout))
    sources: Mapping[str, Source] = {"": tables}
    if latest_model.id_column is not None:
        models = [group.model for groups in groups_by_id.values() for group in groups]
        component_ids = [series_id for model in models for series_id in model.summed_series_ids]
        sources = split_by_id(tables, options, latest_model.id_column, [*groups_by_id, *component_ids])

    @cache
    def load_observations(series_id: str, step: int, max_lead: int | None) -> Observations:
        if series_id not in sources:
            raise InputError(f"The measurements have no rows for {series_id!r}.")
        candidates = [model for model, _ in groups_by_id.get(series_id, []) if model.layout.clock.step == step]
        default = replace(latest_model, limits=FaultLimits(), layout=make_cold_start_layout(latest_model.layout))
        model = min(candidates, key=lambda model: model.max_lead != max_lead, default=default)
        return _read_observations(sources[series_id], target, options, model)

    series_scores = {}
    failures = {}
    for series_id, groups in groups_by_id.items():
        try:
            series_scores[series_id] = _score_series(
                target, series_id, groups, log=forecast_log, load_observations=load_observations
            )
        except InputError as error:
            if latest_model.id_column is None:
                raise
            failures[series_id] = str(error)
    if not series_scores:
        first_id, cause = next(iter(failures.items()))
        raise InputError(f"No series can be scored. The first, {first_id!r}: {cause}")
    if latest_model.id_column is None:
        result = series_scores[""]
    else:
        total_ids = {series_id for series_id, groups in groups_by_id.items() if groups[0].model.summed_series_ids}
        component_scores = [scores for series_id, scores in series_scores.items() if series_id not in total_ids]
        result = _merge_scores(target, component_scores or list(series_scores.values()))
        result = replace(result, series=series_scores, failures=failures)
        result.metrics["not_measured"] += sum(_count_values(rows_by_id[key]) for key in failures.keys() - total_ids)
        result.metrics["above_backtest"] = any(
            scores.metrics.get("above_backtest") for scores in result.series.values()
        )
    result.metrics["no_model"] = len(forecast_log.rows) - len(rows)
    if report_path:
        write_file(report_path, result.report_html())
    return result


def _resolve_report_path(out: Path, inputs: list[Any]) -> Path:
    path = out / "score.html" if out.is_dir() else out
    check_not_input("`out`", path, [Path(source) for source in inputs if isinstance(source, str | os.PathLike)])
    check_output_path("`out`", path, is_score_report, "an earlier report of scores")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"`out` must end in .html or be an existing directory, but it is {str(path)!r}.")
    return path


def _read_target_log(path: Path, target: str | None) -> ForecastLog:
    """Read the log's rows for `target`. If the log has one target, `target` may be another name for it."""
    log = read_log(path)
    logged_targets = list(dict.fromkeys(model.target for model in log.models))
    if not logged_targets:
        raise InputError(f"{path} contains no complete forecast. Add one with: swarmcast predict --log")
    if len(logged_targets) == 1:
        return log
    if (name := match_name(target or "", logged_targets)) is None:
        raise InputError(f"{path} has forecasts of {', '.join(map(repr, logged_targets))}. Select one with `target`.")
    indices = [index for index, model in enumerate(log.models) if model.target == name]
    return replace(log, rows=log.rows[log.rows["model"].isin([NO_MODEL_INDEX, *indices])])


def _get_latest_model(rows: pd.DataFrame, models: list[LoggedModel]) -> LoggedModel:
    """Return the last logged model. A total has no reading options, so it is returned only if `rows` have no other."""
    logged_times = rows.groupby("model")["logged"].max().to_dict()
    return models[max(logged_times, key=lambda index: (not models[index].summed_series_ids, logged_times[index]))]


def _group_by_kind(rows: pd.DataFrame, models: list[LoggedModel]) -> list[RowGroup]:
    """Split the rows of one series by their kind of model. The most recently logged group is first."""
    used_models = {index: models[index] for index in np.unique(rows["model"]).tolist()}
    # Older logs lack `max_lead`. Their models are identified in newer rows by their back-test MAE.
    max_leads = {model.backtest_mae: model.max_lead for model in used_models.values() if model.max_lead is not None}
    indices_by_kind = defaultdict(list)
    for index, model in used_models.items():
        max_lead = max_leads.get(model.backtest_mae) if model.max_lead is None else model.max_lead
        indices_by_kind[replace(model, max_lead=max_lead).group_key].append(index)
    row_subsets = [rows[rows["model"].isin(indices)] for indices in indices_by_kind.values()]
    row_subsets.sort(key=lambda subset: -subset["logged"].max())
    return [RowGroup(_get_latest_model(subset, models), subset) for subset in row_subsets]


def _read_observations(source: Source, target: str, options: ReadOptions, model: LoggedModel) -> Observations:
    tables = open_tables(source, options)
    exclude_columns = [
        name for name in [model.exclude_column] if name and any(match_name(name, t.column_names) for t in tables)
    ]
    series = read_series(
        tables,
        options,
        [target, *exclude_columns],
        reference_layout=model.layout,
        require_regular_step=model.training_mean is None,
    )
    actual = measured = series.get_numeric_column(target)
    for name in exclude_columns:
        actual = np.where(np.nan_to_num(series.get_numeric_column(name)) != 0, np.nan, measured)
    return Observations(
        clock=series.clock,
        actual=actual,
        cleaned=np.where(flag_column_faults(measured, model.limits, non_causal=False), np.nan, actual),
        starts_interval=series.layout.starts_interval,
        end_labeled=series.layout.has_end_labels,
    )


def _score_series(
    target: str, series_id: str, groups: list[RowGroup], *, log: ForecastLog, load_observations: ObservationLoader
) -> LiveScores:
    """Score each kind of model of one series separately, and merge their points."""
    model_scores = []
    errors = []
    skipped_counts = []
    for group in groups:
        model = group.model
        step = model.layout.clock.step
        try:
            components = [
                load_observations(key, step, model.max_lead) for key in model.summed_series_ids or [series_id]
            ]
            if components[0].clock.has_timestamps and components[0].clock.step != step:
                raise InputError(
                    f"The forecasts have a step of {model.layout.clock.describe_step()}, and the measurements one of "
                    f"{components[0].clock.describe_step()}. Set `step` to that of the forecasts."
                )
        except InputError as error:
            errors.append(error)
            skipped_counts.append((step, _count_values(group.rows)))
            continue
        observations = Observations.from_sum(components) if model.summed_series_ids else components[0]
        model_scores.append((model, _score_group(target, group, log, observations)))
    if not model_scores:
        raise errors[0]
    group_scores = [scores for _, scores in model_scores]
    result = max(group_scores, key=lambda scores: scores.metrics["points"])
    if len(model_scores) > 1:
        merged = _merge_scores(target, group_scores)
        by_model = [{"model": _describe_model(model), **scores.metrics} for model, scores in model_scores]
        result = replace(merged, metrics=result.metrics | merged.metrics | {"by_model": by_model})
        if any(scores.metrics.get("above_backtest") for scores in group_scores):
            result.metrics["above_backtest"] = True
    scored_steps = {model.layout.clock.step for model, _ in model_scores}
    for step, value_count in skipped_counts:
        result.metrics["not_measured" if step in scored_steps else "other_step"] += value_count
    return result


def _describe_model(model: LoggedModel) -> str:
    horizon_text = "" if model.max_lead is None else f", up to {model.max_lead:,} steps ahead"
    total_text = f", total of {len(model.summed_series_ids):,} series" if model.summed_series_ids else ""
    return f"Step {model.layout.clock.describe_step()}{horizon_text}{total_text}"


def _count_values(rows: pd.DataFrame) -> int:
    return len(rows.drop_duplicates(["issued", "time"]))


def _score_group(target: str, group: RowGroup, log: ForecastLog, observations: Observations) -> LiveScores:
    model, log_rows = group
    clock = observations.clock
    is_horizon_zero = model.training_mean is not None
    issued, instants = (log.time_columns[name].get_instants(log_rows[name], clock) for name in ("issued", "time"))
    rows = observations.find_rows(instants)
    # Forecasts issued within one step share an origin. At horizon 0, each row is its own origin.
    origins = rows if is_horizon_zero else observations.find_origins(issued)
    selected = select_counted_rows(log_rows.assign(origin=origins, issued=issued, time=instants), clock)
    log_rows = log_rows.iloc[selected]
    origins = origins[selected]
    rows = rows[selected]
    blank_mask = ~np.isfinite(log_rows["forecast"].to_numpy())
    if model.summed_series_ids:  # Older logs contain partial sums.
        blank_mask |= log_rows["warning"].str.contains(INCOMPLETE_TOTAL_TEXT, regex=False).to_numpy()
    scored_mask = ~blank_mask & ~np.isnan(observations.get_actual(rows))
    warnings = log_rows["warning"][scored_mask]
    logged_times = log_rows["logged"].tolist()
    forecast_keys = logged_times if is_horizon_zero else zip(logged_times, origins.tolist(), strict=True)
    counts = {
        "forecasts": len(set(forecast_keys)),
        "points": scored_mask.sum(),
        "not_measured": (~blank_mask & ~scored_mask).sum(),
        "blank": blank_mask.sum(),
        "flagged": (warnings != "").sum(),
        "in_sample": warnings.str.contains(IN_SAMPLE_WARNING, regex=False).sum(),
    }
    metrics: dict[str, Any] = {key: int(counts.get(key, 0)) for key in COUNT_KEYS}
    if not scored_mask.any():
        return LiveScores(
            target=target, metrics=metrics | {"mae": None}, points=pd.DataFrame(), has_timestamps=clock.has_timestamps
        )
    forecast = log_rows["forecast"].to_numpy()[scored_mask]
    quantile_forecasts = {
        float(name[1:]) / 100: log_rows[name].to_numpy()[scored_mask]
        for name in filter(QUANTILE_COLUMN_PATTERN.fullmatch, log_rows)
    }
    if model.is_circular:  # Logged quantiles lie in [0, 360), and may be on the other side of north from the forecast.
        quantile_forecasts = {
            level: unwrap_angles(values, forecast + 90 * np.sign(level - 0.5))
            for level, values in quantile_forecasts.items()
        }
    backtest = observations.build_backtest(
        origins=origins[scored_mask],
        rows=rows[scored_mask],
        forecast=forecast,
        quantile_forecasts=quantile_forecasts,
        cycle=model.cycle,
        training_mean=model.training_mean,
    )
    backtest = replace(backtest, circular=model.is_circular)
    points = live_scores.build_point_table(backtest)
    return LiveScores(
        target=target,
        metrics=metrics | _compute_metrics(backtest, points, model),
        points=points,
        has_timestamps=clock.has_timestamps,
    )


def _compute_metrics(backtest: Backtest, points: pd.DataFrame, model: LoggedModel) -> dict[str, Any]:
    metrics = live_scores.score_points(points, model.mase_scale)
    metrics |= live_scores.compute_significance(backtest, metrics["best_baseline"])
    if model.capacity:
        # At night, the forecast and its quantiles are clipped to exactly zero.
        zero_masks = [
            (values == 0) | np.isnan(values) for values in (backtest.forecast, *backtest.quantile_forecasts.values())
        ]
        metrics["grid"] = backtest.assess_grid_compliance(
            model.capacity, model.is_zero_at_night & np.all(zero_masks, axis=0)
        )
    if model.backtest_mae is not None:
        metrics["backtest"] = {"mae": model.backtest_mae, "skill": model.backtest_skill}
        metrics["above_backtest"] = live_scores.is_mae_above(backtest, model.backtest_mae)
    return metrics


def _merge_scores(target: str, results: list[LiveScores]) -> LiveScores:
    """Return the counts and scores over the points of all `results`."""
    metrics: dict[str, Any] = {key: sum(result.metrics[key] for result in results) for key in COUNT_KEYS}
    points = pd.concat([result.points for result in results], ignore_index=True)
    metrics |= live_scores.score_points(points) if len(points) else {"mae": None}
    return LiveScores(target=target, metrics=metrics, points=points, has_timestamps=results[0].has_timestamps)
