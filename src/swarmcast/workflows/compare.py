"""Models or functions x optimizers x seeds, on the same rows and at the same budget."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack, overload

import pandas as pd

from swarmcast.data import Series, Source
from swarmcast.errors import InputError
from swarmcast.keywords.aliases import PathLike, ProgressCallback, Regressor, RunKeywords
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import CompareKeywords
from swarmcast.optimizers import OptimizerLike
from swarmcast.optimizers.custom import OptimizerError
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.report.comparison import files
from swarmcast.report.page import Table, render_fragment
from swarmcast.settings.config import render_toml, resolve_file_paths
from swarmcast.storage.file_types import list_comparison_files
from swarmcast.storage.run_directory import RESUME_IGNORED_OPTIONS, RunDirectory, RunIdentity
from swarmcast.training.compare.fingerprint import compute_fingerprint, verify_legacy_fingerprint
from swarmcast.training.compare.functions import compare_on_functions
from swarmcast.training.compare.result import ComparisonResult, FunctionResult, ModelResult
from swarmcast.training.compare.runner import compare_models
from swarmcast.training.compare.runs import read_finished_runs
from swarmcast.training.compare.spec import ComparisonSpec, make_spec, parse_figure_formats
from swarmcast.training.reading import read_input_series
from swarmcast.training.searches import RunContext
from swarmcast.workflows.progress import open_progress
lazy from swarmcast.report.comparison.figures import create_figure_style  # Matplotlib is slow to import.

COMPARISON_RESUME_IGNORED_OPTIONS = (*RESUME_IGNORED_OPTIONS, "figures")


class Comparison(ComparisonResult):
    """The text and file output that `ModelComparison` and `FunctionComparison` have in common."""

    def __repr__(self) -> str:
        scores = self.tables()[0]
        return "\n".join([pd.DataFrame(scores.rows, columns=scores.header).to_string(index=False), *self.verdict()])

    def _repr_html_(self) -> str:
        return render_fragment([*self.verdict(), *self.tables()])

    def tables(self) -> list[Table]:
        """Format the results for display.

        Returns
        -------
        list of Table
            The table of scores, followed by those of the significance tests. The cells are strings.
        """
        return files.build_tables(self)

    def verdict(self) -> list[str]:
        """Summarize the results.

        Returns
        -------
        list of str
            Sentences that name the best method, its significant differences from others, and any failed runs.
        """
        return files.summarize_comparison(self)

    def latex(self) -> str:
        """Render the scores and the significance tests as LaTeX.

        Returns
        -------
        str
            The contents of table.tex, which requires the packages booktabs and graphicx.
        """
        return files.render_latex(self)

    def save(
        self, folder: str | os.PathLike[str], overwrite: bool = False, figures: str | Sequence[str] | None = None
    ) -> Path:
        """Write the CSV files, table.tex, report.html, config.toml and the figures.

        Parameters
        ----------
        folder : str or path-like
            Output directory. It is created if it does not exist.
        overwrite : bool, default False
            Whether to replace the unmodified files of a previous run in that directory.
        figures : str or sequence of str, optional
            Figure formats: "pdf", "svg" or "png". Defaults to those that were passed to `compare`.

        Returns
        -------
        pathlib.Path
            The output directory.

        Raises
        ------
        InputError
            If the directory contains a run and `overwrite` is false, or if a file that swarmcast did not write, or
            that was modified, would be replaced.
        """
        formats = self.spec.figure_formats if figures is None else parse_figure_formats(figures)
        run_directory = RunDirectory(folder, overwrite=overwrite)
        return run_directory.save_files(files.build_files(self, formats), self.spec.input_paths)


class ModelComparison(Comparison, ModelResult):
    """The result of `compare` on data. A method is a pair of a model and an optimizer.

    Attributes
    ----------
    runs : pandas.DataFrame
        One row per method and seed, and one without a seed per naive forecast. The columns are `model`, `optimizer`,
        `seed`, `validation` (the minimized metric), the test scores `rmse` and `mae` (in the target's units), `mape`
        (in percent) and `r2`, `trials`, `seconds` (the search's CPU time), `params`, and `error` if a run failed.
    summary : pandas.DataFrame
        One row per method: `model`, `optimizer`, `label`, `runs` (the number that succeeded), the `_mean` and `_std`
        over seeds of each score, of `trials` and of `seconds`, the mean validation `rank`, `p_friedman` and `winner`.
        `p_random` is the Wilcoxon signed-rank test against random search on validation error, `p_winner` that against
        the winner on test error, and `p_diebold_mariano` the Diebold-Mariano test against the winner. These three are
        two-sided and Holm-corrected, and the matching `better_` column names the side with the lower error.
    pairwise : pandas.DataFrame
        One row per model, `score` and pair of optimizers `first` and `second`: the seeds that `first` `wins`, `ties`
        and `losses`, the Holm-corrected Wilcoxon p-value `p`, and the `better` optimizer.
    convergence : pandas.DataFrame
        The `best` validation error so far by `model`, `optimizer`, `seed` and `evaluation`. A run of more than 1,500
        evaluations is downsampled.
    predictions : pandas.DataFrame
        The test period's `actual` and `forecast` values by `model`, `optimizer`, `seed`, `origin`, `time` and `step`.
        It has the first seeds that fit in 2 million rows, and at least one.
    winner : pandas.Series
        The row of `summary` with the lowest mean validation error. The test period does not affect the choice.
    p_friedman : float or None
        The p-value of the Friedman test on validation error. None with fewer than two seeds or three methods.
    metric : str
        Display name of the validation metric.
    """


class FunctionComparison(Comparison, FunctionResult):
    """The result of `compare` on benchmark functions, each of which has a minimum of 0.

    Attributes
    ----------
    runs : pandas.DataFrame
        One row per `function`, `optimizer` and `seed`, with the `best` value found, `trials`, `seconds` (the search's
        CPU time), and `error` if a run failed.
    summary : pandas.DataFrame
        One row per `function` and `optimizer`: `label`, `runs` (the number that succeeded), `best_mean`, `best_std`,
        `best_median`, `best_min`, `best_max`, `trials_mean`, `seconds_mean`, and the mean `rank` and `p_friedman`
        over that function's seeds.
    pairwise : pandas.DataFrame
        One row per `function` and pair of optimizers `first` and `second`: the seeds that `first` `wins`, `ties` and
        `losses`, the Holm-corrected Wilcoxon p-value `p`, and the `better` optimizer.
    convergence : pandas.DataFrame
        The `best` value so far by `function`, `optimizer`, `seed` and `evaluation`. A run of more than 1,500
        evaluations is downsampled.
    ranks : pandas.Series
        The rank of each optimizer by `best_mean`, averaged over the functions. 1 is best.
    winner : pandas.Series
        The first row of `summary` for the optimizer with the lowest value in `ranks`.
    p_friedman : float or None
        The p-value of the Friedman test over the functions, or over the seeds if there is one function. None with
        fewer than two of those, or fewer than three optimizers.
    """


class CompareArguments(CompareKeywords, RunKeywords, total=False):
    """The keyword arguments of `compare` that do not affect its return type."""

    model: str | Regressor | Sequence[str | Regressor] | None
    optimizer: OptimizerLike | Sequence[OptimizerLike] | None
    seeds: int | str | None
    dim: int | str | None
    figures: str | Sequence[str] | None
    config: PathLike | None


@overload
def compare(*, function: str | Sequence[str], **options: Unpack[CompareArguments]) -> FunctionComparison: ...
@overload
def compare(data: Source, target: str | None = None, **options: Unpack[CompareArguments]) -> ModelComparison: ...
@overload
def compare(
    data: Source | None = None,
    target: str | None = None,
    *,
    function: str | Sequence[str] | None = None,
    **options: Unpack[CompareArguments],
) -> ModelComparison | FunctionComparison: ...
@document_keywords(CompareKeywords)
def compare(
    data: Source | None = None,
    target: str | None = None,
    *,
    model: str | Regressor | Sequence[str | Regressor] | None = None,
    optimizer: OptimizerLike | Sequence[OptimizerLike] | None = None,
    seeds: int | str | None = None,
    function: str | Sequence[str] | None = None,
    dim: int | str | None = None,
    figures: str | Sequence[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: ProgressCallback | bool | None = None,
    **options: Any,
) -> ModelComparison | FunctionComparison:
    """Compare optimizers and models at equal budgets over several seeds.

    Each model is tuned with each optimizer for each seed, and back-tested on the same rows. The untuned model, random
    search and the naive forecasts are always included. With `function`, the optimizers minimize benchmark functions
    instead, and no data are needed.

    Parameters
    ----------
    data : str, path-like, pandas.DataFrame, pandas.Series or list of these, optional
        Measurements. Required unless `config` names them or `function` is set.
    target : str, optional
        Column to forecast. Defaults to the name of a pandas Series.
    model : str, estimator or list of these, default "lssvr"
        Models to tune.
    optimizer : str, callable or list of these, optional
        Built-in optimizers by name, or custom ones as generator functions or "FILE.py:NAME". Defaults to that of `fit`.
    seeds : int, default 10
        Number of runs per pair of model and optimizer, with consecutive seeds from `seed`. At most 1,000.
    function : str or list of str, optional
        Benchmark functions to minimize, or "all".
    dim : int, default 30
        Number of dimensions of the benchmark functions.
    figures : str or list of str, optional
        Formats of the figures to write to `out`: "pdf", "svg" or "png".
    config : str or path-like, optional
        TOML file of options. Arguments take precedence over it.
    out : str or path-like, optional
        Output directory for the tables, report, figures and journal. By default nothing is written.
    overwrite : bool, default False
        Whether to replace a previous run in `out`.
    resume : bool, default False
        Whether to continue an interrupted comparison in `out`. Without `data`, `function` and `config`, its saved
        options are used.
    progress : bool or callable, optional
        True shows a progress bar on standard error. A function is called as
        ``progress(stage, completed_count, total_count, best_value)``. The last two may be None.
    trials : int, optional
        Number of evaluations per search. Defaults to 60, to the recipe's budget, or to 15,000 with `function`.
    **options
        The settings under Other Parameters.

    Returns
    -------
    ModelComparison or FunctionComparison
        The runs, their summary and the significance tests.

    Raises
    ------
    InputError
        If the data or an option is invalid, if `out` contains files that would be lost, or if the data or options
        changed since the comparison to resume began.
    """
    run_directory = None if out is None else RunDirectory(out, overwrite=overwrite, resume=resume)
    if run_directory and resume and data is None and function is None and config is None:
        config = run_directory.config_path
    named_options = {
        "target": target,
        "model": model,
        "optimizer": optimizer,
        "seeds": seeds,
        "figures": figures,
        "function": function,
        "dim": dim,
    }
    spec = make_spec(data, config, options | named_options)
    with open_progress(progress) as callback:
        if run_directory is None:
            return _run_comparison(spec, _read_inputs(spec), RunContext(callback))
        return _run_in_directory(spec, run_directory, callback)


def _run_in_directory(
    spec: ComparisonSpec, run_directory: RunDirectory, progress: ProgressCallback | None
) -> ModelComparison | FunctionComparison:
    with run_directory.lock(list_comparison_files(spec.figure_formats, not spec.functions), spec.input_paths):
        series = _read_inputs(spec)
        context = RunContext(progress, run_directory.journal_directory)
        with run_directory.open_journal(
            render_toml(spec.options, resolve_file_paths(spec.sources)),
            _build_identity(spec, series),
            should_keep_journal=partial(_should_keep_journal, spec, run_directory.journal_directory),
        ):
            comparison = _run_comparison(spec, series, context)
            context.report_stage("Writing the report")
            run_directory.commit_files(files.build_files(comparison, spec.figure_formats))
    return comparison


@limit_native_threads()
def _read_inputs(spec: ComparisonSpec) -> Series | None:
    """Return the series, or None for benchmark functions. Check the figures' fonts now, before the searches run."""
    series = None if spec.functions else read_input_series(spec.sources, spec.settings)
    if spec.figure_formats:
        create_figure_style(spec, "" if series is None else series.resolve_name(spec.settings.target))
    return series


def _build_identity(spec: ComparisonSpec, series: Series | None) -> RunIdentity:
    return RunIdentity(
        fingerprint=compute_fingerprint(spec, series),
        options={name: value for name, value in spec.options.items() if name not in COMPARISON_RESUME_IGNORED_OPTIONS},
        verify_legacy_fingerprint=partial(verify_legacy_fingerprint, spec, series),
    )


def _should_keep_journal(spec: ComparisonSpec, journal_directory: Path, error: InputError) -> bool:
    """Return whether a custom optimizer failed only at a later seed, so that finished runs would be lost."""
    runs_per_seed = len(spec.models) * len(spec.labels)
    return isinstance(error, OptimizerError) and len(read_finished_runs(spec, journal_directory)) >= runs_per_seed


def _run_comparison(
    spec: ComparisonSpec, series: Series | None, context: RunContext
) -> ModelComparison | FunctionComparison:
    if series is None:
        return FunctionComparison(spec, compare_on_functions(spec, context))
    return ModelComparison(spec, *compare_models(spec, series, context))
