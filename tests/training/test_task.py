"""The folds, the lag window and the input checks of a forecasting task."""

import pandas as pd
import pytest
from synthetic_data import fit_ridge, make_noise, make_random_walk, make_seasonal_series, make_series_frame, make_task

import swarmcast as sc


@pytest.mark.parametrize(
    ("values", "options"), [(make_noise(300), {}), (make_random_walk(300), {"recipe": "boa-lssvr"})]
)
def test_table_without_timestamps_requires_explicit_horizon(values, options):
    table = pd.DataFrame({"a": make_noise(300, 1), "y": values})
    with pytest.raises(sc.InputError, match="`horizon=0` and `known`"):
        sc.fit(table, "y", **options)
    assert len(fit_ridge(table, horizon=1).forecast) == 1


@pytest.mark.parametrize(("folds_below", "expected_fold_count"), [(0, 1), (400, 1), (401, 3)])
def test_folds_below_replaces_holdout_for_fewer_training_rows(folds_below, expected_fold_count):
    task = make_task(
        make_series_frame(make_seasonal_series(500)),
        horizon=1,
        test_size=0.2,
        validation="holdout",
        folds_below=folds_below,
    )
    assert len(task.folds) == expected_fold_count


@pytest.mark.parametrize(
    ("values", "expected_window"), [(make_seasonal_series(500), 24), (make_noise(500), 5)], ids=["seasonal", "noise"]
)
def test_cyclic_lags_replaces_lags_only_for_seasonal_series(values, expected_window):
    task = make_task(make_series_frame(values), horizon=1, lags=5, cyclic_lags=24)
    assert task.spec.features.window == expected_window
