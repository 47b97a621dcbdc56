"""Messages name Python keywords, and the command line renders them as flags."""

import ast
import re
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import swarmcast
from swarmcast.cli.app import app
from swarmcast.errors import COMMAND_KEYWORDS, get_flag, render_flags, render_flags_in_json, render_flags_in_table

PACKAGE_DIRECTORY = Path(swarmcast.__file__).parent
FLAGS = {
    flag
    for command in get_command(app).commands.values()
    for parameter in command.params
    for flag in (*parameter.opts, *parameter.secondary_opts)
    if flag.startswith("--")
}
SHELL_COMMAND_PATTERN = re.compile(r"swarmcast (?:fit|predict|compare) .*")
FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
REFERENCE_PATTERN = re.compile(r"`(\w*[^\W_])(?:=[^`]*)?`")  # A fitted attribute ends in an underscore.


@pytest.fixture(scope="module")
def syntax_trees():
    return {
        path.relative_to(PACKAGE_DIRECTORY): ast.parse(path.read_text(encoding="utf-8"))
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }


@pytest.fixture(scope="module")
def string_literals(syntax_trees):
    """(path, line number, text) for every string in the package that is not a docstring."""
    literals = []
    for path, tree in syntax_trees.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        f_strings = [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr)]
        skipped_nodes = docstrings.union(*(node.values for node in f_strings))
        literals += [(path, node.lineno, ast.unparse(node)) for node in f_strings]
        literals += [
            (path, node.lineno, node.value)
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped_nodes
        ]
    return literals


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `time_limit`.", "Set --time-limit."),
        ("Set `horizon=0` and `known`.", "Set --horizon 0 and --known."),
        ("Set `stamps='end'`.", "Set --stamps end."),
        ("Set `target='wind speed'`.", "Set --target 'wind speed'."),
        ("Set `overwrite=True` or `pool=False`.", "Set --overwrite or --no-pool."),
        ("There is no column 'net `load`'. Set `target`.", "There is no column 'net `load`'. Set --target."),
        ("The series' ids need `id`, and 'a' is one.", "The series' ids need --id, and 'a' is one."),
        ("Set `known=['a', 'b c']`.", "Set --known a --known 'b c'."),
        ("Set `param={'C': 10}`.", "Set --param C=10."),
        ("Set `horizon=N` and `smooth=1`.", "Set --horizon N and --smooth 1."),
        ("Pass `data`, `future` and `as_json`.", "Pass FILE, --future and --json."),
        ("Reduce `n_trials`.", "Reduce --trials."),
        ("`refit=True` and `load` have no flag.", "`refit=True` and `load` have no flag."),
    ],
)
def test_keywords_are_rendered_as_flags(message, expected):
    assert render_flags(message) == expected


@pytest.mark.parametrize("name", ["`step`", "it's `step`", "a \"b\" 'c' `step`", "`step`\\", "' `step` '"])
def test_quoted_user_text_is_not_rendered(name):
    assert render_flags(f"Column {name!r} needs `step`.") == f"Column {name!r} needs --step."


def test_json_rendering_changes_only_messages():
    document = {"target": "`step`", "series": {"`id`": {"notes": ["Set `step`."]}}, "failures": {"`id`": "Set `gap`."}}
    expected = {"target": "`step`", "series": {"`id`": {"notes": ["Set --step."]}}, "failures": {"`id`": "Set --gap."}}
    assert render_flags_in_json(document) == expected


def test_table_rendering_changes_only_message_columns():
    table = pd.DataFrame({"id": ["`step`", "b"], "warning": ["Set `step`", None]})
    table.attrs = {"issued": 3}
    rendered = render_flags_in_table(table)
    pd.testing.assert_frame_equal(rendered, table.assign(warning=["Set --step", None]))
    assert rendered.attrs == {"issued": 3}
    assert table["warning"][0] == "Set `step`"


def test_flag_table_matches_command_line():
    keywords = {flag[2:].replace("-", "_") for flag in FLAGS if not flag.startswith("--no-")} - {"json"}
    assert {get_flag(keyword) for keyword in {*keywords, *COMMAND_KEYWORDS}} <= FLAGS


def test_library_messages_spell_flags_only_in_shell_commands(string_literals):
    violations = [
        f"{path}:{line}: {text}"
        for path, line, text in string_literals
        if path.parts[0] not in ("cli", "errors.py")
        and FLAGS.intersection(FLAG_PATTERN.findall(SHELL_COMMAND_PATTERN.sub("", text)))
    ]
    assert not violations


def test_names_in_backticks_are_parameters_and_render_to_existing_flags(syntax_trees, string_literals):
    # The search API has no command, so its messages may name its own parameters.
    search_parameters = {
        node.arg
        for path, tree in syntax_trees.items()
        for node in ast.walk(tree)
        if path.parts[0] in ("tuning", "models") and isinstance(node, ast.arg)
    }
    violations = []
    for path, line, text in string_literals:
        for reference in REFERENCE_PATTERN.finditer(text):
            if get_flag(reference[1]):
                is_valid = FLAGS.issuperset(FLAG_PATTERN.findall(render_flags(reference[0])))
            else:
                is_valid = path.parts[0] in ("tuning", "models") and reference[1] in search_parameters
            if not is_valid:
                violations.append(f"{path}:{line}: {reference[0]}")
    assert not violations
