"""Permutation importance and SHAP values of a fitted forecaster."""

from dataclasses import replace

import numpy as np

from swarmcast.evaluation.metrics import compute_mae
from swarmcast.forecasting.dataset import Dataset, Pairs
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.predictor import Predictor
from swarmcast.forecasting.preprocessor import Design
from swarmcast.parallel.threads import map_in_threads

TOTAL_ROW_BUDGET = 12_000  # For all permutations together. More rows lower the variance and take longer.
MIN_PERMUTATION_ROWS = 100
MAX_PERMUTATION_ROWS = 2000
MAX_SHAP_ROWS = 150  # SHAP values are slow to compute.


class Explainer:
    """Computes importances on a sample of the forecasts from `origins`, scored against the labels of `data`."""

    def __init__(self, predictor: Predictor, data: Dataset, origins: np.ndarray) -> None:
        self._predictor = predictor
        self._data = data
        self._first_origin = int(origins[0])
        table = predictor.build_table(data.inputs, data.clock, self._first_origin, data.weather)
        self._history = table.history
        spec = predictor.spec.features
        self._input_by_source = {"": spec.target, "profile": spec.target} | {
            covariate.name: "holidays" if covariate.form == "holiday" else covariate.column
            for covariate in spec.covariates
        }
        pairs = Pairs.from_product(sample_rows(origins, MAX_PERMUTATION_ROWS), predictor.spec.training_leads)
        rows_per_input = TOTAL_ROW_BUDGET // len(self._input_by_source)
        max_rows = int(np.clip(rows_per_input, MIN_PERMUTATION_ROWS, MAX_PERMUTATION_ROWS))
        selected = sample_rows(np.flatnonzero(~np.isnan(data.labels[pairs.times])), max_rows)
        self._pairs = Pairs(pairs.origins[selected], pairs.leads[selected])
        self._actual = data.labels[self._pairs.times]
        self._design = predictor.build_design(table, self._pairs)

    def compute_permutation_importance(self, jobs: int = 1) -> dict[str, float]:
        """Return the MAE increase when all the features of an input are permuted together, in descending order."""
        if len(self._actual) < 2:
            return {}
        spec = self._history.spec
        reference_mae = self._compute_mae(self._design)
        feature_inputs = np.array([self._input_by_source.get(source, source) for source, _ in self._design.columns])
        # These inputs also enter the target's profiles, so permuting only their features would understate them.
        profile_inputs = {
            covariate.column
            for covariate in spec.covariates
            if spec.seasonal and covariate.known and covariate.has_lag_features
        }

        def compute_mae_increase(name: str) -> float:
            if name in profile_inputs and name in self._data.inputs:
                design = self._permute_input(name)
            else:
                design = self._permute_features(feature_inputs == name, include_baseline=name == spec.target)
            return self._compute_mae(design) - reference_mae

        names = list(dict.fromkeys(feature_inputs.tolist()))
        return _sort_descending(dict(zip(names, map_in_threads(compute_mae_increase, names, jobs), strict=True)))

    def compute_shap_importance(self) -> dict[str, float]:
        """Return each feature's mean absolute SHAP value in the ensemble's XGBoost member, in the target's units."""
        design = self._design
        leads = self._pairs.leads
        tree_members = [
            member
            for member in self._predictor.members
            if member.estimators and hasattr(member.estimators[0], "contributions")
        ]
        if not tree_members or not len(leads):
            return {}
        estimators = tree_members[0].estimators
        rows = sample_rows(np.arange(len(leads)), MAX_SHAP_ROWS)
        lead_indices = leads[rows] - self._predictor.spec.training_leads[0]
        estimator_indices = lead_indices if len(estimators) > 1 else np.zeros_like(rows)
        totals = np.zeros(design.X.shape[1])
        for index in np.unique(estimator_indices):
            estimator_rows = rows[estimator_indices == index]
            contributions = estimators[index].contributions(design.X[estimator_rows])[:, :-1]
            totals += design.scale[estimator_rows] @ np.abs(contributions)
        means = totals * design.target_scale * self._history.spec.standardizer.std / len(rows)
        return _sort_descending(dict(zip(self._get_feature_names(), means.tolist(), strict=True)))

    def _get_feature_names(self) -> list[str]:
        scaling = self._predictor.preprocessor.scaling
        if scaling.rotation is not None:
            return [f"principal component {index + 1}" for index in range(scaling.rotation.shape[1])]
        names = [f"{source or self._history.spec.target}: {term}" for source, term in self._design.columns]
        return names if scaling.columns is None else [names[index] for index in scaling.columns]

    def _permute_input(self, name: str) -> Design:
        data = self._data
        values = data.inputs[name].copy()
        np.random.default_rng(0).shuffle(values[self._first_origin :])
        table = self._predictor.build_table(data.inputs | {name: values}, data.clock, self._first_origin, data.weather)
        return self._predictor.build_design(table, self._pairs)

    def _permute_features(self, column_mask: np.ndarray, *, include_baseline: bool) -> Design:
        design = self._design
        order = np.random.default_rng(0).permutation(len(self._actual))
        unscaled = np.where(column_mask, design.unscaled[order], design.unscaled)
        design = replace(design, X=self._predictor.preprocessor.scaling.transform(unscaled), unscaled=unscaled)
        if not include_baseline:
            return design
        naive = {name: values[order] for name, values in design.naive.items()}
        return replace(design, baseline=design.baseline[order], scale=design.scale[order], naive=naive)

    def _compute_mae(self, design: Design) -> float:
        weights = np.array([member.weight for member in self._predictor.members])
        forecast = self._history.to_original_units(weights @ self._predictor.predict_members(design, self._pairs.leads))
        return float(compute_mae(self._actual, forecast))


def _sort_descending(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -item[1]))
