"""Bottom-up aggregation: the forecast of the sum of a fleet's series."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.forecasting.total_hindcast import SeriesHindcast, recalibrate_scales

TOTAL_ID = "total"
INCOMPLETE_TOTAL_TEXT = "the total lacks"  # Forecast logs store this text, and `score` searches them for it.
MAX_LISTED_IDS = 5  # In one warning. More is harder to read.


@dataclass(frozen=True)
class Total:
    """The sum of a fleet's series, with calibrated prediction intervals."""

    series_ids: list[str]
    """Every series of the fit, including those that failed."""
    offset_scales: np.ndarray
    """For each quantile, the total's offset divided by the sum of the series' offsets. Below 1 if errors cancel."""
    test_scores: Mapping[str, Any] = field(default_factory=dict)

    def calibrate_sums(
        self, sums: np.ndarray, hindcasts: Sequence[SeriesHindcast], window_ticks: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `sums`, shape (n_origins, n_leads, 1 + n_quantiles), with calibrated quantiles.

        See `recalibrate_scales` for `hindcasts` and `window_ticks`.
        """
        scales = recalibrate_scales(self.offset_scales, hindcasts, window_ticks)
        point = sums[..., :1]
        offsets = np.sort((sums[..., 1:] - point) * scales[:, None])
        return np.concatenate([point, point + offsets], axis=-1)

    def sum_forecasts(
        self,
        forecasts: pd.DataFrame,
        columns: list[str],
        failed_ids: Iterable[str],
        hindcasts: Sequence[SeriesHindcast],
    ) -> pd.DataFrame:
        """Sum the `columns` of `forecasts` over its `id` column, at the times that most series cover.

        The total is NaN, with a warning, wherever a series has no forecast. That includes the `failed_ids`.
        """
        expected_ids = list(dict.fromkeys([*self.series_ids, *forecasts["id"], *failed_ids]))
        series_counts = forecasts.groupby("time")["id"].size()
        common_times = series_counts.index[2 * series_counts > series_counts.max()]
        forecasts = forecasts[forecasts["time"].isin(common_times)]
        sums = forecasts.groupby("time")[columns].sum(min_count=len(expected_ids))
        valid_rows = forecasts.dropna(subset="forecast")
        valid_ids = valid_rows.groupby("time")["id"].agg(set)
        flagged_ids = pd.Series()
        if "warning" in valid_rows:
            flagged_ids = valid_rows[valid_rows["warning"] != ""].groupby("time")["id"].agg(list)
        warnings = [
            _format_warning(expected_ids, valid_ids.get(time, set()), flagged_ids.get(time, [])) for time in sums.index
        ]
        (values,) = self.calibrate_sums(sums.to_numpy()[None], hindcasts)
        frame = pd.DataFrame(values, columns=columns).assign(id=TOTAL_ID, time=sums.index)
        return frame.assign(warning=warnings) if any(warnings) else frame


def _format_warning(expected_ids: list[str], valid_ids: set[str], flagged_ids: list[str]) -> str:
    sentences = []
    if missing_ids := [series_id for series_id in expected_ids if series_id not in valid_ids]:
        sentences.append(f"Blank: {INCOMPLETE_TOTAL_TEXT} {format_id_list(missing_ids)}")
    if flagged_ids:
        sentences.append(f"The total includes flagged forecasts of {format_id_list(flagged_ids)}")
    return ". ".join(sentences)


def format_id_list(ids: list[str]) -> str:
    """Join the first `MAX_LISTED_IDS` of `ids` with commas, followed by the count of the others."""
    text = ", ".join(ids[:MAX_LISTED_IDS])
    omitted_count = len(ids) - MAX_LISTED_IDS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
