"""The result of `fit` for a fleet, with its summary and files."""

import os
from collections.abc import Iterator
from pathlib import Path

from swarmcast.errors import render_flags_in_table
from swarmcast.forecasting.fleet import concatenate_with_ids
from swarmcast.report import fleet as report
from swarmcast.report.page import Table
from swarmcast.storage.atomic import Content
from swarmcast.storage.run_directory import RunDirectory
from swarmcast.storage.text_formats import format_csv
from swarmcast.training.fleet_result import FleetResult
from swarmcast.workflows.fit.run import build_run_files


class FleetRun(FleetResult):
    """The result of `fit` for a fleet. Each table has an `id` column.

    Attributes
    ----------
    forecaster : Fleet
        The models of all series, trained on all rows.
    forecast : DataFrame or None
        The forecasts after the last measurements, one row per series and step. None if no series has one.
    forecast_needs : str or None
        A message that names the missing inputs of the first series without a forecast.
    metrics : dict
        The contents of metrics.json. "series" has the metrics of each tested series by id, including its "diagnoses".
    scores : DataFrame
        One row of test scores per series, as in summary.csv.
    backtest : DataFrame
        One row per series, origin and step of the test period, with the measurement, the forecast and its quantiles.
    trials : DataFrame
        One row per trial. The id is "pooled" for a pool.
    failures : dict of str
        The error message of each series that could not be fitted, by id.
    untested_ids : list of str
        The series that failed or have no rows in the test period.
    settings : Settings
        The settings of the fit.
    files : tuple of str
        Paths of the input files.

    Notes
    -----
    The other attributes are intermediate results for the report, and may change between releases.
    """

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """Summarize the run.

        Returns
        -------
        list of str
            The paragraphs that the command line prints.
        """
        return report.summarize_fleet(self)

    def score_table(self) -> Table:
        """Format `scores` for display.

        Returns
        -------
        Table
            The total, followed by the series in ascending order of skill.
        """
        return report.build_score_table(self)

    def report_html(self) -> str:
        """Render the report.

        Returns
        -------
        str
            The contents of report.html.
        """
        return report.render_report(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the run directory, as `fit` does with `out`.

        Parameters
        ----------
        folder : path
            The directory, which is created if necessary.
        overwrite : bool, default False
            Whether to replace a run that the directory already contains.

        Returns
        -------
        Path
            The directory.

        Raises
        ------
        InputError
            If the directory contains a run and `overwrite` is False, or a file of the user's would be replaced.
        """
        return RunDirectory(folder, overwrite=overwrite).save_files(self.build_files(), self.files)

    def build_files(self) -> dict[str, Content]:
        """Return the contents of the run directory, by file name."""
        tables: dict[str, Content] = {
            "summary.csv": format_csv(render_flags_in_table(self.scores)),
            "backtest.csv": self._iter_backtest_csv(),
        }
        return build_run_files(self, self.report_html(), tables)

    def _iter_backtest_csv(self) -> Iterator[str]:
        """Yield the CSV text one series at a time, because the complete table can have millions of rows."""
        for index, series_id in enumerate(self.metrics["series"]):
            text = format_csv(concatenate_with_ids({series_id: self.get_series_backtest(series_id)}))
            yield text.partition("\n")[2] if index else text
