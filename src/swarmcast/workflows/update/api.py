"""The `update` function, for a model file or a loaded model, of a single series or a fleet."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from swarmcast.data import ReadOptions, Source
from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.forecasting.fleet import Fleet, SeriesInput
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.keywords.aliases import ProgressCallback
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import UpdateKeywords
from swarmcast.parallel.series_map import map_series
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.settings.config import get_worker_count, validate_settings
from swarmcast.settings.definitions import UPDATE_SETTINGS, Settings
from swarmcast.storage.model_file import (
    pack_archive,
    read_model_bytes,
    resolve_model_path,
    swap_model_file,
    unpack_model,
)
from swarmcast.training.searches import RunContext
from swarmcast.workflows.progress import open_progress
from swarmcast.workflows.update.drift import Decision, DriftAssessment, assess_drift
from swarmcast.workflows.update.monitoring_data import UpdateOptions, resolve_settings
from swarmcast.workflows.update.pool_policy import PoolPolicy
from swarmcast.workflows.update.promotion import UpdateResult, run_promotion
from swarmcast.workflows.update.series_policy import SeriesPolicy

ASSESSMENT_STAGE = "Checking the recent error"


@document_keywords(UpdateKeywords)
def update(
    model: str | os.PathLike[str] | Forecaster | Fleet,
    data: Source,
    *,
    weather: Source | None = None,
    period: int | str | None = None,
    dry_run: bool = False,
    progress: ProgressCallback | bool | None = None,
    **options: Unpack[UpdateKeywords],
) -> UpdateResult:
    """Check a model's recent error, then keep, refit or retune it.

    The model in use, the champion, is scored only on rows after its training range. If its error has drifted or its
    age calls for it, challengers are trained. One replaces the champion only if it has a clearly lower MAE on a holdout
    of the latest rows, which neither was fitted on.

    Parameters
    ----------
    model : str, path-like, Forecaster or Fleet
        A model file, a run directory or a loaded model. A file is replaced atomically, and the previous one is kept
        beside it as model.old-N.swarmcast. A loaded model is not modified: use the result's `model`.
    data : str, path-like, pandas.DataFrame or list of these
        Measurements up to the present. Challengers are trained on them, so pass the full history if possible.
    weather : str, path-like, pandas.DataFrame or list of these, optional
        Weather forecasts. Required if the model was fitted with them.
    period : int or str, optional
        Length of the recent period to score, in steps or as a duration such as "2w". The default is one week, and at
        least 28 steps, 3 horizons and 7 origins.
    dry_run : bool, default False
        Whether to decide without replacing the model file.
    progress : bool or callable, optional
        True shows a progress bar on standard error. A function is called as
        ``progress(stage, completed_count, total_count, best_value)``. The last two may be None.
    refit_every : int, str or timedelta, in steps or as a duration, optional
        Model age at which a refit is due. If the fit set none, it is due after 4 periods or 50% more rows.
    retune_every : int, str or timedelta, in steps or as a duration, optional
        Model age at which a retune is due. If the fit set none, it is due after 13 periods or twice the rows.
    **options
        The settings under Other Parameters. Their defaults are those that the model was fitted with.

    Returns
    -------
    UpdateResult
        The `decision`, its `reasons`, and the `model` to use from now on.

    Raises
    ------
    InputError
        If the model file, the data or an option is invalid. Data that are too short to score the model or to train a
        challenger are not an error: the decision is then "keep".
    """
    update_options = _parse_options(options, period, weather)
    with open_progress(progress) as callback:
        context = RunContext(callback)
        if isinstance(model, Forecaster | Fleet):
            return _update_model(model, data, update_options, context)
        return _update_file(resolve_model_path(model).resolve(), data, update_options, context, dry_run=dry_run)


def _update_file(
    path: Path, data: Source, update_options: UpdateOptions, context: RunContext, *, dry_run: bool
) -> UpdateResult:
    original_content = read_model_bytes(path)
    result = _update_model(unpack_model(original_content, path), data, update_options, context)
    if result.decision == "keep":
        return result
    if dry_run:
        return replace(result, reasons=[*result.reasons, "This was a dry run, so the model file is unchanged."])
    if backup_path := swap_model_file(path, original_content, pack_archive(result.model)):
        reason = f"The previous model is kept as {backup_path}."
        return replace(result, previous=backup_path, reasons=[*result.reasons, reason])
    reason = "Another process replaced the model file during this update. Its model is kept."
    current_model = unpack_model(read_model_bytes(path), path)
    return UpdateResult(decision="keep", reasons=[reason], model=current_model, recent=result.recent)


def _parse_options(options: Mapping[str, Any], period: int | str | None, weather: Source | None) -> UpdateOptions:
    options = {name: value for name, value in options.items() if value is not None}
    valid_names = [*UPDATE_SETTINGS, *vars(ReadOptions())]
    for name in options:
        if name not in valid_names:
            raise make_unknown_name_error("option of update", name, valid_names)
    return UpdateOptions(
        period=period,
        setting_overrides={name: value for name, value in options.items() if name in UPDATE_SETTINGS},
        read_overrides={name: value for name, value in options.items() if name not in UPDATE_SETTINGS},
        weather=weather,
    )


def _update_model(model: Forecaster | Fleet, data: Source, options: UpdateOptions, context: RunContext) -> UpdateResult:
    if isinstance(model, Forecaster):
        if options.setting_overrides.get("cluster"):
            raise InputError("`cluster` distributes the series of a fleet, and this model has one series. Omit it.")
        with limit_native_threads():
            return _update_series(model, data, options, context)
    settings = validate_settings({"target": model.target, **options.setting_overrides})
    items, unmatched_ids = model.match_series(data, options.weather, options.read_overrides)
    if model.template:
        result = _update_pool(model, model.template, items, options, context)
    else:
        result = _update_separate_models(model, items, options, settings, context)
    return replace(result, failures=result.failures | unmatched_ids)


def _update_series(model: Forecaster, data: Source, options: UpdateOptions, context: RunContext) -> UpdateResult:
    context.report_stage(ASSESSMENT_STAGE)
    return run_promotion(SeriesPolicy(assess_drift(model, data, options)), context)


def _update_pool(
    fleet: Fleet, template: Forecaster, items: Mapping[str, SeriesInput], options: UpdateOptions, context: RunContext
) -> UpdateResult:
    """Keep or replace the global model for all series at once."""
    settings = replace(resolve_settings(template, options), pool=True, weather=None)
    trained_items = {series_id: item for series_id, item in items.items() if not item.is_new}
    new_series_failures = {
        series_id: "The series was not in training. Fit the fleet again to add it."
        for series_id, item in items.items()
        if item.is_new
    }
    if not trained_items:
        reason = "The data have none of the series that the model was trained on."
        return UpdateResult(decision="keep", reasons=[reason], model=fleet, failures=new_series_failures)
    assessments, failures = map_series(
        _assess_item,
        options.to_worker_options(),
        trained_items,
        jobs=get_worker_count(settings),
        cluster=settings.cluster,
        progress=context.progress,
        stage=ASSESSMENT_STAGE,
    )
    result = run_promotion(PoolPolicy(fleet, template, assessments, settings), context)
    return replace(result, failures=failures | result.failures | new_series_failures)


def _update_separate_models(
    fleet: Fleet, items: Mapping[str, SeriesInput], options: UpdateOptions, settings: Settings, context: RunContext
) -> UpdateResult:
    """Update each series' model independently. The fleet's decision is the strongest of theirs."""
    results, failures = map_series(
        _update_item,
        options.to_worker_options(),
        items,
        jobs=get_worker_count(settings),
        cluster=settings.cluster,
        progress=context.progress,
        stage="Updating the series",
    )
    counts = Counter(result.decision for result in results.values())
    decision: Decision = "retune" if counts["retune"] else "refit" if counts["refit"] else "keep"
    reason = (
        f"Of {len(results) + len(failures):,} series: {counts['keep']:,} kept, {counts['refit']:,} refitted, "
        f"{counts['retune']:,} retuned and {len(failures):,} failed."
    )
    models: dict[str, Any] = fleet.forecasters | {series_id: result.model for series_id, result in results.items()}
    updated_fleet = replace(fleet, forecasters=models)
    return UpdateResult(decision=decision, reasons=[reason], model=updated_fleet, series=results, failures=failures)


def _assess_item(options: UpdateOptions, item: SeriesInput) -> DriftAssessment:
    return assess_drift(item.model, item.source, replace(options, weather=item.weather))


def _update_item(options: UpdateOptions, item: SeriesInput) -> UpdateResult:
    return _update_series(item.model, item.source, replace(options, weather=item.weather), RunContext())
