"""Imputation, scaling and optional PCA of feature columns, fitted on the training rows."""

from dataclasses import dataclass, replace

import numpy as np

SOFT_LIMIT = 3  # Standard deviations beyond which a scaled value grows only logarithmically.


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """A fitted transformation of feature columns: `(x - shift) * gain`, with limited tails."""

    columns: list[int] | None
    """The indices of the selected columns, or None for all."""
    mean: np.ndarray
    """Replaces missing values."""
    shift: np.ndarray
    gain: np.ndarray
    is_standardized: bool
    """Whether columns are standardized and compressed with arcsinh, instead of min-max scaled and clipped."""
    margin: float
    """How far outside 0..1 a min-max scaled value may lie. It is clipped there, as RBF models cannot extrapolate."""
    rotation: np.ndarray | None = None
    """The principal axes, shape (columns, components)."""

    def transform(self, unscaled: np.ndarray) -> np.ndarray:
        """Return a transformed copy of `unscaled`, shape (rows, columns)."""
        X = np.array(unscaled if self.columns is None else unscaled[:, self.columns], order="C")
        np.copyto(X, self.mean, where=np.isnan(X))
        X -= self.shift
        X *= self.gain
        if self.is_standardized:
            np.arcsinh(X, out=X)
            X *= SOFT_LIMIT / X.shape[1] ** 0.5  # The distance between rows is about 1 for any column count.
        else:
            np.clip(X, -self.margin, 1 + self.margin, out=X)
        return X if self.rotation is None else X @ self.rotation


def fit_scaling(
    column_values: np.ndarray,
    *,
    standardize: bool,
    columns: list[int] | None = None,
    components: float | None = None,
    margin: float = 0,
) -> Scaling:
    """Fit a `Scaling` on training features.

    Parameters
    ----------
    column_values : numpy.ndarray
        The features, shape (columns, rows).
    standardize : bool
        Whether to standardize and compress the tails, instead of scaling to 0..1.
    columns : list of int, optional
        Indices of the columns to select. By default, all.
    components : float, optional
        Number of principal components or, if below 1, the fraction of the variance to retain. By default, no PCA.
    margin : float, default 0
        See `Scaling.margin`.
    """
    selected_values = column_values if columns is None else column_values[columns]
    # One column at a time fits in the CPU cache.
    statistics = np.array([_summarize_column(values) for values in selected_values], np.float32)
    mean, std, minimum, maximum = statistics.reshape(-1, 4).T.copy()
    shift, scale = (mean, SOFT_LIMIT * std) if standardize else (minimum, maximum - minimum)
    # A column that was constant in training gets gain 0, so that later changes in it have no effect.
    gain = np.divide(1, scale, out=np.zeros_like(scale), where=maximum - minimum > 1e-5)
    scaling = Scaling(columns=columns, mean=mean, shift=shift, gain=gain, is_standardized=standardize, margin=margin)
    if components is None:
        return scaling
    return replace(scaling, rotation=_compute_principal_axes(scaling.transform(column_values.T), components))


def _compute_principal_axes(X: np.ndarray, components: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(X.T)))
    if components < 1:
        components = int(np.searchsorted(np.cumsum(variances[::-1]), components * variances.sum())) + 1
    axes = axes[:, ::-1][:, : int(components)]
    signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])
    return (axes * signs).astype(np.float32)


def _summarize_column(values: np.ndarray) -> tuple[float, ...]:
    """Return the mean, the standard deviation after mean imputation, the minimum and the maximum."""
    valid_values = values[~np.isnan(values)]
    if not len(valid_values):
        return 0, 0, 0, 0
    std = valid_values.std() * (len(valid_values) / len(values)) ** 0.5
    return valid_values.mean(), std, valid_values.min(), valid_values.max()
