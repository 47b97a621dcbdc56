"""Metadata routing, compared with `GridSearchCV` on the same single candidate."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import swarmcast as sc

RNG = np.random.default_rng(0)
X = RNG.random((90, 3))
Y = np.sin(4 * X[:, 0]) + X[:, 1] + RNG.normal(0, 0.2, 90)
WEIGHTS = RNG.random(90) ** 4
OTHER_WEIGHTS = RNG.random(90) ** 4
GROUPS = np.arange(90) % 9


@pytest.fixture(autouse=True)
def metadata_routing():
    with config_context(enable_metadata_routing=True):
        yield


def make_searches(model_kind, fit_request, score_request):
    model, name = (sc.LSSVR(solver="exact"), "C") if model_kind == "lssvr" else (Ridge(), "alpha")
    model.set_fit_request(sample_weight=fit_request)
    if model_kind == "pipeline":
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=True), model)
        name = "ridge__alpha"
    scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=score_request)
    options = {"cv": GroupKFold(3), "scoring": scorer}
    return sc.SwarmSearchCV(model, {name: sc.Choice([2.0])}, **options), GridSearchCV(model, {name: [2.0]}, **options)


@pytest.mark.parametrize("model_kind", ["lssvr", "ridge", "pipeline"])
@pytest.mark.parametrize(
    ("fit_request", "score_request"), [(True, True), (True, False), (False, True), (True, "score_weight")]
)
def test_weights_and_groups_are_routed_to_requesting_consumers(model_kind, fit_request, score_request):
    params = {"sample_weight": WEIGHTS, "groups": GROUPS} | (
        {"score_weight": OTHER_WEIGHTS} if score_request == "score_weight" else {}
    )
    actual, expected = (search.fit(X, Y, **params) for search in make_searches(model_kind, fit_request, score_request))
    assert actual.best_score_ == pytest.approx(expected.best_score_)
    assert actual.predict(X) == pytest.approx(expected.predict(X))


def test_nested_cross_validation_forwards_metadata():
    options = {"cv": GroupKFold(3), "params": {"sample_weight": WEIGHTS, "groups": GROUPS}, "error_score": "raise"}
    actual, expected = (
        cross_validate(search, X, Y, **options)["test_score"] for search in make_searches("lssvr", True, True)
    )
    assert actual == pytest.approx(expected)


def test_journal_is_rejected_after_weights_change(tmp_path):
    search = make_searches("ridge", True, False)[0].set_params(journal=tmp_path / "journal")
    search.fit(X, Y, sample_weight=WEIGHTS, groups=GROUPS).fit(X, Y, sample_weight=WEIGHTS, groups=GROUPS)
    with pytest.raises(sc.InputError, match="another search"):
        search.fit(X, Y, sample_weight=OTHER_WEIGHTS, groups=GROUPS)


def test_unrequested_weights_raise():
    with pytest.raises(UnsetMetadataPassedError):
        sc.SwarmSearchCV(sc.LSSVR(), n_trials=2).fit(X, Y, sample_weight=WEIGHTS)
