"""The representation of a fitted estimator in a model file."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from swarmcast.errors import make_unknown_name_error
from swarmcast.models import MODELS, get_model_class
from swarmcast.models.inference import PREDICT_FUNCTIONS


@dataclass(frozen=True)
class StoredModel:
    """A fitted estimator as serializable values. It predicts without importing scikit-learn.

    Attributes
    ----------
    name : str
        The estimator's `stored_as` tag.
    params : dict
        Constructor parameters.
    fitted_attributes : dict
        Public attributes whose names end in `_`.
    """

    name: str
    params: dict[str, Any]
    fitted_attributes: dict[str, Any]

    def __post_init__(self) -> None:
        if self.name not in MODELS:
            raise make_unknown_name_error("model", self.name, MODELS)
        for attribute_name in self.fitted_attributes:
            if not _is_fitted_attribute(attribute_name):
                raise ValueError(f"{attribute_name!r} is not the name of a fitted attribute")

    @classmethod
    def from_estimator(cls, model: Any) -> Self | None:
        """Convert a built-in estimator. Return None for any other, including a subclass, which may override predict."""
        if isinstance(model, cls):
            return model
        tag = getattr(type(model), "stored_as", "")
        if tag not in MODELS or get_model_class(tag) is not type(model):
            return None
        attributes = {name: value for name, value in vars(model).items() if _is_fitted_attribute(name)}
        return cls(tag, model.get_params(), attributes)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict the target for each row of `X`, without validating `X`."""
        return PREDICT_FUNCTIONS[self.name](self._namespace, X)

    @cached_property
    def _namespace(self) -> SimpleNamespace:
        return SimpleNamespace(**self.params, **self.fitted_attributes)

    def __sklearn_clone__(self) -> Any:
        """Return an unfitted instance of the estimator class, for `sklearn.base.clone`."""
        return get_model_class(self.name)(**self.params)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
