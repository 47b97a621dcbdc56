"""Help, usage errors, exit codes and terminal output."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from swarmcast.cli.app import app
from swarmcast.cli.terminal import escape_control_characters, print_table

COMMANDS = list(get_command(app).commands)


def run_process(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-m", "swarmcast", *arguments], text=True, check=False, **options)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns_and_has_examples(command):
    help_text = CliRunner().invoke(app, [command, "--help"]).stdout
    assert max(map(len, help_text.splitlines())) <= 80
    assert "`" not in help_text
    assert command == "demo" or f"Examples:\n  swarmcast {command} " in help_text


def test_help_groups_options_and_truncates_no_summary():
    help_text = CliRunner().invoke(app, ["fit", "-h"]).stdout
    positions = [help_text.index(text) for text in ("\nWhat to forecast:", "--target COL", "\nSearch:", "--trials N")]
    assert positions == sorted(positions)
    assert "..." not in CliRunner().invoke(app, ["-h"]).stdout.partition("Commands:")[2]


def test_help_imports_no_large_library():
    process = run_process("compare", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "pandas", "pydantic", "rich.console"}


@pytest.mark.parametrize("arguments", [["fti"], ["fit", "--traget", "y"], ["fit", "--target"], ["inspect"]])
def test_usage_errors_exit_with_2_on_standard_error(arguments):
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Error: " in result.stderr


def test_invalid_input_exits_with_2_and_escapes_control_characters():
    process = run_process("inspect", "absent\x1b[2J.csv")
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith(r"Error: There is no file absent\x1b[2J.csv")
    assert process.stderr.count("\n") == 1


def test_closed_pipe_exits_with_1_without_message():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = run_process("--version", stdout=write_descriptor, env=os.environ | {"PYTHONUNBUFFERED": ""})
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (1, "")


def test_shell_completes_options():
    completion_environment = {
        "_SWARMCAST_COMPLETE": "complete_bash",
        "COMP_WORDS": "swarmcast fit --hori",
        "COMP_CWORD": "2",
    }
    assert run_process(env=os.environ | completion_environment).stdout.split() == ["--horizon"]


def test_piped_table_is_unstyled_untruncated_and_aligned(capsys):
    print_table(["Name", "N"], [["[red]功率\x07", "1"], ["x" * 200, "22"]])
    _, first_row, second_row = capsys.readouterr().out.splitlines()
    assert first_row == r"[red]功率\x07" + " " * 190 + "1"
    assert second_row == "x" * 200 + "  22"
    assert escape_control_characters("a\u202eb\x9b") == r"a\u202eb\x9b"


@pytest.mark.parametrize("command", COMMANDS)
def test_repeated_single_valued_option_is_rejected(command):
    options = [option for option in get_command(app).commands[command].params if option.opts[0].startswith("--")]
    repeated_arguments = [[option.opts[0], *option.secondary_opts] for option in options if option.secondary_opts]
    value_flags = [option.opts[0] for option in options if not (option.multiple or option.is_flag)]
    repeated_arguments += [[flag, "1", f"{flag}=2"] for flag in value_flags]
    for arguments in repeated_arguments[:: 1 + len(repeated_arguments) // 12]:
        result = CliRunner().invoke(app, [command, *arguments])
        assert result.exit_code == 2
        assert arguments[0] in result.stderr
        assert "given 2 times" in result.stderr
    assert repeated_arguments


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_full_disk_on_standard_output_prints_one_error(unbuffered):
    with Path("/dev/full").open("w") as full_device:
        process = run_process("fit", "--help", stdout=full_device, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert "No space left" in process.stderr
