"""Formatting of commands that the user can paste into a shell."""

import os
import re
import shlex
import sys
from collections.abc import Iterable


def format_shell_command(words: Iterable[str]) -> str:
    """Join `words` with this platform's quoting. Control characters are escaped, to protect the terminal."""
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else _quote_for_posix, words))


def _quote_for_posix(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped_bytes = (chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{''.join(escaped_bytes)}'"


def _quote_for_windows(word: str) -> str:
    """Use double quotes, which both cmd and PowerShell accept. `subprocess.list2cmdline` would not quote & and (."""
    if re.fullmatch(r"[\w./\\:-]+", word):
        return word
    word = "".join(character if character.isprintable() else repr(character)[1:-1] for character in word)
    # Backslashes are special only before a quote. A doubled quote, unlike \", does not end the quoting for cmd.
    word = re.sub(r'(\\+)(?="|$)', r"\1\1", word)
    return '"' + word.replace('"', '""') + '"'
