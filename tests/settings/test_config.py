import tomllib
from datetime import date, time, timedelta

import pandas as pd
import pytest

from swarmcast import Float, InputError
from swarmcast.settings.config import infer_target, load_settings, read_config, render_config, validate_settings


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("horizon", "24", 24),
        ("horizon", timedelta(hours=2), "7200s"),
        ("known", "price", ("price",)),
        ("missing", [-999, "n/a"], ("-999", "n/a")),
        ("quantiles", "0.9,0.1 0.9", (0.1, 0.9)),
        ("day_ahead", time(9), "09:00:00"),
        ("test_start", date(2024, 3, 1), "2024-03-01"),
        ("model", " ARIMA_LSSVR", "arima-lssvr"),
        ("capacity", "2000", 2000.0),
        ("capacity", "rated", "rated"),
        ("jobs", -1, None),
        ("param", ["C = 10"], {"C": "10"}),
    ],
)
def test_values_are_normalized(name, value, expected):
    assert getattr(validate_settings({"target": "y", name: value}), name) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 2}, "`test_size` cannot be 2"),
        ({"horizn": 2}, "Did you mean 'horizon'"),
        ({"quantiles": [0.5, 5]}, r"`quantiles` must lie between 0 and 1.*not \[0\.5, 5\.0\]"),
        ({"optimizer_param": "p="}, "`optimizer_param` takes NAME=VALUE, such as C=10, not 'p='"),
        ({"total": True}, "`pool` and `total` apply only to a fleet"),
        ({"target": None}, "with `target`"),
    ],
)
def test_errors_name_python_keyword(options, message):
    with pytest.raises(InputError, match=message):
        validate_settings({"target": "y"} | options)


def test_arguments_override_config_which_overrides_recipe(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('data = "a.csv"\ntarget = "y"\nrecipe = "hgwo-svr"\nlags = 3\ntrials = 9')
    sources, settings = load_settings(None, None, config, {"trials": 5, "lags": None})
    assert sources == [tmp_path / "a.csv"]
    assert (settings.model, settings.lags, settings.trials) == ("svr", 3, 5)


def test_settings_round_trip_through_toml(tmp_path):
    settings = validate_settings({"target": "y", "horizon": "4h", "known": ["a", "b"], "param": {"C": "1:10:log"}})
    (tmp_path / "config.toml").write_text(render_config(settings, []))
    assert validate_settings(read_config(tmp_path / "config.toml")) == settings


def test_range_is_serialized_as_text():
    settings = validate_settings({"target": "y", "param": {"C": Float(0.5, 2.5, log=True)}})
    assert tomllib.loads(render_config(settings, []))["param"] == {"C": "0.5:2.5:log"}


def test_target_is_inferred_only_from_series_with_one_name():
    series = pd.Series([1.0], name="load")
    assert infer_target(series) == infer_target([series, series]) == "load"
    assert infer_target(series.rename(0)) == "0"
    for data in (series.rename(None), series.to_frame(), [series, series.rename("other")], [series, "a.csv"], [], None):
        assert infer_target(data) is None
