"""Groups of series that share one model. A single series is a group of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swarmcast.data import Layout, Series
from swarmcast.errors import InputError
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.parallel.series_map import TaskFailure, call_catching_errors
from swarmcast.parallel.threads import map_in_threads
from swarmcast.settings.config import get_worker_count
from swarmcast.settings.definitions import Settings
from swarmcast.training.periods import SplitPoints
from swarmcast.training.task import ForecastTask, build_task, get_min_series_rows, get_min_training_rows
from swarmcast.training.train_window import mask_before_window

MIN_SAMPLED_SERIES = 10
MAX_INDICATOR_SERIES = 32  # Up to this size, each series has an indicator feature. Beyond it, each has too few rows.


class SamplingLimits(NamedTuple):
    """Limits on a sample of a pool's series. Larger samples cover more kinds of series, and are slower."""

    max_series: int
    max_rows: int


TUNING_LIMITS = SamplingLimits(max_series=64, max_rows=250_000)
TRAINING_LIMITS = SamplingLimits(max_series=500, max_rows=1_000_000)


class PooledSeries(NamedTuple):
    """A series of a pool, whose task is built on demand, because the tasks of a large pool do not fit in memory."""

    series: Series
    split_points: SplitPoints
    series_index: int

    def count_rows_before_folds(self, target: str) -> int:
        """Return the number of measured values of `target` before the first fold."""
        stop = max(self.split_points.fold_starts[0], 0)
        return int(np.count_nonzero(~np.isnan(self.series.get_numeric_column(target)[:stop])))


type GroupMember = ForecastTask | PooledSeries


@dataclass(frozen=True, kw_only=True)
class PoolSpec:
    """What the tasks of a pool have in common.

    Attributes
    ----------
    settings : Settings
        The settings of every series.
    spec : ForecastSpec
        The features and strategy, which each series adapts to its own scale.
    layout : Layout
        Layout of the series that `spec` was planned on.
    series_count : int
        Number of series in the pool.
    """

    settings: Settings
    spec: ForecastSpec
    layout: Layout
    series_count: int


@dataclass(frozen=True, kw_only=True)
class ModelGroup:
    """The series that share one model.

    Attributes
    ----------
    settings : Settings
        The settings of the group.
    members : mapping
        By series id, the task of a single series, or each `PooledSeries` of a pool.
    pool_spec : PoolSpec or None
        None for a single series.
    pair_multiplier : int
        Factor on the number of training pairs, since several series hold more information than one.
    scores_delayed_covariates : bool
        Whether to train a second model without access to the future covariates, for "test_without_known".
    """

    settings: Settings
    members: Mapping[str, GroupMember]
    pool_spec: PoolSpec | None = None
    pair_multiplier: int = 1
    scores_delayed_covariates: bool = True

    def sample_tuning_tasks(self) -> list[ForecastTask]:
        """Return the tasks to select the model on, the longest first. They all have rows before the first fold."""
        members = list(self.members.values())
        if self.pool_spec:
            min_row_count = get_min_training_rows(self.pool_spec.spec.features.max_lead)
            members = [
                member
                for member in members
                if isinstance(member, PooledSeries)
                and member.count_rows_before_folds(self.settings.target) >= min_row_count
            ]
        tasks = list(filter(is_before_test_period, self._sample_tasks(members, TUNING_LIMITS)))
        if not tasks:
            raise InputError(
                "No series has enough rows before the validation period. Provide more data or set a shorter `horizon`."
            )
        return sorted(tasks, key=lambda task: -task.split_row)

    def sample_training_tasks(self) -> list[ForecastTask]:
        """Return the tasks to train the model on."""
        return self._sample_tasks(list(self.members.values()), TRAINING_LIMITS)

    def _sample_tasks(self, members: Sequence[GroupMember], limits: SamplingLimits) -> list[ForecastTask]:
        """Return the tasks of a sample of `members`. One that fails is omitted, and reported when it is evaluated."""
        row_count = sum(len(member.series) for member in members if isinstance(member, PooledSeries))
        mean_row_count = row_count / max(len(members), 1)
        sample_size = int(np.clip(limits.max_rows / max(mean_row_count, 1), MIN_SAMPLED_SERIES, limits.max_series))
        sample = [members[index] for index in sample_rows(np.arange(len(members)), sample_size)]
        jobs = get_worker_count(self.settings)
        results = map_in_threads(
            lambda member: call_catching_errors(build_member_task, self.pool_spec, member), sample, jobs
        )
        return [task for task in results if not isinstance(task, TaskFailure)]


def build_member_task(pool_spec: PoolSpec | None, member: GroupMember) -> ForecastTask:
    """Return the task of `member`. A series that starts too late is tested from when it has enough history."""
    if isinstance(member, ForecastTask):
        return member
    assert pool_spec
    settings = pool_spec.settings
    series = member.series
    pool_clock = pool_spec.layout.clock
    measured_rows = series.find_measured_rows(settings.target)
    if series.clock.step != pool_clock.step:
        raise InputError(
            f"Its step is {series.clock.describe_step()}, and the pool's is {pool_clock.describe_step()}. "
            "Set `step`, or `pool=False`."
        )
    min_row_count = get_min_series_rows(pool_spec.spec.features.max_lead)
    min_split = measured_rows[min(min_row_count, len(measured_rows) - 1)]
    split = min(max(member.split_points.test_start, min_split), measured_rows[-1] + 1)
    task = build_task(series, replace(settings, folds=1), int(split), (pool_spec.spec, pool_spec.layout))
    has_indicators = pool_spec.series_count <= MAX_INDICATOR_SERIES
    indicators = np.eye(pool_spec.series_count)[member.series_index].tolist() if has_indicators else []
    return replace(
        task,
        spec=replace(task.spec, features=replace(task.spec.features, series_one_hot=indicators)),
        training_data=mask_before_window(task, task.training_data),
        folds=member.split_points.build_folds(task.split_row, settings.validation == "sliding"),
        settings=replace(task.settings, folds=settings.folds),
    )


def is_before_test_period(task: ForecastTask) -> bool:
    """Return False for a late series of a pool, whose training rows extend into the test period of the others."""
    return task.split_row <= task.folds[-1].stop
