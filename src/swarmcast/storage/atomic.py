"""Atomic file replacement, and the locks that serialize it between processes."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

lazy from filelock import FileLock, Timeout

from swarmcast.errors import InputError

WRITE_LOCK_FILE = ".swarmcast-writing.lock"
# A longer timeout outlasts the writing of a larger fleet, but is slower to report a process that hangs.
WRITE_LOCK_TIMEOUT_SECONDS = 600

type Content = str | bytes | Iterable[str]

_locked_directories: ContextVar[frozenset[Path]] = ContextVar("locked_directories", default=frozenset())


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the `with` block succeeds.

    If `path` is a symbolic link, its target is replaced. An existing file's permissions are preserved.
    """
    resolved_path = path.resolve()
    temporary_path = resolved_path.with_name(f".{resolved_path.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        check_regular_file(path)
        if resolved_path.is_file():
            shutil.copymode(resolved_path, temporary_path)
        temporary_path.replace(resolved_path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_file(path: Path, content: Content) -> None:
    """Write `content` to `path` atomically."""
    with replace_atomically(path) as temporary_path:
        write_content(temporary_path, content)


def write_content(path: Path, content: Content) -> None:
    """Write `content` directly to `path`, encoding text as UTF-8."""
    chunks = [content] if isinstance(content, str | bytes) else content
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk.encode() if isinstance(chunk, str) else chunk)


def check_regular_file(path: Path) -> None:
    """Raise `InputError` if `path` exists and is not a regular file."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Use another path.")


def check_parent_directory(path: Path) -> None:
    """Raise `InputError` if the directory that would contain `path` does not exist."""
    directory = path.resolve().parent
    if not directory.is_dir():
        raise InputError(f"Cannot write {path}: the directory {directory} does not exist.")


@contextmanager
def lock_for_writing(directory: Path) -> Iterator[None]:
    """Acquire the reentrant lock that processes hold while they replace files in `directory`."""
    locked_directories = _locked_directories.get()
    if directory.resolve() in locked_directories:
        yield
        return
    timeout_message = (
        f"Another swarmcast process is still writing in {directory} after {WRITE_LOCK_TIMEOUT_SECONDS} s. Try again."
    )
    with (
        acquire_lock(directory / WRITE_LOCK_FILE, WRITE_LOCK_TIMEOUT_SECONDS, timeout_message),
        _locked_directories.set(locked_directories | {directory.resolve()}),
    ):
        yield


@contextmanager
def acquire_lock(path: Path, timeout_seconds: float, timeout_message: str) -> Iterator[None]:
    """Hold the operating system's lock on the file `path`. It is released even if the process is killed."""
    try:
        lock = FileLock(path).acquire(timeout=timeout_seconds)
    except Timeout:
        raise InputError(timeout_message) from None
    except OSError as error:
        raise InputError(f"Cannot write to {path.parent}: {error.strerror or error}.") from error
    with lock:
        try:
            yield
        finally:
            # Safe under the lock, as filelock retries if the file that it locked was deleted. This fails on Windows.
            with suppress(OSError):
                path.unlink()
