"""The run directory of a command: its default if `--out` is absent, and how to resume in it after Ctrl-C."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import typer

from swarmcast.errors import InputError
lazy from swarmcast.data.series import normalize_name
lazy from swarmcast.settings.command_line import format_shell_command
lazy from swarmcast.settings.config import read_config
lazy from swarmcast.storage.file_types import CONFIG_FILE, has_interrupted_run
lazy from swarmcast.storage.run_directory import RunDirectory

RUNS_DIRECTORY = Path("runs")
EXIT_INTERRUPTED = 130


class RunKey(NamedTuple):
    """What two runs must have in common for one to overwrite or resume the other in a default directory."""

    target: str
    id_column: str
    input_paths: frozenset[Path]


def build_run_key(
    files: Sequence[Path] | None, future: Path | None, config: Path | None, overrides: Mapping[str, Any]
) -> RunKey:
    """Build the key of the run that the arguments describe. `overrides` take precedence over the file `config`."""
    options = read_config(config) if config else {}
    options.update(overrides)
    paths = list(files or options.get("data") or [])
    if future:
        paths.append(future)
    return RunKey(
        target=normalize_name(str(options.get("target", ""))),
        id_column=normalize_name(str(options.get("id", ""))),
        input_paths=frozenset(path.resolve() for path in paths),
    )


def choose_output_directory(name: str, run_key: RunKey | None, resume: bool = False) -> Path:
    """Return the last of runs/NAME, runs/NAME-2, ... that holds a run with `run_key`, or else the first unused one.

    With `resume`, an interrupted run is preferred to a finished one.
    """
    name = name or "run"
    if run_key:
        directories = [path for path in _list_run_directories(name) if _read_run_keys(path) == {run_key}]
        interrupted_directories = [path for path in directories if resume and has_interrupted_run(path)]
        if directories:
            return (interrupted_directories or directories)[-1]
    candidates = (RUNS_DIRECTORY / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in candidates if not path.exists())


@contextmanager
def handle_interruption(command: str, output_directory: Path) -> Iterator[None]:
    """On Ctrl-C, print the command line that resumes `command`, and exit with status 130."""
    try:
        yield
    except KeyboardInterrupt:
        if has_interrupted_run(output_directory):
            resume_command = format_shell_command(["swarmcast", command, "--out", str(output_directory), "--resume"])
            print(f"Interrupted. To continue: {resume_command}", file=sys.stderr)
        raise typer.Exit(EXIT_INTERRUPTED) from None


def _list_run_directories(name: str) -> list[Path]:
    """Return the existing directories runs/NAME and runs/NAME-N, in the order of N."""
    pattern = re.compile(rf"{re.escape(name)}(?:-(\d+))?")
    numbers = {path: int(match[1] or 1) for path in RUNS_DIRECTORY.glob("*") if (match := pattern.fullmatch(path.name))}
    return sorted(numbers, key=lambda path: (numbers[path], path))


def _read_run_keys(directory: Path) -> set[RunKey]:
    """Return the keys of the runs in `directory`. There are two if an interrupted run was replacing a different one."""
    configs = (directory / CONFIG_FILE, RunDirectory(directory).config_path)
    try:
        return {build_run_key(None, None, config, {}) for config in configs}
    except InputError:
        return set()
