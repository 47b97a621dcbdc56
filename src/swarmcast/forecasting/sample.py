"""Training samples from one series, or from several series merged in time order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swarmcast.errors import InputError
from swarmcast.features.matrix import FeatureMatrix
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.dataset import Dataset, Pairs

MAX_PAIRS_FACTOR = 4  # On `max_pairs`: the limit to which a sample of rich features grows on a long series.


class SeriesRows(NamedTuple):
    """Rows `start:stop` of one series' dataset, with its feature table."""

    data: Dataset
    table: FeatureTable
    start: int
    stop: int


@dataclass(frozen=True)
class TrainingSet:
    """The rows to train one model on, with one entry for each series."""

    series_rows: Sequence[SeriesRows]

    @property
    def table(self) -> FeatureTable:
        """The first series' table, whose spec and day profiles the trained predictor stores."""
        return self.series_rows[0].table


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Labelled training pairs in time order. Each array has one value for each pair."""

    source: TrainingSet
    features: FeatureMatrix
    pairs: Pairs
    series_index: np.ndarray
    """The index of the pair's series in `source`."""
    labels: np.ndarray
    """In standardized units."""
    actual: np.ndarray
    """The labels in scoring units: the target's original units or, in a pool, each series' typical error."""
    mean: np.ndarray
    """The mean of the pair's series, in scoring units."""
    std: np.ndarray
    """The standard deviation of the pair's series, in scoring units."""
    relative_scale: np.ndarray
    """The expected error, relative to the typical error of the pair's series."""

    def to_scoring_units(self, standardized_values: np.ndarray) -> np.ndarray:
        """Convert one value for each pair from standardized units to scoring units."""
        return self.mean + self.std * standardized_values.astype(float)


def draw_sample(
    source: TrainingSet,
    leads: np.ndarray,
    max_pairs: int,
    select_pairs: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Sample:
    """Sample about `max_pairs` labelled pairs or, for a single series with more origins, about one for each origin.

    `select_pairs` maps the leads of the sampled pairs to the indices to retain.
    """
    pairs_by_series = _sample_series_pairs(source, leads, max_pairs)
    pairs = Pairs(*map(np.concatenate, zip(*pairs_by_series, strict=True)))
    series_indices = np.repeat(np.arange(len(source.series_rows)), [len(entry.leads) for entry in pairs_by_series])
    if not len(series_indices):
        first_rows = source.series_rows[0]
        start_time, end_time = first_rows.data.clock.format_iso([first_rows.start, first_rows.stop - 1])
        raise InputError(
            f"No forecast from {start_time} to {end_time} has both its inputs and a measured "
            f"{source.table.spec.target!r}. Pass more data, a shorter `horizon` or fewer `folds`."
        )
    if select_pairs:
        selected = select_pairs(pairs.leads)
        pairs = Pairs(pairs.origins[selected], pairs.leads[selected])
        series_indices = series_indices[selected]

    edges = series_indices.searchsorted(np.arange(len(source.series_rows) + 1))
    samples = []
    ticks = []
    for series_index, series_rows in enumerate(source.series_rows):
        series_slice = slice(edges[series_index], edges[series_index + 1])
        series_pairs = Pairs(pairs.origins[series_slice], pairs.leads[series_slice])
        if len(series_pairs.leads) or len(source.series_rows) == 1:
            samples.append(_build_series_sample(source, series_index, series_pairs))
            ticks.append(series_rows.data.clock.get_ticks(series_pairs.times))
    if len(samples) == 1:
        return samples[0]
    return _merge_samples(samples, order=np.argsort(np.concatenate(ticks), kind="stable"))


def _sample_series_pairs(source: TrainingSet, leads: np.ndarray, max_pairs: int) -> list[Pairs]:
    """Sample pairs from each series, in proportion to its number of origins."""
    origins_by_series = [rows.data.find_origins(rows.table.spec, rows.start, rows.stop) for rows in source.series_rows]
    origin_count = max(sum(map(len, origins_by_series)), 1)
    pair_count = max_pairs
    if len(source.series_rows) == 1:
        pair_count = max(max_pairs, origin_count)
        if source.table.spec.kind == "rich":
            pair_count = min(pair_count, MAX_PAIRS_FACTOR * max_pairs)
    return [
        rows.data.sample_pairs(origins, leads, -(-pair_count * len(origins) // origin_count), seed)
        for seed, (rows, origins) in enumerate(zip(source.series_rows, origins_by_series, strict=True))
    ]


def _build_series_sample(source: TrainingSet, series_index: int, pairs: Pairs) -> Sample:
    series_rows = source.series_rows[series_index]
    spec = series_rows.table.spec
    labels = series_rows.data.labels[pairs.times]
    features = series_rows.table.compute_features(*pairs)
    return Sample(
        source=source,
        features=FeatureMatrix.from_features(features),
        pairs=pairs,
        series_index=np.full(len(labels), series_index),
        labels=spec.standardizer.transform(labels),
        actual=labels / spec.score_unit,
        mean=np.full(len(labels), spec.standardizer.mean / spec.score_unit),
        std=np.full(len(labels), spec.standardizer.std / spec.score_unit),
        relative_scale=features.scale,
    )


def _merge_samples(samples: Sequence[Sample], order: np.ndarray) -> Sample:
    """Concatenate `samples`, and reorder their pairs by the indices in `order`."""

    def merge_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=-1).take(order, axis=-1)

    _, *feature_arrays = zip(*(sample.features for sample in samples), strict=True)
    pair_arrays = zip(*(sample.pairs for sample in samples), strict=True)
    return Sample(
        source=samples[0].source,
        features=FeatureMatrix(samples[0].features.names, *map(merge_arrays, feature_arrays)),
        pairs=Pairs(*map(merge_arrays, pair_arrays)),
        series_index=merge_arrays([sample.series_index for sample in samples]),
        labels=merge_arrays([sample.labels for sample in samples]),
        actual=merge_arrays([sample.actual for sample in samples]),
        mean=merge_arrays([sample.mean for sample in samples]),
        std=merge_arrays([sample.std for sample in samples]),
        relative_scale=merge_arrays([sample.relative_scale for sample in samples]),
    )
