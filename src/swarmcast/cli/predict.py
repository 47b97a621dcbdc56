"""The command `swarmcast predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd
lazy from joblib import cpu_count  # Unlike os.cpu_count, it respects CPU affinity and a container's quota.

from swarmcast.cli.options import FutureOption, ModelArgument, add_setting_options, make_argument, make_option
from swarmcast.cli.terminal import escape_control_characters, print_to_stderr
from swarmcast.errors import InputError, render_flags, render_flags_in_table
from swarmcast.settings.definitions import READING_GROUP, TASK_GROUP
lazy from swarmcast.forecasting.fleet import Fleet
lazy from swarmcast.storage.forecast_file import check_forecast_path, write_forecast
lazy from swarmcast.storage.forecast_log import check_log_path, open_log_transaction
lazy from swarmcast.storage.manifest import check_not_input
lazy from swarmcast.storage.model_file import load, resolve_model_path
lazy from swarmcast.storage.text_formats import format_csv

MAX_PRINTED_WARNINGS = 20  # A fleet can have thousands. The forecast's warning column has all of them.
WEATHER_HELP = "Weather forecasts, in the same layout as for the fit."
AT_HELP = "Issue time of the forecast, or now. No later row is read."
MAX_AGE_HELP = "Fail if the last measurement is older than this."
JOBS_HELP = "Number of workers for a fleet. Default: all usable cores."


@add_setting_options(groups=[READING_GROUP])
def run_predict(
    model: ModelArgument,
    files: Annotated[list[Path] | None, make_argument("FILE...", "Recent measurements.")] = None,
    future: FutureOption = None,
    weather: Annotated[Path | None, make_option("FILE", WEATHER_HELP, TASK_GROUP)] = None,
    at: Annotated[str | None, make_option("TIME", AT_HELP, TASK_GROUP)] = None,
    out: Annotated[Path | None, make_option("FILE", "Output file: .csv, .xlsx, .parquet or .json.")] = None,
    log: Annotated[Path | None, make_option("CSV", "Also append the forecast to this log, for score.")] = None,
    max_age: Annotated[str | None, make_option("DURATION", MAX_AGE_HELP)] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help=JOBS_HELP)] = None,
    **options: Any,
) -> None:
    """Forecast from the end of a file.

    If an input is unreliable, such as a frozen sensor, the forecast has a warning column.

    swarmcast predict runs/load/model.swarmcast today.csv --out tomorrow.csv
    swarmcast predict runs/load today.csv --at now --out day.xlsx --log log.csv
    """
    input_paths = [path for path in (*(files or []), future, weather) if path]
    _check_output_paths(out, log, resolve_model_path(model), input_paths)
    options |= {"weather": weather, "at": at, "max_age": max_age}
    forecaster = load(model)
    failures: dict[str, str] = {}
    if isinstance(forecaster, Fleet):
        forecast, failures = forecaster.predict_with_failures(files or None, future, jobs or cpu_count(), **options)
    else:
        forecast = forecaster.predict(files or None, future, **options)
    forecast = render_flags_in_table(forecast)
    with open_log_transaction(forecaster, forecast, log) if log else nullcontext():
        if out:
            write_forecast(out, forecast)
    if not out:
        sys.stdout.write(format_csv(forecast))
    print_to_stderr(forecast.attrs.get("notes", []))
    for message in _list_warnings(forecast, failures):
        print(f"Warning: {escape_control_characters(message)}", file=sys.stderr)


def _check_output_paths(out: Path | None, log: Path | None, model_file: Path, input_paths: list[Path]) -> None:
    if out:
        check_not_input("`out`", out, [model_file, *input_paths])
        check_forecast_path(out, model_file)
    if log:
        check_log_path(log)
    if out and log and out.resolve() == log.resolve():
        raise InputError(f"`out` and `log` are both {out}. Give them different names.")


def _list_warnings(forecast: pd.DataFrame, failures: dict[str, str]) -> list[str]:
    """Return one message per failed series and per distinct warning. Those in `forecast` are already rendered."""
    messages = [f"No forecast for {series_id!r}. {render_flags(cause)}" for series_id, cause in failures.items()]
    if "warning" in forecast:
        flagged_rows = forecast[forecast["warning"] != ""].filter(["id", "warning"]).drop_duplicates()
        messages += [": ".join(row) + "." for row in flagged_rows.to_numpy()[:MAX_PRINTED_WARNINGS]]
    return messages
