"""The contents of the files in a comparison's output directory."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmcast.errors import render_flags_in_table
from swarmcast.report.comparison import function_text, latex, text
from swarmcast.report.comparison.page import render_report
from swarmcast.report.page import Table
from swarmcast.settings.config import render_toml, resolve_file_paths
from swarmcast.storage.atomic import Content
from swarmcast.storage.file_types import CONFIG_FILE, PREDICTIONS_FILE
from swarmcast.storage.text_formats import format_csv
from swarmcast.training.compare.result import ComparisonResult, ModelResult
lazy from swarmcast.report.comparison.figures import render_figures  # Matplotlib is slow to import.


def build_files(comparison: ComparisonResult, figure_formats: Sequence[str]) -> dict[str, Content]:
    """Return the content of each output file by relative path, with the figures in each of `figure_formats`."""
    options = {name: value for name, value in comparison.spec.options.items() if name != "figures"}
    if figure_formats:
        options["figures"] = list(figure_formats)
    config_text = render_toml(options, resolve_file_paths(comparison.spec.sources))
    contents: dict[str, Content] = {
        f"{name}.csv": format_csv(render_flags_in_table(getattr(comparison, name)))
        for name in ("runs", "summary", "pairwise", "convergence")
    }
    if isinstance(comparison, ModelResult):
        contents[PREDICTIONS_FILE] = _iter_prediction_chunks(comparison)
    if figure_formats:
        contents |= render_figures(comparison, figure_formats)
    tables = build_tables(comparison)
    report = render_report(comparison, tables, summarize_comparison(comparison), config_text)
    return contents | {"table.tex": latex.render_tables(tables), "report.html": report, CONFIG_FILE: config_text}


def build_tables(comparison: Any) -> list[Table]:
    """Return the formatted table of scores, followed by those of the significance tests."""
    if isinstance(comparison, ModelResult):
        return text.build_tables(comparison)
    return function_text.build_tables(comparison)


def summarize_comparison(comparison: Any) -> list[str]:
    """Return the sentences that summarize a `ModelResult` or a `FunctionResult`."""
    if isinstance(comparison, ModelResult):
        return text.summarize_comparison(comparison)
    return function_text.summarize_comparison(comparison)


def render_latex(comparison: ComparisonResult) -> str:
    """Return the content of table.tex."""
    return latex.render_tables(build_tables(comparison))


def _iter_prediction_chunks(comparison: ModelResult) -> Iterator[str]:
    """Yield predictions.csv one run at a time, to limit memory. Only the first chunk has the header."""
    for index, table in enumerate(comparison.iter_prediction_tables()):
        chunk = format_csv(table)
        yield chunk if index == 0 else chunk.partition("\n")[2]
