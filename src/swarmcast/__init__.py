"""Tuned, back-tested forecasts of wind, solar and load.

`inspect` describes a file, `fit` tunes and back-tests a forecaster, `load` opens a saved one, `score` evaluates its
logged forecasts, `update` retrains it when needed, and `compare` ranks models and optimizers. `help(swarmcast.fit)`
lists every setting.
"""

# The imports are lazy, so that `--help` and `predict` load only the modules that they use.
from swarmcast.version import __version__ as __version__
lazy from swarmcast.errors import InputError
lazy from swarmcast.models.delm import DELM
lazy from swarmcast.models.lssvr import LSSVR
lazy from swarmcast.models.mlp import MLP
lazy from swarmcast.models.ridge import Ridge
lazy from swarmcast.models.svr import SVR
lazy from swarmcast.models.xgboost import XGBoost
lazy from swarmcast.optimizers.base import Setup
lazy from swarmcast.space import Choice, Float, Int
lazy from swarmcast.storage.forecast_file import save_forecast
lazy from swarmcast.storage.forecast_log import log_forecast
lazy from swarmcast.storage.model_file import load, save
lazy from swarmcast.tuning.search import minimize
lazy from swarmcast.tuning.sklearn.search_cv import SwarmSearchCV
lazy from swarmcast.workflows.compare import compare
lazy from swarmcast.workflows.fit.api import fit
lazy from swarmcast.workflows.inspect import inspect
lazy from swarmcast.workflows.score import score
lazy from swarmcast.workflows.update.api import update

__all__ = [
    "DELM",
    "LSSVR",
    "MLP",
    "SVR",
    "Choice",
    "Float",
    "InputError",
    "Int",
    "Ridge",
    "Setup",
    "SwarmSearchCV",
    "XGBoost",
    "compare",
    "fit",
    "inspect",
    "load",
    "log_forecast",
    "minimize",
    "save",
    "save_forecast",
    "score",
    "update",
]
