"""Back-propagation."""

import numpy as np
import pytest

from swarmcast.models.network import compute_activations, compute_gradients


def test_gradients_match_finite_differences():
    X = np.random.default_rng(0).normal(size=(9, 3))
    rng = np.random.default_rng(2)
    layers = [rng.normal(size=shape) for shape in ((4, 5), (6, 2))]
    gradients = [np.zeros_like(layer) for layer in layers]
    activations = compute_activations(layers, X)
    loss = (activations[-1] ** 2).sum()
    compute_gradients(layers, activations, 2 * activations[-1], out=gradients)

    step = 1e-7
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            layer[index] += step
            perturbed_loss = (compute_activations(layers, X)[-1] ** 2).sum()
            layer[index] -= step
            assert gradient[index] == pytest.approx((perturbed_loss - loss) / step, rel=1e-3, abs=1e-3)
