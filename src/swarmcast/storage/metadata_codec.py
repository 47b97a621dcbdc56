"""Conversion between model metadata and the dictionary that a model file stores as "about"."""

from collections.abc import Mapping
from typing import Any

from swarmcast.forecasting.metadata import ModelMetadata, TimeRange


def encode_metadata(metadata: ModelMetadata) -> dict[str, Any]:
    """Return `metadata` under its stored keys. An optional entry without a value is omitted."""
    stored: dict[str, Any] = {
        "trained": _encode_range(metadata.training_range),
        "settings": dict(metadata.settings),
        "params": dict(metadata.params),
        "tuned": _encode_range(metadata.tuning_range),
    }
    if metadata.test_scores:
        stored["test"] = dict(metadata.test_scores)
    if metadata.backtest_reference is not None:
        stored["launch"] = dict(metadata.backtest_reference)
    if metadata.change_point is not None:
        stored["changed"] = metadata.change_point
    return stored


def decode_metadata(stored: Mapping[str, Any]) -> ModelMetadata:
    """Return the metadata that `encode_metadata`, or an earlier release, stored."""
    return ModelMetadata(
        training_range=_decode_range(stored["trained"]),
        tuning_range=_decode_range(stored.get("tuned", stored["trained"])),
        settings=stored.get("settings", {}),
        params=stored.get("params", {}),
        test_scores=stored.get("test", {}),
        backtest_reference=stored.get("launch"),
        change_point=stored.get("changed"),
    )


def encode_test_scores(test_scores: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored metadata of a fleet's total, which has only back-test scores."""
    return {"test": dict(test_scores)} if test_scores else {}


def decode_test_scores(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the back-test scores that `encode_test_scores` stored."""
    return stored.get("test", {})


def _encode_range(time_range: TimeRange) -> dict[str, Any]:
    return {"from": time_range.start, "until": time_range.end, "rows": time_range.row_count}


def _decode_range(stored: Mapping[str, Any]) -> TimeRange:
    return TimeRange(stored["from"], stored["until"], stored["rows"])
