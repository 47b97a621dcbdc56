"""Resuming from a journal after an upgrade has changed the optimizer's update rule."""

import numpy as np
import pytest

import swarmcast as sc
from swarmcast.optimizers import find_optimizer

SPACE = {"x": sc.Float(0.01, 100, log=True), "k": sc.Int(1, 9), "shape": sc.Choice([(1, 2), None, "flat"])}


def patch_bes_alpha(monkeypatch, alpha):
    monkeypatch.setitem(find_optimizer("bes").generate_batches.__kwdefaults__, "alpha", alpha)


def truncate_journal(journal, trial_count):
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[: 1 + trial_count]))


def run_search(journal):
    """Return the result, and the candidates that were evaluated instead of replayed."""
    calls = []

    def compute_loss(params):
        calls.append(params)
        return np.nan if params["k"] == 9 else np.log(params["x"]) ** 2 + params["k"] + (params["shape"] is None)

    return sc.minimize(compute_loss, SPACE, optimizer="bes", n_trials=40, population=5, journal=journal), calls


@pytest.mark.parametrize("completed_count", [3, 7, 10, 23])
def test_completed_trials_survive_repeated_upgrades_and_interruptions(tmp_path, monkeypatch, completed_count):
    journal = tmp_path / "journal"
    original_calls = run_search(journal)[1][:completed_count]
    truncate_journal(journal, completed_count)
    patch_bes_alpha(monkeypatch, 1.0)
    result, calls = run_search(journal)
    assert len(result.history) == 40
    assert not any(params in original_calls for params in calls)
    assert [trial.params for trial in result.history if trial.outcome.state != "repeated"] == original_calls + calls

    truncate_journal(journal, completed_count + 6)
    resumed_result, resumed_calls = run_search(journal)
    assert resumed_calls == calls[6:]
    assert resumed_result.trials.drop(columns="seconds").equals(result.trials.drop(columns="seconds"))

    truncate_journal(journal, completed_count + 12)
    patch_bes_alpha(monkeypatch, 0.5)
    final_result, final_calls = run_search(journal)
    final_candidates = [trial.params for trial in final_result.history]
    assert len(final_candidates) == 40
    for params in original_calls + calls[:12]:
        assert params in final_candidates
        assert params not in final_calls


def test_upgrade_discards_trials_of_later_stages(tmp_path, monkeypatch):
    X = np.random.default_rng(0).random((80, 3))
    y = np.sin(6 * X[:, 0]) + X[:, 1]

    def run_staged_search():
        options = {"optimizer": "bes", "n_trials": 48, "population": 4, "cv": 0.3, "journal": tmp_path / "journal"}
        return sc.SwarmSearchCV(sc.DELM((4, 2)), **options).fit(X, y).result_.trials

    old_trials = run_staged_search()
    patch_bes_alpha(monkeypatch, 1.0)
    new_trials = run_staged_search()
    assert len(new_trials) == 48
    assert (new_trials.seconds[:4] == old_trials.seconds[:4]).any()  # Rescoring adds to a trial's time.
    second_stage = new_trials[(new_trials.stage == 1) & (new_trials.state != "repeated")]
    key_columns = ["value", "seconds"]
    assert not second_stage.set_index(key_columns).index.isin(old_trials.set_index(key_columns).index).any()
    assert run_staged_search().value.equals(new_trials.value)


def test_journal_of_edited_custom_optimizer_is_rejected(tmp_path):
    def sample_uniformly(setup):
        while True:
            yield setup.uniform(batch_size)

    options = {"optimizer": sample_uniformly, "n_trials": 12, "journal": tmp_path / "journal"}
    batch_size = 4
    sc.minimize(len, SPACE, **options)
    batch_size = 3
    with pytest.raises(sc.InputError, match="its candidates are not those"):
        sc.minimize(len, SPACE, **options)
