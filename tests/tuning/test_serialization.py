"""The literal strings of journal format 1."""

import json
from dataclasses import fields

import pytest

from swarmcast import Choice, Float, Int
from swarmcast.objective import Objective, Outcome
from swarmcast.space import Vector
from swarmcast.tuning import SearchOptions, minimize_objective
from swarmcast.tuning.serialization import deserialize_outcome, serialize_options, serialize_outcome, serialize_space


def test_space_matches_format_1():
    space = {"C": Float(0.01, 100, log=True), "k": Int(1, 9), "kind": Choice([None, "a"]), "w": Vector(-1, 1, 3)}
    assert serialize_space(space) == (
        "{'C': Float(low=0.01, high=100, log=True), 'k': Int(low=1, high=9, log=False), "
        "'kind': Choice(options=[None, 'a']), 'w': Vector(low=-1, high=1, size=3)}"
    )


@pytest.mark.parametrize("mapping_class", [dict, frozendict])
def test_options_match_format_1(mapping_class):
    options = SearchOptions("boa", 12, population=4, constants=mapping_class({"c": 0.05}), jobs=2, time_limit=9)
    assert json.dumps(serialize_options(options), separators=(",", ":")) == (
        """{"optimizer":"'boa'","trials":"12","patience":"None","restarts":"1","population":"4","""
        """"constants":"{'c': 0.05}","seed":"0","local_grid":"False","subsample":"None","warm_start":"None","""
        """"pareto":"False","trials_per_stage":"True"}"""
    )


def test_header_covers_every_option_that_determines_trials():
    omitted_names = {field.name for field in fields(SearchOptions)} - serialize_options(SearchOptions()).keys()
    assert omitted_names == {"jobs", "time_limit", "trial_timeout", "journal", "progress"}


@pytest.mark.parametrize(
    ("outcome", "stored_json"),
    [
        (
            Outcome(1.5, "pruned", second=2.0, curve=(3.0,), learnt={"n": 7}, fold_losses=(4.0,)),
            '{"value":1.5,"state":"pruned","second":2.0,"curve":[3.0],"learnt":{"n":7},"error":"","fold_losses":[4.0]}',
        ),
        (
            Outcome(float("inf"), "failed", error="E"),
            '{"value":null,"state":"failed","second":null,"curve":[],"learnt":{},"error":"E","fold_losses":[]}',
        ),
    ],
)
def test_outcome_matches_format_1(outcome, stored_json):
    assert json.dumps(serialize_outcome(outcome), separators=(",", ":")) == stored_json
    assert deserialize_outcome(json.loads(stored_json)) == outcome


def test_journal_resumes_after_objective_class_is_renamed(tmp_path):
    class OriginalObjective(Objective):
        def score(self, candidates, history):
            return [Outcome(params["x"]) for params in candidates]

    space = {"x": Float(0, 1)}
    options = SearchOptions(trials=5, journal=tmp_path / "journal")
    expected = minimize_objective(OriginalObjective(), space, options, "OriginalObjective")
    # The base class cannot score, so every trial must come from the journal.
    assert minimize_objective(Objective(), space, options).history == expected.history
