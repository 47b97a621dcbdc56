"""The manifest of a run directory. swarmcast replaces only the files that it lists, and only if they are unmodified."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from swarmcast.errors import InputError
from swarmcast.storage.atomic import (
    Content,
    check_parent_directory,
    check_regular_file,
    lock_for_writing,
    replace_atomically,
    write_content,
    write_file,
)
from swarmcast.storage.file_types import ALL_RUN_FILES, FIGURE_DIRECTORY, RESERVED_FILES, detect_legacy_run_files
from swarmcast.storage.text_formats import format_json

MANIFEST_FILE = ".swarmcast-files.json"
MAX_CHECKSUMS_PER_FILE = 50  # A higher limit lets an older model be restored, at 70 bytes per checksum.

type Manifest = dict[str, list[str]]  # By relative path, the SHA-256 of each version that swarmcast wrote.


class FileConflictError(InputError):
    """An output path is occupied by a file that swarmcast must not replace."""


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest of `directory`. It is empty if there is no run, or if the manifest is unreadable."""
    if not (directory / MANIFEST_FILE).exists():
        return {name: [_compute_checksum(directory / name)] for name in detect_legacy_run_files(directory)}
    try:
        stored = json.loads((directory / MANIFEST_FILE).read_bytes())
        return {name: list(stored[name]) for name in ALL_RUN_FILES if name in stored}
    except OSError, ValueError, TypeError:
        return {}


def check_replaceable(directory: Path, names: Iterable[str], manifest: Manifest) -> None:
    """Raise `FileConflictError` unless each of `names` is absent or has a checksum that `manifest` lists."""
    for name in names:
        path = directory / name
        if path.parent.exists() and not path.parent.is_dir():
            raise FileConflictError(
                f"{path.parent} is a file, and the run needs a directory. Move it, or change `out`."
            )
        if path.exists() and _compute_checksum(path) not in manifest.get(name, []):
            cause = "has been changed since swarmcast wrote it" if name in manifest else "is not from a run there"
            raise FileConflictError(f"{path} {cause}, and would be lost. Move it, or change `out`.")


def write_run_files(directory: Path, files: Mapping[str, Content], *, remove_others: bool) -> None:
    """Write all `files` to temporary paths and then rename them.

    With `remove_others`, also delete the previous run's unmodified files that are not in `files`.
    """
    with lock_for_writing(directory):
        manifest = read_manifest(directory)
        check_replaceable(directory, files, manifest)
        new_entries = _write_with_manifest(directory, files, manifest)
        if remove_others:
            _remove_unmodified_files(directory, manifest.keys() - files.keys(), manifest)
            write_file(directory / MANIFEST_FILE, format_json(new_entries))


def remove_run_file(directory: Path, name: str) -> None:
    """Delete the file `name` if it is unmodified, and the manifest if that lists no other file."""
    with lock_for_writing(directory):
        manifest = read_manifest(directory)
        _remove_unmodified_files(directory, [name], manifest)
        if manifest.keys() <= {name}:
            (directory / MANIFEST_FILE).unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    """Write `path`, and update the manifest if it is a run's file. The caller must hold `lock_for_writing`."""
    if path.name in RESERVED_FILES and (manifest := read_manifest(path.parent)):
        _write_with_manifest(path.parent, {path.name: content}, manifest)
    else:
        write_file(path, content)


def check_not_input(option: str, path: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if the output `path` is one of the files `inputs`. `option` names it in the message."""
    if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise InputError(f"{option} {path} is one of the inputs, and would be lost. Use another path.")


def check_output_path(
    option: str, path: Path, has_expected_type: Callable[[Path], bool], type_description: str
) -> None:
    """Raise `InputError` unless `path` is absent, empty or of the expected type, and is not a run's file.

    `option` names the path in the message, and `type_description` the type that `has_expected_type` accepts.
    """
    resolved_path = path.resolve()
    if is_run_file(resolved_path):
        raise InputError(f"{option} {path} is a result of the run in {resolved_path.parent}. Use another path.")
    if resolved_path.is_file() and resolved_path.stat().st_size and not has_expected_type(resolved_path):
        raise InputError(f"{option} {path} is not {type_description}, and would be lost. Use another path.")
    check_regular_file(path)
    check_parent_directory(path)


def is_run_file(path: Path) -> bool:
    """Return whether `path` is in a run directory, under a name that is reserved or listed in the manifest."""
    manifest = read_manifest(path.parent) if path.name in ALL_RUN_FILES else {}
    return bool(manifest) and (path.name in RESERVED_FILES or path.name in manifest)


def _compute_checksum(path: Path) -> str:
    """Return the SHA-256 of `path`, or an empty string if it is not a readable file."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _write_with_manifest(directory: Path, files: Mapping[str, Content], manifest: Manifest) -> Manifest:
    """Write `files` and return their manifest entries.

    The manifest gets the new checksums before any file is renamed, and retains the previous ones. It is therefore
    valid at whichever point the process is killed.
    """
    for path in (directory / name for name in (*ALL_RUN_FILES, MANIFEST_FILE)):
        for stale_path in path.parent.glob(f".{path.name}.[0-9]*.partial"):
            stale_path.unlink()
    new_entries: Manifest = {}
    with ExitStack() as pending_renames:
        for name, content in files.items():
            with suppress(OSError):  # The write below reports the error.
                (directory / name).parent.mkdir(exist_ok=True)
            temporary_path = pending_renames.enter_context(replace_atomically(directory / name))
            write_content(temporary_path, content)
            new_entries[name] = [_compute_checksum(temporary_path)]
        merged_entries = {
            name: [*manifest.get(name, []), *checksums][-MAX_CHECKSUMS_PER_FILE:]
            for name, checksums in new_entries.items()
        }
        write_file(directory / MANIFEST_FILE, format_json(manifest | merged_entries))
    return new_entries


def _remove_unmodified_files(directory: Path, names: Iterable[str], manifest: Manifest) -> None:
    for name in names:
        if _compute_checksum(directory / name) in manifest.get(name, []):
            (directory / name).unlink()
            if name.startswith(f"{FIGURE_DIRECTORY}/"):
                with suppress(OSError):  # Succeeds only if the directory is now empty.
                    (directory / FIGURE_DIRECTORY).rmdir()
