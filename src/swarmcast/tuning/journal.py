"""The append-only JSON Lines file from which an interrupted search resumes."""

import json
import re
import time
from pathlib import Path
from typing import Any, Self

import numpy as np

from swarmcast.errors import InputError

FORMAT_VERSION = 1


def format_stable_repr(value: Any) -> str:
    """Return `repr(value)` without memory addresses, so that it is equal in every process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


class JournalMismatchError(InputError):
    """The journal is valid, but its header identifies a different search."""


class CandidateMismatchError(InputError):
    """The journal's header matches, but its candidates differ, as they do after a change to the optimizer."""


class Journal:
    """A context manager for a journal file.

    The first line is a header that identifies the search. Each later line is a keyed entry, which a resumed search
    replays.

    Parameters
    ----------
    path : Path, str or None
        The file, which is created if it does not exist. With None, the journal only measures elapsed time.
    identity : dict of str to str
        The header fields that an existing file must match.

    Attributes
    ----------
    entries : dict of str to dict
        The entries read from the file, by key. A search removes each one as it replays it.
    key_prefix : str
        The prefix of the keys in use: one "+" for each call of `stop_replay`.
    """

    def __init__(self, path: Path | str | None, identity: dict[str, str]) -> None:
        self.path = None if path is None else Path(path)
        self.entries: dict[str, dict[str, Any]] = {}
        self.key_prefix = ""
        self._start_time = time.monotonic()
        if self.path is None:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"Cannot open the journal {self.path}: {error.strerror}. Choose another path.") from error
        try:
            self._load_entries({"journal": FORMAT_VERSION, **identity})
        except InputError:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.path:
            self._file.close()

    @property
    def elapsed_seconds(self) -> float:
        """The duration of this search so far, including the time before it was resumed."""
        return time.monotonic() - self._start_time

    def append_entries(self, entries: dict[str, dict[str, Any]]) -> None:
        """Append `entries`, a mapping of keys to JSON-serializable fields, in one write."""
        if self.path:
            elapsed_seconds = round(self.elapsed_seconds, 3)
            records = ({"key": key, **entry, "elapsed": elapsed_seconds} for key, entry in entries.items())
            self._append_bytes(b"".join(map(_encode_line, records)))

    def stop_replay(self, stage: int) -> list[dict[str, Any]]:
        """Switch to the next key prefix, and return the unreplayed trial entries of `stage`.

        Entries of later stages are discarded, because they depend on the best trial of `stage`.
        """
        stage_prefix = f"{self.key_prefix}{stage}."
        trial_entries = [
            entry for key, entry in self.entries.items() if key.startswith(stage_prefix) and "check" in entry
        ]
        self.key_prefix += "+"
        self.entries = {key: entry for key, entry in self.entries.items() if key.startswith(self.key_prefix)}
        return trial_entries

    def make_resume_error(self, reason: str, error_class: type[InputError] = InputError) -> InputError:
        """Return the error that reports why this journal cannot be resumed."""
        return error_class(f"Cannot resume from the journal {self.path}: {reason}. Delete it or choose another path.")

    def _load_entries(self, expected_header: dict[str, Any]) -> None:
        self._file.seek(0)
        content = self._file.readall()
        *lines, partial_line = content.split(b"\n")
        if not lines and not _encode_line(expected_header).startswith(partial_line):
            raise self.make_resume_error("it is not a journal of this search")
        try:
            records = [dict(json.loads(line)) for line in lines]
            if records:
                self._validate_header(records[0], expected_header)
            self.entries = {record["key"]: record for record in records[1:]}
            if self.entries:
                self._start_time -= records[-1]["elapsed"]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise self.make_resume_error("it is damaged, or is not a journal") from error
        # A kill or a full disk can leave a partial line. That trial is evaluated again.
        self._file.truncate(len(content) - len(partial_line))
        if not lines:
            self._append_bytes(_encode_line(expected_header))

    def _validate_header(self, header: dict[str, Any], expected_header: dict[str, Any]) -> None:
        if header["journal"] != FORMAT_VERSION:
            raise self.make_resume_error(
                f"it has format {header['journal']}, and this version reads format {FORMAT_VERSION}"
            )
        if changed_names := [name for name, value in expected_header.items() if header.get(name) != value]:
            reason = f"it is from another search, which differs in {', '.join(changed_names)}"
            raise self.make_resume_error(reason, JournalMismatchError)

    def _append_bytes(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise InputError(
                f"Cannot write the journal {self.path}: {error.strerror}. The completed trials are saved: "
                "free disk space and resume."
            ) from error


def _encode_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, default=_to_json_value, separators=(",", ":")).encode() + b"\n"


def _to_json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else format_stable_repr(value)
