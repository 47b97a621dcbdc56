"""Quartiles over seeds of the convergence curves, for the HTML report and the figures."""

from typing import NamedTuple

import numpy as np

from swarmcast.training.compare.result import ComparisonResult

BURN_IN_FRACTION = 0.1  # Of the budget. The large scores of these first evaluations do not affect the axis limits.


class ConvergenceCurves(NamedTuple):
    """The convergence of all optimizers on one model or benchmark function."""

    evaluations: np.ndarray
    quartiles: dict[str, np.ndarray]
    """By optimizer, the first quartile, median and third quartile over seeds, with shape (3, n_evaluations)."""
    axis_title: str
    axis_limits: tuple[float, float] | None
    """None for a logarithmic axis, which shows all values."""
    caption: str = ""

    @property
    def is_logarithmic(self) -> bool:
        """Whether the value axis is logarithmic."""
        return self.axis_limits is None


def compute_convergence_curves(comparison: ComparisonResult, group_name: str) -> ConvergenceCurves:
    """Return the curves and the value axis for the model or benchmark function `group_name`."""
    table = comparison.convergence[comparison.convergence[comparison.group_column] == group_name]
    evaluations = np.unique(table["evaluation"])
    quartiles = {}
    for optimizer, optimizer_rows in table.groupby("optimizer", sort=False):
        best_by_seed = optimizer_rows.pivot(index="evaluation", columns="seed", values="best")
        best_by_seed = best_by_seed.reindex(evaluations).ffill()  # A search that stopped early keeps its last score.
        quartiles[optimizer] = best_by_seed.T.quantile([0.25, 0.5, 0.75]).to_numpy()

    if comparison.spec.functions:
        floor = compute_log_floor(table["best"].to_numpy())
        has_zero = table["best"].min() < floor
        return ConvergenceCurves(
            evaluations=evaluations,
            quartiles={optimizer: np.maximum(values, floor) for optimizer, values in quartiles.items()},
            axis_title="Best value",
            axis_limits=None,
            caption=f"A value of 0 is drawn at {floor:.0e}." if has_zero else "The axis is logarithmic.",
        )
    burn_in_count = int(BURN_IN_FRACTION * len(evaluations))
    visible_values = np.concatenate(
        [np.r_[median[burn_in_count:], first_quartile[-1]] for first_quartile, median, _ in quartiles.values()]
    )
    low, high = np.nanmin(visible_values), np.nanmax(visible_values)
    margin = 0.08 * (high - low) or 0.01 * abs(high) or 1
    axis_title = f"Best validation {comparison.metric}"
    return ConvergenceCurves(evaluations, quartiles, axis_title, (low - margin, high + margin))


def compute_log_floor(values: np.ndarray) -> float:
    """Return the value that represents 0 on a logarithmic axis: a power of ten below all positive `values`."""
    return max(10.0 ** (np.ceil(np.log10(values[values > 0].min(initial=1))) - 1), 1e-300)
