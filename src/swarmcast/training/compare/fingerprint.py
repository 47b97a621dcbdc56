"""The fingerprint of a comparison's inputs, which must be unchanged for an interrupted comparison to resume.

It is stored as "data" in journal/run.json, and has two formats:

1. A hash of the pickled series and estimators. It depends on class and field names, so it cannot be recomputed.
2. A mapping with "format": 2 and checksums of the values alone.
"""

import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from swarmcast.data import Series
from swarmcast.errors import InputError
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.training.compare.runner import build_runners
from swarmcast.training.compare.runs import RunResult, read_finished_runs
from swarmcast.training.compare.spec import ComparisonSpec

FINGERPRINT_FORMAT = 2
RELATIVE_TOLERANCE = 1e-5  # For a recomputed run. Allows for float32 rounding that differs between BLAS builds.


def compute_fingerprint(spec: ComparisonSpec, series: Series | None) -> dict[str, Any]:
    """Return checksums of the inputs that `spec.options` does not contain. `series` is None for benchmark functions."""
    fingerprint: dict[str, Any] = {"format": FINGERPRINT_FORMAT}
    if series is None:
        return fingerprint
    fingerprint["timestamps"] = _compute_checksums(
        {str(series.clock.zone): series.clock.get_instants(range(len(series)))}
    )
    fingerprint["columns"] = _compute_checksums(series.columns)
    if weather := series.weather:
        times = {"steps": weather.steps, "runs": weather.run_indices, "arrivals": weather.arrival_origins}
        fingerprint["weather_times"] = _compute_checksums(times)
        fingerprint["weather_columns"] = _compute_checksums(weather.columns)
    # The options hold only the name of an estimator that was passed as an object, not its parameters.
    fingerprint["estimators"] = {
        name: joblib.hash(_extract_parameters(settings.model))
        for name, settings in spec.models.items()
        if not isinstance(settings.model, str)
    }
    return fingerprint


def verify_legacy_fingerprint(
    spec: ComparisonSpec, series: Series | None, stored_fingerprint: Any, journal_directory: Path
) -> bool:
    """Return whether `stored_fingerprint` has format 1 and the journal's runs are valid for `series`.

    The recorded run with the fewest trials, usually the untuned one, is recomputed for each model. Its validation
    error and test losses depend on the training data, the test data and the estimator's parameters.

    Raises `InputError` if a recomputed run differs from its record.
    """
    if not isinstance(stored_fingerprint, str):
        return False
    if series is None:
        return True
    finished_runs = sorted(read_finished_runs(spec, journal_directory), key=lambda pair: pair[1].trial_count)
    _, runners = build_runners(spec, series)
    for run, recorded_result in finished_runs:
        if runner := runners.pop(run.model, None):
            with limit_native_threads():
                recomputed_result = runner.execute_run(run)
            if not _is_same_result(recomputed_result, recorded_result):
                raise InputError(
                    f"Cannot resume: {run.model} with optimizer {run.optimizer!r} and seed {run.seed} does not "
                    "reproduce its recorded scores, so the data changed since the run began, or the model did. "
                    "Restore the data, or start again with `overwrite=True`."
                )
    return True


def _compute_checksums(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    return {name: zlib.crc32(values.astype("<f8").tobytes()) for name, values in arrays.items()}


def _extract_parameters(value: Any) -> Any:
    """Replace each estimator in `value` by its class name and parameters, which omits its module path."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        parameters = value.get_params(deep=False)
        return type(value).__name__, {name: _extract_parameters(item) for name, item in parameters.items()}
    if isinstance(value, list | tuple):
        return [_extract_parameters(item) for item in value]
    return value


def _is_same_result(recomputed: RunResult, recorded: RunResult) -> bool:
    if not (recomputed.backtest and recorded.backtest):
        return False
    losses = recomputed.backtest.origin_losses
    recorded_losses = recorded.backtest.origin_losses
    # One origin's loss can be near zero, and its rounding error is relative to the forecast, which is much larger.
    loss_tolerance = 10 * RELATIVE_TOLERANCE * np.nanmean(recorded_losses)
    return (
        math.isclose(recomputed.objective_value, recorded.objective_value, rel_tol=RELATIVE_TOLERANCE)
        and losses.shape == recorded_losses.shape
        and np.allclose(losses, recorded_losses, rtol=0, atol=loss_tolerance, equal_nan=True)
    )
