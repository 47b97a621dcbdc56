"""The interface between the search loop and an optimizer."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

type Batches = Generator[np.ndarray, np.ndarray]
"""Yields points of shape (k, d) inside the box and receives scores of shape (k,). Lower is better; failure is +inf."""


@dataclass(frozen=True)
class Box:
    """A box-bounded search space in the parameters' coordinates, which are log10 for a logarithmic range.

    Attributes
    ----------
    low, high : ndarray of shape (d,)
        Inclusive bounds of each coordinate.
    level_counts : ndarray of int, shape (d,)
        Number of distinct values of an integer or categorical parameter, and 0 for a continuous one.
    is_categorical : ndarray of bool, shape (d,)
        Whether the parameter is categorical.
    """

    low: np.ndarray
    high: np.ndarray
    level_counts: np.ndarray
    is_categorical: np.ndarray

    @cached_property
    def span(self) -> np.ndarray:
        """Width of each range, `high - low`."""
        return self.high - self.low

    @property
    def dimension_count(self) -> int:
        """Number of coordinates, d."""
        return len(self.low)

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Clip points to the bounds.

        Parameters
        ----------
        points : ndarray of shape (..., d)
            Points in the box's coordinates.

        Returns
        -------
        ndarray of shape (..., d)
            A copy with every coordinate between `low` and `high`.
        """
        return np.clip(points, self.low, self.high)

    def from_unit(self, unit_points: np.ndarray) -> np.ndarray:
        """Map `unit_points`, of shape (..., d), from the unit cube to the box."""
        return self.clip(self.low + unit_points * self.span)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Map `points`, of shape (..., d), from the box to the unit cube. A range of zero width maps to 0."""
        return (points - self.low) / np.where(self.span > 0, self.span, 1)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The search space, budget and random state that an optimizer receives for one run.

    An optimizer is a generator function that takes a `Setup`. It yields arrays of shape (k, d) with k >= 1 points
    inside `box`, and receives their scores, of shape (k,). Lower is better, and a failed evaluation scores `inf`.

    Attributes
    ----------
    box : Box
        The search space, with `low`, `high`, `span` and `clip(points)`. Logarithmic ranges are in log10. The search
        loop rounds the coordinates of integer and categorical parameters.
    budget : int
        Number of evaluations that this run may use.
    population : int
        Population size, or the batch size for a method without a population.
    initial_size : int
        Size of the initial sample, whose best points become the population. For a custom optimizer, it equals
        `population`.
    generations : int
        Number of generations that the budget allows after the initial sample.
    rng : numpy.random.Generator
        The seeded generator. A run is reproducible and resumable only if it draws all random numbers from it.
    first : ndarray of shape (n_points, d)
        Points to evaluate before all others, such as a warm start. May be empty.
    is_paper_form : bool, default False
        Whether a built-in optimizer follows the published equations instead of its shift-free variant.

    Examples
    --------
    >>> def sample_randomly(setup):
    ...     yield setup.initial()
    ...     while True:
    ...         yield setup.uniform(setup.population)
    """

    box: Box
    budget: int
    population: int
    initial_size: int
    generations: int
    rng: np.random.Generator
    first: np.ndarray
    is_paper_form: bool = False

    def uniform(self, count: int) -> np.ndarray:
        """Draw points uniformly from the box.

        Parameters
        ----------
        count : int
            Number of points.

        Returns
        -------
        ndarray of shape (count, d)
        """
        return self.box.from_unit(self.rng.random((count, self.box.dimension_count)))

    def initial(self) -> np.ndarray:
        """Draw an initial population.

        Returns
        -------
        ndarray of shape (max(initial_size, len(first)), d)
            The points in `first`, followed by uniform random points.
        """
        return np.vstack([self.first, self.uniform(max(self.initial_size - len(self.first), 0))])

    def latin_hypercube(self, count: int) -> np.ndarray:
        """Draw a Latin hypercube sample, which has one point in each of `count` equal strata of every coordinate.

        Parameters
        ----------
        count : int
            Number of points.

        Returns
        -------
        ndarray of shape (count, d)
        """
        strata = self.rng.random((count, self.box.dimension_count)).argsort(axis=0)
        return self.box.from_unit((strata + self.rng.random(strata.shape)) / max(count, 1))

    def progress(self) -> Iterator[float]:
        """Iterate over the generations.

        Returns
        -------
        iterator of float
            t/T for t = 0, ..., T - 1, where T is `generations`.
        """
        return (generation / self.generations for generation in range(self.generations))


def impute_failed_scores(scores: np.ndarray) -> np.ndarray:
    """Replace each non-finite score by the worst finite score, or by 1 if there is none."""
    is_finite = np.isfinite(scores)
    return np.where(is_finite, scores, scores[is_finite].max()) if is_finite.any() else np.ones(len(scores))
