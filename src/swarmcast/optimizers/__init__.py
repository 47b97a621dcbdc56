"""Optimizers as generators: each yields batches of points in a box and receives their scores."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.optimizers import bes, boa, cmaes, custom, ga, gwo, poa, pso, sampling, tpe
from swarmcast.optimizers.base import Batches, Box, Setup

__all__ = ["DEFAULT_OPTIMIZER", "OPTIMIZERS", "Batches", "Box", "check_optimizer", "find_optimizer", "start_optimizer"]

type OptimizerLike = str | Callable[..., Batches]
"""The name of a built-in optimizer, or a custom generator function that takes a `Setup`."""

MIN_GENERATIONS = 5  # A small budget reduces the default population to allow this many, trading diversity for depth.
MIN_DEFAULT_POPULATION = 4  # Smaller populations converge prematurely.
MIN_POPULATION = 2


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """An optimizer's generator function and the properties that the search loop needs."""

    label: str
    """Display name, which distinguishes a variant from the published form."""
    generate_batches: Callable[..., Batches]
    """Takes a `Setup`. Its keyword-only parameters are the optimizer's constants."""
    default_population: int = 20
    stage_count: int = 1
    """Evaluations per member and generation."""
    is_paper_form: bool = False
    """Whether it follows the published equations. If so, it gets no restarts and no enlarged initial sample."""
    uses_seed: bool = True
    """If False, a second run would evaluate the same points."""

    @property
    def constants(self) -> dict[str, float]:
        """Default value of each constant, by name."""
        parameters = inspect.signature(self.generate_batches).parameters.values()
        return {
            parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
        }


def _make_swarm_forms(
    name: str, function: Callable[..., Batches], stage_count: int = 1, **paper_constants: float
) -> dict[str, Optimizer]:
    """Return the shift-free variant `name` and the published form `name:paper`, which uses `paper_constants`."""
    paper_function = partial(function, **paper_constants)
    return {
        name: Optimizer(
            label=f"{name.upper()} (shift-free variant)", generate_batches=function, stage_count=stage_count
        ),
        f"{name}:paper": Optimizer(
            label=f"{name.upper()} (paper)",
            generate_batches=paper_function,
            stage_count=stage_count,
            is_paper_form=True,
        ),
    }


OPTIMIZERS = {
    **_make_swarm_forms("boa", boa.run_boa, c=0.01),
    **_make_swarm_forms("iboa", boa.run_iboa, c=0.01),
    **_make_swarm_forms("poa", poa.run_poa, stage_count=2, radius=0.2, switch=1.0),
    **_make_swarm_forms("bes", bes.run_bes, stage_count=3),
    **_make_swarm_forms("gwo", gwo.run_gwo),
    **_make_swarm_forms("hgwo", gwo.run_hgwo),
    "pso": Optimizer(label="PSO", generate_batches=pso.run_pso),
    "ga": Optimizer(label="GA", generate_batches=ga.run_ga),
    "tpe": Optimizer(label="TPE", generate_batches=tpe.run_tpe, default_population=4),
    "cmaes": Optimizer(label="CMA-ES", generate_batches=cmaes.run_cmaes, default_population=8),
    "random": Optimizer(label="Random search", generate_batches=sampling.run_random_search),
    "grid": Optimizer(label="Grid search", generate_batches=sampling.run_grid_search, uses_seed=False),
}
DEFAULT_OPTIMIZER = "hgwo"


def find_optimizer(method: OptimizerLike) -> Optimizer:
    """Return the `Optimizer` for a built-in name or a generator function.

    A string that refers to a Python file is rejected, never executed, because it may come from a model file.
    """
    if callable(method):
        return Optimizer(label=custom.get_name(method), generate_batches=method)
    if not isinstance(method, str):
        raise InputError(f"`optimizer` must be a name or a generator function that takes a Setup, not {method!r}.")
    if custom.is_custom_name(method):
        raise InputError(f"{method!r} names a custom optimizer. Pass the function itself as `optimizer`.")
    if method not in OPTIMIZERS:
        raise make_unknown_name_error("optimizer", method, OPTIMIZERS)
    return OPTIMIZERS[method]


def check_optimizer(method: OptimizerLike, constants: Mapping[str, float] | None = None) -> None:
    """Raise `InputError` unless `method` exists and accepts `constants`. Only custom constants may be negative."""
    optimizer = find_optimizer(method)
    is_custom = callable(method)
    name = optimizer.label if is_custom else method
    for constant, value in (constants or {}).items():
        if constant not in optimizer.constants:
            raise make_unknown_name_error(f"{name} constant", constant, optimizer.constants)
        if not (isinstance(value, Real) and math.isfinite(value) and (is_custom or float(value) >= 0)):
            requirement = "a finite number" if is_custom else "a finite number, zero or more"
            raise InputError(f"The {name} constant {constant} must be {requirement}, not {value!r}.")


def start_optimizer(
    method: OptimizerLike,
    box: Box,
    budget: int,
    seed: int,
    population: int | None = None,
    constants: Mapping[str, float] | None = None,
    initial_points: np.ndarray | None = None,
) -> Batches:
    """Create the generator for one run of an optimizer.

    Parameters
    ----------
    method : str or callable
        Name of a built-in optimizer, or a custom generator function.
    box : Box
        The search space.
    budget : int
        Planned number of evaluations. The last batch may exceed it, and grid search may use fewer.
    seed : int
        Seed of the optimizer's random number generator.
    population : int, optional
        Population size. The optimizer's default is reduced if `budget` allows fewer than `MIN_GENERATIONS`.
    constants : mapping of str to float, optional
        Overrides of the optimizer's constants.
    first : ndarray of shape (n_points, n_dimensions), optional
        Points that the first batch starts with.
    """
    check_optimizer(method, constants)
    optimizer = find_optimizer(method)
    if population is None:
        population_limit = budget // (MIN_GENERATIONS * optimizer.stage_count)
        population = min(optimizer.default_population, max(population_limit, MIN_DEFAULT_POPULATION))
        # A reduced population tends to converge to a local minimum, so it is selected from a larger initial sample.
        enlarged_size = max(population, min(optimizer.default_population, budget // 3))
        initial_size = population if optimizer.is_paper_form or callable(method) else enlarged_size
    elif population < MIN_POPULATION:
        raise InputError(f"`population` must be at least {MIN_POPULATION}, not {population}.")
    else:
        initial_size = population
    setup = Setup(
        box=box,
        budget=budget,
        population=population,
        initial_size=initial_size,
        generations=max(1, math.ceil((budget - initial_size) / (optimizer.stage_count * population))),
        rng=np.random.default_rng(seed),
        first=np.empty((0, box.dimension_count)) if initial_points is None else box.clip(np.atleast_2d(initial_points)),
        is_paper_form=optimizer.is_paper_form,
    )
    function = partial(custom.run_with_validation, method) if callable(method) else optimizer.generate_batches
    return function(setup, **(constants or {}))
