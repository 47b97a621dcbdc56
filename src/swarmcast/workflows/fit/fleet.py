"""`fit` for a fleet: one pool for all series or one model for each, with the series distributed over workers."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swarmcast.data import Series, split_by_id
from swarmcast.data.read.sources import open_tables
from swarmcast.data.read.table import Table
from swarmcast.data.series import match_name
from swarmcast.data.weather.reader import open_weather, split_weather_by_id
from swarmcast.errors import InputError
from swarmcast.forecasting.aggregation import TOTAL_ID
from swarmcast.parallel.series_map import TaskFailure, call_catching_errors, map_series
from swarmcast.settings.config import get_worker_count
from swarmcast.settings.definitions import Settings
from swarmcast.storage.fingerprint import compute_fleet_fingerprint
from swarmcast.storage.run_directory import RunDirectory
from swarmcast.training.fleet_result import SeriesRecord
from swarmcast.training.periods import find_split_points
from swarmcast.training.pipeline import fit_group
from swarmcast.training.pool import build_pool_group
from swarmcast.training.reading import build_read_options, read_input_series
from swarmcast.training.searches import ProgressCallback, RunContext
from swarmcast.workflows.fit.fleet_run import FleetRun
from swarmcast.workflows.fit.series import (
    SeriesInput,
    evaluate_pooled_series,
    fit_separate_series,
    load_warm_starts,
    read_journal_entry,
    write_journal_entry,
)


def fit_fleet(
    sources: list[Any],
    settings: Settings,
    *,
    files: tuple[str, ...],
    run_directory: RunDirectory | None,
    progress: ProgressCallback | None,
) -> FleetRun:
    """Fit every series in `sources`, whose paths are `files`, and write `run_directory` if there is one."""
    inputs, tables = _split_sources(sources, settings)
    fingerprint = compute_fleet_fingerprint(tables) if run_directory else []
    del tables  # `inputs` has copies of their rows.
    if run_directory is None:
        return replace(_fit_all_series(inputs, settings, RunContext(progress), {}), files=files)
    with run_directory.open_fit(settings, fingerprint, files):
        context = RunContext(progress, run_directory.journal_directory)
        paths = {series_id: run_directory.get_series_journal_path(index) for index, series_id in enumerate(inputs)}
        run = replace(_fit_all_series(inputs, settings, context, paths), files=files)
        context.report_stage("Writing the report")
        run_directory.commit_files(run.build_files())
    return run


def _split_sources(sources: list[Any], settings: Settings) -> tuple[dict[str, SeriesInput], list[Table]]:
    """Return the input of each series by id, and the unsplit tables of measurements and weather."""
    assert settings.id
    options = build_read_options(settings)
    tables = open_tables(sources, options)
    tables_by_id = split_by_id(tables, options, settings.id)
    if not tables_by_id:
        raise InputError(f"The `id` column {settings.id!r} is blank throughout. Name another column.")
    if settings.total and TOTAL_ID in map(str.lower, tables_by_id):
        raise InputError(f"A series is named {TOTAL_ID!r}, and `total` would count it twice. Remove or rename it.")
    if settings.total and match_name(settings.target, settings.direction):
        raise InputError(f"{settings.target!r} is a direction, which cannot be summed. Omit `total`.")
    # The warm start is loaded here, because the workers of a cluster cannot read this machine's files.
    warm_starts = load_warm_starts(settings, list(tables_by_id))
    weather_tables = None if settings.weather is None else open_weather(settings.weather)
    weather = split_weather_by_id(weather_tables, settings.id, tables_by_id)
    inputs = {
        series_id: SeriesInput(series_tables, weather[series_id], warm_starts[series_id], settings.test_start)
        for series_id, series_tables in tables_by_id.items()
    }
    return inputs, [*tables, *(weather_tables or [])]


def _fit_all_series(
    inputs: Mapping[str, SeriesInput], settings: Settings, context: RunContext, journal_paths: Mapping[str, Path]
) -> FleetRun:
    """Fit a pool if the settings and the data allow it, and separate models otherwise."""
    completed = {series_id: read_journal_entry(path) for series_id, path in journal_paths.items() if path.exists()}
    may_pool = _should_try_pool(settings, len(inputs)) and not completed
    fleet, read_failures = _read_all_series(inputs, settings, context) if may_pool or settings.total else ({}, {})
    if settings.total:
        _check_same_timestamps(fleet)
    if settings.pool is None and len({series.clock.step for series in fleet.values()}) > 1:
        may_pool = False
    if may_pool and (run := _fit_pool(fleet, settings, context, inputs[next(iter(fleet))].warm_start)):
        return replace(run, failures=read_failures | run.failures)

    if settings.total and settings.test_start is None:
        inputs = _align_test_periods(inputs, fleet, settings)
    series_jobs = 1 if settings.cluster else max(1, get_worker_count(settings) // len(inputs))

    def write_entry(series_id: str, record: SeriesRecord) -> None:
        write_journal_entry(journal_paths[series_id], record)

    runs, failures = map_series(
        fit_separate_series,
        replace(_get_worker_settings(settings), jobs=series_jobs),
        inputs,
        **_get_map_options(settings, context),
        on_result=write_entry if journal_paths else None,
        cached_results=completed,
    )
    return FleetRun(settings=settings, runs=runs, failures=failures)


def _fit_pool(fleet: Mapping[str, Series], settings: Settings, context: RunContext, warm_start: Any) -> FleetRun | None:
    """Fit a pool. If `pool` is not set, return None when separate models are better or no pool can be fitted."""
    try:
        group = build_pool_group(fleet, _get_worker_settings(settings))
        pool = fit_group(group, context, warm_start)
    except InputError:
        if settings.pool:
            raise
        return None  # Each series then succeeds alone, or reports its own error.
    runs, failures = map_series(evaluate_pooled_series, pool, group.members, **_get_map_options(settings, context))
    runs = {
        series_id: replace(run, forecaster=pool.restore_shared_parts(run.forecaster)) for series_id, run in runs.items()
    }
    return FleetRun(settings=replace(settings, stride=group.settings.stride), runs=runs, failures=failures, pool=pool)


def _get_worker_settings(settings: Settings) -> Settings:
    """Return `settings` without the values that workers must not receive, or that each series has its own of."""
    return replace(settings, cluster=None, weather=None, warm_start=None)


def _get_map_options(settings: Settings, context: RunContext) -> dict[str, Any]:
    return {
        "jobs": get_worker_count(settings),
        "cluster": settings.cluster,
        "progress": context.progress,
        "stage": "Fitting the series",
    }


def _should_try_pool(settings: Settings, series_count: int) -> bool:
    if settings.pool is not None:
        return settings.pool
    requires_separate_models = settings.refit_every or settings.retune_every or settings.split == "random"
    return settings.model == "auto" and series_count > 1 and not requires_separate_models


def _read_all_series(
    inputs: Mapping[str, SeriesInput], settings: Settings, context: RunContext
) -> tuple[dict[str, Series], dict[str, str]]:
    """Return the series and the error messages by id. All get the weather variables of the longest readable one."""

    def read_one(reference_format: Any, series_input: SeriesInput) -> Series:
        series = read_input_series(series_input.tables, series_input.apply_to_settings(settings), reference_format)
        if np.isnan(series.get_numeric_column(settings.target)).all():
            raise InputError(f"{settings.target!r} has no measured value.")
        return series

    reference_format = None
    if settings.weather is not None:
        longest_first = sorted(inputs.values(), key=lambda item: -sum(len(table.cells) for table in item.tables))
        results = (call_catching_errors(read_one, None, series_input) for series_input in longest_first)
        reference_format = next(
            (series.weather.format for series in results if not isinstance(series, TaskFailure)), None
        )
    return map_series(read_one, reference_format, inputs, 1, progress=context.progress, stage="Reading the series")


def _check_same_timestamps(fleet: Mapping[str, Series]) -> None:
    id_by_grid = {}
    for series_id, series in fleet.items():
        clock = series.clock
        phase = 0 if clock.months_per_step else clock.origin % clock.step
        id_by_grid[clock.step, phase] = series_id
    if len(id_by_grid) > 1:
        first_id, second_id, *_ = id_by_grid.values()
        raise InputError(
            f"`total` needs series with the same timestamps, and {first_id!r} and {second_id!r} differ. Set `step`."
        )


def _align_test_periods(
    inputs: Mapping[str, SeriesInput], fleet: Mapping[str, Series], settings: Settings
) -> dict[str, SeriesInput]:
    """Give the series a common test start, since a total is tested only where all its series are.

    A series that lies mostly after that start, or entirely before it, keeps its own.
    """
    inputs = dict(inputs)
    for series_id, split_points in find_split_points(fleet, settings, 1).items():
        series = fleet[series_id]
        if len(series) / 2 <= split_points.test_start < len(series):
            inputs[series_id] = replace(
                inputs[series_id], test_start=series.clock.format_iso([split_points.test_start])[0]
            )
    return inputs
