"""The command `swarmcast score`."""

from pathlib import Path
from typing import Annotated, Any

from swarmcast.cli.options import JsonOption, add_setting_options, make_argument, make_option
from swarmcast.cli.terminal import print_json, print_lines, print_messages, print_table
from swarmcast.settings.definitions import READING_GROUP
lazy from swarmcast.workflows.score import score

MAX_PRINTED_DAYS = 31  # The JSON output and the report have every day.


@add_setting_options(groups=[READING_GROUP])
def run_score(
    log: Annotated[Path, make_argument("LOG", "Forecast log that predict --log wrote.")],
    files: Annotated[list[Path], make_argument("FILE...", "Measurements.")],
    target: Annotated[str | None, make_option("COL", "Measured column. Default: the one that was forecast.")] = None,
    out: Annotated[Path | None, make_option("HTML", "Also write a report to this file.")] = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Score logged forecasts against later measurements.

    It prints the error, bias, coverage and skill by day and by lead time, and compares the MAE with the back-test's.

    swarmcast score log.csv load.csv --target load --out score.html
    """
    scores = score(log, files, target, out=out, **options)
    if as_json:
        print_json(scores.to_json())
        return
    for title, table in scores.build_tables().items():
        rows = table.rows[-MAX_PRINTED_DAYS:] if title == "By day" else table.rows
        is_truncated = len(rows) < len(table.rows)
        print_lines([f"{title}, the last {len(rows)} of {len(table.rows):,}" if is_truncated else title])
        print_table(table.header, rows, message_columns=range(1, len(table.header)))
        print()
    print_messages(scores.summary())
