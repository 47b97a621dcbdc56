"""Per-series standardization, which lets series of different scales share one global model."""

from dataclasses import replace

import numpy as np

from swarmcast.data import Layout
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.standardizer import fit_standardizer
from swarmcast.features.weather.variables import adapt_to_site
from swarmcast.forecasting.dataset import Dataset

MIN_ERROR_SCALE = 0.02  # In standard deviations. Lower amplifies the rounding noise of an almost periodic series.


def adapt_feature_spec(spec: FeatureSpec, reference_layout: Layout, data: Dataset, layout: Layout) -> FeatureSpec:
    """Return the features of `spec`, standardized for the series in `data`.

    `reference_layout` is the layout of the series that `spec` was built for, and `layout` that of `data`.
    """
    difference_lag = spec.cycle.longest_period_steps if spec.cycle else 1
    local_seconds = data.clock.get_local_seconds(np.arange(len(data)))
    covariates = []
    for covariate in spec.covariates:
        if covariate.form == "label":  # Each series numbers its categories in order of first appearance.
            category = reference_layout.categories[covariate.column][covariate.code]
            categories = layout.categories.get(covariate.column, [])
            code = categories.index(category) if category in categories else len(categories)
            covariate = replace(covariate, code=code)
        values = covariate.compute_values(data.inputs, local_seconds)
        covariates.append(replace(covariate, standardizer=fit_standardizer(values, difference_lag)))
    target = data.inputs[spec.target]
    standardizer = spec.standardizer if spec.circular else fit_standardizer(target, difference_lag)
    # Without a strong cycle, the errors of every series are of the order of its standard deviation.
    error_scale = fit_standardizer(target, spec.cycle.steps).seasonal_change if spec.seasonal and spec.cycle else 1.0
    weather_spec = None
    if spec.weather and data.weather:
        weather_spec = adapt_to_site(spec.weather, data.weather, data.clock, data.labels)
    return replace(
        spec,
        standardizer=standardizer,
        covariates=covariates,
        weather=weather_spec,
        error_scale=max(error_scale, MIN_ERROR_SCALE),
    )
