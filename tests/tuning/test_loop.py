"""The contract between the search loop and an `Objective`."""

import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from swarmcast import Float, Int
from swarmcast.objective import Objective, Outcome
from swarmcast.tuning import SearchOptions, minimize_objective

SPACE = {"x": Float(0, 1), "k": Int(1, 4)}


def compute_true_loss(params):
    return (params["x"] - 0.3) ** 2 + abs(params["k"] - 2)


class ApproximateObjective(Objective):
    """Implements every hook. Its estimates are too low, and depend on the group and on earlier batches."""

    def __init__(self, delay_seconds=0.0):
        self.delay_seconds = delay_seconds
        self.scored_groups = []
        self.thread_ids = set()

    def snap(self, params, space):
        return params | {"x": round(params["x"], 2)}

    def group(self, params):
        return params["k"]

    def score(self, candidates, history):
        self.scored_groups.append(candidates)
        self.thread_ids.add(threading.get_ident())
        time.sleep(self.delay_seconds * candidates[0]["k"])
        offset = 1e-4 * len(candidates) + 1e-6 * sum(len(trial.outcome.curve) for trial in history)
        return [Outcome(compute_true_loss(params) - 1 + offset, "pruned", curve=(1.0, 2.0)) for params in candidates]

    def contenders(self, batch, history):
        return [int(np.argmin([trial.outcome.value for trial in batch]))]

    def finalists(self, history):
        indices = sorted(range(len(history)), key=lambda index: history[index].outcome.value)
        pruned = [index for index in indices if history[index].outcome.state == "pruned"]
        complete = [index for index in indices if history[index].outcome.state == "complete"]
        return pruned[:2] + complete[:1]

    def rescore(self, trial):
        return Outcome(compute_true_loss(trial.params), learnt={"rounds": 7})


def list_trials(result):
    return [(trial.params, trial.outcome) for trial in result.history]


def test_candidates_are_grouped_snapped_and_rescored():
    objective = ApproximateObjective()
    result = minimize_objective(objective, SPACE, SearchOptions("random", 60, population=20))
    assert all(len({params["k"] for params in group}) == 1 for group in objective.scored_groups)
    assert len(objective.scored_groups) <= 12
    assert all(trial.params["x"] == round(trial.params["x"], 2) for trial in result.history)
    assert result.counts["complete"] == 3 + 2  # One contender in each batch, and two pruned finalists.
    assert result.value == compute_true_loss(result.params) > result.trials.value.min()
    assert np.isfinite(result.convergence).all()
    assert (np.diff(result.convergence) <= 0).all()


def test_rescored_finalist_overrides_lower_estimates():
    class OptimisticObjective(Objective):
        def score(self, candidates, history):
            return [Outcome(params["k"]) for params in candidates]

        def finalists(self, history):
            return [next(index for index, trial in enumerate(history) if trial.params["k"] == 1)]

        def rescore(self, trial):
            return Outcome(2.5)

    result = minimize_objective(OptimisticObjective(), {"k": Int(1, 3)}, SearchOptions("random", 30))
    assert result.trials.groupby("k").state.first().tolist() == ["complete", "pruned", "complete"]
    assert set(result.trials.query("k == 1").value) == {result.value, result.convergence[-1]} == {2.5}


def test_trials_are_independent_of_thread_count():
    serial_objective = ApproximateObjective()
    parallel_objective = ApproximateObjective(delay_seconds=0.002)
    expected = minimize_objective(serial_objective, SPACE, SearchOptions(trials=60))
    actual = minimize_objective(parallel_objective, SPACE, SearchOptions(trials=60, jobs=3))
    assert list_trials(actual) == list_trials(expected)
    assert serial_objective.thread_ids == {threading.get_ident()}
    assert len(parallel_objective.thread_ids) > 1


def test_journal_truncated_at_any_line_resumes_to_same_trials(tmp_path):
    path = tmp_path / "journal"
    options = SearchOptions("poa", 40, population=8, restarts=2, local_grid=True, journal=path)
    expected = list_trials(minimize_objective(ApproximateObjective(), SPACE, options))
    content = path.read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(content) if byte == ord("\n")]
    for length in [*line_ends, *(line_end - 9 for line_end in line_ends)]:
        path.write_bytes(content[:length])
        assert list_trials(minimize_objective(ApproximateObjective(), SPACE, options)) == expected
        replay_objective = ApproximateObjective()
        assert list_trials(minimize_objective(replay_objective, SPACE, options)) == expected
        assert not replay_objective.scored_groups


def test_exception_fails_one_candidate_of_group():
    class DividingObjective(Objective):
        def group(self, params):
            return 0

        def score(self, candidates, history):
            return [Outcome(1 / (params["k"] - 2)) for params in candidates]

    trials = minimize_objective(DividingObjective(), {"k": Int(1, 4)}, SearchOptions("grid", 4)).trials.sort_values("k")
    assert trials.state.tolist() == ["complete", "failed", "complete", "complete"]


def test_blas_thread_count_is_limited_and_restored():
    def count_blas_threads():
        return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

    class ThreadCountObjective(Objective):
        def score(self, candidates, history):
            return [Outcome(count_blas_threads())]

    with threadpool_limits(2):
        initial_count = count_blas_threads()
        assert minimize_objective(ThreadCountObjective(), SPACE, SearchOptions(trials=1)).value == 1
        assert count_blas_threads() == initial_count


def test_progress_increases_to_total():
    reports = []
    result = minimize_objective(ApproximateObjective(), SPACE, SearchOptions(trials=50, progress=reports.append))
    trial_counts = [report.trial_count for report in reports]
    assert trial_counts == sorted(trial_counts)
    assert reports[-1] == (50, 50, pytest.approx(result.convergence[-1]))
