"""The command line: arguments, output and exit codes. It does nothing that the Python API cannot."""

import errno
import gc
import os
import sys
import warnings

from swarmcast.cli.terminal import print_to_stderr
from swarmcast.errors import InputError
lazy from swarmcast.cli.app import app as typer_app

EXIT_BROKEN_PIPE = 1
EXIT_INVALID_INPUT = 2
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    """Run the command in `sys.argv`, and convert expected exceptions to a message and an exit status."""
    # Importing the libraries creates many long-lived objects, and collecting among them only slows the start.
    gc.set_threshold(100_000, 20, 20)
    if sys.argv[1:2] == ["predict"]:
        # XGBoost imports scikit-learn if it is available. That takes a second, and a stored model does not need it.
        sys.modules["sklearn"] = None  # type: ignore[assignment]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = _print_warning
    try:
        try:
            typer_app(prog_name="swarmcast")
        finally:
            gc.freeze()  # This skips the collection at interpreter exit.
            sys.stdout.flush()  # A closed pipe or a full disk must raise here, not during interpreter shutdown.
    except InputError as error:
        print_to_stderr(f"Error: {error}".split("\n"))
        sys.exit(EXIT_INVALID_INPUT)
    except BrokenPipeError:
        _discard_stdout()
        sys.exit(EXIT_BROKEN_PIPE)
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        _discard_stdout()
        print_to_stderr([f"Error: Cannot write the output: {error.strerror}. Free disk space, or redirect it."])
        sys.exit(EXIT_INVALID_INPUT)


def _print_warning(message: Warning | str, *_location: object, **_options: object) -> None:
    print_to_stderr(f"Warning: {message}".split("\n"))


def _discard_stdout() -> None:
    """Redirect standard output to the null device, because Python retries the failed flush at shutdown."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
