"""Command-line parameters that several commands share, and those that are derived from `Settings`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import MISSING, Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from swarmcast.settings.definitions import EXECUTION_GROUP, TASK_GROUP, Settings

type CommandFunction = Callable[..., None]


def make_argument(metavar: str, description: str) -> Any:
    """Return the Typer declaration of a positional argument."""
    return typer.Argument(metavar=metavar, help=description, show_default=False)


def make_option(metavar: str, description: str, group: str | None = None) -> Any:
    """Return the Typer declaration of an option that takes a value, and is listed under `group` in the help."""
    return typer.Option(metavar=metavar, help=description, rich_help_panel=group, show_default=False)


def make_switch(flag: str, description: str, group: str | None = None) -> Any:
    """Return the Typer declaration of a Boolean `flag` that has no negative form."""
    return typer.Option(flag, help=description, rich_help_panel=group)


# Typer does not resolve aliases that are defined with the `type` statement.
FilesArgument = Annotated[list[Path] | None, make_argument("FILE...", "Measurements: text, Excel, Parquet or MATLAB.")]
ModelArgument = Annotated[Path, make_argument("MODEL", "Model file, or its run directory.")]
FutureOption = Annotated[Path | None, make_option("FILE", "Future values of the `known` columns.", TASK_GROUP)]
ConfigOption = Annotated[Path | None, make_option("TOML", "File of settings.", EXECUTION_GROUP)]
OutputDirectoryOption = Annotated[Path | None, make_option("DIR", "Run directory.", EXECUTION_GROUP)]
OverwriteOption = Annotated[bool, make_switch("--overwrite", "Replace a finished run.", EXECUTION_GROUP)]
ResumeOption = Annotated[bool, make_switch("--resume", "Continue an interrupted run.", EXECUTION_GROUP)]
JsonOption = Annotated[bool, make_switch("--json", "Print JSON instead of text.")]


def add_setting_options(
    groups: Collection[str] = (), exclude: Collection[str] = ()
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that gives a command an option for each setting in `groups`, or for every setting.

    Settings in `exclude`, and those that the command declares itself, are skipped. The command receives the settings
    that the user passed as keyword arguments.
    """

    def decorate(command: CommandFunction) -> CommandFunction:
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in inspect.signature(command).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        declared_names = {parameter.name for parameter in parameters}
        skipped_names = {*exclude, *declared_names}
        parameters[1:1] = [
            _build_parameter(setting)
            for setting in fields(Settings)
            if setting.name not in skipped_names and (not groups or setting.metadata["group"] in groups)
        ]

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            passed_names = {name for name, value in arguments.items() if value not in (None, [])}
            command(**{name: value for name, value in arguments.items() if name in declared_names | passed_names})

        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def format_default(setting: Field) -> str:
    """Return the default of `setting` as the help shows it, or an empty string if it is off, zero or empty."""
    default = setting.default
    if default is MISSING or not default:
        return ""
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return "on" if default is True else str(default)


def _build_parameter(setting: Field) -> inspect.Parameter:
    """Build the Typer parameter for `setting`. Its value stays a string, and is validated like one from TOML."""
    name = setting.name.replace("_", "-")
    flag = f"--{name}"
    description = setting.metadata["help"]
    value_type: Any = str
    if setting.type in (bool, bool | None):
        value_type = bool
        flag += f"/--no-{name}"
    elif isinstance(setting.default, tuple) or setting.default_factory is dict:
        value_type = list[str]
        description += " Repeatable."
    if default := format_default(setting):
        description += f" Default: {default}."
    option = typer.Option(
        flag,
        metavar=setting.metadata["metavar"],
        help=description,
        rich_help_panel=setting.metadata["group"],
        show_default=False,
    )
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
