"""The life cycle of a run directory: locking, journaling, resuming, and committing or replacing the results."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from swarmcast.errors import InputError
from swarmcast.settings.config import render_config, serialize_settings
from swarmcast.settings.definitions import Settings, get_horizon
from swarmcast.storage.atomic import Content, acquire_lock, write_file
from swarmcast.storage.file_types import (
    CONFIG_FILE,
    FLEET_FILES,
    IDENTITY_FILE,
    JOURNAL_DIRECTORY,
    SINGLE_SERIES_FILES,
    has_interrupted_run,
)
from swarmcast.storage.manifest import (
    FileConflictError,
    check_replaceable,
    read_manifest,
    remove_run_file,
    write_run_files,
)

RUN_LOCK_FILE = ".swarmcast-running.lock"
RUN_LOCK_TIMEOUT_SECONDS = 0.2  # Long enough for a run that is exiting, and no noticeable delay before an error.
JOURNAL_FILE_PATTERN = re.compile(
    r"\.?(run\.json|config\.toml|(search-\d+|runs)\.jsonl|series-\d+\.zip)(\.\d+\.partial)?"
)
RETUNE_DIRECTORY_PATTERN = re.compile(r"retune-\d+")
RESUME_IGNORED_OPTIONS = ("jobs", "cluster", "weather")  # The weather's values are part of the data fingerprint.


@dataclass(frozen=True, kw_only=True)
class RunIdentity:
    """The inputs that must be unchanged for an interrupted run to resume.

    Attributes
    ----------
    fingerprint : JSON value
        Checksums of the input data.
    options : mapping
        The options that affect the results. Omitted settings have their defaults.
    verify_legacy_fingerprint : callable, optional
        Called with the stored fingerprint and the journal directory if that fingerprint differs from `fingerprint`.
        It returns true if the data are unchanged and only the format is older. The stored one is then replaced.
    """

    fingerprint: Any
    options: Mapping[str, Any]
    verify_legacy_fingerprint: Callable[[Any, Path], bool] | None = None

    def to_json(self) -> str:
        """Return the contents of the journal's identity file."""
        settings = {**_get_identity_options(Settings()), **self.options}
        return json.dumps({"data": self.fingerprint, "settings": settings}, default=str)


