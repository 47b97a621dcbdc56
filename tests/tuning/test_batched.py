import pytest

import swarmcast as sc
from swarmcast.optimizers.functions import BenchmarkFunction
from swarmcast.space import Vector
from swarmcast.tuning import SearchOptions
from swarmcast.tuning.batched import search_batched


def repeat_initial_points(setup):
    points = setup.initial()
    while True:
        yield points


@pytest.mark.parametrize("optimizer", ["pso", "boa:paper", "bes", "grid", repeat_initial_points])
@pytest.mark.parametrize("options", [{}, {"restarts": 2, "patience": 40, "population": 7}])
def test_batched_search_matches_minimize(optimizer, options):
    function = BenchmarkFunction("step:shifted", 3)
    space = Vector(-100, 100, 3)
    values = search_batched(function, space, SearchOptions(optimizer, trials=303, seed=4, **options))
    expected = sc.minimize(
        lambda params: function(params["x"][None]), {"x": space}, optimizer=optimizer, n_trials=303, seed=4, **options
    )
    assert values.tolist() == expected.trials.value.tolist()
