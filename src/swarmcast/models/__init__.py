"""scikit-learn regressors. They operate on feature matrices and have no notion of time."""

from importlib import import_module
from typing import Any

from swarmcast.errors import make_unknown_name_error

# `stored_as` tag -> "module.Class". Each module is imported on first use, because it imports scikit-learn.
MODELS = frozendict(
    lssvr="lssvr.LSSVR",
    svr="svr.SVR",
    xgboost="xgboost.XGBoost",
    delm="delm.DELM",
    mlp="mlp.MLP",
    ridge="ridge.Ridge",
)


def get_model_class(name: str) -> Any:
    """Import and return the estimator class whose `stored_as` tag is `name`."""
    if name not in MODELS:
        raise make_unknown_name_error("model", name, MODELS)
    module_name, _, class_name = MODELS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module_name}"), class_name)
