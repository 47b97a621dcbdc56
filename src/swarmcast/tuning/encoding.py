"""The conversion between parameter values and points in an optimizer's box."""

import math
from collections.abc import Hashable, Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from swarmcast.errors import InputError
from swarmcast.optimizers import Box
from swarmcast.space import Choice, Dimension, Float, Int, Params, Space, Vector

WARM_START_FRACTION = 0.3  # Of each range, searched around a warm start. Less converges sooner, but may miss a shift.
GRID_STEP_FRACTION = 0.1  # Of each value. A smaller step is finer, but covers less.
FULL_GRID_RADIUS = frozendict({1: 2, 2: 2, 3: 1})
"""Local grid steps in each direction, by the number of ranges. With more ranges, the grid varies one at a time."""

type Axis = tuple[float, float, int, bool]
"""The (low, high, levels, unordered) of one coordinate of a `Box`."""


def validate_space(space: Space) -> None:
    """Raise `InputError` unless `space` is a mapping whose values are dimensions."""
    if not isinstance(space, Mapping):
        raise InputError(f"`space` must be a dict such as {{'C': Float(0.01, 100, log=True)}}, not {space!r}.")
    for name, dimension in space.items():
        if not isinstance(dimension, Dimension):
            raise InputError(
                f"The range of {name!r} must be Float(low, high), Int(low, high) or Choice([...]), not {dimension!r}."
            )


