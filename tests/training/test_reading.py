"""The random split of a table of samples."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import fit_ridge

import swarmcast as sc

FEATURES = np.random.default_rng(0).random((300, 3))
UNSORTED_TABLE = pd.DataFrame(FEATURES, columns=list("abc")).assign(y=FEATURES @ [3, 2, 1], note="text")
TABLE = UNSORTED_TABLE.sort_values("y", ignore_index=True)


def test_random_split_samples_sorted_table_and_keeps_row_numbers():
    run = fit_ridge(TABLE, horizon=0, known="all", split="random")
    assert run.settings.known == ("a", "b", "c")
    assert run.metrics["test"]["r2"] > 0.99
    assert run.backtest.time.min() < 30
    assert run.backtest.time.max() > 270
    np.testing.assert_allclose(run.backtest.actual, TABLE.y[run.backtest.time])
    np.testing.assert_allclose(run.predict(TABLE).forecast, TABLE.y, atol=0.1)


def test_random_split_is_rejected_for_positive_horizon():
    with pytest.raises(sc.InputError, match="`horizon=0`"):
        fit_ridge(TABLE, horizon=1, split="random")
