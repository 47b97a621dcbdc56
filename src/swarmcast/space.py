"""The dimensions of a search space."""

import math
from collections.abc import Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from swarmcast.errors import InputError


def _validate_bounds(low: float, high: float) -> None:
    is_finite = all(isinstance(bound, Real) and math.isfinite(bound) for bound in (low, high))
    if not (is_finite and low <= high):
        raise InputError(f"A range needs two finite numbers with low <= high, not low={low!r} and high={high!r}.")


class BaseDimension:
    """The common base of the dimensions, so that a type checker infers a valid type for a dict that mixes them."""


@dataclass(frozen=True)
class _Range(BaseDimension):
    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _validate_bounds(self.low, self.high)
        if self.log and self.low <= 0:
            raise InputError(f"A log range needs low > 0, not low={self.low}.")


class Float(_Range):
    """A real-valued dimension of a search space.

    Parameters
    ----------
    low, high : float
        The inclusive bounds. Equal bounds fix the parameter.
    log : bool, default False
        Whether to search on a logarithmic scale, which requires `low > 0`.

    Raises
    ------
    InputError
        If a bound is not finite, `low > high`, or `log` is set and `low <= 0`.
    """


class Int(_Range):
    """An integer-valued dimension of a search space.

    Parameters
    ----------
    low, high : int
        The inclusive bounds. Equal bounds fix the parameter.
    log : bool, default False
        Whether to search on a logarithmic scale, which requires `low > 0`.

    Raises
    ------
    InputError
        If a bound is not an integer, `low > high`, or `log` is set and `low <= 0`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise InputError(
                f"An Int needs integer bounds, not low={self.low} and high={self.high}. Use Float for real numbers."
            )


@dataclass(frozen=True)
class Choice(BaseDimension):
    """A categorical dimension of a search space.

    Parameters
    ----------
    options : sequence
        The possible values, which may be any objects and are treated as unordered.

    Raises
    ------
    InputError
        If `options` is empty, a string, a set or an iterator.
    """

    options: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.options, str | Set) or not isinstance(self.options, Sized):
            raise InputError(f"A Choice needs a list of options, not {self.options!r}.")
        if not len(self.options):
            raise InputError("A Choice needs at least one option.")


@dataclass(frozen=True)
class Vector(BaseDimension):
    """An array-valued dimension of a search space. Its values are omitted from tables and journals.

    Parameters
    ----------
    low, high : float
        The inclusive bounds of every element.
    size : int, default 1
        The number of elements.
    after : sequence of numpy.ndarray, optional
        For a parameter that is a list of arrays, searched one array at a time: the arrays that are already fixed.
        The parameter's value is then a list of these arrays followed by the searched one.

    Raises
    ------
    InputError
        If a bound is not finite, `low >= high` or `size < 1`.
    """

    low: float
    high: float
    size: int = 1
    after: Sequence[Any] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        _validate_bounds(self.low, self.high)
        if self.size < 1 or self.low == self.high:
            raise InputError(f"A Vector needs size >= 1 and low < high, not {self}.")


Dimension = Float | Int | Choice | Vector  # Not a `type` statement, because `isinstance` takes it.
type Space = Mapping[str, Dimension]
type Params = dict[str, Any]
