"""The `fit` entry point."""

import os
from typing import Any, Unpack, overload

from swarmcast.data import Source
from swarmcast.errors import InputError
from swarmcast.keywords.aliases import PathLike, ProgressCallback, RunKeywords
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import FitKeywords
from swarmcast.settings.config import load_settings, resolve_file_paths
from swarmcast.settings.definitions import Settings
from swarmcast.storage.fingerprint import compute_series_fingerprint
from swarmcast.storage.model_file import check_storable
from swarmcast.storage.run_directory import RunDirectory
from swarmcast.training.reading import read_input_series
from swarmcast.training.searches import RunContext
from swarmcast.training.task import build_task
from swarmcast.workflows.fit.fleet import fit_fleet
from swarmcast.workflows.fit.fleet_run import FleetRun
from swarmcast.workflows.fit.run import Run
from swarmcast.workflows.fit.series import fit_series
from swarmcast.workflows.progress import open_progress


class FitArguments(FitKeywords, RunKeywords, total=False):
    """The keyword arguments of `fit` that do not affect its return type."""

    future: Source | None


# A config file, including that of a resumed run, may set `id`. The last overload covers that case.
@overload
def fit(
    data: Source | None = None,
    target: str | None = None,
    *,
    id: str,
    config: PathLike | None = None,
    **options: Unpack[FitArguments],
) -> FleetRun: ...
@overload
def fit(
    data: Source, target: str | None = None, *, id: None = None, config: None = None, **options: Unpack[FitArguments]
) -> Run: ...
@overload
def fit(
    data: Source | None = None,
    target: str | None = None,
    *,
    id: str | None = None,
    config: PathLike | None = None,
    **options: Unpack[FitArguments],
) -> Run | FleetRun: ...
@document_keywords(FitKeywords)
def fit(
    data: Source | None = None,
    target: str | None = None,
    *,
    id: str | None = None,
    future: Source | None = None,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: ProgressCallback | bool | None = None,
    **options: Unpack[FitKeywords],
) -> Run | FleetRun:
    """Tune, back-test and train a forecaster.

    The model is selected on validation folds before the test period, back-tested on the test period, and then trained
    again on all rows.

    Parameters
    ----------
    data : path, DataFrame, Series or list of them, optional
        The measurements. Required unless `config` or the resumed run names the files.
    target : str, optional
        Name of the column to forecast. Required unless `data` is a named pandas Series, or `config` or the resumed
        run names it.
    id : str, optional
        Column of series ids in a long-format file. Every series is then forecast.
    future : path, DataFrame or list of them, optional
        Values of the `known` columns after the last measurement, if `data` does not contain them.
    config : path, optional
        A TOML file of settings, such as the config.toml of a run. Arguments override its values.
    out : path, optional
        The run directory to write. By default, nothing is written.
    overwrite : bool, default False
        Whether to replace a run that `out` already contains.
    resume : bool, default False
        Whether to continue the interrupted run in `out` from its journal.
    progress : bool or callable, optional
        True shows a progress bar on standard error. A function is called as
        ``progress(stage, completed_count, total_count, best_score)``. The last two may be None.
    **options
        The settings under Other Parameters, which are the command line's options with underscores for hyphens. They
        override `config`, then `recipe`, then the defaults. None leaves a setting unset.

    Returns
    -------
    Run or FleetRun
        The forecaster with its scores, back-test and next forecast. A `FleetRun` if `id` is set.

    Raises
    ------
    InputError
        If the data or the settings are invalid, or `out` cannot be written without losing a file.
    """
    run_directory = None if out is None else RunDirectory(out, overwrite=overwrite, resume=resume)
    if run_directory and resume and data is None and config is None:
        config = run_directory.config_path
    resumed_config = run_directory.config_path if run_directory and run_directory.is_resuming else None
    sources, settings = load_settings(data, future, config, {**options, "target": target, "id": id}, resumed_config)
    if out is not None and not isinstance(settings.model, str):
        check_storable(settings.model)
    with open_progress(progress) as callback:
        return _run_fit(sources, settings, run_directory, callback)


def _run_fit(
    sources: list[Any], settings: Settings, run_directory: RunDirectory | None, progress: ProgressCallback | None
) -> Run | FleetRun:
    files = tuple(resolve_file_paths(sources))
    if settings.id:
        return fit_fleet(sources, settings, files=files, run_directory=run_directory, progress=progress)
    if settings.cluster:
        raise InputError("`cluster` distributes the series of a fleet. Set `id`, or omit `cluster`.")
    task = build_task(read_input_series(sources, settings), settings)
    if run_directory is None:
        return fit_series(task, RunContext(progress), files)
    with run_directory.open_fit(task.settings, compute_series_fingerprint(task.measurements.series), files):
        context = RunContext(progress, run_directory.journal_directory)
        run = fit_series(task, context, files)
        context.report_stage("Writing the report")
        run_directory.commit_files(run.build_files())
    return run
