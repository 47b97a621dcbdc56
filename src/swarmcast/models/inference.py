"""Prediction from an estimator's parameters and fitted attributes.

These functions are separate from the estimators so that a stored model can predict without importing scikit-learn.
In each, `model` is a fitted estimator or a namespace with the same attributes, and `X` has shape (n_rows, n_features).
"""

import atexit
from functools import lru_cache
from typing import Any

import numpy as np
lazy import xgboost

from swarmcast.models.boosting.forest import parse_forest
from swarmcast.models.delm_stack import apply_sigmoid, is_linear_layer
from swarmcast.models.kernels import Kernel
from swarmcast.models.network import compute_activations
from swarmcast.models.row_blocks import iter_row_blocks

GATE_SLOPE_SCALE = 0.08  # With this factor, 100 slopes of a gated network learn about as fast as its intercept.
MLP_BLOCK_ROWS = 1024  # The activations of this many rows fit in the CPU cache.
MAX_NUMPY_FOREST_ROWS = 200  # On more rows, XGBoost's faster traversal outweighs its fixed costs.
MIN_THREADED_VALUES = 200_000  # On smaller inputs, thread synchronization costs more than it saves.


def predict_ridge(model: Any, X: np.ndarray) -> np.ndarray:
    """Evaluate a linear model."""
    return X @ model.coef_ + model.intercept_


def predict_kernel_model(model: Any, X: np.ndarray) -> np.ndarray:
    """Evaluate the kernel expansion of an LSSVR or an SVR."""
    kernel = build_kernel(model, model.gamma_)
    return kernel.evaluate_expansion(X.astype(float, copy=False), model.centres_, model.dual_coef_) + model.intercept_


def build_kernel(model: Any, gamma: float) -> Kernel:
    """Return the kernel that the parameters of `model` describe, with a numeric `gamma`."""
    coef0 = model.coef0
    if coef0 is None:
        # 1 keeps a polynomial's lower-order terms. 0 makes a sigmoid kernel closest to positive semi-definite.
        coef0 = 0 if model.kernel == "sigmoid" else 1
    return Kernel(name=model.kernel, gamma=gamma, degree=int(model.degree), coef0=float(coef0), mix=float(model.mix))


def predict_delm(model: Any, X: np.ndarray) -> np.ndarray:
    """Evaluate the layers and the ridge head of a DELM."""
    inputs = (X.astype(float, copy=False) - model.shift_) / model.scale_
    activations = inputs
    for matrix, offset in zip(model.matrices_, model.offsets_, strict=True):
        activations = activations @ matrix.T + offset
        if not is_linear_layer(matrix):
            activations = apply_sigmoid(activations)
    return activations @ model.coef_ + inputs @ model.input_coef_ + model.intercept_


def predict_mlp(model: Any, X: np.ndarray) -> np.ndarray:
    """Average the networks of an MLP. With quantiles, the result has one column for each, in ascending order."""
    if len(X) > MLP_BLOCK_ROWS:
        return np.concatenate([predict_mlp(model, X[rows]) for rows in iter_row_blocks(len(X), MLP_BLOCK_ROWS)])
    inputs = standardize_mlp_inputs(model, X)
    outputs = [compute_activations(layers, inputs)[-1] for layers in model.layers_]
    if model.gated:
        outputs = [apply_gates(gates, inputs) for gates in outputs]
    mean_output = sum(outputs[1:], outputs[0].astype(float)) / len(outputs)
    standardized = np.sort(mean_output) if model.quantiles else mean_output[:, 0]
    return model.level_ + model.unit_ * standardized


def apply_gates(gates: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Evaluate one linear model per row. A row of `gates` holds an intercept, then one slope per input column."""
    return gates[:, :1] + GATE_SLOPE_SCALE * np.einsum("ij,ij->i", gates[:, 1:], inputs)[:, None]


def standardize_mlp_inputs(model: Any, X: np.ndarray) -> np.ndarray:
    """Return `X` standardized with the training statistics, C-contiguous and in its original dtype."""
    return np.ascontiguousarray((X - model.shift_.astype(X.dtype)) / model.scale_.astype(X.dtype))


def predict_xgboost(model: Any, X: np.ndarray) -> np.ndarray:
    """Sum the trees of an XGBoost model, and convert the result to the target's units."""
    inputs = X if len(model.columns_) == X.shape[1] else X.take(model.columns_, axis=1)
    if len(inputs) <= MAX_NUMPY_FOREST_ROWS:
        standardized = parse_forest(model.booster_).predict(inputs)
    else:
        standardized = load_booster(model.booster_, choose_thread_count(model, inputs)).inplace_predict(inputs)
    return model.centre_ + model.scale_ * standardized.astype(float)


def choose_thread_count(model: Any, X: np.ndarray) -> int:
    """Return XGBoost's `nthread` for `X`. 0 selects the OpenMP default."""
    if X.size < MIN_THREADED_VALUES:
        return 1
    return model.n_jobs or 0


@lru_cache(maxsize=64)
def load_booster(serialized_booster: bytes, thread_count: int) -> xgboost.Booster:
    """Deserialize a booster. The cache owns the result, so callers must not store it."""
    return xgboost.Booster({"nthread": thread_count}, model_file=bytearray(serialized_booster))


# Module teardown can clear XGBoost's library handle, which `Booster.__del__` needs, before it clears this cache. The
# cache holds the only references to these boosters (models hold bytes), so clearing it first frees all of them.
atexit.register(load_booster.cache_clear)

PREDICT_FUNCTIONS = frozendict(
    lssvr=predict_kernel_model,
    svr=predict_kernel_model,
    xgboost=predict_xgboost,
    delm=predict_delm,
    mlp=predict_mlp,
    ridge=predict_ridge,
)
