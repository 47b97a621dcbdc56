"""The model record of a forecast log: one line of JSON with which forecasts can be scored without the model file.

A record of format 1 has no "format" key. Format 2 adds "max_lead", and "hold_limits" and "aggregates" in "layout".
Values that equal their defaults are omitted, so a key that an earlier format lacks needs a default that suits it.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from swarmcast.data import Layout
from swarmcast.data.clean.faults import FaultLimits
from swarmcast.errors import InputError
from swarmcast.features.calendar import Cycle
from swarmcast.forecasting.aggregation import TOTAL_ID
from swarmcast.forecasting.cold_start import make_cold_start_layout
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.storage.migration import decode_untagged_json
from swarmcast.storage.schema import TAGS, get_stored_fields

LOG_FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class LoggedModel:
    """The properties of a model that `score` needs."""

    target: str = ""
    id_column: str | None = None
    exclude_column: str | None = None
    """Column that flags the rows to exclude."""
    capacity: float | None = None
    backtest_mae: float | None = None
    backtest_skill: dict[str, float | None] = field(default_factory=dict)
    mase_scale: float = 0.0
    training_mean: float | None = None
    """The naive forecast at horizon 0. None at other horizons."""
    is_circular: bool = False
    is_zero_at_night: bool = False
    summed_series_ids: list[str] = field(default_factory=list)
    """For a fleet's total, the ids of the series that it sums."""
    cycle: Cycle | None = None
    limits: FaultLimits = field(default_factory=FaultLimits)
    layout: Layout = field(default_factory=Layout)
    max_lead: int | None = None
    """In steps. None in records of format 1."""

    @property
    def group_key(self) -> tuple[Any, ...]:
        """Key shared by models that succeed each other, as after `update`. Other models are scored separately."""
        return (
            self.target,
            self.layout.clock.step,
            self.training_mean is None,
            self.max_lead,
            tuple(sorted(self.summed_series_ids)),
        )

    @classmethod
    def from_forecaster(cls, model: Forecaster) -> Self:
        """Return the record of a single-series model."""
        spec = model.feature_spec
        test_scores = model.metadata.test_scores
        # Only the target is read for scoring, so the layout's entries for other columns are dropped.
        target_entries: dict[str, Any] = {
            name: {spec.target: by_column[spec.target]} if spec.target in by_column else {}
            for name, by_column in vars(model.layout).items()
            if isinstance(by_column, dict)
        }
        return cls(
            target=spec.target,
            exclude_column=model.metadata.settings.get("exclude"),
            capacity=model.bounds.capacity,
            backtest_mae=test_scores.get("mae"),
            backtest_skill=test_scores.get("skill", {}),
            mase_scale=test_scores["mae"] / test_scores["mase"] if test_scores.get("mase") else 0.0,
            training_mean=None if spec.max_lead else float(spec.standardizer.mean),
            is_circular=spec.circular,
            is_zero_at_night=model.bounds.is_zero_at_night,
            cycle=spec.cycle,
            limits=model.cleaner.limits[spec.target],
            layout=replace(model.layout, **target_entries),
            max_lead=int(spec.max_lead),
        )

    @classmethod
    def from_fleet(cls, fleet: Fleet, series_id: str, forecast_ids: Iterable[str]) -> Self:
        """Return the record of a trained series, a new series or the total, in a forecast of `forecast_ids`."""
        if series_id in fleet.forecasters:
            return replace(cls.from_forecaster(fleet[series_id]), id_column=fleet.id_column)
        forecasters = fleet.forecasters.values()
        first_record = cls.from_forecaster(next(iter(forecasters)))
        shared_record = cls(
            target=first_record.target,
            id_column=fleet.id_column,
            cycle=first_record.cycle,
            max_lead=first_record.max_lead,
        )
        is_total = fleet.total and series_id == TOTAL_ID
        if fleet.template and not is_total:  # The series was not in the training data.
            layout = make_cold_start_layout(first_record.layout)
            return replace(
                shared_record,
                training_mean=first_record.training_mean,
                is_circular=first_record.is_circular,
                layout=layout,
            )
        test_scores = fleet.total.test_scores if fleet.total else {}
        total_mean = None
        if first_record.training_mean is not None:
            total_mean = sum(cls.from_forecaster(model).training_mean or 0 for model in forecasters)
        return replace(
            shared_record,
            backtest_mae=test_scores.get("mae"),
            backtest_skill=test_scores.get("skill", {}),
            capacity=sum(model.bounds.capacity or 0 for model in forecasters) or None,
            training_mean=total_mean,
            is_zero_at_night=all(model.bounds.is_zero_at_night for model in forecasters),
            summed_series_ids=[
                name for name in dict.fromkeys([*fleet.forecasters, *forecast_ids]) if name != series_id
            ],
            layout=Layout(clock=first_record.layout.clock, has_end_labels=first_record.layout.has_end_labels),
        )

    def to_text(self) -> str:
        """Return the record as compact JSON of the current format."""
        stored = _drop_defaults(self._get_stored_fields(), LoggedModel()._get_stored_fields())
        return json.dumps({"format": LOG_FORMAT} | stored, separators=(",", ":"), default=_encode_component)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse a record of the current or an earlier format. Unknown keys are ignored."""
        stored = json.loads(text)
        stored_format = stored.get("format", 1)
        if stored_format > LOG_FORMAT:
            raise InputError(
                f"The log has format {stored_format}, and this swarmcast reads up to {LOG_FORMAT}. Upgrade swarmcast."
            )
        if "layout" in stored:
            stored["layout"] = {"clock": {}, "options": {}} | stored["layout"]
        for key, tag in (("cycle", "Cycle"), ("limits", "Limits"), ("layout", "Layout")):
            if key in stored:
                stored[key] = decode_untagged_json(tag, stored[key])
        stored = cls()._get_stored_fields() | stored
        return cls(
            target=stored["target"],
            id_column=stored["id_column"],
            exclude_column=stored["exclude"],
            capacity=stored["capacity"],
            backtest_mae=stored["backtest_mae"],
            backtest_skill=stored["backtest_skill"],
            mase_scale=stored["mase_scale"],
            training_mean=stored["mean"],
            is_circular=stored["circular"],
            is_zero_at_night=stored["nights"],
            summed_series_ids=stored["sum_of"],
            cycle=stored["cycle"],
            limits=stored["limits"],
            layout=stored["layout"],
            max_lead=stored["max_lead"],
        )

    def _get_stored_fields(self) -> dict[str, Any]:
        """Return the fields by their keys in the log. The keys are part of the file format and must not change."""
        return {
            "target": self.target,
            "id_column": self.id_column,
            "exclude": self.exclude_column,
            "capacity": self.capacity,
            "backtest_mae": self.backtest_mae,
            "backtest_skill": self.backtest_skill,
            "mase_scale": self.mase_scale,
            "mean": self.training_mean,
            "circular": self.is_circular,
            "nights": self.is_zero_at_night,
            "sum_of": self.summed_series_ids,
            "cycle": self.cycle,
            "limits": self.limits,
            "layout": self.layout,
            "max_lead": self.max_lead,
        }


def _encode_component(value: Any) -> Any:
    """Convert a NumPy scalar or a stored class to JSON. Defaults are omitted, since the record is often repeated."""
    if type(value) not in TAGS:
        return value.item()
    defaults = {} if isinstance(value, Cycle) else get_stored_fields(type(value)())
    return _drop_defaults(get_stored_fields(value), defaults)


def _drop_defaults(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}
