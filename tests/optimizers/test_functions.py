"""The benchmark functions against scalar implementations of their published formulas."""

import math

import numpy as np
import pytest
from scipy.optimize import rosen

from swarmcast.errors import InputError
from swarmcast.optimizers.functions import FUNCTIONS, BenchmarkFunction


def compute_penalty(x, bound):
    return sum(100 * (abs(v) - bound) ** 4 for v in x if abs(v) > bound)


def evaluate_penalized_1(x):
    y = [1 + (v + 1) / 4 for v in x]
    sum_term = sum((y[i] - 1) ** 2 * (1 + 10 * math.sin(math.pi * y[i + 1]) ** 2) for i in range(len(x) - 1))
    return math.pi / len(x) * (10 * math.sin(math.pi * y[0]) ** 2 + sum_term + (y[-1] - 1) ** 2) + compute_penalty(
        x, 10
    )


def evaluate_penalized_2(x):
    sum_term = sum((x[i] - 1) ** 2 * (1 + math.sin(3 * math.pi * x[i + 1]) ** 2) for i in range(len(x) - 1))
    last_term = (x[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * x[-1]) ** 2)
    return 0.1 * (math.sin(3 * math.pi * x[0]) ** 2 + sum_term + last_term) + compute_penalty(x, 5)


def evaluate_ackley(x):
    mean_cosine = sum(math.cos(2 * math.pi * v) for v in x) / len(x)
    return -20 * math.exp(-0.2 * math.hypot(*x) / math.sqrt(len(x))) - math.exp(mean_cosine) + 20 + math.e


PUBLISHED_FORMULAS = {
    "sphere": lambda x: math.hypot(*x) ** 2,
    "schwefel-2.22": lambda x: sum(map(abs, x)) + math.prod(map(abs, x)),
    "schwefel-1.2": lambda x: sum(sum(x[: i + 1]) ** 2 for i in range(len(x))),
    "schwefel-2.21": lambda x: max(map(abs, x)),
    "rosenbrock": rosen,
    "step": lambda x: sum(math.floor(v + 0.5) ** 2 for v in x),
    "quartic": lambda x: sum(i * v**4 for i, v in enumerate(x, 1)),
    "schwefel-2.26": lambda x: sum(418.9828872724338 - v * math.sin(math.sqrt(abs(v))) for v in x),
    "rastrigin": lambda x: sum(v**2 - 10 * math.cos(2 * math.pi * v) + 10 for v in x),
    "ackley": evaluate_ackley,
    "griewank": lambda x: x @ x / 4000 - math.prod(math.cos(v / math.sqrt(i)) for i, v in enumerate(x, 1)) + 1,
    "penalized-1": evaluate_penalized_1,
    "penalized-2": evaluate_penalized_2,
}


def sample_points(function, point_count=50):
    return function.box.from_unit(np.random.default_rng(0).random((point_count, function.dim)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_batch_values_match_published_formula(name):
    function = BenchmarkFunction(name, 7)
    points = np.vstack([sample_points(function), sample_points(function) / 50])
    assert function(points) == pytest.approx([PUBLISHED_FORMULAS[name](point) for point in points], rel=1e-10)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_minimum_is_zero_and_inside_box_for_every_transform(name):
    for transform, dim in [("", 2), ("", 1000), (":shifted", 30), (":rotated", 2), (":rotated", 100)]:
        function = BenchmarkFunction(name + transform, dim)
        assert function(function.optimum[None]) == pytest.approx(0, abs=1e-9)
        assert (np.abs(function.optimum) < function.box.high).all()
        values = function(sample_points(function))
        assert (values > 0).all()
        assert np.isfinite(values).all()
        if transform:
            assert function(np.zeros((1, dim))) > 1e-3


def test_rotation_preserves_distances_and_mixes_coordinates():
    def evaluate_both_transforms(name):
        functions = [BenchmarkFunction(f"{name}:{transform}", 5) for transform in ("shifted", "rotated")]
        return [function(sample_points(function)) for function in functions]

    assert np.allclose(*evaluate_both_transforms("sphere"))
    assert not np.allclose(*evaluate_both_transforms("rastrigin"))


@pytest.mark.parametrize(
    ("name", "dim", "message"), [("spere", 2, "'sphere'"), ("sphere:moved", 2, "shifted"), ("sphere", 1, "`dim`")]
)
def test_invalid_name_or_dimension_is_rejected(name, dim, message):
    with pytest.raises(InputError, match=message):
        BenchmarkFunction(name, dim)
