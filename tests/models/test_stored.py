"""Conversion of estimators to their stored representation."""

import pytest

from swarmcast.models import MODELS, get_model_class
from swarmcast.models.stored import StoredModel


@pytest.mark.parametrize("tag", MODELS)
def test_built_in_estimator_is_stored_under_its_tag(tag):
    assert StoredModel.from_estimator(get_model_class(tag)()).name == tag


@pytest.mark.parametrize("tag", MODELS)
def test_subclass_with_same_name_and_tag_is_not_storable(tag):
    estimator_class = get_model_class(tag)
    subclass = type(estimator_class.__name__, (estimator_class,), {"stored_as": tag})
    assert StoredModel.from_estimator(subclass()) is None
