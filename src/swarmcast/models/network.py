"""A feed-forward ReLU network, trained by back-propagation in float32 NumPy.

A layer is one array of shape (n_inputs + 1, n_outputs): the weights, with the biases as the last row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

BATCH_SIZE = 512  # Larger batches use BLAS better but give fewer steps per epoch.
WARMUP_STEPS = 30  # The learning rate rises over these steps. Fewer risks unstable first steps.
NOISE_POOL_ROWS = 6 * BATCH_SIZE  # Sampling noise costs as much as a step, so steps take random slices of one pool.
MOMENTUM_UPDATE_RATE = 0.1  # 1 - beta1 in Adam's notation.
VARIANCE_DECAY = 0.95  # beta2 in Adam's notation.
FIRST_BASIS_STEP = 10  # The step of the first eigenbasis update.
BASIS_INTERVAL_STEPS = 50  # A shorter interval tracks the gradients more closely but is slower.
COVARIANCE_STEPS = 20  # Gradients are accumulated over this many steps before each eigenbasis update.
COVARIANCE_DECAY = 0.2  # Applied after each eigenbasis update.
MAX_PRECONDITIONED_ROWS = 512  # For a larger layer, the eigendecomposition costs more than it saves.

type LossGradient = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""(row indices, their inputs without noise, network outputs) -> derivative of the loss with respect to each output."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Hyperparameters of `train_network`. All but `step_count` are documented in `MLP`."""

    step_count: int
    learning_rate: float
    weight_decay: float
    noise: float
    dropout: float


def compute_activations(layers: Sequence[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
    """Run the forward pass, and return `X` followed by the output of each layer. The last layer is linear."""
    activations = [X]
    for layer in layers:
        output = activations[-1] @ layer[:-1]
        output += layer[-1]
        if layer is not layers[-1]:
            np.maximum(output, 0, out=output)
        activations.append(output)
    return activations


def compute_gradients(
    layers: list[np.ndarray], activations: list[np.ndarray], output_gradient: np.ndarray, out: list[np.ndarray]
) -> None:
    """Back-propagate `output_gradient`, and write the gradient of each layer to the corresponding array of `out`."""
    delta = output_gradient
    ones = np.ones(len(delta), delta.dtype)
    for layer_index in reversed(range(len(layers))):
        np.matmul(activations[layer_index].T, delta, out=out[layer_index][:-1])
        out[layer_index][-1] = ones @ delta
        if layer_index > 0:
            delta = np.dot(delta, layers[layer_index][:-1].T)
            delta *= activations[layer_index] > 0


def train_network(
    X: np.ndarray,
    *,
    hidden_widths: Sequence[int],
    initial_output: np.ndarray,
    loss_gradient: LossGradient,
    options: TrainingOptions,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Train a network on random batches of `X` with a linearly decaying learning rate, and return its layers.

    Before training, the network returns `initial_output`, of shape (n_outputs,), for every input.
    """
    row_count, column_count = X.shape
    widths = [column_count, *hidden_widths, len(initial_output)]
    layers = [np.zeros((input_count + 1, output_count), np.float32) for input_count, output_count in pairwise(widths)]
    for layer in layers[:-1]:
        layer[:-1] = rng.normal(size=layer[:-1].shape) / np.sqrt(len(layer))
    gradients = [np.empty_like(layer) for layer in layers]
    optimizers = [_SoapOptimizer(layer) for layer in layers]

    is_retained = rng.random((NOISE_POOL_ROWS, column_count), np.float32) >= options.dropout
    dropout_pool = (is_retained / (1 - options.dropout)).astype(np.float32)
    noise_pool = rng.standard_normal(dropout_pool.shape, np.float32) * np.float32(options.noise) * dropout_pool
    output_offset = initial_output.astype(np.float32)

    for step in range(options.step_count):
        rows = rng.integers(row_count, size=BATCH_SIZE)
        pool_start = rng.integers(NOISE_POOL_ROWS - BATCH_SIZE)
        pool_rows = slice(pool_start, pool_start + BATCH_SIZE)
        inputs = X.take(rows, axis=0)
        noisy_inputs = inputs * dropout_pool[pool_rows]
        noisy_inputs += noise_pool[pool_rows]

        activations = compute_activations(layers, noisy_inputs)
        activations[-1] += output_offset
        compute_gradients(layers, activations, loss_gradient(rows, inputs, activations[-1]), out=gradients)

        learning_rate = options.learning_rate * min((step + 1) / WARMUP_STEPS, 1) * (1 - step / options.step_count)
        for optimizer, gradient in zip(optimizers, gradients, strict=True):
            optimizer.update_weights(gradient, step, learning_rate, options.weight_decay)
    layers[-1][-1] += output_offset
    return layers


class _SoapOptimizer:
    """One-sided SOAP (Vyas et al., 2024) for one layer: AdamW in the eigenbasis of the gradient covariance.

    Lags and seasonal profiles are nearly collinear, and AdamW alone is slow to learn their differences.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.momentum = np.zeros_like(weights)
        self.variance = np.zeros_like(weights)
        row_count = len(weights)
        self.covariance = np.zeros((row_count, row_count), np.float32) if row_count <= MAX_PRECONDITIONED_ROWS else None
        self.basis: np.ndarray | None = None

    def update_weights(self, gradient: np.ndarray, step: int, learning_rate: float, weight_decay: float) -> None:
        """Apply the optimizer step with index `step` to the layer, in place."""
        steps_to_basis_update = (FIRST_BASIS_STEP - step) % BASIS_INTERVAL_STEPS
        if self.covariance is not None and steps_to_basis_update < COVARIANCE_STEPS:
            self.covariance += gradient @ gradient.T
            if steps_to_basis_update == 0:
                self._update_basis(self.covariance)
        if self.basis is not None:
            gradient = self.basis.T @ gradient
        # The small constants keep the averages of an inactive unit from decaying to subnormal numbers, which are slow.
        self.momentum += MOMENTUM_UPDATE_RATE * (gradient + 1e-25 - self.momentum)
        self.variance += (1 - VARIANCE_DECAY) * (gradient * gradient + 1e-10 - self.variance)
        update = self.momentum / np.sqrt(self.variance)
        update *= learning_rate * (1 - VARIANCE_DECAY ** (step + 1)) ** 0.5
        self.weights *= 1 - learning_rate * weight_decay
        self.weights -= update if self.basis is None else self.basis @ update

    def _update_basis(self, covariance: np.ndarray) -> None:
        """Rotate the moment estimates into the eigenbasis of `covariance`, then decay `covariance` in place."""
        basis = np.linalg.eigh(covariance).eigenvectors
        rotation = basis.T if self.basis is None else basis.T @ self.basis
        self.basis = basis
        self.momentum = rotation @ self.momentum
        self.variance = (rotation * rotation) @ self.variance
        covariance *= COVARIANCE_DECAY
