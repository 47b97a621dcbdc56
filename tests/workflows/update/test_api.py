"""Drift detection and champion/challenger promotion for a single series."""

from dataclasses import replace

import numpy as np
import pytest
from operation_data import RIDGE_OPTIONS, WEEK_ROWS, make_ar1_series, make_hourly_frame, make_load_frame

import swarmcast as sc

TRAINING_ROW_COUNT = 8 * WEEK_ROWS
FIT_OPTIONS = {"target": "load", "horizon": 6, "known": "temperature"}
STATIONARY_DATA = make_load_frame(TRAINING_ROW_COUNT + 10 * WEEK_ROWS)
REGIME_CHANGE_DATA = make_load_frame(TRAINING_ROW_COUNT + 10 * WEEK_ROWS, change_row=TRAINING_ROW_COUNT)
REGIME_CHANGE_DATA[:TRAINING_ROW_COUNT] = STATIONARY_DATA[:TRAINING_ROW_COUNT]


@pytest.fixture(scope="module")
def model():
    return sc.fit(STATIONARY_DATA[:TRAINING_ROW_COUNT], **FIT_OPTIONS, **RIDGE_OPTIONS).forecaster


@pytest.fixture
def model_file(model, tmp_path):
    sc.save(model, tmp_path)
    return tmp_path / "model.swarmcast"


def run_weekly_updates(model, frame, week_count):
    for week in range(1, week_count + 1):
        result = sc.update(model, frame[: TRAINING_ROW_COUNT + week * WEEK_ROWS], jobs=1)
        model = result.model
        yield result


def test_update_keeps_model_on_stationary_series(model):
    assert [result.decision for result in run_weekly_updates(model, STATIONARY_DATA, 10)].count("keep") >= 9


def test_update_retunes_after_regime_change_and_mae_recovers(model):
    results = list(run_weekly_updates(model, REGIME_CHANGE_DATA, 5))
    backtest_mae = model.metadata.test_scores["mae"]
    stale_mae = results[0].recent["mae"]
    assert "retune" in [result.decision for result in results[:2]]
    assert stale_mae > 3 * backtest_mae
    assert results[-1].recent["mae"] < 1.5 * backtest_mae


def test_update_retunes_when_mae_doubles_without_drift():
    rng = np.random.default_rng(0)
    frame = make_hourly_frame(
        6 * WEEK_ROWS, y=np.append(make_ar1_series(4 * WEEK_ROWS, rng, 0.9), make_ar1_series(2 * WEEK_ROWS, rng, -0.9))
    )
    result = sc.update(sc.fit(frame[: 4 * WEEK_ROWS], "y", **RIDGE_OPTIONS).forecaster, frame)
    assert result.decision == "retune"
    assert "no drift" in result.reasons[0]
    assert result.model.metadata.backtest_reference["mae"] < result.recent["mae"] / 2


def test_update_keeps_model_under_high_variance(model):
    frame = STATIONARY_DATA[: TRAINING_ROW_COUNT + WEEK_ROWS].copy()
    temperature_change = frame.temperature[TRAINING_ROW_COUNT:] - frame.temperature[TRAINING_ROW_COUNT]
    frame.loc[TRAINING_ROW_COUNT:, "temperature"] += temperature_change
    frame.loc[TRAINING_ROW_COUNT:, "load"] += 12 * temperature_change + 10 * np.random.default_rng(0).normal(
        size=WEEK_ROWS
    )
    result = sc.update(model, frame)
    assert result.recent["mae"] > 1.3 * model.metadata.test_scores["mae"]
    assert "no drift" in result.reasons[0]
    assert result.decision == "keep"


@pytest.mark.parametrize("row_count", [TRAINING_ROW_COUNT - WEEK_ROWS, TRAINING_ROW_COUNT, TRAINING_ROW_COUNT + 30])
def test_update_does_not_score_training_rows(model, row_count):
    result = sc.update(model, REGIME_CHANGE_DATA[:row_count])
    assert result.decision == "keep"
    assert "Too few new rows" in result.reasons[0]


