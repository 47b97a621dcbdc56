"""A fitted ensemble that maps origins to point forecasts, with the direct, recursive or hybrid strategy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.weather_forecasts import Weather
from swarmcast.features.day_profiles import DayProfiles
from swarmcast.features.feedback import Feedback
from swarmcast.features.history import History
from swarmcast.features.matrix import FeatureMatrix
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.dataset import Pairs
from swarmcast.forecasting.ensemble.members import QUANTILE_NETWORK_NAME, Member
from swarmcast.forecasting.preprocessor import (
    Design,
    ForecastSpec,
    Preprocessor,
    compute_sample_weights,
    fit_preprocessor,
)
from swarmcast.forecasting.sample import Sample, TrainingSet
from swarmcast.forecasting.uncertainty import build_uncertainty_features
from swarmcast.parallel.threads import limit_native_threads, map_in_threads

PAIRS_PER_CHUNK = 12_000  # More needs fewer calls, but more memory, and balances threads worse.
RECURSIVE_CHUNK_FACTOR = 4  # Recursive forecasts use larger chunks, since each step is a separate call.
LOG_LEVEL_OFFSET = 0.02  # In standard deviations. The log level separates an idle plant, whose errors are different.


class PointForecast(NamedTuple):
    """Point forecasts in the target's standardized units. Each array has shape (origins, leads, ...)."""

    point: np.ndarray
    scale: np.ndarray
    """The expected magnitude of the error."""
    interval_features: np.ndarray
    """The inputs of the prediction intervals: uncertainty features, or the quantile network's offsets."""


