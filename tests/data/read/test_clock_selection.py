"""Rows that must not be merged, rows logged on change, and data whose step changes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import copy_through_model_file

from swarmcast.data import ReadOptions, read_series
from swarmcast.errors import InputError

HOURLY = ReadOptions(step="1h")
START = pd.Timestamp("2024-01-01")


def make_regular(row_count=400, step="h", start=START, level=100):
    noise = np.random.default_rng(0).normal(0, 0.02 * level, row_count)
    return pd.DataFrame({"time": pd.date_range(start, periods=row_count, freq=step), "y": (level + noise).round(2)})


def make_irregular(seed, level=100):
    seconds = np.random.default_rng(seed).uniform(300, 1500, 400).cumsum().round(3)
    return make_regular(level=level).assign(time=START + pd.to_timedelta(seconds, "s"))


def make_heater(resolution="s"):
    """Return 200 hours in which a load runs for 10 minutes, logged on change."""
    generator = np.random.default_rng(0)
    seconds = 3600 * np.arange(200)[:, None] + 60 * np.arange(11) + generator.uniform(0, 20, (200, 11))
    values = np.where(np.arange(11) < 10, generator.normal(2000, 30, (200, 11)), 0)
    times = (START + pd.to_timedelta(seconds.ravel(), "s")).floor(resolution)
    return pd.DataFrame({"time": times, "y": values.ravel().round(1)})


def to_pandas(series, name="y"):
    return pd.Series(series.columns[name], series.clock.get_time_index(np.arange(len(series))))


class TestEntities:
    @pytest.mark.parametrize("columns", [None, ["y"]])
    @pytest.mark.parametrize("is_sorted", [False, True])
    @pytest.mark.parametrize(("name", "ids"), [("entity_id", "ab"), ("what", ("house", "shop")), ("nr", (17, 42))])
    def test_entities_whose_times_never_coincide_are_rejected(self, name, ids, is_sorted, columns):
        frames = [make_irregular(seed, 400 + 900 * seed).assign(**{name: ids[seed]}) for seed in (0, 1)]
        data = pd.concat(frames).sort_values("time") if is_sorted else pd.concat(frames)
        with pytest.raises(InputError, match=f"id='{name}'"):
            read_series(data, HOURLY, columns)

    @pytest.mark.parametrize(("name", "ids"), [("register", (1, 2)), ("flow", ("import", "export")), ("k", (1, 2))])
    def test_short_second_register_is_rejected_also_for_a_fitted_model(self, name, ids):
        first = make_regular().assign(**{name: ids[0]})
        data = pd.concat([first, first[-5:].assign(y=0.0, **{name: ids[1]})])
        for reference in (None, read_series(first, columns=["y"]).layout):
            with pytest.raises(InputError, match=f"id='{name}'"):
                read_series(data, columns=["y"], reference_layout=reference)

    def test_meters_on_offset_grids_are_rejected_also_in_two_files(self):
        frames = [make_regular().assign(meter=1), make_regular(start="2024-01-01 00:30").assign(meter=2)]
        for source in (frames, pd.concat(frames).sort_values("time")):
            with pytest.raises(InputError, match="id='meter'"):
                read_series(source, HOURLY, ["y"])

    @pytest.mark.parametrize("name", ["quality", "kind"])
    def test_status_is_not_id_and_actual_reading_replaces_estimate(self, name):
        actual = make_regular().assign(**{name: "Actual"})
        series = read_series(pd.concat([actual, actual[10:30].assign(y=1.0, **{name: "Estimated"})]))
        assert_array_equal(series.columns["y"], actual.y)

    def test_random_label_of_irregular_rows_is_not_id(self):
        data = make_irregular(0)
        labelled = data.assign(kind=np.random.default_rng(1).choice(["x1", "x2"], len(data)))
        assert_array_equal(read_series(labelled, HOURLY).columns["y"], read_series(data, HOURLY).columns["y"])

    def test_tariff_registers_and_a_replaced_meter_are_one_series(self):
        data = make_regular()
        data = data.assign(register=np.where(data.time.dt.hour < 7, "night", "day"), meter=data.index // 300)
        assert_array_equal(read_series(data.sort_values(["register", "time"])).columns["y"], data.y)

    def test_conflicting_period_without_an_id_is_rejected(self):
        data = make_regular()
        with pytest.raises(InputError, match="different values for 20 timestamps"):
            read_series(pd.concat([data, data[:20].assign(y=0.0)]))

    def test_daily_sum_counts_both_passes_of_the_repeated_hour(self):
        times = pd.date_range("2024-10-26", "2024-10-28 23:00", freq="h", tz="Europe/Berlin").tz_localize(None)
        series = read_series(pd.DataFrame({"time": times, "y": 1.0}), ReadOptions(step="1d", aggregate="sum"))
        assert_array_equal(series.columns["y"], [24, 25, 24])


class TestRowsLoggedOnChange:
    @pytest.mark.parametrize("resolution", ["s", "min"])
    def test_values_are_weighted_by_duration(self, resolution):
        data = make_heater(resolution)
        expected = data.set_index("time").y.resample("s").ffill().resample("h").mean()
        assert_allclose(to_pandas(read_series(data, HOURLY))[1:-1], expected[1:-1])

    def test_unavailable_ends_a_value_and_an_outage_is_not_held(self):
        data = make_heater().astype({"y": object})
        data.loc[11 * 20 + 10, "y"] = "unavailable"
        series = read_series(data.drop(range(11 * 50, 11 * 80)), HOURLY)
        assert_array_equal(np.flatnonzero(np.isnan(series.get_numeric_column("y")[1:-1])) + 1, [20, *range(51, 80)])

    def test_short_live_file_gives_the_values_of_training(self):
        data = make_heater()
        training = read_series(data, HOURLY)
        reference = copy_through_model_file(training.layout)
        for stop in range(1100, 1113):
            live = to_pandas(read_series(data[1050:stop], reference_layout=reference)).dropna()
            assert len(live) >= 3
            assert_array_equal(live, to_pandas(training)[live.index])

    def test_value_is_held_when_another_column_changes(self):
        data = pd.concat([make_heater(), make_irregular(0).rename(columns={"y": "x"})]).sort_values("time")
        assert_allclose(read_series(data, HOURLY).columns["y"], read_series(make_heater(), HOURLY).columns["y"])


class TestStepChanges:
    @pytest.mark.parametrize("step", [None, "1h", "2h"])
    @pytest.mark.parametrize("aggregate", ["mean", "sum"])
    @pytest.mark.parametrize("label", ["start", "end"])
    @pytest.mark.parametrize("is_coarse_first", [True, False])
    def test_no_row_is_lost(self, step, aggregate, label, is_coarse_first):
        closed_side = "right" if label == "end" else "left"
        fine = make_regular(1920, "15min", START + pd.Timedelta("15min") * int(label == "end")).set_index("time").y
        coarse = fine.resample("h", closed=closed_side, label=closed_side).agg(aggregate)
        frames = [coarse[:240], fine[960:]] if is_coarse_first else [fine[:960], coarse[240:]]
        options = ReadOptions(step=step, aggregate=aggregate if step else "mean", stamps=label)
        series = read_series(pd.concat(frames), options)
        expected = fine.resample(step or "h", closed=closed_side, label=closed_side).agg(aggregate)
        assert_array_equal(to_pandas(series).index, expected.index)
        assert_allclose(series.columns["y"], expected)
        live = read_series(fine[-96:], reference_layout=copy_through_model_file(series.layout))
        assert_allclose(live.columns["y"], expected[-len(live) :])

    def test_steps_that_do_not_divide_each_other_get_a_common_multiple(self):
        data = pd.concat([make_regular(96, "15min"), make_regular(144, "10min", "2024-01-02")])
        assert_allclose(read_series(data).columns["y"], data.set_index("time").y.resample("30min").mean())

    def test_change_in_the_last_rows_does_not_shrink_the_last_sum(self):
        data = pd.concat([make_regular(480), make_regular(4, "15min", "2024-01-21", level=25)])
        series = read_series(data, ReadOptions(step="1h", aggregate="sum"))
        assert series.columns["y"][-1] == pytest.approx(data.y[-4:].sum())
        with pytest.raises(InputError, match="step"):
            read_series(data, reference_layout=read_series(data[:480]).layout)

    def test_temperature_beside_an_amount_is_averaged(self):
        data = pd.concat([make_regular(240), make_regular(960, "15min", "2024-01-11", level=25)]).assign(x=12.0)
        assert_allclose(read_series(data, ReadOptions(step="1h", aggregate="sum")).columns["x"], 12)

    def test_unclear_aggregate_is_rejected(self):
        data = pd.concat([make_regular(240), make_regular(960, "15min", "2024-01-11", level=50)])
        with pytest.raises(InputError, match=r"changing at 2024-01-11.*aggregate='sum'"):
            read_series(data)

    def test_joined_file_keeps_its_coarser_rows(self):
        other = pd.concat([make_regular(400, "15min"), make_regular(100, "h", START + pd.Timedelta("100h"))])
        series = read_series(
            [make_regular(200), other.rename(columns={"y": "x"})], columns=["y", "x"], future_covariates=["x"]
        )
        assert_allclose(series.columns["x"], other.set_index("time").y.resample("h").mean())
