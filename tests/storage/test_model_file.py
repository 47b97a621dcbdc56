"""Model files: compatibility with released formats, integrity checks and saving."""

import io
import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_load_frame
from sklearn.linear_model import LinearRegression
from storage.stored_models.format_2 import make as format_2
from storage.stored_models.format_3 import make as format_3
from storage.stored_models.format_4 import make as format_4
from storage.stored_models.make import CASES, FIXTURE_DIRECTORY
from storage.stored_models.more import make as format_1_more

import swarmcast as sc
from swarmcast.storage.file_types import MODEL_CHECKSUM_ENTRY, MODEL_MANIFEST_ENTRY
from swarmcast.storage.model_file import compute_archive_checksum, pack_archive, save
from swarmcast.storage.schema import FIELDS, STORED_CLASSES

FRAME = make_load_frame(200)


@pytest.mark.parametrize("case_name", CASES)
def test_format_1_model_gives_recorded_forecast(case_name):
    forecast = sc.load(FIXTURE_DIRECTORY / f"{case_name}.swarmcast").predict(
        FIXTURE_DIRECTORY / ("input-fleet.csv" if case_name == "fleet" else "input.csv")
    )
    expected = pd.read_csv(FIXTURE_DIRECTORY / f"{case_name}.csv", parse_dates=["time"], dtype={"id": str})
    pd.testing.assert_frame_equal(forecast, expected, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("case_name", format_1_more.CASES)
def test_format_1_model_with_other_components_gives_recorded_forecast(case_name):
    forecast = sc.load(format_1_more.FIXTURE_DIRECTORY / f"{case_name}.swarmcast").predict(
        format_1_more.FIXTURE_DIRECTORY / f"input-{format_1_more.CASES[case_name][0]}.csv.gz"
    )
    expected = pd.read_csv(format_1_more.FIXTURE_DIRECTORY / f"{case_name}.csv")
    pd.testing.assert_frame_equal(forecast.astype({"time": str}), expected, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("case_name", format_2.CASES)
def test_format_2_model_gives_recorded_forecast(case_name):
    expected = pd.read_csv(format_2.FIXTURE_DIRECTORY / f"{case_name}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(format_2.predict_case(case_name), expected, rtol=1e-4, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("case_name", format_3.CASES)
def test_format_3_model_gives_recorded_forecast(case_name):
    expected = pd.read_csv(format_3.FIXTURE_DIRECTORY / f"{case_name}.csv")
    pd.testing.assert_frame_equal(format_3.predict_case(case_name), expected, rtol=1e-4, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("case_name", format_4.CASES)
def test_format_4_model_gives_recorded_forecast(case_name):
    expected = pd.read_csv(format_4.FIXTURE_DIRECTORY / f"{case_name}.csv")
    pd.testing.assert_frame_equal(format_4.predict_case(case_name), expected, rtol=1e-3, atol=1e-2, check_dtype=False)


@pytest.mark.parametrize("case_name", ["band-networks", "label", "select", "gap"])
def test_stored_model_can_be_retuned(case_name):
    history = pd.read_csv(format_1_more.FIXTURE_DIRECTORY / "input-load.csv.gz", parse_dates=["time"]).dropna()
    new_rows = history[-600:].assign(time=lambda rows: rows.time + pd.Timedelta("600h"))
    new_rows["y"] += 12 * (new_rows.temperature - 12)
    result = sc.update(
        sc.load(format_1_more.FIXTURE_DIRECTORY / f"{case_name}.swarmcast"), pd.concat([history, new_rows])
    )
    assert result.decision == "retune"
    assert result.model.metadata.training_range.end == new_rows.time.iloc[-1].isoformat()


@pytest.fixture(scope="module")
def model():
    return sc.fit(FRAME, "load", horizon=2, **RIDGE_OPTIONS).forecaster


@pytest.fixture
def entries(model):
    with zipfile.ZipFile(io.BytesIO(pack_archive(model))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def load_archive(tmp_path):
    """A function that loads a model from bytes or from a dictionary of archive entries."""

    def load(content, recompute_checksum=False):
        path = tmp_path / "model.swarmcast"
        if isinstance(content, bytes):
            path.write_bytes(content)
            return sc.load(path)
        if recompute_checksum:
            content[MODEL_CHECKSUM_ENTRY] = compute_archive_checksum(
                {name: content[name] for name in content.keys() - {MODEL_CHECKSUM_ENTRY}}
            )
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, entry in content.items():
                archive.writestr(name, entry)
        return sc.load(path)

    return load


def encode_npy(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


def test_repacked_archive_gives_identical_forecast(model, entries, load_archive):
    pd.testing.assert_frame_equal(load_archive(entries).predict(FRAME), model.predict(FRAME), check_exact=True)


def test_truncated_file_is_rejected(model, load_archive):
    content = pack_archive(model)
    for length in np.linspace(0, len(content) - 1, 40).astype(int):
        with pytest.raises(sc.InputError, match="damaged"):
            load_archive(content[:length])


def test_flipped_byte_is_rejected_or_has_no_effect(model, load_archive):
    content = pack_archive(model)
    rejected_count = 0
    for index in np.random.default_rng(0).integers(len(content), size=200):
        altered = bytearray(content)
        altered[index] ^= 0xFF
        try:
            assert pack_archive(load_archive(bytes(altered))) == content
        except sc.InputError:
            rejected_count += 1
    assert rejected_count > 150


ALTERATIONS = {
    "edited manifest": lambda entries: {
        MODEL_MANIFEST_ENTRY: entries[MODEL_MANIFEST_ENTRY].replace(b'"horizon": 2', b'"horizon": 3')
    },
    "swapped arrays": lambda entries: {
        "arrays/0.npy": entries["arrays/1.npy"],
        "arrays/1.npy": entries["arrays/0.npy"],
    },
    "reshaped array": lambda entries: {
        "arrays/1.npy": encode_npy(np.load(io.BytesIO(entries["arrays/1.npy"])).ravel())
    },
    "added entry": lambda entries: {"extra.py": b"print()"},
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_modified_entry_fails_checksum(entries, load_archive, alteration):
    with pytest.raises(sc.InputError, match="does not match its checksum"):
        load_archive(entries | ALTERATIONS[alteration](entries))


class PickleSentinel:
    """An object that creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_array_is_not_unpickled(entries, load_archive, tmp_path):
    entries["arrays/0.npy"] = encode_npy(np.array([PickleSentinel(tmp_path / "ran")]))
    with pytest.raises(sc.InputError, match="damaged"):
        load_archive(entries, recompute_checksum=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("original", "replacement"),
    [(b'"part": "Bounds"', b'"part": "Path"'), (b'"model": "ridge", "params"', b'"model": "os", "params"')],
)
def test_unlisted_class_is_rejected(entries, load_archive, original, replacement):
    assert original in entries[MODEL_MANIFEST_ENTRY]
    with pytest.raises(sc.InputError):
        load_archive(
            entries | {MODEL_MANIFEST_ENTRY: entries[MODEL_MANIFEST_ENTRY].replace(original, replacement)},
            recompute_checksum=True,
        )


def test_newer_format_requires_upgrade(load_archive):
    with pytest.raises(sc.InputError, match=r"format 99.*Upgrade"):
        load_archive({MODEL_MANIFEST_ENTRY: json.dumps({"format": 99})})


def test_excessive_compression_ratio_is_rejected(entries, load_archive):
    with pytest.raises(sc.InputError, match="would unpack"):
        load_archive(entries | {"arrays/0.npy": bytes(60_000_000)})


def test_save_preserves_symlink_and_permissions(model, tmp_path):
    (target_path := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target_path)
    mode = target_path.stat().st_mode
    save(model, link)
    assert link.is_symlink()
    assert target_path.stat().st_mode == mode
    assert target_path.read_bytes() == pack_archive(model)


def test_save_rejects_third_party_estimator(tmp_path):
    third_party_model = sc.fit(FRAME, "load", model=LinearRegression(), optimizer="none").forecaster
    with pytest.raises(sc.InputError, match="pickle"):
        save(third_party_model, tmp_path)
    assert not any(tmp_path.iterdir())


def test_fit_rejects_unstorable_estimator_before_training(tmp_path):
    with pytest.raises(sc.InputError, match="LinearRegression cannot be saved"):
        sc.fit(FRAME, "load", model=LinearRegression(), out=tmp_path / "run", progress=pytest.fail)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("tag", STORED_CLASSES)
def test_schema_lists_every_field(tag):
    assert sorted(FIELDS[tag].values()) == sorted(field.name for field in fields(STORED_CLASSES[tag][0]))


@pytest.mark.parametrize("prefix", ["model", "baseline", "bands"])
def test_predict_rejects_mismatched_feature_names(model, prefix):
    preprocessor = model.predictor.preprocessor
    names = list(preprocessor.feature_names)
    names[next(index for index, name in enumerate(names) if name.startswith(prefix))] = f"{prefix}: a former feature"
    altered = replace(
        model, predictor=replace(model.predictor, preprocessor=replace(preprocessor, feature_names=names))
    )
    with pytest.raises(sc.InputError, match="other features"):
        altered.predict(FRAME)
