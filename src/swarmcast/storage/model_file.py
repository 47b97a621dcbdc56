"""The model file: a zip archive of a JSON manifest, NumPy arrays and XGBoost models. No content is ever executed."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from swarmcast.errors import InputError
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.models.stored import StoredModel
from swarmcast.storage.atomic import check_parent_directory, lock_for_writing, write_file
from swarmcast.storage.file_types import MODEL_CHECKSUM_ENTRY, MODEL_FILE, MODEL_MANIFEST_ENTRY, is_model_file
from swarmcast.storage.manifest import replace_file
from swarmcast.storage.migration import decode_untagged_json, migrate_component
from swarmcast.storage.schema import TAGS, build_from_stored_fields, get_stored_fields
from swarmcast.version import __version__

FORMAT = 4
SHAREABLE_TAGS = ("Member", "Framing", "Scaling")  # Estimators are shareable too. Changing this changes the format.
MAX_COMPRESSION_RATIO = 100  # A lower limit stops a zip bomb sooner, but may reject a valid model.
RATIO_EXEMPT_BYTES = 50_000_000  # Up to this uncompressed size any ratio is accepted, as small models compress well.


def save(model: Forecaster | Fleet, path: str | os.PathLike[str]) -> None:
    """Write a model file atomically.

    Parameters
    ----------
    model : Forecaster or Fleet
        The `forecaster` of a run, the `model` of an update, or the result of `load`.
    path : str or path-like
        Output file, or an existing directory in which to write model.swarmcast. Another model file is replaced.

    Raises
    ------
    InputError
        If `model` contains an estimator that is not one of swarmcast's, if `path` is a non-empty file other than a
        model file, or if it cannot be written.
    """
    path = resolve_model_path(path)
    content = pack_archive(model)
    if path.is_file() and path.stat().st_size and not is_model_file(path):
        raise InputError(f"{path} is not a model file, and would be lost. Use another path.")
    check_parent_directory(path)
    resolved_path = path.resolve()
    with lock_for_writing(resolved_path.parent):
        replace_file(resolved_path, content)


def load(path: str | os.PathLike[str]) -> Forecaster | Fleet:
    """Read a model file of the current or an earlier format. Nothing in it is unpickled or executed.

    Parameters
    ----------
    path : str or path-like
        A model file, or a run directory that contains model.swarmcast.

    Returns
    -------
    Forecaster or Fleet
        The model, whose `predict` method forecasts from new data. It is a `Fleet` if it was fitted with `id`.

    Raises
    ------
    InputError
        If the file cannot be read, fails its checksum, has a newer format, or would decompress to more than both
        50 MB and 100 times its size.
    """
    path = resolve_model_path(path)
    return unpack_model(read_model_bytes(path), path)


def swap_model_file(path: Path, expected_content: bytes, new_content: bytes) -> Path | None:
    """Back up `path`, replace it atomically with `new_content`, and return the backup's path.

    If `path` no longer contains `expected_content`, as after a concurrent update, change nothing and return None.
    """
    with lock_for_writing(path.parent):
        if path.read_bytes() != expected_content:
            return None
        candidates = (path.with_name(f"{path.stem}.old-{number}{path.suffix}") for number in count(1))
        backup_path = next(candidate for candidate in candidates if not candidate.exists())
        write_file(backup_path, expected_content)
        replace_file(path, new_content)
    return backup_path


def check_storable(estimator: Any) -> None:
    """Raise `InputError` unless a model file can store `estimator`."""
    if StoredModel.from_estimator(estimator) is None:
        raise InputError(
            f"A {type(estimator).__name__} cannot be saved: a model file stores only swarmcast's estimators, since "
            "others would need pickle. Use the run in Python, without setting `out` or saving it."
        )


def resolve_model_path(path: str | os.PathLike[str]) -> Path:
    """Return the model file that `path`, a file or a run directory, refers to."""
    path = Path(path).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def read_model_bytes(path: Path) -> bytes:
    """Return the content of the model file `path`, or raise `InputError`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open the model file {path}: {error.strerror or error}.") from None


def unpack_model(content: bytes, path: Path) -> Forecaster | Fleet:
    """Return the model in the archive `content`. `path` is used only in error messages."""
    model = unpack_archive(content, path)
    if not isinstance(model, Forecaster | Fleet):
        raise InputError(f"{path} contains no forecaster. Use the model.swarmcast of a run.")
    return model


