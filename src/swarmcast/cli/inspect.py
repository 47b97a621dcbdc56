"""The command `swarmcast inspect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
lazy import json

from swarmcast.cli.options import JsonOption, add_setting_options, make_argument, make_option
from swarmcast.cli.terminal import print_lines, print_messages, print_table
from swarmcast.errors import render_flags_in_json
from swarmcast.settings.definitions import READING_GROUP, TASK_GROUP, WEATHER_GROUP
lazy from swarmcast.workflows.inspect import inspect

MAX_PRINTED_COVARIATES = 8
DELIMITER_NAMES = frozendict({",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"})


@add_setting_options(groups=[READING_GROUP, WEATHER_GROUP])
def run_inspect(
    files: Annotated[list[Path], make_argument("FILE...", "Measurements: text, Excel, Parquet or MATLAB.")],
    target: Annotated[str | None, make_option("COL", "Column to forecast. Default: inferred.", TASK_GROUP)] = None,
    id: Annotated[str | None, make_option("COL", "Column of series ids in a long-format file.", TASK_GROUP)] = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Show how a file is read, its faults and its relevant lags.

    The last line is a suggested fit command.

    swarmcast inspect export.csv
    swarmcast inspect load.csv --target load --timezone Europe/Berlin
    swarmcast inspect fleet.csv --id turbine --json
    """
    inspection = inspect(files, target, id=id, **options)
    if as_json:
        print(json.dumps(render_flags_in_json(inspection), indent=2))
        return
    if id:
        _print_fleet(inspection["series"])
        print_messages(["", f"The longest series, {inspection['described']!r}, in full. `as_json` has them all.", ""])
    print_lines(map(_describe_file, inspection["files"]))
    print_messages([_describe_time_range(inspection), *inspection["notes"], ""])
    header = ("Column", "Values", "Missing", "Min", "Mean", "Max", "Faults")
    print_table(header, _build_column_rows(inspection), left_aligned_columns=(0, 6))
    if "weather" in inspection:
        print_messages(["", *_describe_weather(inspection["weather"])])
    if inspection["lags"]:
        _print_lags(inspection)
    print_messages(["", *inspection["advice"]])
    if inspection["command"]:
        print(f"\n{inspection['command']}")


def _describe_file(file: dict[str, Any]) -> str:
    clauses = [f"{file['encoding'].replace('_', '-').upper()} text" if "encoding" in file else file.get("format")]
    if delimiter := file.get("delimiter"):
        clauses.append(f"split at {DELIMITER_NAMES.get(delimiter, repr(delimiter))}")
    if sheet := file.get("sheet"):
        clauses.append(f"sheet {sheet!r}")
    if header_line := file.get("header_line"):
        clauses.append(f"names on line {header_line}")
    if first_data_line := file.get("first_data_line"):
        clauses.append(f"data from line {first_data_line}")
    clauses += file.get("reshaped", [])
    if zone := file.get("zone"):
        clauses.append(f"zone {zone} stated above the data")
    if time_columns := file["time_columns"]:
        format_suffix = f" as {file['time_format']}" if file["time_format"] else ""
        clauses.append(f"times in {' + '.join(map(repr, time_columns))}{format_suffix}")
    return f"{file['name']}: {', '.join(filter(None, clauses))}."


def _describe_time_range(inspection: dict[str, Any]) -> str:
    row_count = inspection["rows"]
    if inspection["start"] is None:
        sentences = [f"{row_count:,} rows, counted in steps because they have no regular timestamps."]
    else:
        period = f"from {_format_timestamp(inspection['start'])} to {_format_timestamp(inspection['end'])}"
        if inspection["timezone"]:
            period += f" ({inspection['timezone']})"
        sentences = [f"{row_count:,} rows {period}, in steps of {inspection['step']}."]
        if inspection["end_stamps"]:
            sentences.append("Each timestamp ends its interval; if it starts it, set `stamps='start'`.")
    if inspection["decimal"] == ",":
        sentences.append("Numbers have a decimal comma.")
    return " ".join(sentences)


def _format_timestamp(iso_timestamp: str | None) -> str:
    """Drop the UTC offset, and the seconds if they are zero."""
    return (iso_timestamp or "").replace("T", " ")[:19].removesuffix(":00")