class RunDirectory:
    """The output directory of a fit or a comparison, with its lock, manifest and journal.

    A fit runs inside `open_fit`, and a comparison inside `lock` and `open_journal`. Both end with `commit_files`, and
    the results of a previous run are unchanged until then.

    Parameters
    ----------
    path : str or path-like
        The directory. The constructor does not access it.
    overwrite : bool, default False
        Whether a finished or interrupted run in the directory may be replaced.
    resume : bool, default False
        Whether to continue an interrupted run in the directory.
    """

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False, resume: bool = False) -> None:
        self.path = Path(path)
        self.journal_directory = self.path / JOURNAL_DIRECTORY
        self.overwrite = overwrite
        self.resume = resume

    @property
    def is_resuming(self) -> bool:
        """Whether `resume` is set and the directory contains an interrupted run."""
        return self.resume and has_interrupted_run(self.path)

    @property
    def config_path(self) -> Path:
        """The latest run's config file. An interrupted run's is in its journal, as the previous run's may remain."""
        return (self.journal_directory if has_interrupted_run(self.path) else self.path) / CONFIG_FILE

    def get_series_journal_path(self, series_index: int) -> Path:
        """Return the file for a finished series of a fleet. It is named by index, since an id may be any text."""
        return self.journal_directory / f"series-{series_index}.zip"

    @contextmanager
    def lock(self, file_names: Collection[str], input_paths: Sequence[str]) -> Iterator[None]:
        """Create and lock the directory, and check that the run may write `file_names` without losing any file.

        `input_paths` are the resolved paths of the run's inputs. Directories that were created here are removed if the
        `with` block fails and leaves them empty.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Set `out` to a directory.")
        created_directories = [path for path in (self.path, *self.path.parents) if not path.exists()]
        timeout_message = f"Another run is in progress in {self.path}. Wait for it to end, or change `out`."
        try:
            _create_directory(self.path)
            with acquire_lock(self.path / RUN_LOCK_FILE, RUN_LOCK_TIMEOUT_SECONDS, timeout_message):
                self._check_writable(file_names, input_paths)
                yield
        except BaseException:
            with suppress(OSError):
                for path in created_directories:
                    path.rmdir()
            raise

    @contextmanager
    def open_journal(
        self, config: str, identity: RunIdentity, should_keep_journal: Callable[[InputError], bool] | None = None
    ) -> Iterator[None]:
        """Create the journal of the locked directory, or resume it if `identity` is unchanged.

        `config` is the text of config.toml. An `InputError` in the `with` block deletes a new journal, unless it is an
        I/O error or a file conflict, or `should_keep_journal(error)` is true.
        """
        is_resuming = self.is_resuming
        if is_resuming:
            self._check_identity(identity)
            write_file(self.journal_directory / CONFIG_FILE, config)
        else:
            self._create_journal(config, identity)
        is_new_config = not (self.path / CONFIG_FILE).exists()
        if is_new_config:
            write_run_files(self.path, {CONFIG_FILE: config}, remove_others=False)
        try:
            yield
        except InputError as error:
            is_resumable = is_resuming or isinstance(error, FileConflictError) or isinstance(error.__cause__, OSError)
            if not (is_resumable or (should_keep_journal and should_keep_journal(error))):
                if is_new_config:
                    remove_run_file(self.path, CONFIG_FILE)
                _remove_journal(self.journal_directory)
            raise

    @contextmanager
    def open_fit(self, settings: Settings, fingerprint: list[Any], data_paths: Sequence[str]) -> Iterator[None]:
        """Lock the directory and open the journal for a fit of the files `data_paths`."""
        config = render_config(settings, list(data_paths))
        identity = RunIdentity(fingerprint=fingerprint, options=_get_identity_options(settings))
        input_paths = [*data_paths, *serialize_settings(settings).get("weather", [])]
        with (
            self.lock(FLEET_FILES if settings.id else SINGLE_SERIES_FILES, input_paths),
            self.open_journal(config, identity),
        ):
            yield

    def commit_files(self, files: Mapping[str, Content]) -> None:
        """Replace the run in the locked directory with `files`, keyed by relative path, and delete the journal."""
        write_run_files(self.path, files, remove_others=True)
        if has_interrupted_run(self.path):
            _remove_journal(self.journal_directory)

    def save_files(self, files: Mapping[str, Content], input_paths: Sequence[str]) -> Path:
        """Lock the directory, commit the `files` of a finished run, and return the directory's path."""
        with self.lock(files, input_paths):
            self.commit_files(files)
        return self.path

    def _check_writable(self, file_names: Collection[str], input_paths: Sequence[str]) -> None:
        manifest = read_manifest(self.path)
        for name in (*file_names, *manifest):
            if str((self.path / name).resolve()) in input_paths:
                raise InputError(f"The run would replace its own input, {self.path / name}. Change `out`.")
        check_replaceable(self.path, file_names, manifest)
        if self.overwrite or self.is_resuming:
            return
        if has_interrupted_run(self.path):
            raise InputError(
                f"{self.path} contains an interrupted run. Continue it with `resume=True`, "
                "or discard it with `overwrite=True`."
            )
        if existing_names := [name for name in manifest if (self.path / name).exists()]:
            raise InputError(
                f"{self.path} already holds a run ({existing_names[-1]}). Change `out`, or add `overwrite=True`."
            )

    def _create_journal(self, config: str, identity: RunIdentity) -> None:
        """Create the journal under a temporary name, so that a directory without an identity is always the user's."""
        journal_directory = self.journal_directory
        if has_interrupted_run(self.path):
            _remove_journal(journal_directory)
        elif not journal_directory.is_symlink() and _remove_retune_journals(journal_directory):
            with suppress(OSError):  # Earlier releases left the retune journals of finished runs behind.
                journal_directory.rmdir()
        if journal_directory.exists(follow_symlinks=False):
            raise InputError(
                f"{journal_directory} exists and is not a run's journal: it has no valid {IDENTITY_FILE}. "
                "Move it, or change `out`."
            )
        temporary_directory = self.path / f".{JOURNAL_DIRECTORY}.partial"
        _create_directory(temporary_directory)
        try:
            write_file(temporary_directory / CONFIG_FILE, config)
            write_file(temporary_directory / IDENTITY_FILE, identity.to_json())
            temporary_directory.rename(journal_directory)
        finally:
            _remove_journal(temporary_directory)

    def _check_identity(self, identity: RunIdentity) -> None:
        """Raise `InputError` unless the interrupted run has the same data and options as `identity`."""
        identity_path = self.journal_directory / IDENTITY_FILE
        stored = json.loads(identity_path.read_text(encoding="utf-8"))
        current = json.loads(identity.to_json())
        # A setting that did not exist when the run began had, in effect, its default.
        stored_options = _get_identity_options(Settings()) | stored["settings"]
        current_options = current["settings"]
        changed_options = [
            f"`{name}`"
            for name in sorted({*current_options, *stored_options})
            if current_options.get(name) != stored_options.get(name)
        ]
        if not changed_options:
            if stored["data"] == current["data"]:
                return
            verify_fingerprint = identity.verify_legacy_fingerprint
            if verify_fingerprint and verify_fingerprint(stored["data"], self.journal_directory):
                write_file(identity_path, identity.to_json())
                return
        raise InputError(
            f"Cannot resume: {', '.join(changed_options) or 'the data'} changed since the run began. "
            "Revert the change, or restart with `overwrite=True`."
        )


def _get_identity_options(settings: Settings) -> dict[str, Any]:
    """Return the options of `settings` that affect the results, as JSON values."""
    settings = replace(settings, horizon=get_horizon(settings))
    options = {
        name: value for name, value in serialize_settings(settings).items() if name not in RESUME_IGNORED_OPTIONS
    }
    return json.loads(json.dumps(options, default=str))


def _create_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Change `out`.") from error


def _remove_journal(journal_directory: Path) -> None:
    """Delete the journal's files, and the directory unless it contains the user's files."""
    _remove_retune_journals(journal_directory)
    # The identity file is deleted last, since it marks the other files as a run's.
    for path in sorted(journal_directory.glob("*"), key=lambda path: path.name == IDENTITY_FILE):
        if JOURNAL_FILE_PATTERN.fullmatch(path.name):
            path.unlink()
    with suppress(OSError):
        journal_directory.rmdir()


def _remove_retune_journals(journal_directory: Path) -> bool:
    """Delete the journals that `retune_every` writes to subdirectories, and return whether there were any."""
    subdirectories = [
        path
        for path in journal_directory.glob("*")
        if RETUNE_DIRECTORY_PATTERN.fullmatch(path.name) and path.is_dir(follow_symlinks=False)
    ]
    for subdirectory in subdirectories:
        _remove_journal(subdirectory)
    return bool(subdirectories)
