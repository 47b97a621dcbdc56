"""The commands `swarmcast fit` and `swarmcast demo`."""

import sys
from pathlib import Path
from typing import Any

from swarmcast.cli.options import (
    ConfigOption,
    FilesArgument,
    FutureOption,
    OutputDirectoryOption,
    OverwriteOption,
    ResumeOption,
    add_setting_options,
)
from swarmcast.cli.output_directory import build_run_key, choose_output_directory, handle_interruption
from swarmcast.cli.terminal import print_lines, print_messages, print_table
lazy from swarmcast.data import SAMPLE
lazy from swarmcast.workflows.fit.api import fit
lazy from swarmcast.workflows.fit.fleet_run import FleetRun

MAX_PRINTED_SERIES = 25  # The table starts with the lowest skill. The report lists every series.
DEMO_OPTIONS = frozendict(target="wind_speed", horizon="2h", past=("wind_direction", "pressure"), model="lssvr")


@add_setting_options()
def run_fit(
    files: FilesArgument = None,
    future: FutureOption = None,
    config: ConfigOption = None,
    out: OutputDirectoryOption = None,
    overwrite: OverwriteOption = False,
    resume: ResumeOption = False,
    **options: Any,
) -> None:
    """Clean, tune, back-test, refit, forecast and report.

    swarmcast fit load.csv --target load --horizon 24h --known temperature
    """
    if out is None:
        run_key = build_run_key(files, future, config, options) if overwrite or resume else None
        out = choose_output_directory(_make_directory_name(files, config), run_key, resume)
    with handle_interruption("fit", out):
        run = fit(
            files or None,
            future=future,
            config=config,
            out=out,
            overwrite=overwrite,
            resume=resume,
            progress=True,
            **options,
        )
    if isinstance(run, FleetRun):
        table = run.score_table()
        print_table(table.header, table.rows[:MAX_PRINTED_SERIES], message_columns=range(1, len(table.header)))
        print()
    print_messages([*run.summary(), ""])
    if run.forecast is None:
        print_messages([f"No forecast yet. {run.forecast_needs}"])
    else:
        print_lines([f"Next forecast: {out / 'forecast.csv'}"])
    print_lines([f"Report: {out / 'report.html'}", f"Model: {out / 'model.swarmcast'}"])


def run_demo(out: OutputDirectoryOption = None, overwrite: OverwriteOption = False) -> None:
    """Run fit on a bundled met-mast sample."""
    print("Forecasting wind speed at a met mast (data: BrightWind, MIT licence).", file=sys.stderr)
    if out is None:
        run_key = build_run_key([SAMPLE], None, None, DEMO_OPTIONS) if overwrite else None
        out = choose_output_directory("demo", run_key)
    run_fit(files=[SAMPLE], out=out, overwrite=overwrite, **DEMO_OPTIONS)


def _make_directory_name(files: list[Path] | None, config: Path | None) -> str:
    """Return the name of the default output directory, from the first input file or else from `config`."""
    if files:
        path = files[0]
    elif config:
        path = config.resolve().parent if config.name == "config.toml" else config
    else:
        return ""
    return path.name.partition(".")[0]
