"""The stored form of search spaces, options and outcomes in a journal.

Every string literal here is part of journal format 1. Classes and attributes can be renamed, but the literals cannot.
"""

from typing import Any

from swarmcast.objective import Outcome
from swarmcast.space import Choice, Dimension, Float, Int, Space, Vector
from swarmcast.tuning.journal import format_stable_repr
from swarmcast.tuning.options import SearchOptions
from swarmcast.tuning.workers import make_failed_outcome


def serialize_space(space: Space) -> str:
    """Return the header field that identifies `space`."""
    items = (f"{name!r}: {_serialize_dimension(dimension)}" for name, dimension in space.items())
    return "{" + ", ".join(items) + "}"


def _serialize_dimension(dimension: Dimension) -> str:
    if type(dimension) is Float:
        return f"Float(low={dimension.low!r}, high={dimension.high!r}, log={dimension.log!r})"
    if type(dimension) is Int:
        return f"Int(low={dimension.low!r}, high={dimension.high!r}, log={dimension.log!r})"
    if type(dimension) is Vector:
        return f"Vector(low={dimension.low!r}, high={dimension.high!r}, size={dimension.size!r})"
    if type(dimension) is Choice:
        return f"Choice(options={format_stable_repr(dimension.options)})"
    return format_stable_repr(dimension)  # A user's subclass, which may have more fields.


def serialize_options(options: SearchOptions) -> dict[str, str]:
    """Return the header fields that identify `options`.

    `jobs`, `time_limit`, `trial_timeout`, `journal` and `progress` are omitted, so they can change on resuming.
    """
    values = {
        "optimizer": options.optimizer,
        "trials": options.trials,
        "patience": options.patience,
        "restarts": options.restarts,
        "population": options.population,
        "constants": options.constants,
        "seed": options.seed,
        "local_grid": options.local_grid,
        "subsample": options.subsample,
        "warm_start": options.warm_start,
        "pareto": options.pareto,
        "trials_per_stage": options.trials_per_stage,
    }
    return {
        name: format_stable_repr(dict(value) if isinstance(value, frozendict) else value)
        for name, value in values.items()
    }


def serialize_outcome(outcome: Outcome) -> dict[str, Any]:
    """Return `outcome` as JSON fields. The infinite value of a failed outcome is stored as null."""
    return {
        "value": None if outcome.state == "failed" else outcome.value,
        "state": outcome.state,
        "second": outcome.second,
        "curve": outcome.curve,
        "learnt": outcome.learnt,
        "error": outcome.error,
        "fold_losses": outcome.fold_losses,
    }


def deserialize_outcome(fields: dict[str, Any]) -> Outcome:
    """Return the outcome that `serialize_outcome` stored as `fields`."""
    if fields["state"] == "failed":
        return make_failed_outcome(fields["error"])
    return Outcome(
        value=fields["value"],
        state=fields["state"],
        second=fields["second"],
        curve=tuple(fields["curve"]),
        learnt=fields["learnt"],
        error=fields["error"],
        fold_losses=tuple(fields["fold_losses"]),
    )