def pack_archive(value: Any) -> bytes:
    """Return `value` as an archive in the current format. Equal models give identical bytes."""
    encoder = _Encoder()
    manifest = {"format": FORMAT, "swarmcast": __version__, "content": encoder.encode(value)}
    entries = {MODEL_MANIFEST_ENTRY: json.dumps(manifest, ensure_ascii=False).encode(), **encoder.entries}
    entries[MODEL_CHECKSUM_ENTRY] = compute_archive_checksum(entries)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack_archive(content: bytes, path: Path) -> Any:
    """Verify the archive `content` and return its value. `path` is used only in error messages."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            uncompressed_size = sum(entry.file_size for entry in archive.infolist())
            size_limit = max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * len(content))
            if uncompressed_size > size_limit:
                raise InputError(
                    f"{path} would unpack to {uncompressed_size:,} bytes. "
                    f"The limit for a model file of its size is {size_limit:,}."
                )
            manifest = json.loads(archive.read(MODEL_MANIFEST_ENTRY))
            stored_format = manifest["format"]
            if stored_format > FORMAT:
                raise InputError(
                    f"{path} has format {stored_format}, and this swarmcast reads up to {FORMAT}. Upgrade swarmcast."
                )
            entries = {name: archive.read(name) for name in archive.namelist()}
        stored_checksum = entries.pop(MODEL_CHECKSUM_ENTRY)
        if stored_checksum != compute_archive_checksum(entries):
            raise ValueError("its content does not match its checksum")
        return _Decoder(entries, stored_format).decode(manifest["content"])
    except InputError:
        raise
    except Exception as error:  # zipfile, json, NumPy and the stored classes raise unrelated exception types.
        raise InputError(
            f"{path} is damaged, or is not a swarmcast model file ({error}). Restore it, or fit the model again."
        ) from None


def compute_archive_checksum(entries: Mapping[str, bytes]) -> bytes:
    """Return a SHA-256 of the names and contents of `entries`. It detects corruption, but is not a signature."""
    listing = "".join(f"{hashlib.sha256(entries[name]).hexdigest()}  {name}\n" for name in sorted(entries))
    return hashlib.sha256(listing.encode()).hexdigest().encode()


class _Encoder:
    """Encoder to JSON in which the first key of each object gives its type. Binary data go to `entries`.

    An object that the series of a pool share is encoded once, and then referenced by its index among shareable objects.
    """

    def __init__(self) -> None:
        self.entries: dict[str, bytes] = {}
        # By `id`, the index and the object itself. The reference prevents the reuse of its `id`.
        self._shareable_objects: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        if id(value) in self._shareable_objects:
            index, _ = self._shareable_objects[id(value)]
            return {"same": index}
        encoded = self._encode_by_type(value)
        if _is_shareable(encoded):
            self._shareable_objects[id(value)] = (len(self._shareable_objects), value)
        return encoded

    def _encode_by_type(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return {"array": self._add_entry("arrays/{}.npy", buffer.getvalue())}
        if isinstance(value, bytes | bytearray):
            return {"bytes": self._add_entry("bytes/{}", bytes(value))}
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict | frozendict):
            return {"dict": self._encode_values(value)}
        if model := StoredModel.from_estimator(value):
            return {
                "model": model.name,
                "params": self._encode_values(model.params),
                "learnt": self._encode_values(model.fitted_attributes),
            }
        if tag := TAGS.get(type(value)):
            return {"part": tag, "fields": self._encode_values(get_stored_fields(value))}
        if hasattr(value, "get_params"):
            check_storable(value)
        return value.item() if isinstance(value, np.generic) else value

    def _encode_values(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in mapping.items()}

    def _add_entry(self, name_template: str, content: bytes) -> str:
        name = name_template.format(len(self.entries))
        self.entries[name] = content
        return name


class _Decoder:
    """The inverse of `_Encoder`, which also migrates objects from `stored_format`."""

    def __init__(self, entries: Mapping[str, bytes], stored_format: int) -> None:
        self._entries = entries
        self._stored_format = stored_format
        self._shareable_objects: list[Any] = []

    def decode(self, encoded: Any) -> Any:
        value = self._decode_by_type(encoded)
        if _is_shareable(encoded):
            self._shareable_objects.append(value)
        return value

    def _decode_by_type(self, encoded: Any) -> Any:
        match encoded:
            case list():
                return [self.decode(item) for item in encoded]
            case {"same": index}:
                return self._shareable_objects[index]
            case {"array": name}:
                return np.load(io.BytesIO(self._entries[name]), allow_pickle=False)
            case {"bytes": name}:
                return self._entries[name]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": mapping}:
                return self._decode_values(mapping)
            case {"part": tag, "json": fields}:
                return decode_untagged_json(tag, fields)
            case {"part": tag, "fields": fields}:
                return migrate_component(
                    build_from_stored_fields(tag, self._decode_values(fields)), self._stored_format
                )
            case {"model": name, "params": params, "learnt": fitted_attributes}:
                return StoredModel(name, self._decode_values(params), self._decode_values(fitted_attributes))
            case dict():
                raise ValueError("its manifest has an object of an unknown type")
        return encoded

    def _decode_values(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(encoded) for name, encoded in mapping.items()}


def _is_shareable(encoded: Any) -> bool:
    return isinstance(encoded, dict) and ("model" in encoded or encoded.get("part") in SHAREABLE_TAGS)
