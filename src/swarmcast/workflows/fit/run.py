"""The result of `fit` for one series, with its summary, figures and files."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from swarmcast.errors import render_flags_in_json, render_flags_in_table
from swarmcast.report.run import page
from swarmcast.report.run.summary import summarize_run
from swarmcast.settings.config import render_config
from swarmcast.storage.atomic import Content
from swarmcast.storage.file_types import CONFIG_FILE, FORECAST_FILE, MODEL_FILE
from swarmcast.storage.model_file import pack_archive
from swarmcast.storage.run_directory import RunDirectory
from swarmcast.storage.text_formats import format_csv, format_json
from swarmcast.training.fleet_result import FleetResult
from swarmcast.training.series_result import SeriesResult


class Run(SeriesResult):
    """The result of `fit` for one series.

    Attributes
    ----------
    forecaster : Forecaster
        The model, trained on all rows.
    forecast : DataFrame or None
        The forecast after the last measurement, one row per step. None if future covariates are missing.
    forecast_needs : str or None
        If `forecast` is None, a message that names the missing inputs.
    metrics : dict
        The contents of metrics.json: the selected model, and the validation, test and naive scores.
    backtest : DataFrame
        One row per origin and step of the test period, with the measurement, the forecast and its quantiles.
    trials : DataFrame
        One row per trial, with its hyperparameters, validation score, state and duration in seconds.
    diagnoses : list of Diagnosis
        The detected problems, the most serious first, each with a suggested action.
    figures : dict of plotly.graph_objects.Figure
        The report's figures, by name.
    settings : Settings
        The settings of the fit, with resolved column names.
    files : tuple of str
        Paths of the input files.

    Notes
    -----
    The other attributes are intermediate results for the report, and may change between releases.
    """

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _repr_html_(self) -> str:
        return page.render_notebook_view(self)

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The report's Plotly figures, by name."""
        return page.build_figures(self)

    def summary(self) -> list[str]:
        """Summarize the run.

        Returns
        -------
        list of str
            The paragraphs that the command line prints.
        """
        return summarize_run(self)

    def report_html(self) -> str:
        """Render the report.

        Returns
        -------
        str
            The contents of report.html.
        """
        return page.render_report(self)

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
        return build_run_files(self, self.report_html(), {"backtest.csv": format_csv(self.backtest)})


def build_run_files(result: SeriesResult | FleetResult, report: str, tables: dict[str, Content]) -> dict[str, Content]:
    """Return the files that every run has, with the HTML `report` and the further CSV `tables`, by file name.

    Messages name flags, as in the report, so that Python and the command line write identical files.
    """
    files: dict[str, Content] = {
        MODEL_FILE: pack_archive(result.forecaster),
        "metrics.json": format_json(render_flags_in_json(result.metrics)),
        CONFIG_FILE: render_config(result.settings, list(result.files)),
        "trials.csv": format_csv(result.trials),
        "report.html": report,
        **tables,
    }
    if result.forecast is not None:
        files[FORECAST_FILE] = format_csv(render_flags_in_table(result.forecast))
    return files