@dataclass(frozen=True)
class Predictor:
    """Fitted ensemble members with their preprocessing."""

    spec: ForecastSpec
    day_profiles: DayProfiles
    preprocessor: Preprocessor
    members: list[Member]

    @property
    def has_distribution(self) -> bool:
        """Whether a member is the quantile network."""
        return any(member.name == QUANTILE_NETWORK_NAME for member in self.members)

    def build_table(
        self, inputs: Mapping[str, np.ndarray], clock: Clock, first_origin: int, weather: Weather | None
    ) -> FeatureTable:
        """Build the feature table of the cleaned `inputs`, for origins from `first_origin`."""
        return FeatureTable(History(self.spec.features, self.day_profiles, inputs, clock, weather), first_origin)

    def adapt_to_series(self, history: History) -> Self:
        """Return this global predictor with the feature spec and day profiles of the series in `history`."""
        return replace(self, spec=replace(self.spec, features=history.spec), day_profiles=history.day_profiles)

    def build_design(self, table: FeatureTable, pairs: Pairs) -> Design:
        """Build the design matrix for `pairs`."""
        return self.preprocessor.build_design(FeatureMatrix.from_features(table.compute_features(*pairs)), pairs.leads)

    def predict_members(self, design: Design, leads: np.ndarray) -> np.ndarray:
        """Return each member's forecasts, shape (members, pairs)."""
        steps = leads - self.spec.training_leads[0]
        return np.array([member.forecast(design, steps) for member in self.members])

    def split_origins(self, origins: np.ndarray) -> list[np.ndarray]:
        """Split `origins` into chunks that limit the memory of one `predict_path` call."""
        feature_spec = self.spec.features
        if feature_spec.recursive:
            chunk_size = max(PAIRS_PER_CHUNK * RECURSIVE_CHUNK_FACTOR // feature_spec.max_lead, 1)
        else:
            chunk_size = max(PAIRS_PER_CHUNK // len(self.spec.leads), 1)
        return [origins[start : start + chunk_size] for start in range(0, len(origins), chunk_size)]

    def predict_path(self, table: FeatureTable, origins: np.ndarray) -> PointForecast:
        """Forecast every lead from each of `origins`."""
        spec = self.spec
        pairs = Pairs.from_product(origins, spec.training_leads)
        design = self.build_design(table, pairs)
        point, quantile_offsets = self._predict_ensemble(design, pairs.leads - spec.training_leads[0])
        flat_forecast = self._build_point_forecast(design, point, quantile_offsets, table.history.standardized_zero)
        direct_forecast = PointForecast(
            *(values.reshape(len(origins), -1, *values.shape[1:]) for values in flat_forecast)
        )
        if not spec.features.recursive:
            return direct_forecast
        recursive_forecast = self._predict_recursive_steps(table, origins, direct_forecast.point)
        array_pairs = zip(direct_forecast, recursive_forecast, strict=True)
        return PointForecast(*(np.concatenate(arrays, axis=1)[:, spec.gap :] for arrays in array_pairs))

    def _predict_recursive_steps(
        self, table: FeatureTable, origins: np.ndarray, direct_points: np.ndarray
    ) -> PointForecast:
        """Forecast the leads after the direct ones, feeding each one-step forecast back into the features."""
        feedback = Feedback(table, origins, direct_points.T)
        leads = np.ones(len(origins), int)
        step_points = []
        for _ in range(self.spec.direct_steps, self.spec.features.max_lead):
            design = self.preprocessor.build_design(feedback.compute_next_features(), leads)
            point, _offsets = self._predict_ensemble(design, leads - 1)
            step_points.append(point)
            feedback.append_forecasts(point)
        design = self.preprocessor.build_design(feedback.features, np.tile(leads, len(step_points)))
        flat_forecast = self._build_point_forecast(
            design, np.concatenate(step_points), None, table.history.standardized_zero
        )
        return PointForecast(
            *(values.reshape(-1, len(origins), *values.shape[1:]).swapaxes(0, 1) for values in flat_forecast)
        )

    def _predict_ensemble(self, design: Design, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the weighted forecast, and the quantile network's offsets from its median if it is a member."""
        point = np.zeros(len(steps))
        quantile_offsets = None
        for member in self.members:
            if member.name == QUANTILE_NETWORK_NAME:
                quantiles = member.predict_quantiles(design)
                forecast = quantiles[:, quantiles.shape[1] // 2]
                quantile_offsets = quantiles - forecast[:, None]
            else:
                forecast = member.forecast(design, steps)
            point += member.weight * forecast
        return point, quantile_offsets

    def _build_point_forecast(
        self, design: Design, point: np.ndarray, quantile_offsets: np.ndarray | None, zero_level: float
    ) -> PointForecast:
        if quantile_offsets is not None:
            return PointForecast(point, design.scale, quantile_offsets.astype(np.float32))
        feature_spec = self.spec.features
        change = (point - design.baseline) / design.scale
        columns = [*build_uncertainty_features(design.columns, design.unscaled).values(), point, change, np.abs(change)]
        if feature_spec.version > 1:
            columns.append(np.log(np.abs(point - zero_level) + LOG_LEVEL_OFFSET))
        if feature_spec.intervals_use_all_features:
            columns.extend(design.unscaled.T)
        return PointForecast(point, design.scale, np.array(columns, np.float32).T)


class _Regression(NamedTuple):
    """The fitted preprocessing of one training set, and the regression problem that the members are fitted on."""

    day_profiles: DayProfiles
    preprocessor: Preprocessor
    design: Design
    y: np.ndarray
    sample_weight: np.ndarray | None
    steps: np.ndarray


def _prepare_regression(spec: ForecastSpec, source: TrainingSet | Sample) -> _Regression:
    sample = source if isinstance(source, Sample) else spec.draw_sample(source)
    preprocessor = fit_preprocessor(spec, sample)
    design = preprocessor.build_design(sample.features, sample.pairs.leads)
    return _Regression(
        day_profiles=sample.source.table.history.day_profiles,
        preprocessor=preprocessor,
        design=design,
        y=design.encode_labels(sample.labels),
        sample_weight=compute_sample_weights(spec, design, sample),
        steps=sample.pairs.leads - spec.training_leads[0],
    )


def _fit_member(task: tuple[Member, _Regression]) -> Member:
    member, regression = task
    return member.fit_clone(regression.design, regression.y, regression.sample_weight, regression.steps)


@limit_native_threads()
def train_predictors(
    spec: ForecastSpec, members: Sequence[Member], sources: Sequence[TrainingSet | Sample], jobs: int
) -> list[Predictor]:
    """Return a predictor for each training set or sample in `sources`, with fitted clones of `members`."""
    regressions = map_in_threads(partial(_prepare_regression, spec), sources, jobs)
    tasks = [(member, regression) for member in members for regression in regressions]
    # The last members are the slowest to fit, so starting them first balances the threads.
    fitted_members = map_in_threads(_fit_member, tasks[::-1], jobs)[::-1]
    return [
        Predictor(spec, regression.day_profiles, regression.preprocessor, fitted_members[index :: len(sources)])
        for index, regression in enumerate(regressions)
    ]
