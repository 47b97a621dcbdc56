"""The benchmark functions F1 to F13 of the swarm literature, offset where necessary to have a minimum of 0.

Each function maps points x of shape (k, d) to values of shape (k,).

References
----------
Yao, Liu and Lin (1999), "Evolutionary programming made faster".
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.optimizers.base import Box

TRANSFORMS = ("shifted", "rotated")
MIN_DIM = 2
MAX_DIM = 1000
SHIFT_FRACTION = 0.8  # Of each range, in which a shifted minimum lies. Nearer to a bound, clipping alone would find it.
MAX_PRODUCT = 1e150  # Prevents overflow of a product in hundreds of dimensions, and of its variance.
SCHWEFEL_OPTIMUM = 420.96874635998205


def _sum_coordinates(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1)


def _get_coordinate_numbers(x: np.ndarray) -> np.ndarray:
    return np.arange(1, x.shape[1] + 1)


def _compute_squared_excess(x: np.ndarray, bound: float) -> np.ndarray:
    return np.maximum(np.abs(x) - bound, 0) ** 2


def _evaluate_schwefel_2_22(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return _sum_coordinates(np.abs(x)) + np.fmin(np.abs(x).prod(axis=1), MAX_PRODUCT)


def _evaluate_rosenbrock(x: np.ndarray) -> np.ndarray:
    return _sum_coordinates(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2)


def _evaluate_quartic(x: np.ndarray) -> np.ndarray:
    """Omit the published noise term, so that scores are reproducible."""
    return _sum_coordinates(_get_coordinate_numbers(x) * (x**2) ** 2)


def _evaluate_schwefel_2_26(x: np.ndarray) -> np.ndarray:
    """Penalize points outside [-500, 500], which a transform can reach and where the formula has lower minima."""
    clipped = x.clip(-500, 500)
    offset = SCHWEFEL_OPTIMUM * np.sin(np.sqrt(SCHWEFEL_OPTIMUM))
    terms = np.maximum(offset - clipped * np.sin(np.sqrt(np.abs(clipped))), 0)
    return _sum_coordinates(terms + _compute_squared_excess(x, 500) / 100)


def _evaluate_ackley(x: np.ndarray) -> np.ndarray:
    root_mean_square = np.sqrt((x**2).mean(axis=1))
    mean_cosine = np.cos(2 * np.pi * x).mean(axis=1)
    return -20 * np.expm1(-0.2 * root_mean_square) - np.e * np.expm1(mean_cosine - 1)


def _evaluate_griewank(x: np.ndarray) -> np.ndarray:
    cosine_product = np.cos(x / np.sqrt(_get_coordinate_numbers(x))).prod(axis=1)
    return _sum_coordinates(x**2) / 4000 + (1 - cosine_product)


def _evaluate_penalized_1(x: np.ndarray) -> np.ndarray:
    y = (x + 1) / 4
    sine_terms = 10 * np.sin(np.pi * y) ** 2
    base_value = sine_terms[:, 0] + _sum_coordinates(y[:, :-1] ** 2 * (1 + sine_terms[:, 1:])) + y[:, -1] ** 2
    return np.pi / x.shape[1] * base_value + 100 * _sum_coordinates(_compute_squared_excess(x, 10) ** 2)


def _evaluate_penalized_2(x: np.ndarray) -> np.ndarray:
    y = x - 1
    sine_terms = np.sin(3 * np.pi * y) ** 2
    last_term = y[:, -1] ** 2 * (1 + np.sin(2 * np.pi * y[:, -1]) ** 2)
    base_value = sine_terms[:, 0] + _sum_coordinates(y[:, :-1] ** 2 * (1 + sine_terms[:, 1:])) + last_term
    return 0.1 * base_value + 100 * _sum_coordinates(_compute_squared_excess(x, 5) ** 2)


class FunctionDefinition(NamedTuple):
    """A benchmark function without a shift or rotation."""

    evaluate: Callable[[np.ndarray], np.ndarray]
    bound: float
    """Each coordinate is searched in [-bound, bound]."""
    optimum: float = 0.0
    """The value of every coordinate at the minimum."""


FUNCTIONS = frozendict(
    {
        "sphere": FunctionDefinition(lambda x: _sum_coordinates(x**2), 100),
        "schwefel-2.22": FunctionDefinition(_evaluate_schwefel_2_22, 10),
        "schwefel-1.2": FunctionDefinition(lambda x: _sum_coordinates(x.cumsum(axis=1) ** 2), 100),
        "schwefel-2.21": FunctionDefinition(lambda x: np.abs(x).max(axis=1), 100),
        "rosenbrock": FunctionDefinition(_evaluate_rosenbrock, 30, optimum=1),
        "step": FunctionDefinition(lambda x: _sum_coordinates(np.floor(x + 0.5) ** 2), 100),
        "quartic": FunctionDefinition(_evaluate_quartic, 1.28),
        "schwefel-2.26": FunctionDefinition(_evaluate_schwefel_2_26, 500, optimum=SCHWEFEL_OPTIMUM),
        "rastrigin": FunctionDefinition(lambda x: _sum_coordinates(x**2 + 10 * (1 - np.cos(2 * np.pi * x))), 5.12),
        "ackley": FunctionDefinition(_evaluate_ackley, 32),
        "griewank": FunctionDefinition(_evaluate_griewank, 600),
        "penalized-1": FunctionDefinition(_evaluate_penalized_1, 50, optimum=-1),
        "penalized-2": FunctionDefinition(_evaluate_penalized_2, 50, optimum=1),
    }
)


@dataclass(frozen=True)
class BenchmarkFunction:
    """A benchmark function in a fixed number of dimensions.

    The shift and the rotation depend only on the function and `dim`, so they are equal for all optimizers and seeds.

    Attributes
    ----------
    name : str
        A key of `FUNCTIONS`, optionally followed by ":shifted", or by ":rotated" for a shift and a rotation.
    dim : int
        Number of dimensions, from `MIN_DIM` to `MAX_DIM`.
    """

    name: str
    dim: int

    def __post_init__(self) -> None:
        base_name, separator, transform = self.name.partition(":")
        if base_name not in FUNCTIONS:
            raise make_unknown_name_error("function", base_name, FUNCTIONS)
        if separator and transform not in TRANSFORMS:
            raise make_unknown_name_error("function transform", transform, TRANSFORMS)
        if not MIN_DIM <= self.dim <= MAX_DIM:
            raise InputError(f"`dim` must be from {MIN_DIM} to {MAX_DIM}, not {self.dim}.")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the values, of shape (k,), at `points`, of shape (k, dim)."""
        if self.is_shifted:
            offsets = points - self.optimum
            if self.name.endswith(":rotated"):
                offsets = offsets @ self._rotation_matrix
            points = offsets + self.definition.optimum
        return self.definition.evaluate(points)

    @property
    def is_shifted(self) -> bool:
        """Whether the minimum is moved, as it is by both transforms."""
        return ":" in self.name

    @property
    def definition(self) -> FunctionDefinition:
        """The function without its transform."""
        return FUNCTIONS[self._base_name]

    @property
    def box(self) -> Box:
        """The search space."""
        high = np.full(self.dim, float(self.definition.bound))
        return Box(-high, high, np.zeros(self.dim, int), np.zeros(self.dim, bool))

    @cached_property
    def optimum(self) -> np.ndarray:
        """The point, of shape (dim,), at which the value is 0."""
        if not self.is_shifted:
            return np.full(self.dim, float(self.definition.optimum))
        return SHIFT_FRACTION * self.definition.bound * self._create_rng(stream=0).uniform(-1, 1, self.dim)

    @property
    def _base_name(self) -> str:
        return self.name.partition(":")[0]

    @cached_property
    def _rotation_matrix(self) -> np.ndarray:
        q, r = np.linalg.qr(self._create_rng(stream=1).standard_normal((self.dim, self.dim)))
        return q * np.sign(r.diagonal())  # The signs make it Haar-distributed and independent of the LAPACK build.

    def _create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self._base_name.encode()), self.dim, stream])
