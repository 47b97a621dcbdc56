"""The five published methods. A recipe consists only of settings."""

from typing import Any

_COMMON_SETTINGS = {"features": "window", "metric": "rmse", "validation": "holdout", "validation_size": 0.2}

# fmt: off
RECIPES: frozendict[str, dict[str, Any]] = frozendict({
    "boa-lssvr": _COMMON_SETTINGS | {
        "model": "lssvr", "optimizer": "boa", "population": 20, "trials": 1020,
        "param": {"C": "1e-2:1e3:log", "gamma": "1e-4:10:log"},
        "validation": "expanding", "folds": 5, "validation_size": 5 / 6, "test_size": 0.3,
    },
    "poa-svr": _COMMON_SETTINGS | {
        "model": "svr", "optimizer": "poa", "population": 20, "trials": 644, "local_grid": True,  # 620 + the grid's 24
        "param": {"C": "1e-2:100:log", "gamma": "1e-3:10:log", "epsilon": 0.01},
        "validation_size": 15 / 85, "folds_below": 300, "test_size": 0.15,
    },
    "bes-xgboost": _COMMON_SETTINGS | {
        "model": "xgboost", "optimizer": "bes", "population": 6, "trials": 60, "lags": 24,
        "param": {"reg_alpha": 0.01},
        "validation_size": 0.25,
    },
    "boa-delm": _COMMON_SETTINGS | {
        "model": "delm", "optimizer": "boa", "population": 10, "trials": 500, "patience": 150,
        "lags": 5, "cyclic_lags": 24,
    },
    "hgwo-svr": _COMMON_SETTINGS | {
        "model": "svr", "optimizer": "hgwo", "population": 20, "trials": 620, "lags": 12, "metric": "mae",
        "param": {"C": "1e-2:100:log", "gamma": "1e-4:10:log", "epsilon": "1e-4:1:log"},
        "test_size": 0.3,
    },
})
# fmt: on
