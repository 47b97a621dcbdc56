"""Changes of unit, and real patterns that resemble one."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import swarmcast as sc
from swarmcast.data import read_and_describe
from swarmcast.data.clean.units import find_unit_change

HOURS = np.arange(2400)
TIMES = pd.date_range("2024-01-01", periods=len(HOURS), freq="h")


def make_values(kind, seed=0):
    weather = lfilter([0.28], [1, -0.96], np.random.default_rng(seed).normal(size=len(HOURS)))
    sun = np.sin((HOURS - 6) * np.pi / 12)
    return {
        "wind": 2000 * np.clip((3.5 + 3 * weather) / 9, 0, 1) ** 2,
        "solar": 500 * np.maximum(sun, 0) * np.clip(0.6 + 0.25 * weather, 0.05, 1),
        "load": 900 + 200 * sun + 50 * weather,
    }[kind].round(1)


@pytest.mark.parametrize("kind", ["wind", "solar", "load"])
@pytest.mark.parametrize("scale", [1e3, 1e-3, 1e6])
def test_unit_change_is_found_with_its_row_and_factor(kind, scale):
    for seed, row in enumerate((300, 1210, 2100)):
        values = make_values(kind, seed) * np.where(row <= HOURS, scale, 1)
        change = find_unit_change(values, 24)
        assert change.factor == round(max(scale, 1 / scale))
        assert np.count_nonzero(values[min(row, change.row) : max(row, change.row)]) <= 6
        assert (change.level_after > change.level_before) == (scale > 1)


@pytest.mark.parametrize("kind", ["wind", "solar", "load"])
def test_calms_outages_spikes_and_extensions_are_no_unit_change(kind):
    for seed in range(10):
        values = make_values(kind, seed)
        is_outage = (HOURS > 900) & (HOURS < 1500)
        noise = np.abs(np.random.default_rng(seed).normal(size=len(HOURS)))
        for replacement in (values, 0, 1, noise, 1 + noise / 20, 30 * values):
            assert find_unit_change(np.where(is_outage, replacement, values), 24) is None
        assert find_unit_change(np.where(HOURS % 97 == 0, 1000 * values, values), 24) is None


@pytest.mark.parametrize("rows_per_day", [1, 24])
@pytest.mark.parametrize("rectify", [np.positive, np.abs])
def test_standby_noise_before_commissioning_is_no_unit_change(rows_per_day, rectify):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        power = 2000 * np.clip(rng.uniform(-1, 12, len(HOURS)) / 9, 0, 1) ** 2
        noise = rectify(rng.normal(size=len(HOURS)))
        for is_running in (HOURS > 950, HOURS < 950):
            assert find_unit_change(np.where(is_running, power, 0) + noise, rows_per_day) is None


def test_unit_change_is_found_in_signed_values():
    net_load = make_values("load") - 850
    assert find_unit_change(net_load * np.where(HOURS > 1200, 1000, 1), 24).factor == 1000


@pytest.mark.parametrize("in_weather", [False, True])
def test_fit_rejects_unit_change_and_inspect_notes_it(in_weather):
    clean = pd.DataFrame({"time": TIMES, "y": make_values("load")})
    changed = clean.assign(y=clean.y * np.where(HOURS < 1560, 1000, 1))
    data, weather = (clean, changed.rename(columns={"y": "ghi"})) if in_weather else (changed, None)
    with pytest.raises(sc.InputError, match=rf"'{'ghi' if in_weather else 'y'}'.*2024-03-06T00:00.*1,000"):
        sc.fit(data, "y", weather=weather, horizon=1, model="ridge", trials=2, jobs=1)
    assert "2024-03-06T00:00" in " ".join(read_and_describe(changed)[1]["notes"])
