"""Inference of whether the timestamps of each file label the start or the end of their interval."""

import re
from dataclasses import dataclass

import numpy as np

from swarmcast.data.clock import DAY_US, Clock
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.grid import infer_clock
from swarmcast.data.read.timestamps.timeline import Timeline
from swarmcast.errors import InputError

_LABEL_PATTERNS = frozendict(
    {
        "start": re.compile(
            r"(?<![a-z])(start(ing)?|begin(ning|n)?|from|von|anfang|d[eé]but|inicio)(?![a-z])|[开起]始"
        ),
        "end": re.compile(r"(?<![a-z])(end(ing|e)?|to|until|bis|fin)(?![a-z])|结束|截止"),
    }
)


@dataclass(frozen=True)
class IntervalLabels:
    """Interval label of the series and of each of its files."""

    series_label: str | None  # "start", "end", or None if unstated
    file_labels: list[str | None]
    has_end_labels: bool  # resampled rows are labeled by their ends
    infers_intervals: bool  # see `Layout.infers_intervals`

    def starts_interval(self, clock: Clock) -> bool:
        """Return whether the timestamps start their interval, as a date does unless it is the last of a month."""
        is_date_step = (
            self.infers_intervals and clock.has_timestamps and clock.step >= DAY_US and not clock.is_month_end
        )
        return self.series_label == "start" or (self.series_label is None and is_date_step)

    def has_different_label(self, file_index: int) -> bool:
        """Return whether a file states a label other than the series', which defaults to "start"."""
        return self.file_labels[file_index] not in (None, self.series_label or "start")


def parse_header_label(columns: tuple[str, ...]) -> str | None:
    """Return "start" or "end" for a header such as period_end, IntervalStart or STARTTIME, and otherwise None."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(columns)).lower()
    words = re.sub("period|interval|hour|time|date|zeit", " ", words)
    return next((interval_label for interval_label, pattern in _LABEL_PATTERNS.items() if pattern.search(words)), None)


def find_interval_labels(
    timeline: Timeline, target_files: list[int], options: ReadOptions, reference_layout: Layout | None
) -> IntervalLabels:
    """Determine the interval labels. The `stamps` option overrides the headers of the `target_files` only."""
    reference_label = parse_header_label(reference_layout.time_columns) if reference_layout else None
    file_labels = []
    for file_index, (table, timestamps) in enumerate(zip(timeline.tables, timeline.timestamps, strict=True)):
        header_label = parse_header_label(timestamps.columns)
        stated_label = header_label or ("end" if table.metadata.get("end_stamps") else table.metadata.get("stamps"))
        stated_label = stated_label or ("start" if timestamps.has_start_labels else None)
        configured_label = options.stamps
        if not configured_label and reference_layout and header_label == reference_label:
            configured_label = reference_layout.options.stamps
        file_labels.append((configured_label or stated_label) if file_index in target_files else stated_label)
    if reference_layout:
        series_label = (
            "end"
            if reference_layout.has_end_labels
            else "start"
            if reference_layout.has_start_labels
            else reference_label
        )
        return IntervalLabels(
            series_label, file_labels, reference_layout.has_end_labels, reference_layout.infers_intervals
        )
    # A short file may lack a 24:00, so its absence does not shift one file against another.
    has_hour_24 = any(timeline.timestamps[file_index].has_end_labels for file_index in target_files)
    target_labels = (file_labels[index] for index in target_files if file_labels[index])
    series_label = next(target_labels, "end" if has_hour_24 else None)
    return IntervalLabels(series_label, file_labels, series_label == "end", infers_intervals=True)


def shift_to_opposite_end(
    timestamps: np.ndarray, interval_label: str | None, default_step: int | None, zone: str | None, file_name: str
) -> np.ndarray:
    """Return the starts of the intervals that `timestamps` end, or the ends of those that they start."""
    sign = -1 if interval_label == "end" else 1
    clock = infer_clock(np.sort(timestamps), True, zone)
    if clock and clock.follows_local_time:
        rows = clock.find_floor_rows(clock.to_ticks(timestamps))
        # The last day of a month is a part of that month.
        month_end_offset = DAY_US if clock.is_month_end and interval_label == "end" else 0
        return timestamps + clock.get_instants(rows + sign) - clock.get_instants(rows) + month_end_offset
    gaps = np.diff(np.unique(timestamps))
    if default_step and len(gaps) < 2:
        step = default_step
    elif clock:
        step = clock.step
    elif len(gaps):
        step = int(np.median(gaps))
    else:
        raise InputError(
            f"The one time in {file_name} is the {interval_label} of an interval of unknown length. Add more rows."
        )
    return timestamps + sign * step