def test_short_history_challenger_does_not_replace_champion(model):
    for stop in range(TRAINING_ROW_COUNT + 3 * WEEK_ROWS, len(STATIONARY_DATA), 2 * WEEK_ROWS):
        result = sc.update(model, STATIONARY_DATA[stop - 2 * WEEK_ROWS : stop], retune_every=1)
        assert result.decision == "keep"
        assert "no clear gain" in result.reasons[-1]


def disable_drift_detection(model):
    """Return `model` with a back-test reference so wide that only its age can trigger training."""
    reference = model.metadata.backtest_reference | {"spread": 10, "mae": 1e6}
    return replace(model, metadata=replace(model.metadata, backtest_reference=reference))


@pytest.mark.parametrize("action", ["refit", "retune"])
def test_overdue_model_is_replaced_when_more_rows_help(action):
    short_history_model = sc.fit(STATIONARY_DATA[:100], **FIT_OPTIONS, **RIDGE_OPTIONS).forecaster
    short_history_model = disable_drift_detection(short_history_model)
    intervals = {"retune_every": "52w"} | {f"{action}_every": "1w"}
    result = sc.update(short_history_model, STATIONARY_DATA[:TRAINING_ROW_COUNT], **intervals)
    assert result.decision == action
    assert result.model.metadata.training_range.row_count == TRAINING_ROW_COUNT


def test_update_keeps_model_if_target_is_frozen(model):
    frame = STATIONARY_DATA[: TRAINING_ROW_COUNT + 3 * WEEK_ROWS].copy()
    frame.loc[TRAINING_ROW_COUNT:, "load"] = 0.0
    result = sc.update(model, frame)
    assert result.decision == "keep"
    assert "frozen at 0" in result.reasons[0]


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("load", lambda values: values % 0.1),
        ("load", lambda values: 1000 + values % 0.1),
        ("load", lambda values: values / 4),
        ("load", lambda values: values * 4),
        ("load", lambda values: values * 1000),
        ("temperature", lambda values: values + 273),
    ],
)
def test_update_keeps_model_under_sensor_noise_or_unit_change(model, column, change):
    frame = STATIONARY_DATA[: TRAINING_ROW_COUNT + 3 * WEEK_ROWS].copy()
    frame.loc[TRAINING_ROW_COUNT + WEEK_ROWS :, column] = change(frame.loc[TRAINING_ROW_COUNT + WEEK_ROWS :, column])
    result = sc.update(model, frame)
    assert result.decision == "keep"
    assert "cannot be assessed" in result.reasons[0]
    assert column in result.reasons[0]


def test_past_sensor_fault_is_excluded_from_training(model):
    frame = REGIME_CHANGE_DATA[: TRAINING_ROW_COUNT + 4 * WEEK_ROWS].copy()
    frame.loc[TRAINING_ROW_COUNT + WEEK_ROWS : TRAINING_ROW_COUNT + WEEK_ROWS + 100, "load"] *= 1000
    result = sc.update(model, frame)
    assert result.decision == "retune"
    assert result.model.stats.ranges["load"].high < 2000


def test_refit_does_not_postpone_retune():
    refitted_model = sc.fit(STATIONARY_DATA[: 5 * WEEK_ROWS], **FIT_OPTIONS, **RIDGE_OPTIONS).forecaster
    tuning_range = sc.fit(
        STATIONARY_DATA[: 3 * WEEK_ROWS], **FIT_OPTIONS, **RIDGE_OPTIONS
    ).forecaster.metadata.tuning_range
    refitted_model = disable_drift_detection(
        replace(refitted_model, metadata=replace(refitted_model.metadata, tuning_range=tuning_range))
    )
    assert "due for a retune" in sc.update(refitted_model, STATIONARY_DATA[: 6 * WEEK_ROWS + 1]).reasons[1]


def test_update_retunes_horizon_zero_model():
    frame = REGIME_CHANGE_DATA.assign(
        load=REGIME_CHANGE_DATA.load - 150 * np.sin(2 * np.pi * np.arange(len(REGIME_CHANGE_DATA)) / 24)
    )
    power_curve_model = sc.fit(
        frame[:TRAINING_ROW_COUNT], "load", horizon=0, known="temperature", **RIDGE_OPTIONS
    ).forecaster
    result = sc.update(power_curve_model, frame[: TRAINING_ROW_COUNT + 2 * WEEK_ROWS])
    assert result.decision == "retune"
    assert (result.model.predict(frame[-WEEK_ROWS:]).forecast - frame.load[-WEEK_ROWS:].to_numpy()).abs().mean() < 10


