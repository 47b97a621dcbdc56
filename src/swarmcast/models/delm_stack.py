"""The closed-form solutions of a deep extreme learning machine, shared by its fit and its search.

`DELM` defines the equations and the symbols A, b and B.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

MIN_RELATIVE_STD = 1e-7  # Relative to a column's mean. A lower value is rounding error, which must not be amplified.


def apply_sigmoid(values: np.ndarray) -> np.ndarray:
    """Apply the logistic function in place. It uses tanh, which is faster than exp and cannot overflow."""
    values *= 0.5
    np.tanh(values, out=values)
    values += 1
    values *= 0.5
    return values


def is_linear_layer(matrix: np.ndarray) -> bool:
    """Return whether the layer with this `matrix` is as wide as its input, and therefore has no activation function."""
    return matrix.shape[0] == matrix.shape[1]


class Activations:
    """The values of a layer, of shape (n_units, n_rows), with their weighted moments.

    `values` is centred in place, so that float32 is precise enough. The first `len(weights)` rows are the training
    rows. Any others are validation rows.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self.total_weight = float(weights.sum())
        self.training_values = values[:, : len(weights)]
        mean = self.training_values @ (weights / self.total_weight).astype(values.dtype)
        values -= mean[:, None]
        self.mean = mean.astype(float)
        self.centred_values = values
        self.weighted_values = self.training_values
        if not (weights == 1).all():
            self.weighted_values = self.training_values * weights.astype(values.dtype)

    @cached_property
    def scatter(self) -> np.ndarray:
        """The weighted scatter matrix of the training rows."""
        return self.compute_cross_scatter(self)

    def compute_cross_scatter(self, other: Activations) -> np.ndarray:
        """Return the weighted sum of centred outer products with `other`, of shape (n_units, other's n_units)."""
        return (self.weighted_values @ other.training_values.T).astype(float)

    def compute_projection_std(self, matrix: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each output of `matrix @ values`, or 1 for a constant output."""
        sum_of_squares = ((matrix @ self.scatter) * matrix).sum(axis=1)
        std = np.sqrt(np.maximum(sum_of_squares, 0) / self.total_weight)
        return np.where(std > MIN_RELATIVE_STD * (abs(matrix) @ abs(self.mean)), std, 1)

    def apply_affine(self, matrix: np.ndarray, offset: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return `matrix @ values + offset` for the uncentred values of `rows`."""
        outputs = matrix.astype(self.centred_values.dtype) @ self.centred_values[:, rows]
        outputs += (matrix @ self.mean + offset).astype(outputs.dtype)[:, None]
        return outputs


class LayerStack:
    """The solved layers of a DELM, and the statistics that its ridge head needs.

    The first `len(y)` rows of `X` are the training rows, with sample weights `weights`. Any others are validation rows.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, *, C: float, is_bare: bool, dtype: type
    ) -> None:
        self.C = C
        self.is_bare = is_bare
        self.layers: list[tuple[np.ndarray, np.ndarray]] = []  # (matrix, offset) pairs
        column_count = X.shape[1]
        if is_bare:
            self.shift = np.zeros(column_count)
            self.scale = np.ones(column_count)
        else:
            X_train = X[: len(y)]
            self.shift = np.average(X_train, axis=0, weights=weights)
            std = np.sqrt(np.average((X_train - self.shift) ** 2, axis=0, weights=weights))
            self.scale = np.where(std > MIN_RELATIVE_STD * abs(self.shift), std, 1)
        scaled_inputs = ((X - self.shift) / self.scale).T
        self.inputs = Activations(np.array(scaled_inputs, dtype, order="C"), weights)
        self.outputs = self.inputs
        self.target_mean = np.average(y, weights=weights)
        self.weighted_target = weights * (y - self.target_mean)
        if not is_bare:
            # The input block of the head's normal equations is the same for every candidate, so it is solved once.
            float64_inputs = Activations(scaled_inputs, weights)
            self.input_gram_inverse = np.linalg.pinv(float64_inputs.scatter + np.eye(column_count) / C, hermitian=True)
            self.input_only_coef = self.input_gram_inverse @ (float64_inputs.training_values @ self.weighted_target)

    def with_layer(self, encoder_weights: np.ndarray) -> Self:
        """Return a copy with one more layer. `encoder_weights` holds A in row-major order, then b."""
        layer_input = self.outputs
        row_weights = layer_input.weights
        encoder_and_bias = encoder_weights.reshape(len(layer_input.mean) + 1, -1)
        encoder, encoder_offset = self._standardize_projection(encoder_and_bias[:-1].T)
        bias = encoder_offset + encoder_and_bias[-1]
        pre_activations = layer_input.apply_affine(encoder, bias, rows=slice(len(row_weights)))
        hidden = Activations(apply_sigmoid(pre_activations), row_weights)

        # The decoder needs the uncentred products H'X and H'H.
        total_weight = layer_input.total_weight
        cross = hidden.compute_cross_scatter(layer_input) + total_weight * np.outer(hidden.mean, layer_input.mean)
        if is_linear_layer(encoder):
            svd = np.linalg.svd(cross)
            decoder = svd.U @ svd.Vh
        else:
            gram = hidden.scatter + total_weight * np.outer(hidden.mean, hidden.mean)
            decoder = np.linalg.solve(gram + np.eye(len(gram)) / self.C, cross)

        matrix, offset = self._standardize_projection(decoder)
        outputs = layer_input.apply_affine(matrix, offset)
        if not is_linear_layer(encoder):
            outputs = apply_sigmoid(outputs)
        stack = copy(self)
        stack.layers = [*self.layers, (matrix, offset)]
        stack.outputs = Activations(outputs, row_weights)
        return stack

    def solve_head(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ridge coefficients of the last layer's outputs and those of the scaled inputs."""
        outputs = self.outputs
        gram = outputs.scatter + np.eye(len(outputs.mean)) / self.C
        right_side = (outputs.training_values @ self.weighted_target.astype(outputs.centred_values.dtype)).astype(float)
        if self.is_bare:
            return np.linalg.solve(gram, right_side), np.zeros(len(self.scale))
        # Eliminate the input block by its Schur complement.
        cross = outputs.compute_cross_scatter(self.inputs)
        projection = cross @ self.input_gram_inverse
        output_coef = np.linalg.solve(gram - projection @ cross.T, right_side - cross @ self.input_only_coef)
        return output_coef, self.input_only_coef - output_coef @ projection

    def predict_validation_rows(self) -> np.ndarray:
        """Solve the head, and predict the rows of `X` that follow the training rows."""
        validation_rows = slice(len(self.weighted_target), None)
        dtype = self.inputs.centred_values.dtype
        output_coef, input_coef = self.solve_head()
        output_term = output_coef.astype(dtype) @ self.outputs.centred_values[:, validation_rows]
        input_term = input_coef.astype(dtype) @ self.inputs.centred_values[:, validation_rows]
        return self.target_mean + (output_term.astype(float) + input_term.astype(float))

    def _standardize_projection(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a rescaled `matrix` and an offset that map the last layer's outputs to zero mean and unit variance.

        In the bare form, return `matrix` and a zero offset.
        """
        if self.is_bare:
            return matrix, np.zeros(len(matrix))
        matrix = matrix / self.outputs.compute_projection_std(matrix)[:, None]
        return matrix, -matrix @ self.outputs.mean
