"""Removal of the journals that `retune_every` writes to subdirectories."""

import pytest
from synthetic_data import fit_ridge, make_seasonal_series, make_series_frame

import swarmcast as sc


def fit_with_retuning(output_directory, **options):
    return fit_ridge(
        make_series_frame(make_seasonal_series(400)), horizon=2, retune_every=48, out=output_directory, **options
    )


def test_finished_run_removes_current_and_stale_retune_journals(tmp_path):
    fit_with_retuning(tmp_path)
    assert not (tmp_path / "journal").exists()
    (tmp_path / "journal/retune-368").mkdir(parents=True)
    (tmp_path / "journal/retune-368/search-0.jsonl").write_text("{}\n")
    fit_with_retuning(tmp_path, overwrite=True)
    assert not (tmp_path / "journal").exists()


@pytest.mark.parametrize("name", ["retune-368/notes.txt", "config.toml"])
def test_user_file_in_journal_directory_is_preserved(tmp_path, name):
    (tmp_path / "journal/retune-368").mkdir(parents=True)
    (tmp_path / "journal" / name).write_text("user content")
    with pytest.raises(sc.InputError, match="not a run's journal"):
        fit_with_retuning(tmp_path, overwrite=True)
    assert (tmp_path / "journal" / name).read_text() == "user content"
