"""The trained models of a group, and the conversion of a pool's models to those of one series."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.predictor import Predictor
from swarmcast.training.groups import PoolSpec
from swarmcast.training.selection import Selection
from swarmcast.training.task import ForecastTask
from swarmcast.training.train import adapt_pool_predictor


@dataclass(frozen=True)
class GroupModel:
    """A predictor that was trained on a group.

    A single series also has its `forecaster`, which is built during training to reuse the feature table.
    """

    predictor: Predictor
    forecaster: Forecaster | None = None

    def get_forecaster(
        self, task: ForecastTask, selection: Selection, get_dataset: Callable[[ForecastTask], Dataset]
    ) -> Forecaster:
        """Return the forecaster for the series of `task`. `get_dataset` returns the rows that it was trained on."""
        return self.forecaster or adapt_pool_predictor(task, selection, self.predictor, get_dataset(task))


@dataclass(frozen=True, kw_only=True)
class TrainedGroup:
    """The models of a group. A pool's hold none of its series, so they can be sent to each worker.

    Attributes
    ----------
    selection : Selection
        The selected model.
    backtest_model : GroupModel
        Trained on the rows before the test period.
    final_model : GroupModel
        Trained on all rows.
    delayed_model : GroupModel or None
        Trained on the rows before the test period, with the future covariates delayed.
    pool_spec : PoolSpec or None
        The pool's spec after model selection. None for a single series.
    """

    selection: Selection
    backtest_model: GroupModel
    final_model: GroupModel
    delayed_model: GroupModel | None
    pool_spec: PoolSpec | None

    def build_template(self, forecasters: Mapping[str, Forecaster], options: Mapping[str, Any]) -> Forecaster:
        """Return the forecaster that a series outside the training set starts from. `options` are the settings."""
        longest = max(forecasters.values(), key=lambda forecaster: forecaster.metadata.training_range.row_count)
        metadata = replace(
            longest.metadata, settings=options, test_scores={}, backtest_reference=None, change_point=None
        )
        return replace(longest, intervals=self.selection.interval_model, metadata=metadata)

    def strip_shared_parts(self, forecaster: Forecaster) -> Forecaster:
        """Remove what a pool's series share from a final forecaster, so that a worker returns no copy of it."""
        no_preprocessor: Any = None
        return replace(forecaster, predictor=replace(forecaster.predictor, preprocessor=no_preprocessor, members=[]))

    def restore_shared_parts(self, forecaster: Forecaster) -> Forecaster:
        """Reverse `strip_shared_parts`, so that all forecasters of a pool refer to the same objects."""
        shared_predictor = self.final_model.predictor
        predictor = replace(
            forecaster.predictor, preprocessor=shared_predictor.preprocessor, members=shared_predictor.members
        )
        interval_model = forecaster.intervals
        shared_intervals = self.selection.interval_model
        if isinstance(interval_model, ConformalIntervals) and isinstance(shared_intervals, ConformalIntervals):
            interval_model = replace(
                interval_model, scaling=shared_intervals.scaling, networks=shared_intervals.networks
            )
        return replace(forecaster, predictor=predictor, intervals=interval_model)
