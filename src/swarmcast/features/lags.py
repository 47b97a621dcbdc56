"""Lag selection by autocorrelation, partial autocorrelation and cross-correlation."""

import numpy as np

from swarmcast.features.signal import compute_mean_and_std

MAX_WINDOW = 48  # Steps. A longer window finds slower effects, and adds features.
MIN_WINDOW = 3  # Steps, used even if no lag is significant.
MIN_PARTIAL_AUTOCORRELATION = 0.05  # In a long series every lag is significant, so a lag must also be this strong.


def compute_cross_correlation(target: np.ndarray, covariate: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the correlation of `target` with `covariate` 0 to `max_lag` steps earlier. NaN adds nothing to a sum."""
    fft_size = 1 << (len(target) + max_lag).bit_length()
    spectra = np.fft.rfft([_normalize_vector(target), _normalize_vector(covariate)], fft_size)
    return np.fft.irfft(spectra[0] * spectra[1].conj(), fft_size)[: max_lag + 1]


def compute_autocorrelation(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the autocorrelation at lags 0 to `max_lag`."""
    return compute_cross_correlation(values, values, max_lag)


def compute_partial_autocorrelation(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the partial autocorrelation at lags 0 to `max_lag`, by the Durbin-Levinson recursion."""
    acf = compute_autocorrelation(values, max_lag)
    pacf = np.ones(max_lag + 1)
    coefficients = np.empty(0)
    for lag in range(1, max_lag + 1):
        residual_variance = 1 - coefficients @ acf[1:lag]
        residual_covariance = acf[lag] - coefficients @ acf[lag - 1 : 0 : -1]
        pacf[lag] = residual_covariance / residual_variance if residual_variance > 1e-12 else 0
        coefficients = np.append(coefficients - pacf[lag] * coefficients[::-1], pacf[lag])
    return pacf


def find_significant_lags(values: np.ndarray, max_lag: int = MAX_WINDOW) -> list[int]:
    """Return the lags whose partial autocorrelation exceeds three standard errors and the minimum effect size."""
    valid_count = max(int(np.count_nonzero(~np.isnan(values))), 1)
    pacf = compute_partial_autocorrelation(values, max(1, min(max_lag, valid_count // 8)))
    threshold = max(MIN_PARTIAL_AUTOCORRELATION, 3 / np.sqrt(valid_count))
    return (np.flatnonzero(np.abs(pacf[1:]) > threshold) + 1).tolist()


def suggest_window(values: np.ndarray, max_lag: int = MAX_WINDOW) -> int:
    """Return the largest significant lag, or `MIN_WINDOW` if that is larger."""
    return max([MIN_WINDOW, *find_significant_lags(values, max_lag)])


def find_leading_lag(target: np.ndarray, covariate: np.ndarray, max_lag: int) -> tuple[int, float]:
    """Return the lag at which changes in `covariate` correlate most with changes in `target`, and that correlation."""
    correlation = compute_cross_correlation(np.diff(target), np.diff(covariate), max_lag)
    lag = int(np.abs(correlation).argmax())
    return lag, float(correlation[lag])


def find_period(values: np.ndarray) -> int | None:
    """Return the lag of the first dominant autocorrelation peak, or None if no peak is prominent."""
    acf = compute_autocorrelation(values, min(len(values) // 6, 2000))
    peak_lags = np.flatnonzero((acf[1:-1] > acf[:-2]) & (acf[1:-1] >= acf[2:])) + 1
    prominences = acf[peak_lags] - np.minimum.accumulate(acf)[peak_lags]
    prominent_lags = peak_lags[(acf[peak_lags] > 0.4) & (prominences > 0.4)]
    if not len(prominent_lags):
        return None
    return int(prominent_lags[acf[prominent_lags] > acf[prominent_lags].max() - 0.15][0])


def _normalize_vector(values: np.ndarray) -> np.ndarray:
    centered = np.nan_to_num(values - compute_mean_and_std(values)[0])
    return centered / (np.linalg.norm(centered) or 1.0)
