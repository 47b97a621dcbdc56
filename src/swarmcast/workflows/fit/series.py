"""The fit of one series, alone or as part of a fleet, and its entry in a fleet's journal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from swarmcast.errors import InputError
from swarmcast.evaluation.reference import build_backtest_reference
from swarmcast.forecasting.fleet import Fleet
from swarmcast.settings.definitions import Settings
from swarmcast.storage.atomic import write_file
from swarmcast.storage.model_file import load, pack_archive, read_model_bytes, unpack_archive
from swarmcast.storage.schema import get_stored_fields
from swarmcast.training.fleet_result import SeriesRecord
from swarmcast.training.groups import GroupMember
from swarmcast.training.pipeline import adapt_to_series, build_single_group, evaluate_series, fit_group
from swarmcast.training.reading import read_input_series
from swarmcast.training.searches import RunContext
from swarmcast.training.series_result import TrainedSeries
from swarmcast.training.task import ForecastTask, build_task
from swarmcast.training.trained_group import TrainedGroup
from swarmcast.workflows.fit.run import Run


@dataclass(frozen=True)
class SeriesInput:
    """The rows of one series of a fleet, and its own values of three settings."""

    tables: Any
    weather: Any
    warm_start: Any
    test_start: Any

    def apply_to_settings(self, settings: Settings) -> Settings:
        """Return the fleet's `settings` with this series' values."""
        return replace(settings, weather=self.weather, warm_start=self.warm_start, test_start=self.test_start)


def fit_series(task: ForecastTask, context: RunContext, files: tuple[str, ...] = ()) -> Run:
    """Select, train and back-test a model for `task` as a group of one. `files` are the input paths."""
    group = build_single_group(task)
    ((series_id, member),) = group.members.items()
    trained_group = fit_group(group, context, load_warm_starts(task.settings, [series_id])[series_id])
    return _build_run(adapt_to_series(trained_group, member), context, files)


def fit_separate_series(settings: Settings, series_input: SeriesInput) -> SeriesRecord:
    """Read one series of a fleet and fit its own model. This runs in a worker."""
    settings = series_input.apply_to_settings(settings)
    task = build_task(read_input_series(series_input.tables, settings), settings)
    return SeriesRecord.from_result(fit_series(task, RunContext()))


def evaluate_pooled_series(pool: TrainedGroup, member: GroupMember) -> SeriesRecord:
    """Adapt `pool` to one series and back-test it, if it has a test period. This runs in a worker."""
    result = adapt_to_series(pool, member)
    if _has_test_period(result.task):
        result = _build_run(result, RunContext(), ())
    record = SeriesRecord.from_result(result)
    return replace(record, forecaster=pool.strip_shared_parts(record.forecaster))


def load_warm_starts(settings: Settings, series_ids: Sequence[str]) -> dict[str, Any]:
    """Return the initial parameters of each series, from the model that `warm_start` names or from its value."""
    if not isinstance(settings.warm_start, str):
        return dict.fromkeys(series_ids, settings.warm_start)
    previous_model = load(settings.warm_start)
    if not isinstance(previous_model, Fleet):
        return dict.fromkeys(series_ids, previous_model.metadata.params)
    if not settings.id:
        raise InputError(f"`warm_start` {settings.warm_start} is a fleet. Name the run of one series, or set `id`.")
    models = {series_id: previous_model.forecasters.get(series_id, previous_model.template) for series_id in series_ids}
    return {series_id: model and model.metadata.params for series_id, model in models.items()}


def write_journal_entry(path: Path, record: SeriesRecord) -> None:
    """Store a completed series. The keys are part of the journal format."""
    entry = {
        "forecaster": record.forecaster,
        "metrics": record.metrics,
        "forecast_needs": record.forecast_needs,
        "tables": record.tables,
        "summands": record.summands,
    }
    write_file(path, pack_archive(entry))


def read_journal_entry(path: Path) -> SeriesRecord:
    """Load a completed series. Older entries have no "summands"."""
    entry = unpack_archive(read_model_bytes(path), path)
    return SeriesRecord(
        forecaster=entry["forecaster"],
        metrics=entry["metrics"],
        forecast_needs=entry["forecast_needs"],
        tables=entry["tables"],
        summands=entry.get("summands"),
    )


def _has_test_period(task: ForecastTask) -> bool:
    try:
        return len(task.origins) > 0
    except InputError:
        return False


def _build_run(trained_series: TrainedSeries, context: RunContext, files: tuple[str, ...]) -> Run:
    """Back-test the series, and store the errors in the final model for `update` and `score` to compare with."""
    result = evaluate_series(trained_series, context)
    settings = result.settings
    has_issue_time = bool(settings.issue_time or settings.day_ahead)
    reference = build_backtest_reference(
        result.backtest_result, result.task.full_dataset.labels, settings.stride, has_issue_time
    )
    metadata = replace(
        result.forecaster.metadata,
        test_scores=result.backtest_result.compute_scores(),
        backtest_reference=get_stored_fields(reference),
    )
    return replace(Run(**result.get_fields()), forecaster=replace(result.forecaster, metadata=metadata), files=files)
