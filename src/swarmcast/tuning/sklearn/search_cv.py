"""A scikit-learn search estimator built on `tune`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from swarmcast.errors import InputError
from swarmcast.objective import Problem
from swarmcast.optimizers import DEFAULT_OPTIMIZER, OptimizerLike
from swarmcast.space import BaseDimension, Params, Space
from swarmcast.tuning.estimators import has_fast_search, tune, validate_parameters
from swarmcast.tuning.folds import count_rows
from swarmcast.tuning.options import DEFAULT_TRIALS, UNTUNED, SearchOptions, show_progress_bar
from swarmcast.tuning.result import SearchResult
from swarmcast.tuning.sklearn.cv_results import build_cv_results
from swarmcast.tuning.sklearn.pipelines import add_prefix, get_final_step, to_float_array, tune_final_step
from swarmcast.tuning.sklearn.routing import is_routing_enabled, route_params
from swarmcast.tuning.sklearn.scoring import EstimatorScorer, build_prediction_loss, resolve_scorer
from swarmcast.tuning.sklearn.splits import make_folds

DELEGATED_METHOD_DOCSTRING = """Call `{name}` of `best_estimator_`. This requires `refit=True`.

Parameters
----------
X : array-like of shape (n_samples, n_features)
    The input of the estimator's method.

Returns
-------
array-like
    The output of the estimator's method.
