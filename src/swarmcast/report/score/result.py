"""The result of `score`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from swarmcast.evaluation.bias import find_material_biases
from swarmcast.evaluation.live_scores import score_groups
from swarmcast.report.page import Table
from swarmcast.report.score import page
from swarmcast.report.score.summary import summarize_scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LiveScores:
    """The scores of logged forecasts, as `score` returns them.

    For a fleet, the scores are over the points of all series except the total.

    Attributes
    ----------
    target : str
        The name of the measured column.
    metrics : dict
        The metrics of a back-test (`mae`, `rmse`, `bias`, `coverage`, `skill` and others), the counts of scored and
        unscored values, and `above_backtest`. Errors are in the target's units; `mae` is None if no value was scored.
    points : DataFrame
        One row for each scored value, with `day`, `hour`, `lead`, `actual`, `forecast`, `pinball`, `coverage` (1 inside
        the prediction interval, 0 outside, NaN if not counted), `nominal_coverage`, `zero_interval` (both bounds are
        zero, as at night) and a column for each naive forecast.
    has_timestamps : bool
        Whether the measurements have timestamps. If not, leads are in rows and `by_day` is empty.
    series : dict of str to LiveScores
        For a fleet, the scores of each series by id. Otherwise empty.
    failures : dict of str to str
        For a fleet, the error message for each series that could not be scored.
    """

    target: str
    metrics: dict[str, Any]
    points: pd.DataFrame
    has_timestamps: bool
    series: dict[str, LiveScores] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @cached_property
    def by_day(self) -> pd.DataFrame:
        """The scores for each local day that was forecast.

        The columns are `day` (YYYY-MM-DD), `points`, `mae`, `rmse`, `bias`, `coverage`, `naive_mae` and `skill`.
        """
        scores = self._score_groups("day")
        return scores.assign(day=scores["day"].dt.strftime("%Y-%m-%d")) if len(scores) else scores

    @cached_property
    def by_lead(self) -> pd.DataFrame:
        """The scores for each lead, with the columns of `by_day` and `lead` in place of `day`.

        The lead is in hours, or in rows without timestamps, from the last row that was complete at the issue time.
        """
        return self._score_groups("lead")

    def to_json(self) -> dict[str, Any]:
        """Convert the scores to JSON-serializable values, as ``swarmcast score --json`` prints them.

        Returns
        -------
        dict
            `target`, the keys of `metrics`, `by_day` and `by_lead` as lists of records and, for a fleet, `series` and
            `failures`.
        """
        records = {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in (("by_day", self.by_day), ("by_lead", self.by_lead))
        }
        fleet_fields = {"series": self._series_metrics, "failures": self.failures} if self.series else {}
        return {"target": self.target, **self.metrics, **records, **fleet_fields}

    def summary(self) -> list[str]:
        """Summarize the scores and warnings, as the command line prints them.

        Returns
        -------
        list of str
            One paragraph for each item.
        """
        biases = []
        if self.has_timestamps and len(self.points):
            errors = (self.points["forecast"] - self.points["actual"]).to_numpy()
            biases = find_material_biases(errors, self.points["day"].to_numpy(), self.points["hour"].to_numpy(int))
        return summarize_scores(
            self.target, self.metrics, biases=biases, series_metrics=self._series_metrics, failures=self.failures
        )

    def build_tables(self) -> dict[str, Table]:
        """Format the scores by series, day and lead for display.

        Returns
        -------
        dict of str to Table
            The non-empty tables by title.
        """
        return page.build_tables(self.by_day, self.by_lead, self._series_metrics, self.has_timestamps)

    def report_html(self) -> str:
        """Render the report.

        Returns
        -------
        str
            A self-contained HTML page.
        """
        return page.render_report(
            target=self.target,
            metrics=self.metrics,
            summary=self.summary(),
            section_charts=page.plot_scores(self.points, self.metrics, self.has_timestamps),
            tables=self.build_tables(),
        )

    @property
    def _series_metrics(self) -> dict[str, dict[str, Any]]:
        return {series_id: scores.metrics for series_id, scores in self.series.items()}

    def _score_groups(self, column: str) -> pd.DataFrame:
        return score_groups(self.points, column, self.metrics["best_baseline"]) if len(self.points) else pd.DataFrame()
