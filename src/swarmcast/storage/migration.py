"""Migration of objects from earlier model formats to the current one."""

from dataclasses import replace
from typing import Any

from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.input_validation.training_stats import MIN_COVERAGE_FRACTION, count_history_rows
from swarmcast.storage.schema import build_from_stored_fields


def migrate_component(component: Any, stored_format: int) -> Any:
    """Derive the fields of `component` that `stored_format` lacks and for which the default is unsuitable."""
    if stored_format == 1 and isinstance(component, Forecaster):
        training_range = component.metadata.training_range
        clock = component.layout.clock
        training_length = clock.find_row(training_range.end) - clock.find_row(training_range.start) + 1
        min_coverage = (
            MIN_COVERAGE_FRACTION
            * training_range.row_count
            / max(training_length, count_history_rows(component.feature_spec))
        )
        coverage_by_column = dict.fromkeys(component.cleaner.limits, min_coverage)
        return replace(component, stats=replace(component.stats, min_history_fractions=coverage_by_column))
    return component


def decode_untagged_json(tag: str, stored: dict[str, Any]) -> Any:
    """Return the object of type `tag` from JSON with untagged nested objects, and with lists for tuples.

    Forecast logs use this encoding, as does model format 1 for "Cleaner" and "Layout".
    """
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    if tag == "Cleaner":
        fields["limits"] = {name: decode_untagged_json("Limits", limits) for name, limits in stored["limits"].items()}
    if tag == "Layout":
        fields["clock"] = decode_untagged_json("Clock", stored["clock"])
        fields["options"] = decode_untagged_json("ReadOptions", stored["options"])
    return build_from_stored_fields(tag, fields)
