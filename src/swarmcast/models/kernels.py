"""Kernel functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from swarmcast.errors import InputError
from swarmcast.models.row_blocks import iter_cache_blocks

KERNEL_NAMES = ("rbf", "linear", "poly", "sigmoid", "mix")
MAX_KERNEL_VALUE = 1e30  # Leaves a margin below float32 overflow.
ORIGIN_SAMPLE_ROWS = 64  # Centres averaged to find an origin, which only needs to be near the data.

type KernelEvaluator = Callable[[np.ndarray], np.ndarray]
"""Rows of shape (n_rows, n_features) -> their kernel values with fixed centres, of shape (n_rows, n_centres)."""


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A kernel k(x, z) from `KERNEL_NAMES`, with scikit-learn's formulas. "mix" is `mix * rbf + (1 - mix) * poly`."""

    name: str
    gamma: float
    degree: int
    coef0: float
    mix: float

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether every kernel matrix is positive semi-definite."""
        return self.name in ("rbf", "linear") or (self.name != "sigmoid" and self.coef0 >= 0)

    def compute_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return the kernel value of every pair of rows of `X`."""
        return self.make_evaluator(X)(X)

    def make_evaluator(self, centres: np.ndarray, dtype: type = np.float64) -> KernelEvaluator:
        """Return a function that computes kernel values with `centres` in `dtype`."""
        if self.name == "rbf":
            return self._make_rbf_evaluator(centres, dtype)
        transposed_centres: np.ndarray = centres.T.astype(dtype)

        def evaluate_dot_product_kernel(X: np.ndarray) -> np.ndarray:
            return self._transform_dot_products(X.astype(dtype, copy=False) @ transposed_centres)

        if self.name != "mix":
            return evaluate_dot_product_kernel
        evaluate_rbf = self._make_rbf_evaluator(centres, dtype)
        return lambda X: self._combine_terms(evaluate_rbf(X), evaluate_dot_product_kernel(X))

    def compute_diagonal(self, X: np.ndarray) -> np.ndarray:
        """Return k(x, x) for each row x of `X`."""
        rbf_values = np.ones(len(X))
        if self.name == "rbf":
            return rbf_values
        values = self._transform_dot_products(np.einsum("ij,ij->i", X, X))
        return self._combine_terms(rbf_values, values) if self.name == "mix" else values

    def check_overflow(self, X: np.ndarray) -> None:
        """Raise `InputError` if a polynomial kernel can exceed `MAX_KERNEL_VALUE` on the rows of `X`."""
        if self.name not in ("poly", "mix"):
            return
        max_base = self.gamma * np.einsum("ij,ij->i", X, X).max() + abs(self.coef0)
        if max_base > MAX_KERNEL_VALUE ** (1 / self.degree):
            raise InputError(
                f"The polynomial kernel overflows: with gamma={self.gamma:g} and degree={self.degree}, its values "
                f"exceed {MAX_KERNEL_VALUE:g}. Scale the inputs, or reduce gamma or degree."
            )

    def evaluate_expansion(self, X: np.ndarray, centres: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return `sum(coefficients[j] * k(x, centres[j]))` for each row x of `X`."""
        sums = np.zeros(len(X))
        if len(centres):
            evaluate_kernel = self.make_evaluator(centres)
            for rows in iter_cache_blocks(len(X), len(centres)):
                sums[rows] = evaluate_kernel(X[rows]) @ coefficients
        return sums

    def _make_rbf_evaluator(self, centres: np.ndarray, dtype: type) -> KernelEvaluator:
        # -gamma |x - z|^2 is the dot product of gamma [2x, -|x|^2, -1] and [z, 1, |z|^2]. Centring limits cancellation.
        origin = centres[:ORIGIN_SAMPLE_ROWS].mean(axis=0)
        augmented_centres = _augment_rows(centres, origin, dtype)
        # Smaller kernel values have no effect, and their products would be subnormal numbers, which are slow.
        min_exponent = 1.5 * float(np.log(np.finfo(dtype).eps))
        max_unclipped_norm = np.sqrt(-min_exponent / self.gamma) - np.sqrt(augmented_centres[:, -1].max())

        def evaluate_rbf(X: np.ndarray) -> np.ndarray:
            augmented_rows = _augment_rows(X, origin, dtype)
            needs_clipping = np.sqrt(augmented_rows[:, -1].max()) > max_unclipped_norm
            augmented_rows[:, -2:] = augmented_rows[:, :-3:-1] / -2  # [1, |x|^2] -> [-|x|^2 / 2, -1 / 2]
            augmented_rows *= 2 * self.gamma
            exponents = augmented_rows @ augmented_centres.T
            if needs_clipping:
                np.clip(exponents, min_exponent, 0, out=exponents)
            return np.exp(exponents, out=exponents)

        return evaluate_rbf

    def _transform_dot_products(self, products: np.ndarray) -> np.ndarray:
        """Convert dot products to linear, sigmoid or polynomial kernel values. This overwrites `products`."""
        if self.name == "linear":
            return products
        products *= self.gamma
        products += self.coef0
        if self.name == "sigmoid":
            return np.tanh(products, out=products)
        power = products.copy()
        for _ in range(self.degree - 1):  # Many times faster than `**`.
            power *= products
        return power

    def _combine_terms(self, rbf_values: np.ndarray, polynomial_values: np.ndarray) -> np.ndarray:
        """Return the values of the "mix" kernel. This overwrites both arguments."""
        rbf_values *= self.mix
        polynomial_values *= 1 - self.mix
        rbf_values += polynomial_values
        return rbf_values


def _augment_rows(X: np.ndarray, origin: np.ndarray, dtype: type) -> np.ndarray:
    """Return [x, 1, |x|^2] for each row x of `X - origin`."""
    augmented: np.ndarray = np.empty((len(X), X.shape[1] + 2), dtype)
    centred = np.subtract(X, origin, out=augmented[:, :-2])
    augmented[:, -2] = 1
    augmented[:, -1] = np.einsum("ij,ij->i", centred, centred)
    return augmented
