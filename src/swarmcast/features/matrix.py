"""Features as the rows of one array, so that a step of a recursive forecast takes few NumPy calls."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from swarmcast.features.columns import Column, Features

LAST_VALUE_NAME = "last value"


@dataclass(frozen=True, eq=False)
class FeatureNames:
    """The names of a matrix's rows after row 0, the last value. Instances are interned, and hash by identity."""

    levels: tuple[str, ...]
    differences: tuple[str, ...]
    linear_terms: tuple[str, ...]
    exogenous: tuple[Column, ...]

    @cached_property
    def row_indices(self) -> dict[str | Column, int]:
        """The row index of each feature name."""
        names: list[str | Column] = [
            LAST_VALUE_NAME,
            *self.levels,
            *self.differences,
            *self.linear_terms,
            *self.exogenous,
        ]
        return {name: row for row, name in enumerate(names)}


class FeatureMatrix(NamedTuple):
    """Feature `values` of shape (n_features, n_pairs), with each pair's error scale and series index."""

    names: FeatureNames
    values: np.ndarray
    scale: np.ndarray
    """The expected error size, in standardized units."""
    series_index: np.ndarray

    @classmethod
    def from_features(cls, features: Features) -> Self:
        """Stack `features` into one float32 array."""
        groups: tuple[dict, ...] = (features.levels, features.differences, features.linear_terms, features.exogenous)
        values = np.array([features.last_value, *(values for group in groups for values in group.values())], np.float32)
        series_indices = np.broadcast_to(features.series_index, len(features.last_value))
        return cls(_intern_names(*map(tuple, groups)), values, features.scale * features.series_scale, series_indices)

    def get_row(self, name: str | Column) -> np.ndarray:
        """Return the values of the feature `name`."""
        return self.values[self.names.row_indices[name]]

    def slice_pairs(self, pairs: slice) -> FeatureMatrix:
        """Return a view of the (origin, lead) pairs in `pairs`."""
        return FeatureMatrix(self.names, self.values[:, pairs], self.scale[pairs], self.series_index[pairs])


_intern_names = lru_cache(maxsize=64)(FeatureNames)
