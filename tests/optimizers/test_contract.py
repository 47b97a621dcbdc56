"""The generator protocol and search quality of every built-in optimizer."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from swarmcast.errors import InputError
from swarmcast.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS, Box, check_optimizer, find_optimizer, start_optimizer
from swarmcast.optimizers.functions import BenchmarkFunction

DEFAULT_FORMS = [name for name in OPTIMIZERS if not name.endswith(":paper")]
ADAPTIVE_OPTIMIZERS = [name for name in DEFAULT_FORMS if name not in ("random", "grid")]
SWARM_VARIANTS = [name for name in DEFAULT_FORMS if f"{name}:paper" in OPTIMIZERS]
# A logarithmic range, a fixed value, an integer from 1 to 5, and a categorical parameter with three options.
MIXED_BOX = Box(np.array([-4, 2, 0.5, 0]), np.array([1, 2, 5.5, 3]), np.array([0, 0, 5, 3]), np.arange(4) == 3)


def make_cube(dim, low=0.0, high=1.0):
    return Box(np.full(dim, low), np.full(dim, high), np.zeros(dim, int), np.zeros(dim, bool))


def evaluate_sphere(points, center=0.3):
    return ((points - center) ** 2).sum(axis=1)


def run_optimizer(name, box, objective, budget, seed=0, initial_points=None, **options):
    """Drive the optimizer as the search loop does, validate each batch, and return the evaluated points."""
    generator = start_optimizer(name, box, budget, seed, initial_points=initial_points, **options)
    batches = []
    scores = None
    while sum(map(len, batches)) < budget:
        try:
            batch = generator.send(scores)
        except StopIteration:
            break
        assert len(batch)
        assert batch.shape[1:] == box.low.shape
        assert ((box.low <= batch) & (batch <= box.high)).all()
        batches.append(batch)
        scores = objective(batch)
    return np.vstack(batches)[:budget]


@pytest.mark.parametrize("name", OPTIMIZERS)
class TestEveryOptimizer:
    @pytest.mark.parametrize("box", [make_cube(1), MIXED_BOX], ids=["one dimension", "mixed"])
    def test_uses_full_budget_within_bounds(self, name, box):
        for budget in (*range(1, 13), 41):
            evaluation_count = len(run_optimizer(name, box, evaluate_sphere, budget))
            if name == "grid":
                assert evaluation_count > budget / 2
            else:
                assert evaluation_count == budget

    def test_supports_thousands_of_dimensions(self, name):
        points = run_optimizer(name, make_cube(4000, -1.0), evaluate_sphere, 24)
        assert len(np.unique(points, axis=0)) >= 12

    def test_seed_determines_points(self, name):
        points, same_seed_points, other_seed_points = (
            run_optimizer(name, MIXED_BOX, evaluate_sphere, 24, seed) for seed in (1, 1, 2)
        )
        assert_array_equal(points, same_seed_points)
        assert np.array_equal(points, other_seed_points) == (name == "grid")

    @pytest.mark.parametrize(
        "objective",
        [
            lambda x: np.full(len(x), np.inf),
            lambda x: np.zeros(len(x)),
            lambda x: np.where(x[:, 0] < 0.5, np.inf, evaluate_sphere(x) - 0.3),
        ],
        ids=["all fail", "constant", "negative with failures"],
    )
    def test_handles_degenerate_scores(self, name, objective):
        assert len(run_optimizer(name, make_cube(2), objective, 36)) == 36

    @pytest.mark.parametrize("point_count", [1, 9])
    def test_evaluates_initial_points_first(self, name, point_count):
        initial_points = MIXED_BOX.from_unit(np.random.default_rng(0).random((point_count, 4)))
        points = run_optimizer(name, MIXED_BOX, evaluate_sphere, 24, initial_points=initial_points)
        assert_array_equal(points[:point_count], initial_points)

    def test_supports_population_of_two(self, name):
        assert len(next(start_optimizer(name, make_cube(2), 16, 0, population=2))) == 2
        assert len(run_optimizer(name, make_cube(2), evaluate_sphere, 16, population=2)) == 16

    def test_first_batch_is_small_for_huge_budget(self, name):
        assert len(next(start_optimizer(name, make_cube(2), 10**12, 0))) <= 20

    def test_setting_each_constant_to_zero_changes_points(self, name):
        budget = 16 if name == "tpe" else 120
        default_points = run_optimizer(name, make_cube(3), evaluate_sphere, budget)
        for constant in OPTIMIZERS[name].constants:
            points = run_optimizer(name, make_cube(3), evaluate_sphere, budget, constants={constant: 0})
            assert not np.array_equal(points, default_points), constant


@pytest.mark.parametrize("name", DEFAULT_FORMS)
def test_default_form_is_invariant_to_shift_and_scale_of_parameters_and_scores(name):
    expected_points = run_optimizer(name, make_cube(3), evaluate_sphere, 60)
    points = run_optimizer(
        name, make_cube(3, 100.0, 150.0), lambda x: 1000 * evaluate_sphere((x - 100) / 50) - 7000, 60
    )
    assert_allclose((points - 100) / 50, expected_points, atol=1e-6)


@pytest.mark.parametrize("name", ADAPTIVE_OPTIMIZERS)
def test_default_form_outperforms_random_search(name):
    budget, seed_count = (100, 3) if name == "tpe" else (600, 9)

    def find_best_value(optimizer, seed):
        center = np.random.default_rng(seed).uniform(0.1, 0.9, 4)
        points = run_optimizer(optimizer, make_cube(4), lambda x: evaluate_sphere(x, center), budget, seed)
        return evaluate_sphere(points, center).min()

    median_value, random_search_value = (
        np.median([find_best_value(optimizer, seed) for seed in range(seed_count)]) for optimizer in (name, "random")
    )
    assert median_value < (0.3 if name == "tpe" else 0.03) * random_search_value


@pytest.mark.parametrize("name", [*SWARM_VARIANTS, "pso", "ga"])
@pytest.mark.parametrize(("dim", "budget", "min_ratio"), [(2, 1000, 100), (30, 15_000, 1000), (100, 15_000, 30)])
def test_swarm_converges_in_low_and_high_dimensions(name, dim, budget, min_ratio):
    sphere = BenchmarkFunction("sphere:rotated", dim)
    best_value, random_search_value = (
        sphere(run_optimizer(optimizer, sphere.box, sphere, budget)).min() for optimizer in (name, "random")
    )
    assert best_value < random_search_value / min_ratio


@pytest.mark.parametrize("name", SWARM_VARIANTS)
def test_screening_improves_search_of_30_evaluations(name, monkeypatch):
    def evaluate_valley(x):
        """A non-separable valley next to a failing region, with the noise of a pruned trial's estimate."""
        scores = np.log1p(30 * (x[:, 0] + x[:, 1] - 1.2) ** 2 + 3 * (x[:, 0] - 0.7) ** 2)
        return np.where(x[:, 1] > 0.85, np.inf, scores * (1 + 0.05 * np.sin(1e4 * x[:, 0])))

    def compute_median_best_value():
        searches = (run_optimizer(name, make_cube(2), evaluate_valley, 30, seed) for seed in range(11))
        return np.median([evaluate_valley(points).min() for points in searches])

    screened_value = compute_median_best_value()
    monkeypatch.setattr("swarmcast.optimizers.swarm.MAX_SCREENED_BUDGET", 0)
    assert screened_value < compute_median_best_value() / 2


