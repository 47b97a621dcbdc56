"""ARIMA as a linear map of a lag window, so that any origin's forecasts and residuals are one matrix product."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW_LENGTH = 64  # Lags of the autoregressive form. More suits slowly decaying MA terms, and is slower.
RESIDUAL_COUNT = 8  # Residuals passed to the second-stage model. Each uses up one lag of the window.
MAX_LONG_AR_ORDER = 24  # Of the regression that estimates the innovations. Higher is less biased, and noisier.


@dataclass(frozen=True)
class Arima:
    """ARIMA model in autoregressive form: `y[t] = constant + weights . (y[t-1], y[t-2], ...) + e[t]`."""

    constant: float
    weights: np.ndarray

    def forecast(self, window: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """Forecast each row of `window`, shape (rows, lags) with the newest value first, at its entry of `leads`."""
        order = len(self.weights)
        # Each value, past or forecast, is a linear combination of the window's values and the constant 1.
        combinations = list(np.eye(order, order + 1))
        for _ in range(int(leads.max())):
            combinations.insert(0, self.weights @ combinations[:order] + self.constant * np.eye(order + 1)[-1])
        coefficients = np.array(combinations[:-order][::-1])[leads - 1]
        return np.einsum("ij,ij->i", window[:, :order], coefficients[:, :-1]) + coefficients[:, -1]

    def compute_residuals(self, window: np.ndarray) -> np.ndarray:
        """Return the last one-step errors of each row of `window`, shape (rows, `RESIDUAL_COUNT`), newest first."""
        subwindows = sliding_window_view(window, len(self.weights) + 1, axis=1)[:, :RESIDUAL_COUNT]
        return subwindows @ np.append(1, -self.weights) - self.constant


def fit_arma(values: np.ndarray, p: int, q: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `p` AR and `q` MA coefficients of a zero-mean series, skipping rows with NaN.

    The estimator is the two-stage regression of Hannan and Rissanen (1982).
    """
    innovations = values
    if q:
        long_order = max(p + q, min(MAX_LONG_AR_ORDER, len(values) // 10))
        lag_matrix = _build_lag_matrix(values, long_order)
        innovations = values - lag_matrix @ _solve_least_squares(lag_matrix, values)
    regressors = np.hstack([_build_lag_matrix(values, p), _build_lag_matrix(innovations, q)])
    coefficients = _solve_least_squares(regressors, values)
    return coefficients[:p], coefficients[p:]


def fit_arima(values: np.ndarray, p: int, d: int, q: int) -> Arima:
    """Fit an ARIMA model with AR order `p`, `d` differences and MA order `q`."""
    differences = np.diff(values, d)
    mean = float(np.nanmean(differences)) if d < 2 else 0.0
    ar, ma = fit_arma(differences - mean, p, q)
    ar = _stabilize_coefficients(ar)
    ma = -_stabilize_coefficients(-ma)
    polynomial = np.zeros(WINDOW_LENGTH - RESIDUAL_COUNT - d + 1)
    polynomial[: p + 1] = np.append(1, -ar)
    for power in range(1, len(polynomial)):  # Long division by the MA polynomial.
        lower_terms = polynomial[max(power - q, 0) : power][::-1]
        polynomial[power] -= ma[: len(lower_terms)] @ lower_terms
    constant = mean * polynomial.sum()
    for _ in range(d):
        polynomial = np.convolve(polynomial, [1, -1])
    return Arima(float(constant), -polynomial[1:])


def _stabilize_coefficients(coefficients: np.ndarray) -> np.ndarray:
    """Shrink `coefficients` until the roots of their recursion lie inside the unit circle."""
    radius = np.abs(np.roots(np.append(1, -coefficients))).max(initial=0)
    if radius >= 1:
        return coefficients * (0.99 / radius) ** np.arange(1, len(coefficients) + 1)
    return coefficients


def _build_lag_matrix(values: np.ndarray, lag_count: int) -> np.ndarray:
    padded_values = np.append(np.full(lag_count, np.nan), values)
    return sliding_window_view(padded_values, lag_count)[: len(values), ::-1]


def _solve_least_squares(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    is_complete = ~np.isnan(X).any(axis=1) & ~np.isnan(y)
    X, y = X[is_complete], y[is_complete]
    return np.linalg.lstsq(X.T @ X, X.T @ y)[0]