"""


def _make_delegated_method(name: str) -> Callable[..., Any]:
    """Return a method that calls `name` of `best_estimator_`, and is available only if the estimator has it."""

    def is_available(search: SwarmSearchCV) -> bool:
        if not search.refit:
            raise AttributeError(f"{name} requires `refit=True`. Set it, or fit an estimator with best_params_.")
        return hasattr(getattr(search, "best_estimator_", search.estimator), name)

    def call_best_estimator(self: SwarmSearchCV, X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    call_best_estimator.__name__ = name
    call_best_estimator.__doc__ = DELEGATED_METHOD_DOCSTRING.format(name=name)
    return available_if(is_available)(call_best_estimator)


class SwarmSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Cross-validated hyperparameter search with a swarm optimizer.

    The interface is that of `sklearn.model_selection.RandomizedSearchCV`, but the default folds are time-ordered.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn estimator or pipeline. It is cloned, not modified.
    space : mapping of str to Float, Int or Choice, optional
        The range of each parameter, named as in `estimator.get_params()`. By default, the `search_space` of a
        swarmcast model, which may be the final step of a pipeline.
    optimizer : str or callable, default "hgwo"
        The name of a built-in optimizer, a generator function of a `Setup`, or "none" to evaluate `estimator` once
        with its current parameters.
    n_trials : int or None, default 100
        The maximum number of trials, including repeated, pruned and failed ones. None requires `time_limit`.
    cv : int, float, splitter or list, default 5
        The number of expanding folds, as in `TimeSeriesSplit`; the fraction of the last rows to hold out; a
        scikit-learn splitter; or a list of (train, validation) row indices.
    scoring : str or callable, optional
        A scikit-learn scorer or its name. Higher scores are better. By default, the estimator's `score`.
    refit : bool, default True
        Whether to fit the best candidate on all rows, as `best_estimator_`.
    random_state : int, numpy.random.RandomState or None, default 0
        The random seed, which an estimator with `random_state=None` also receives. An integer gives the same trials
        for any `n_jobs`.
    n_jobs : int, optional
        The number of workers. None means 1, -1 all usable cores, and -2 all but one.
    time_limit : float, optional
        The time in seconds after which no new candidate starts. Rescoring and the refit may exceed it.
    patience : int, optional
        The number of trials without improvement after which a run stops. It is checked after each batch.
    restarts : int, default 1
        The number of independent optimizer runs, which share `n_trials` and `time_limit`.
    population : int, optional
        The population size, at least 2. By default it depends on the optimizer and `n_trials`.
    constants : mapping of str to float, optional
        Overrides of the optimizer's constants, such as ``{"c": 0.05}``.
    local_grid : bool, default False
        Whether to finish with a grid around the best trial, in steps of 10% of its values. At most a third of
        `n_trials` is reserved for it.
    subsample : float or int, optional
        The random fraction of each fold's training rows to tune on or, if above 1, the row count of the largest fold.
        Validation and the refit use all rows.
    warm_start : dict, optional
        Parameter values to evaluate first. The search then covers 30% of each numeric range around them.
    second_scoring : str or callable, optional
        A second scorer. The search then covers the Pareto front of both, and `scoring` selects the best trial.
    trial_timeout : float, optional
        The time in seconds after which a candidate is killed and fails. If set, every candidate runs in a worker
        process, so `estimator` and the scorers must be picklable with cloudpickle.
    journal : str or pathlib.Path, optional
        The file that records each trial. If it exists, the search resumes from it.
    verbose : bool, default False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    best_params_ : dict
        The searched parameter values of the best trial.
    best_score_ : float
        Its mean validation score.
    best_index_ : int
        Its index in `cv_results_`.
    best_estimator_ : estimator
        The best candidate fitted on all rows, with any parameters determined during evaluation, such as a tree count.
        Only with `refit=True`.
    cv_results_ : dict
        Columns with one element for each trial: `params`, `param_<name>`, `split<i>_test_score`, `mean_test_score`,
        `std_test_score`, `rank_test_score`, `mean_fit_time`, `state` and, with `second_scoring`,
        `mean_test_second_score`. The mean score of a pruned trial is an estimate, and its skipped folds are NaN.
    result_ : SearchResult
        The full result. Its values are losses, which are negated scores.
    scorer_ : callable
        The scorer for `scoring`.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The duration of the refit in seconds. Only with `refit=True`.
    n_features_in_ : int
        The number of features, if `best_estimator_` defines it.
    feature_names_in_ : numpy.ndarray of shape (n_features_in_,)
        The feature names, if `best_estimator_` defines them.
    classes_ : numpy.ndarray of shape (n_classes,)
        The class labels, if `best_estimator_` is a classifier.

    See Also
    --------
    minimize : The same search for any function.
    """

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, BaseDimension] | None = None,
        *,
        optimizer: OptimizerLike = DEFAULT_OPTIMIZER,
        n_trials: int | None = DEFAULT_TRIALS,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        patience: int | None = None,
        restarts: int = 1,
        population: int | None = None,
        constants: Mapping[str, float] | None = None,
        local_grid: bool = False,
        subsample: float | int | None = None,
        warm_start: Params | None = None,
        second_scoring: Any = None,
        trial_timeout: float | None = None,
        journal: Path | str | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.space = cast(Space | None, space)
        self.optimizer = optimizer
        self.n_trials = n_trials
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.patience = patience
        self.restarts = restarts
        self.population = population
        self.constants = constants
        self.local_grid = local_grid
        self.subsample = subsample
        self.warm_start = warm_start
        self.second_scoring = second_scoring
        self.trial_timeout = trial_timeout
        self.journal = journal
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search and, if `refit` is set, fit the best candidate on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            The inputs. Time-ordered folds assume that the oldest row is first.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            The target. It can be omitted for an unsupervised estimator.
        **params : dict
            `groups` is passed to the splitter, `sample_weight` to both fitting and scoring, and any other keyword to
            the estimator's `fit`. With scikit-learn's metadata routing, each goes to the consumers that request it.

        Returns
        -------
        SwarmSearchCV
            This instance, fitted.

        Raises
        ------
        InputError
            If a parameter is invalid, every candidate fails, or `journal` belongs to a different search.
        """
        options = self._build_options()
        space = self._resolve_space()
        if y is None and get_tags(self).target_tags.required:
            raise InputError(f"{type(self.estimator).__name__} requires y to be passed, but the target y is None.")
        X, y, *_ = indexable(X, y, params.get("groups"), params.get("sample_weight"))
        scorings = self._get_scorings()
        routed_params = route_params(self, scorings, params)
        fit_params = routed_params.fit_params
        folds = make_folds(self.cv, X, y, routed_params.split_params)
        scorers = [resolve_scorer(self.estimator, scoring) for scoring in scorings.values()]
        scorer = EstimatorScorer(scorers, y, count_rows(X), routed_params)
        problem = Problem(X=X, y=y, folds=folds, loss=_raise_no_loss, weights=routed_params.weights, seed=options.seed)
        with show_progress_bar(options, self.verbose, sign=-1) as options:
            result = self._try_fast_search(problem, space, options, scorer)
            if result is None:
                result = tune(self.estimator, problem, space, options, scorer=scorer, fit_params=fit_params)
        self.result_ = result
        self.scorer_ = scorers[0]
        self.n_splits_ = len(folds)
        self.cv_results_ = build_cv_results(result, len(folds))
        self.best_params_ = result.params
        self.best_score_ = -result.value
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        if self.refit:
            start_time = time.perf_counter()
            self.best_estimator_ = result.estimator.fit(X, y, **fit_params)
            self.refit_time_ = time.perf_counter() - start_time
        return self

    predict = _make_delegated_method("predict")
    predict_proba = _make_delegated_method("predict_proba")
    predict_log_proba = _make_delegated_method("predict_log_proba")
    decision_function = _make_delegated_method("decision_function")
    score_samples = _make_delegated_method("score_samples")
    transform = _make_delegated_method("transform")
    inverse_transform = _make_delegated_method("inverse_transform")
    n_features_in_ = property(attrgetter("best_estimator_.n_features_in_"), doc="The number of features.")
    feature_names_in_ = property(attrgetter("best_estimator_.feature_names_in_"), doc="The feature names.")
    classes_ = property(attrgetter("best_estimator_.classes_"), doc="The class labels of a classifier.")

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` with `scoring`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            The target.
        **params : dict
            Keyword arguments for the scorer, such as `sample_weight`.

        Returns
        -------
        float
            The score. Higher is better.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called with `refit=True`.
        """
        check_is_fitted(self, "best_estimator_")
        if is_routing_enabled():
            params = process_routing(self, "score", **params)["scoring"]["score"]
        return self.scorer_(self.best_estimator_, X, y, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing, which is that of `GridSearchCV`.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The routes to the estimator's `fit`, the scorers and the splitter.
        """
        router = MetadataRouter(owner=type(self).__name__)
        router.add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        for name, scoring in self._get_scorings().items():
            method_mapping = MethodMapping().add(caller="fit", callee="score")
            if name == "scoring":
                method_mapping.add(caller="score", callee="score")
            router.add(**{name: resolve_scorer(self.estimator, scoring)}, method_mapping=method_mapping)
        return router

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(self.estimator)
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags", "target_tags"):
            setattr(tags, name, getattr(estimator_tags, name))
        return tags

    def _get_scorings(self) -> dict[str, Any]:
        if self.second_scoring is None:
            return {"scoring": self.scoring}
        return {"scoring": self.scoring, "second_scoring": self.second_scoring}

    def _build_options(self) -> SearchOptions:
        if not isinstance(self.refit, bool | np.bool_):
            raise InputError(f"`refit` must be True or False, not {self.refit!r}.")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return SearchOptions(
            optimizer=self.optimizer,
            trials=self.n_trials,
            time_limit=self.time_limit,
            patience=self.patience,
            restarts=self.restarts,
            population=self.population,
            constants=self.constants,
            seed=int(seed),
            jobs=1 if self.n_jobs is None else self.n_jobs,
            local_grid=self.local_grid,
            subsample=self.subsample,
            warm_start=self.warm_start,
            trial_timeout=self.trial_timeout,
            journal=Path(self.journal) if self.journal else None,
            pareto=self.second_scoring is not None,
            trials_per_stage=False,
        )

    def _resolve_space(self) -> Space:
        if self.optimizer == UNTUNED:
            return {}
        if self.space is not None:
            validate_parameters(self.estimator, self.space)
            return self.space
        prefix, model = get_final_step(self.estimator)
        if not hasattr(model, "search_space"):
            raise InputError(
                f"{type(model).__name__} has no default search space. "
                "Set `space` to a dict such as {'name': Float(low, high)}."
            )
        return add_prefix(prefix, model.search_space)

    def _try_fast_search(
        self, problem: Problem, space: Space, options: SearchOptions, scorer: EstimatorScorer
    ) -> SearchResult | None:
        """Run the model's fast search, or return None if it has none or the data or scorers are incompatible."""
        _, model = get_final_step(self.estimator, space)
        if not (scorer.routed_params.allows_fast_search and has_fast_search(model)):
            return None
        y = to_float_array(problem.y)
        if y is None or y.size != len(y):
            return None
        y = y.ravel()
        losses = []
        for scoring, sklearn_scorer in zip(self._get_scorings().values(), scorer.scorers, strict=True):
            single_scorer = replace(scorer, scorers=[sklearn_scorer])
            loss = build_prediction_loss(scoring, single_scorer, X=problem.X, y=y, probe_rows=problem.folds[0][1])
            if loss is None:
                return None
            losses.append(loss)
        problem = replace(problem, y=y, loss=losses[0], second_loss=losses[1] if len(losses) > 1 else None)
        return tune_final_step(self.estimator, problem, space, options)


def _raise_no_loss(rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    raise NotImplementedError("This problem has no loss on predictions. It is scored by scikit-learn scorers.")