def _describe_weather(weather: dict[str, Any]) -> Iterator[str]:
    yield f"{weather['file']}: weather from {weather['start']} to {weather['end']}, in steps of {weather['step']}."
    if "runs" in weather:
        interval = f", issued every {weather['issued_every']}" if weather["issued_every"] else ""
        min_lead, max_lead = weather["lead_hours"]
        yield f"{weather['runs']:,} runs{interval}, with leads of {min_lead:g} to {max_lead:g} h."
        yield f"Missing runs: {weather['missing_runs']:,}."
        yield f"Each is available {weather['delay_hours']:g} h after its time in {weather['issued']!r}."
    for name, measured_name in weather.get("copies", {}).items():
        yield f"{name!r} is left out, as a copy of the measured {measured_name!r}."
    labels = (name if kind == "number" else f"{name} ({kind})" for name, kind in weather["columns"].items())
    yield f"Columns: {', '.join(labels)}."
    for name, codes in weather["missing_codes"].items():
        yield f"In {name!r}, read as missing: {', '.join(f'{code:g}' for code in codes)}. `not_missing` keeps a value."
    if weather["steps_without"]:
        yield f"It has no forecast for {weather['steps_without']:,} steps, the first at {weather['first_without']}."


def _print_fleet(inspections: dict[str, dict[str, Any]]) -> None:
    rows = []
    for series_id, inspection in inspections.items():
        if "error" in inspection:
            rows.append([series_id, "", "", "", "", "", inspection["error"]])
            continue
        fault_count = sum(sum(_get_fault_counts(column).values()) for column in inspection["columns"].values())
        period = [_format_timestamp(inspection[key]) for key in ("start", "end")]
        counts = [f"{count:,}" for count in (inspection["rows"], inspection["missing_steps"], fault_count)]
        rows.append([series_id, *period, *counts, ""])
    header = ("Series", "From", "To", "Rows", "Absent", "Faults", "")
    print_table(header, rows, left_aligned_columns=(0, 1, 2, 6), message_columns=(6,))


def _format_statistic(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.5g}"


def _get_fault_counts(column: dict[str, Any]) -> dict[str, int]:
    return {kind: count for kind, count in column["faults"].items() if count and kind != "filled"}


def _build_column_rows(inspection: dict[str, Any]) -> Iterator[list[str]]:
    for name, column in inspection["columns"].items():
        faults = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in _get_fault_counts(column).items()]
        faults += [f"code {code:g}" for code in column["missing_codes"]]
        if column["first_text"]:
            faults.append(column["first_text"])
        minimum, mean, maximum = (_format_statistic(column[key]) for key in ("min", "mean", "max"))
        label = name
        if column["kind"] == "direction":
            label += " (direction)"
            mean = ""  # The mean of 359 and 1 degrees is not 180.
        yield [label, f"{column['count']:,}", f"{column['missing']:,}", minimum, mean, maximum, ", ".join(faults)]
    for name, column in inspection["text_columns"].items():
        label = f"{name} (text, {column['distinct']:,} kinds)"
        yield [label, f"{column['count']:,}", f"{inspection['steps'] - column['count']:,}", "", "", "", ""]


def _print_lags(inspection: dict[str, Any]) -> None:
    lags = inspection["lags"]
    target_note = " (a guess: name yours with `target`)" if inspection["target_guessed"] else ""
    autocorrelations = ", ".join(f"{value:.2f} at lag {lag}" for lag, value in lags["autocorrelation"].items())
    significant_lags = ", ".join(map(str, lags["telling"])) or "no lag"
    print_messages(
        [
            "",
            f"Target: {inspection['target']!r}{target_note}.",
            f"Autocorrelation: {autocorrelations}.",
            f"Partial autocorrelation is significant at: {significant_lags}. "
            f"That suggests a window of {lags['window']} steps.",
        ]
    )
    rows = [
        [name, f"{covariate['correlation']:.2f}", f"{covariate['change_correlation']:.2f}", covariate["lag"]]
        for name, covariate in lags["drivers"].items()
    ]
    if rows:
        print()
        print_table(("Cross-correlation with", "Same time", "Of changes", "At lag"), rows[:MAX_PRINTED_COVARIATES])
