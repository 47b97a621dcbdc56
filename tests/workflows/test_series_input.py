"""A named pandas Series needs no `target`."""

import pandas as pd
import pytest
from synthetic_data import make_seasonal_series, make_series_frame

import swarmcast as sc

FRAME = make_series_frame(make_seasonal_series(300)).rename(columns={"y": "Net load"})
SERIES = FRAME.set_index("time")["Net load"]
FAST_OPTIONS = {"model": "ridge", "trials": 2, "jobs": 1}


def test_fit_on_series_matches_fit_on_frame():
    run = sc.fit(SERIES, **FAST_OPTIONS)
    expected = sc.fit(FRAME, "Net load", **FAST_OPTIONS).forecast
    pd.testing.assert_frame_equal(run.forecast, expected)
    pd.testing.assert_frame_equal(run.predict(SERIES), expected)


def test_compare_on_series_matches_compare_on_frame():
    expected = sc.compare(FRAME, "Net load", seeds=1, **FAST_OPTIONS).runs.mae
    pd.testing.assert_series_equal(sc.compare(SERIES, seeds=1, **FAST_OPTIONS).runs.mae, expected)


def test_inspect_uses_series_name():
    inspection = sc.inspect(SERIES)
    assert (inspection["target"], inspection["target_guessed"]) == ("Net load", False)


def test_unnamed_series_requires_target():
    with pytest.raises(sc.InputError, match="`target`"):
        sc.fit(SERIES.rename(None))
