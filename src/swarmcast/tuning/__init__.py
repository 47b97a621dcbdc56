"""The search loop and its entry points, independent of time series."""

from swarmcast.tuning.estimators import tune
from swarmcast.tuning.options import Progress, SearchOptions
from swarmcast.tuning.result import SearchResult
from swarmcast.tuning.search import minimize, minimize_objective

__all__ = ["Progress", "SearchOptions", "SearchResult", "minimize", "minimize_objective", "tune"]
