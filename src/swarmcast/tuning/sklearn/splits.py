"""The conversion of the `cv` argument to row indices."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from swarmcast.errors import InputError
from swarmcast.objective import Fold
from swarmcast.space import Params
from swarmcast.tuning.folds import count_rows

DEFAULT_FOLD_COUNT = 5


def make_folds(cv: Any, X: Any, y: Any, split_params: Params) -> list[Fold]:
    """Return the folds that `cv` defines, as documented in `SwarmSearchCV`. A splitter receives `split_params`."""
    rows = np.arange(count_rows(X))
    if cv is None:
        cv = DEFAULT_FOLD_COUNT
    if isinstance(cv, Real):
        return _make_time_ordered_folds(cv, rows)
    try:
        splits = cv.split(X, y, **split_params) if hasattr(cv, "get_n_splits") else cv
        folds = [(rows[np.asarray(train)], rows[np.asarray(validation)]) for train, validation in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "`cv` must be a number of folds, a holdout fraction, a splitter or a list of (train, validation) row "
            f"indices that is valid for the {len(rows)} rows: {error}"
        ) from error
    if not folds or not all(indices.ndim == 1 and len(indices) for fold in folds for indices in fold):
        raise InputError("`cv` gave no folds, or an empty fold. A generator can be used only once: pass a list.")
    return folds


def _make_time_ordered_folds(cv: Any, rows: np.ndarray) -> list[Fold]:
    """Return the expanding folds of `TimeSeriesSplit(cv)`, or one holdout of the last fraction `cv` of `rows`."""
    row_count = len(rows)
    if isinstance(cv, Integral) and int(cv) >= 1:
        fold_count = int(cv)
        validation_size = row_count // (fold_count + 1)
    elif 0 < cv < 1:
        fold_count = 1
        validation_size = min(round(cv * row_count), row_count - 1)
    else:
        raise InputError(f"`cv` must be a positive integer, or a holdout fraction between 0 and 1, not {cv}.")
    if validation_size < 1:
        raise InputError(f"Too few rows (n_samples={row_count}) for `cv={cv}`. Pass more rows, or use fewer folds.")
    validation_starts = range(row_count - fold_count * validation_size, row_count, validation_size)
    return [(rows[:start], rows[start : start + validation_size]) for start in validation_starts]
