"""The layout of a command's `--help`: description, examples, then the options by group."""

import inspect
from dataclasses import fields
from typing import Any

from typer.core import TyperCommand

from swarmcast.errors import render_flags
from swarmcast.settings.definitions import TASK_GROUP, Settings

ARGUMENTS_GROUP = "Arguments"
COMPARISON_GROUP = "What to compare"
DEFAULT_GROUP = "Options"
SETTING_GROUPS = tuple(setting.metadata["group"] for setting in fields(Settings))
GROUP_ORDER = (ARGUMENTS_GROUP, TASK_GROUP, COMPARISON_GROUP, *SETTING_GROUPS, DEFAULT_GROUP)
NAME_COLUMN_WIDTH = 24


class GroupedHelpCommand(TyperCommand):
    """A command whose help has a section of examples, and one section per group of options."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        """Write the docstring. A paragraph that starts with the program name lists examples, and is not wrapped."""
        examples = []
        for paragraph in inspect.cleandoc(self.help or "").split("\n\n"):
            if paragraph.startswith("swarmcast "):
                examples += paragraph.splitlines()
                continue
            formatter.write_paragraph()
            with formatter.indentation():
                formatter.write_text(paragraph)
        if examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {line}\n" for line in examples))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and the options in `GROUP_ORDER`."""
        rows_by_group: dict[str, list[tuple[str, str]]] = {group: [] for group in GROUP_ORDER}
        for parameter in self.get_params(ctx):
            if not (record := parameter.get_help_record(ctx)):
                continue
            name, description = record
            group = getattr(parameter, "rich_help_panel", None) or DEFAULT_GROUP
            if parameter.param_type_name == "argument":
                group = ARGUMENTS_GROUP
                name = name.split()[0]
                description = getattr(parameter, "help", "")
            rows_by_group[group].append((name.ljust(NAME_COLUMN_WIDTH), render_flags(description)))
        for group, rows in rows_by_group.items():
            if rows:
                with formatter.section(group):
                    formatter.write_dl(rows, col_max=NAME_COLUMN_WIDTH)