def test_update_replaces_model_file_and_keeps_backup(model_file):
    original_content = model_file.read_bytes()
    frame = REGIME_CHANGE_DATA[: TRAINING_ROW_COUNT + 2 * WEEK_ROWS]
    assert sc.update(model_file, frame, dry_run=True).decision == "retune"
    assert model_file.read_bytes() == original_content
    result = sc.update(model_file.parent, frame)
    assert result.previous.read_bytes() == original_content
    assert {*model_file.parent.iterdir()} == {model_file, result.previous}
    assert sc.load(model_file).metadata.training_range.end == frame.time.iloc[-1].isoformat()
    assert sc.update(model_file, frame).decision == "keep"


def test_first_of_concurrent_updates_replaces_model_file(model_file):
    frame = REGIME_CHANGE_DATA[: TRAINING_ROW_COUNT + 2 * WEEK_ROWS]
    concurrent_updates = []

    def run_concurrent_update(*_):
        if not concurrent_updates:
            concurrent_updates.append((sc.update(model_file, frame), model_file.read_bytes()))

    slow_result = sc.update(model_file, frame[:-24], progress=run_concurrent_update)
    assert (concurrent_updates[0][0].decision, slow_result.decision) == ("retune", "keep")
    assert model_file.read_bytes() == concurrent_updates[0][1]
    assert len([*model_file.parent.iterdir()]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "soon"}, "`period`"),
        ({"period": 0}, "one step"),
        ({"train_window": "soon"}, "`train_window`"),
        ({"horizon": 3}, "no option"),
    ],
)
def test_invalid_option_is_named_in_error(model, options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.update(model, STATIONARY_DATA, **options)


def test_drift_is_detected_although_self_check_corrects_it(model):
    frame = STATIONARY_DATA[: TRAINING_ROW_COUNT + 4 * WEEK_ROWS].copy()
    frame.loc[TRAINING_ROW_COUNT:, "load"] += 8 * (frame.temperature[TRAINING_ROW_COUNT:] - 15)
    result = sc.update(model, frame)
    assert result.decision == "retune"
    assert result.recent == sc.update(replace(model, short_history_weight=None), frame).recent


def test_change_in_another_season_is_not_blamed_on_temperature(model):
    frame = make_load_frame(TRAINING_ROW_COUNT + 6 * WEEK_ROWS)
    frame[:TRAINING_ROW_COUNT] = STATIONARY_DATA[:TRAINING_ROW_COUNT]
    cooling = 15 * np.clip((frame.index - TRAINING_ROW_COUNT) / (4 * WEEK_ROWS), 0, 1)
    frame["temperature"] -= cooling
    frame["load"] -= 12 * cooling
    frame.loc[TRAINING_ROW_COUNT + 4 * WEEK_ROWS :, "load"] *= 1.4
    assert sc.update(model, frame).decision == "retune"


@pytest.mark.parametrize("action", ["refit", "retune"])
@pytest.mark.parametrize("is_enabled", [True, False])
def test_successor_has_self_check_unless_it_was_disabled(action, is_enabled):
    champion = sc.fit(STATIONARY_DATA[:100], **FIT_OPTIONS, **RIDGE_OPTIONS, self_check=False).forecaster
    if is_enabled:  # A model stored before format 4 has neither the setting nor the weight.
        settings = {name: value for name, value in champion.metadata.settings.items() if name != "self_check"}
        champion = replace(champion, metadata=replace(champion.metadata, settings=settings))
    intervals = {"retune_every": "52w"} | {f"{action}_every": "1w"}
    result = sc.update(disable_drift_detection(champion), STATIONARY_DATA[:TRAINING_ROW_COUNT], **intervals)
    assert result.decision == action
    assert (result.model.short_history_weight is not None) == is_enabled