class Encoding:
    """The mapping between a search space and a continuous box.

    A coordinate is a parameter's value, or its log10. Integer and categorical ranges are widened by 0.5 at each end,
    so that rounding favours no value. A parameter with one possible value has no coordinate.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._columns: dict[str, slice] = {}
        axes: list[Axis] = []
        for name, dimension in space.items():
            dimension_axes = _build_axes(dimension)
            self._columns[name] = slice(len(axes), len(axes) + len(dimension_axes))
            axes += dimension_axes
        low, high, levels, unordered = np.array(axes, float).reshape(-1, 4).T.copy()
        self.box = Box(low, high, levels.astype(int), unordered.astype(bool))
        self._is_numeric = all(isinstance(dimension, Float | Int) for dimension in space.values())

    @property
    def local_grid_size(self) -> int:
        """The maximum number of candidates in a local grid."""
        return len(_list_grid_offsets(len(self._get_numeric_ranges())))

    def decode_points(self, points: np.ndarray) -> list[Params]:
        """Convert `points`, of shape (n_points, n_coordinates), to candidates."""
        columns = [_decode_values(dimension, points[:, self._columns[name]]) for name, dimension in self.space.items()]
        return [dict(zip(self.space, row, strict=True)) for row in zip(*columns, strict=True)] if columns else [{}]

    def encode_params(self, params: Params) -> np.ndarray:
        """Convert a candidate to a point of shape (n_coordinates,)."""
        point = np.empty(len(self.box.low))
        for name, dimension in self.space.items():
            point[self._columns[name]] = _encode_value(dimension, params[name])
        return point

    def make_key(self, params: Params) -> Hashable:
        """Return a hashable key that is equal for equal candidates."""
        if self._is_numeric:
            return tuple(params.values())
        return tuple(_make_value_key(dimension, params[name]) for name, dimension in self.space.items())

    def narrow_box(self, target_params: Params) -> tuple[Params, Box]:
        """Return the valid candidate nearest to `target_params`, and a narrowed box that contains it.

        Choices are not narrowed. A parameter missing from `target_params` takes its midpoint and keeps its full range.
        """
        box = self.box
        candidate = self.decode_points((box.low + box.high)[None] / 2)[0]
        is_narrowed = np.zeros(len(box.low), bool)
        for name, dimension in self.space.items():
            if name in target_params and (matches := _find_nearest_valid(dimension, target_params[name])):
                candidate[name] = matches[0]
                is_narrowed[self._columns[name]] = not isinstance(dimension, Choice)
        # Short integer ranges are not narrowed, because a single value could remain.
        is_narrowed &= (box.level_counts == 0) | (box.level_counts * WARM_START_FRACTION >= 3)
        width = WARM_START_FRACTION * (box.high - box.low)
        narrowed_low = np.clip(self.encode_params(candidate) - width / 2, box.low, box.high - width)
        low = np.where(is_narrowed, narrowed_low, box.low)
        high = np.where(is_narrowed, narrowed_low + width, box.high)
        levels = np.where(is_narrowed, np.ceil(box.level_counts * WARM_START_FRACTION), box.level_counts).astype(int)
        return candidate, Box(low, high, levels, box.is_categorical)

    def build_local_grid(self, center: Params) -> list[Params]:
        """Return the distinct candidates around `center` in steps of 10% of each value, nearest first."""
        ranges = self._get_numeric_ranges()
        candidates_by_key = {}
        for offsets in _list_grid_offsets(len(ranges)):
            params = center | {
                name: _shift_value(dimension, center[name], offset)
                for (name, dimension), offset in zip(ranges.items(), offsets, strict=True)
            }
            candidates_by_key[self.make_key(params)] = params
        candidates_by_key.pop(self.make_key(center), None)
        return list(candidates_by_key.values())

    def _get_numeric_ranges(self) -> dict[str, Float | Int]:
        return {
            name: dimension
            for name, dimension in self.space.items()
            if isinstance(dimension, Float | Int) and dimension.low < dimension.high
        }


def _build_axes(dimension: Dimension) -> list[Axis]:
    if isinstance(dimension, Choice):
        option_count = len(dimension.options)
        return [(-0.5, option_count - 0.5, option_count, True)] if option_count > 1 else []
    low, high = dimension.low, dimension.high
    if isinstance(dimension, Vector):
        return [(low, high, 0, False)] * dimension.size
    if low == high:
        return []
    levels = 0
    if isinstance(dimension, Int):
        levels = int(high - low) + 1
        low, high = low - 0.5, high + 0.5
    if dimension.log:
        low, high = math.log10(low), math.log10(high)
    return [(low, high, levels, False)]


def _decode_values(dimension: Dimension, coordinates: np.ndarray) -> list[Any]:
    """Convert the `coordinates` of one dimension, of shape (n_points, n_axes), to one value for each point."""
    if isinstance(dimension, Vector):
        vectors = list(coordinates.clip(dimension.low, dimension.high))
        return vectors if dimension.after is None else [[*dimension.after, vector] for vector in vectors]
    column = coordinates[:, 0] if coordinates.size else np.zeros(len(coordinates))
    if isinstance(dimension, Choice):
        indices = column.round().clip(0, len(dimension.options) - 1).astype(int).tolist()
        return [dimension.options[index] for index in indices]
    values = (10.0**column if dimension.log else column).clip(dimension.low, dimension.high)
    return (values.round().astype(int) if isinstance(dimension, Int) else values).tolist()


def _encode_value(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Vector):
        return value if dimension.after is None else value[-1]
    if isinstance(dimension, Choice):
        return _find_option_index(dimension, value)
    return math.log10(value) if dimension.log else value


def _make_value_key(dimension: Dimension, value: Any) -> Hashable:
    if isinstance(dimension, Vector):
        return _encode_value(dimension, value).tobytes()
    return _find_option_index(dimension, value) if isinstance(dimension, Choice) else value


def _find_option_index(choice: Choice, value: Any) -> int | None:
    # Identity takes precedence: 1, 1.0 and True are equal, but an estimator interprets them differently.
    for index, option in enumerate(choice.options):
        if option is value:
            return index
    return next((index for index, option in enumerate(choice.options) if _is_equal(option, value)), None)


def _is_equal(option: Any, value: Any) -> bool:
    """Compare elementwise, so that a tuple equals the list that a JSON round trip makes of it."""
    return np.array_equal(np.array(option, object), np.array(value, object))


def _find_nearest_valid(dimension: Dimension, value: Any) -> list[Any]:
    """Return a list of the value in `dimension` nearest to `value`, or an empty list. None can be a valid value."""
    if isinstance(dimension, Choice):
        index = _find_option_index(dimension, value)
        return [] if index is None else [dimension.options[index]]
    if isinstance(dimension, Vector):
        if dimension.after is not None:
            value = value[len(dimension.after) :][:1] if isinstance(value, list | tuple) else []
        if np.size(value) != dimension.size:
            return []
        return _decode_values(dimension, np.reshape(value, (1, -1)).astype(float))
    return [_clip_value(dimension, float(value))] if isinstance(value, Real) and math.isfinite(value) else []


def _clip_value(dimension: Float | Int, value: float) -> float:
    value = min(max(value, dimension.low), dimension.high)
    return round(value) if isinstance(dimension, Int) else float(value)


def _shift_value(dimension: Float | Int, value: float, step_count: int) -> float:
    step_size = GRID_STEP_FRACTION * abs(value)
    if isinstance(dimension, Int):
        step_size = max(step_size, 1)
    elif not step_size:
        step_size = GRID_STEP_FRACTION * (dimension.high - dimension.low)
    return _clip_value(dimension, value + step_count * step_size)


def _list_grid_offsets(range_count: int) -> list[tuple[int, ...]]:
    """Return the offsets of the local grid's points in steps along each range, nearest first, without the center."""
    if range_count not in FULL_GRID_RADIUS:
        return [
            tuple(offset if index == axis else 0 for index in range(range_count))
            for offset in (-1, 1, -2, 2)
            for axis in range(range_count)
        ]
    radius = FULL_GRID_RADIUS[range_count]
    all_offsets = product(range(-radius, radius + 1), repeat=range_count)
    return sorted(all_offsets, key=lambda offsets: math.hypot(*offsets))[1:]
