"""The series that a model is selected on, with their feature tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from swarmcast.features.history import History
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.sample import SeriesRows, TrainingSet
from swarmcast.parallel.threads import map_in_threads
from swarmcast.settings.config import get_worker_count
from swarmcast.training.task import ForecastTask


@dataclass(frozen=True, eq=False)
class TuningSet:
    """The tasks of one series or of a sample of a pool, with a feature table for each.

    All tasks have the same number of folds. Each table's day profiles are from the rows before the first fold.
    """

    tasks: Sequence[ForecastTask]
    tables: Sequence[FeatureTable]

    def __reduce__(self) -> tuple:
        """Rebuild the tables in a worker process, because their locks cannot be pickled."""
        return _restore_tuning_set, (self.tasks, [table.history for table in self.tables])

    @property
    def primary_task(self) -> ForecastTask:
        """The first task, whose settings, spec and metric apply to the search."""
        return self.tasks[0]

    def with_features(self, features: FeatureSpec) -> TuningSet:
        """Return the set with tables for the primary task's `features`. The other tasks adopt only their window."""
        primary_table = self.tables[0]
        if features is primary_table.spec or features == primary_table.spec:
            return self
        tables = [
            self.primary_task.training_data.build_table_with_profiles(features, primary_table.history.day_profiles)
        ]
        for task, table in zip(self.tasks[1:], self.tables[1:], strict=True):
            if table.spec.window != features.window:
                table = task.training_data.build_table_with_profiles(
                    replace(table.spec, window=features.window), table.history.day_profiles
                )
            tables.append(table)
        return TuningSet(self.tasks, tables)

    def select_rows(self, get_row_range: Callable[[ForecastTask], tuple[int, int]]) -> TrainingSet:
        """Return the training set of the rows (start, stop) that `get_row_range` gives for each task."""
        series_tables = zip(self.tasks, self.tables, strict=True)
        return TrainingSet(
            [SeriesRows(task.training_data, table, *get_row_range(task)) for task, table in series_tables]
        )


def build_tuning_set(tasks: Sequence[ForecastTask]) -> TuningSet:
    """Build the tuning tables of `tasks` in threads."""
    return TuningSet(tasks, map_in_threads(lambda task: task.tuning_table, tasks, get_worker_count(tasks[0].settings)))


def _restore_tuning_set(tasks: Sequence[ForecastTask], histories: Sequence[History]) -> TuningSet:
    return TuningSet(tasks, [FeatureTable(history) for history in histories])
