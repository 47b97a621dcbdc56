"""The command `swarmcast update`."""

from pathlib import Path
from typing import Annotated, Any

from swarmcast.cli.options import (
    JsonOption,
    ModelArgument,
    add_setting_options,
    make_argument,
    make_option,
    make_switch,
)
from swarmcast.cli.terminal import print_json, print_lines, print_messages
from swarmcast.errors import render_flags
from swarmcast.settings.definitions import EXECUTION_GROUP, READING_GROUP
lazy from swarmcast.workflows.update.api import update


@add_setting_options(groups=[READING_GROUP, EXECUTION_GROUP])
def run_update(
    model: ModelArgument,
    files: Annotated[list[Path], make_argument("FILE...", "Recent measurements.")],
    weather: Annotated[str | None, make_option("FILE", "Weather forecasts, if the model uses them.")] = None,
    period: Annotated[str | None, make_option("STEPS", "Length of the recent data to evaluate. Default: 1w.")] = None,
    refit_every: Annotated[str | None, make_option("STEPS", "Model age at which to try a refit. Default: 4w.")] = None,
    retune_every: Annotated[str | None, make_option("STEPS", "Model age at which to retune. Default: 13w.")] = None,
    train_window: Annotated[str | None, make_option("STEPS", "Length of the most recent data to train on.")] = None,
    trials: Annotated[str | None, make_option("N", "Number of trials of a retune. Default: as in the fit.")] = None,
    time_limit: Annotated[str | None, make_option("SECONDS", "Maximum duration of a search.")] = None,
    dry_run: Annotated[bool, make_switch("--dry-run", "Decide, but do not change the model file.")] = False,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Check the recent error, then keep, refit or retune.

    A new model replaces the current one only if it has a lower error on recent rows that neither was trained on. The
    replaced model file is kept.

    swarmcast update runs/load/model.swarmcast recent.csv --json
    """
    options.update(
        refit_every=refit_every,
        retune_every=retune_every,
        train_window=train_window,
        trials=trials,
        time_limit=time_limit,
    )
    result = update(model, files, weather=weather, period=period, dry_run=dry_run, progress=True, **options)
    if as_json:
        print_json(result.to_json())
        return
    print_messages([f"Decision: {result.decision}", *result.reasons])
    for series_id, series_result in result.series.items():
        print_lines([f"{series_id}: {series_result.decision}. {render_flags(' '.join(series_result.reasons))}"])
    for series_id, cause in result.failures.items():
        print_lines([f"{series_id}: not evaluated. {render_flags(cause)}"])
