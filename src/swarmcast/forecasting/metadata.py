"""Provenance of a trained model: its settings, parameters, training range and back-test scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TimeRange:
    """Range of rows that a model was trained or tuned on.

    Attributes
    ----------
    start, end : str
        First and last timestamp, inclusive, as `Clock.format_iso` formats them.
    row_count : int
        Number of rows in the range that have a valid label.
    """

    start: str
    end: str
    row_count: int


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """Provenance of a forecaster, which `update` and `score` compare new data with.

    Attributes
    ----------
    training_range : TimeRange
        Rows that the estimators were fitted on.
    tuning_range : TimeRange
        Training range at the last hyperparameter search. A refit does not change it.
    settings : mapping
        Options of the fit, by keyword.
    params : mapping
        Selected hyperparameters, by model name.
    test_scores : mapping
        Back-test metrics. Empty if the series had no test period.
    backtest_reference : mapping or None
        Stored fields of the `BacktestReference` that drift is measured against. None without a test period.
    change_point : str or None
        Timestamp of the last regime change that `update` detected.
    """

    training_range: TimeRange
    tuning_range: TimeRange
    settings: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    test_scores: Mapping[str, Any] = field(default_factory=dict)
    backtest_reference: Mapping[str, Any] | None = None
    change_point: str | None = None
