"""The exception for invalid input, and the conversion of messages for the command line."""

import re
from collections.abc import Iterable
from typing import Any
lazy import ast
lazy from difflib import get_close_matches

lazy import pandas as pd

lazy from swarmcast.keywords.generated import SETTING_DOCS

MAX_LISTED_CHOICES = 20
# The `repr` of a column name or another value of the user's, which is never rewritten.
QUOTED_TEXT = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"[^"'\n]*'[^"\n]*")(?!\w)"""
KEYWORD_REFERENCE = re.compile(QUOTED_TEXT + r"|`(?P<keyword>[a-z][a-z_]*)(?:=(?P<value>[^`]+))?`")

COMMAND_KEYWORDS = frozenset(
    {
        "at", "config", "dim", "dry_run", "figures", "function", "future", "log", "max_age", "out", "overwrite",
        "period", "resume", "seeds",
    }
)  # fmt: skip
"""Keywords that are not settings, but have a flag of the same name."""

IRREGULAR_FLAGS = frozendict(data="FILE", as_json="--json", n_jobs="--jobs", n_trials="--trials")
"""Command-line spelling of the keywords that have another name there."""

MESSAGE_KEYS = frozenset({"advice", "error", "failures", "finding", "notes", "reasons", "remedy"})
"""Keys of JSON output whose strings are messages. Any other string may be the user's text."""

MESSAGE_COLUMNS = ("error", "failure", "warning")
"""Columns of output tables that hold messages."""


class InputError(ValueError):
    """Raised for an invalid file or option.

    The message names the cause and the correction, and writes an option as its Python keyword in backticks. The
    command line shows the corresponding flag instead, and exits with status 2.
    """


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `choices`, suggesting the closest match.

    `kind` says what was looked up, such as "column" or "model".
    """
    choices = list(choices)
    matches = get_close_matches(name, choices, n=1)
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    choice_list = ", ".join(choices[:MAX_LISTED_CHOICES]) or "none"
    if len(choices) > MAX_LISTED_CHOICES:
        choice_list += ", ..."
    return InputError(f"There is no {kind} {name!r}.{suggestion} Choose from: {choice_list}.")


def get_flag(keyword: str) -> str | None:
    """Return the command-line spelling of the Python `keyword`, or None if it has none."""
    if keyword in COMMAND_KEYWORDS or keyword in SETTING_DOCS:
        return f"--{keyword.replace('_', '-')}"
    return IRREGULAR_FLAGS.get(keyword)


def render_flags(message: str) -> str:
    """Rewrite the options that `message` names as Python keywords into command-line flags.

    Messages write an option in backticks, with or without a value. For example, "`stamps='end'`" becomes
    "--stamps end", "`pool=False`" becomes "--no-pool", and "`time_limit`" becomes "--time-limit". Quoted text, and
    names in backticks that have no flag, are left unchanged.
    """
    return KEYWORD_REFERENCE.sub(_render_reference, message) if "`" in message else message


def render_flags_in_json(document: Any, is_message: bool = False) -> Any:
    """Return a copy of a JSON `document` with `render_flags` applied to the strings under `MESSAGE_KEYS`."""
    match document:
        case str() if is_message:
            return render_flags(document)
        case list() | tuple():
            return [render_flags_in_json(item, is_message) for item in document]
        case dict():
            return {key: _render_json_member(key, value) for key, value in document.items()}
    return document


def render_flags_in_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` with `render_flags` applied to its `MESSAGE_COLUMNS`."""
    names = [name for name in MESSAGE_COLUMNS if name in table]
    return table.assign(**{name: table[name].map(render_flags, na_action="ignore") for name in names})


def _render_json_member(key: Any, value: Any) -> Any:
    if key == "failures" and isinstance(value, dict):  # messages by series id
        return {series_id: render_flags_in_json(message, is_message=True) for series_id, message in value.items()}
    return render_flags_in_json(value, is_message=key in MESSAGE_KEYS)


def _render_reference(reference: re.Match[str]) -> str:
    flag = get_flag(reference["keyword"]) if reference["keyword"] else None
    if flag is None:
        return reference[0]
    if reference["value"] is None:
        return flag
    try:
        value = ast.literal_eval(reference["value"])
    except ValueError, SyntaxError:  # a placeholder, such as N
        return f"{flag} {reference['value']}"
    match value:
        case True:
            return flag
        case False:
            return f"--no-{flag.removeprefix('--')}"
        case dict():
            arguments = [f"{name}={item}" for name, item in value.items()]
        case list() | tuple():
            arguments = [str(item) for item in value]
        case str():
            arguments = [value]
        case _:
            arguments = [reference["value"]]
    return " ".join(f"{flag} {_quote_argument(argument)}" for argument in arguments)


def _quote_argument(argument: str) -> str:
    return argument if re.fullmatch(r"[\w.:/+=-]+", argument) else repr(argument)