@pytest.mark.parametrize(
    "objective",
    [evaluate_sphere, lambda x: x.sum(axis=1), lambda x: np.floor(3 * x[:, 0]), lambda x: np.exp(600 * x[:, 0])],
    ids=["converging", "optimum in a corner", "ties", "huge"],
)
def test_screening_handles_clustered_points_and_extreme_scores(objective):
    values = objective(run_optimizer(DEFAULT_OPTIMIZER, make_cube(2), objective, 300))
    assert values.min() <= objective(np.array([[0.3001, 0.3001], [0, 0]])).min()


def test_grid_search_evaluates_each_combination_once():
    points = run_optimizer("grid", MIXED_BOX, evaluate_sphere, 100)
    assert len(np.unique(points, axis=0)) == len(points) == 90
    assert [len(np.unique(axis)) for axis in points.T] == [6, 1, 5, 3]
    assert_allclose(np.unique(points[:, 2]), [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("name", "budget", "population", "expected_sizes"),
    [
        ("boa", 1020, None, [20] * 51),
        ("gwo", 60, None, [20, 12, 12, 12, 12]),
        ("gwo:paper", 60, None, [12] * 5),
        ("bes", 60, None, [20] + [4] * 10),
        ("bes", 60, 6, [6] * 10),
    ],
)
def test_default_population_is_reduced_for_small_budget(name, budget, population, expected_sizes):
    batch_sizes = []

    def record_batch(points):
        batch_sizes.append(len(points))
        return evaluate_sphere(points)

    run_optimizer(name, make_cube(2), record_batch, budget, population=population)
    assert batch_sizes == expected_sizes


def test_labels_distinguish_variants_from_published_forms():
    labels = [find_optimizer(name).label for name in ("boa", "boa:paper", "pso")]
    assert labels == ["BOA (shift-free variant)", "BOA (paper)", "PSO"]


def test_default_optimizer_is_adaptive():
    assert DEFAULT_OPTIMIZER in ADAPTIVE_OPTIMIZERS


@pytest.mark.parametrize(
    ("name", "constants", "message"),
    [
        ("bao", {}, "Did you mean 'boa'"),
        ("pso:paper", {}, "no optimizer 'pso:paper'"),
        ("boa", {"w": 1}, "Choose from: c, a, p"),
        ("boa", {"c": "high"}, "must be a finite number"),
        ("boa", {"c": np.nan}, "must be a finite number"),
        ("boa", {"c": -1}, "zero or more"),
    ],
)
def test_invalid_name_or_constant_is_rejected(name, constants, message):
    with pytest.raises(InputError, match=message):
        check_optimizer(name, constants)


def test_population_of_one_is_rejected():
    with pytest.raises(InputError, match="at least 2"):
        start_optimizer("boa", make_cube(1), 10, 0, population=1)


def test_optimizer_libraries_are_imported_lazily():
    script = "import sys, swarmcast.optimizers; sys.exit(bool({'optuna', 'cmaes', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
