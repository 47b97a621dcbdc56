"""The routing of the keyword arguments of `SwarmSearchCV.fit` to the estimator, the scorers and the splitter."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from swarmcast.space import Params
from swarmcast.tuning.estimators import has_fast_search
from swarmcast.tuning.folds import get_weight_keyword


@dataclass(frozen=True, kw_only=True)
class RoutedParams:
    """The keyword arguments of `SwarmSearchCV.fit`, by consumer."""

    fit_params: Params
    split_params: Params
    weights: np.ndarray | None = None
    """The sample weights, if fitting and scoring use the same ones."""
    score_params: list[Params] = field(default_factory=list)
    """The keyword arguments of each scorer. Empty if the scorers need at most `weights`."""
    allows_fast_search: bool
    """Whether fitting and scoring receive nothing but `weights`, which is all that a fast search supports."""


def is_routing_enabled() -> bool:
    """Return whether scikit-learn's metadata routing is enabled."""
    return get_config()["enable_metadata_routing"]


def route_params(search: Any, scorer_names: Iterable[str], params: Params) -> RoutedParams:
    """Distribute `params` among the consumers of `search`. `scorer_names` are the scorers' names in its router."""
    if not is_routing_enabled():
        return _route_by_keyword(search.estimator, params)
    routing = process_routing(search, "fit", **params)
    fit_params = dict(routing["estimator"]["fit"])
    split_params = dict(routing["splitter"]["split"])
    score_params = [dict(routing[name]["score"]) for name in scorer_names]
    weights = fit_params.get("sample_weight")
    has_only_shared_weights = weights is not None and all(
        consumer_params.keys() == {"sample_weight"} and consumer_params["sample_weight"] is weights
        for consumer_params in (fit_params, *score_params)
    )
    # This excludes a pipeline, where the routing must decide which steps receive the weights.
    if has_only_shared_weights and has_fast_search(search.estimator):
        return RoutedParams(
            fit_params=fit_params,
            split_params=split_params,
            weights=np.asarray(weights, float),
            allows_fast_search=True,
        )
    if fit_params or any(score_params):
        return RoutedParams(
            fit_params=fit_params, split_params=split_params, score_params=score_params, allows_fast_search=False
        )
    return RoutedParams(fit_params=fit_params, split_params=split_params, allows_fast_search=True)


def _route_by_keyword(estimator: Any, params: Params) -> RoutedParams:
    """Route `groups` to the splitter, `sample_weight` to fitting and scoring, and all other keywords to fitting."""
    fit_params = dict(params)
    groups = fit_params.pop("groups", None)
    weights = fit_params.pop("sample_weight", None)
    weight_keyword = None
    if weights is not None:
        weights = np.asarray(weights, float)
        weight_keyword = get_weight_keyword(estimator) or "sample_weight"
        fit_params[weight_keyword] = weights
    return RoutedParams(
        fit_params=fit_params,
        split_params={"groups": groups},
        weights=weights,
        allows_fast_search=all(name == weight_keyword for name in fit_params),
    )
