"""The command `swarmcast compare`."""

import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

from swarmcast.cli.help import COMPARISON_GROUP
from swarmcast.cli.options import (
    ConfigOption,
    FilesArgument,
    OutputDirectoryOption,
    OverwriteOption,
    ResumeOption,
    add_setting_options,
    make_option,
)
from swarmcast.cli.output_directory import build_run_key, choose_output_directory, handle_interruption
from swarmcast.cli.terminal import print_lines, print_messages, print_table
from swarmcast.settings.comparison import (
    DEFAULT_COMPARISON_MODEL,
    DEFAULT_COMPARISON_TRIALS,
    DEFAULT_FUNCTION_DIM,
    DEFAULT_FUNCTION_TRIALS,
    DEFAULT_SEED_COUNT,
    UNSUPPORTED_SETTINGS,
)
from swarmcast.settings.definitions import EXECUTION_GROUP
lazy from swarmcast.report.page import Table
lazy from swarmcast.workflows.compare import compare

MODEL_HELP = f"lssvr, svr, xgboost, delm, mlp, ridge or arima-lssvr. Repeatable. Default: {DEFAULT_COMPARISON_MODEL}."
OPTIMIZER_HELP = (
    "boa, iboa, poa, bes, gwo, hgwo (each also as NAME:paper), pso, ga, tpe, cmaes, grid, or a custom optimizer as "
    "FILE.py:NAME. Repeatable."
)
SEEDS_HELP = f"Number of seeds per model and optimizer, starting at `seed`. Default: {DEFAULT_SEED_COUNT}."
TRIALS_HELP = (
    f"Evaluations per search. Default: {DEFAULT_COMPARISON_TRIALS}, the recipe's budget, or {DEFAULT_FUNCTION_TRIALS} "
    "on a benchmark function."
)
FUNCTION_HELP = (
    "A benchmark function to use instead of a file, such as sphere, rosenbrock, rastrigin, ackley, griewank or all "
    "(each also as NAME:shifted or NAME:rotated). Repeatable."
)
DIM_HELP = f"Number of dimensions of the benchmark function. Default: {DEFAULT_FUNCTION_DIM}."
FIGURES_HELP = "Also write figures in this format: pdf, svg or png. Repeatable."


@add_setting_options(exclude=UNSUPPORTED_SETTINGS)
def run_compare(
    files: FilesArgument = None,
    model: Annotated[list[str] | None, make_option("NAME", MODEL_HELP, COMPARISON_GROUP)] = None,
    optimizer: Annotated[list[str] | None, make_option("NAME", OPTIMIZER_HELP, COMPARISON_GROUP)] = None,
    seeds: Annotated[str | None, make_option("N", SEEDS_HELP, COMPARISON_GROUP)] = None,
    trials: Annotated[str | None, make_option("N", TRIALS_HELP, COMPARISON_GROUP)] = None,
    function: Annotated[list[str] | None, make_option("NAME", FUNCTION_HELP, COMPARISON_GROUP)] = None,
    dim: Annotated[str | None, make_option("N", DIM_HELP, COMPARISON_GROUP)] = None,
    figures: Annotated[list[str] | None, make_option("FORMAT", FIGURES_HELP, EXECUTION_GROUP)] = None,
    config: ConfigOption = None,
    out: OutputDirectoryOption = None,
    overwrite: OverwriteOption = False,
    resume: ResumeOption = False,
    **options: Any,
) -> None:
    """Compare models and optimizers at equal budgets, over seeds.

    The untuned model, random search and the naive forecasts are always included.

    swarmcast compare load.csv --target load --optimizer boa --optimizer pso
    swarmcast compare wind.csv --target wind_speed --recipe hgwo-svr --seeds 20
    swarmcast compare load.csv --target load --model lssvr --model xgboost
    swarmcast compare --function all:shifted --optimizer mine.py:my_boa
    """
    if out is None:
        run_key = build_run_key(files, None, config, options) if overwrite or resume else None
        out = choose_output_directory(_make_directory_name(files, function), run_key, resume)
    options["trials"] = trials
    with handle_interruption("compare", out):
        comparison = compare(
            files or None,
            model=model or None,
            optimizer=optimizer or None,
            seeds=seeds,
            function=function or None,
            dim=dim,
            figures=figures or None,
            config=config,
            out=out,
            overwrite=overwrite,
            resume=resume,
            progress=True,
            **options,
        )
    for table in comparison.tables():
        _print_result_table(table)
    print_messages(comparison.verdict())
    print_lines(["", f"Report: {out / 'report.html'}", f"Tables, as CSV and LaTeX: {out}"])
    if comparison.spec.figure_formats:
        print_lines([f"Figures: {out / 'figures'}"])


def _make_directory_name(files: list[Path] | None, functions: list[str] | None) -> str:
    """Return the name of the default output directory, from the first input file or benchmark function."""
    prefix = ""
    if files:
        prefix = files[0].name.partition(".")[0]
    elif functions:
        prefix = re.sub(r"\W+", "-", functions[0])
    return f"{prefix}-comparison" if prefix else "comparison"


def _print_result_table(table: Table) -> None:
    header = list(table.header)
    rows = [[str(cell) for cell in row] for row in table.rows]
    caption = table.caption
    if table.highlighted_row is not None:
        rows[table.highlighted_row][1] += " *"
        caption = f"* Best on validation. {caption}"
    table_width = sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True))
    if sys.stdout.isatty() and table_width > shutil.get_terminal_size().columns:
        print_table(["Method", *header[2:]], [line for row in rows for line in _wrap_row(row)])
    else:
        print_table(header, rows, left_aligned_columns=(0, 1))
    print_messages([caption, ""])


def _wrap_row(row: list[str]) -> list[list[str]]:
    """Split `row` for a narrow terminal: the optimizer below the model, and each standard deviation below its mean."""
    model, optimizer, *cells = row
    means, separators, stds = zip(*(cell.partition(" ± ") for cell in cells), strict=True)
    optimizer = optimizer.replace("shift-free ", "")
    if not any(separators):
        return [[model if optimizer == "Naive" else f"{model} {optimizer}", *means]]
    return [[model, *means], [f"  {optimizer}", *(f"±{std}" if std else "" for std in stds)]]
