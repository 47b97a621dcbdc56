"""Reading of new data in the format that a model was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

from swarmcast.data import Layout, ReadOptions, Series, Source, Tail, read_series
from swarmcast.errors import make_unknown_name_error
from swarmcast.forecasting.model import ForecastModel


def read_model_inputs(
    model: ForecastModel,
    source: Source,
    options: ReadOptions,
    *,
    columns: Sequence[str] | None = None,
    layout: Layout | None = None,
    tail: Tail | None = None,
) -> Series:
    """Read `source` as the training data of `model` were read.

    Parameters
    ----------
    model : ForecastModel
        The model that the data are for.
    source : path, DataFrame or list of them
        The data.
    options : ReadOptions
        Overrides for the reading options of the fit.
    columns : sequence of str, optional
        The columns to read. By default, the model's target and covariates.
    layout : Layout, optional
        Replaces the model's layout.
    tail : Tail, optional
        Limits the result to the last rows. By default, all rows are read.
    """
    spec = model.feature_spec
    return read_series(
        source,
        options,
        list(model.cleaner.limits) if columns is None else columns,
        future_covariates=model.known_columns,
        reference_layout=layout or model.layout,
        tail=tail,
        require_regular_step=bool(spec.max_lead or spec.weather),
    )


def parse_read_options(keywords: Mapping[str, Any]) -> ReadOptions:
    """Convert `keywords` to `ReadOptions`, ignoring None and accepting a single value in place of a list.

    `Settings` does the same, but is slow to import.
    """
    defaults = vars(ReadOptions())
    options = {name: value for name, value in keywords.items() if value is not None}
    for name, value in options.items():
        if name not in defaults:
            raise make_unknown_name_error("reading option", name, defaults)
        if isinstance(defaults[name], tuple):
            values = value if isinstance(value, list | tuple) else [value]
            options[name] = tuple(map(str, values))
    return ReadOptions(**options)
