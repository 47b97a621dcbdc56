"""Types of the keyword arguments that accept more than a string or a number."""

import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypedDict
lazy from datetime import timedelta

lazy import pandas as pd

type PathLike = str | os.PathLike[str]
type Duration = str | timedelta
"""A string such as "90min", "4h", "2d", "1w" or "1mo", or a timedelta."""
type TableSource = PathLike | pd.DataFrame | pd.Series | Sequence[PathLike | pd.DataFrame | pd.Series]
type OptimizerFunction = Callable[..., Generator[Any, Any, Any]]
"""A custom optimizer, which yields batches of points and receives their scores."""
type MetricFunction = Callable[[Any, Any], Any]
"""A loss, computed from the arrays `(actual, forecast)`."""

type ProgressCallback = Callable[[str, int, int | None, float | None], None]
"""Called with the stage's name, its completed and total trial counts, and the best score so far."""


class RunKeywords(TypedDict, total=False):
    """Parameters that the overloads of `fit` and `compare` have in common."""

    out: PathLike | None
    overwrite: bool
    resume: bool
    progress: ProgressCallback | bool | None


class Regressor(Protocol):
    """A scikit-learn regressor."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""
