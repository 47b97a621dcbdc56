"""Alignment of covariate files, which lack the target, to the clock of the target's files."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from swarmcast.data.clock import DAY_US, Clock
from swarmcast.data.directions import is_direction
from swarmcast.data.interpolation import ValueKind, align_values, is_finer
from swarmcast.data.read.grid import Records, check_grid_size, infer_clock, is_on_grid, merge_duplicates, snap_to_grid
from swarmcast.data.read.timestamps.interval_labels import IntervalLabels
from swarmcast.data.read_log import ReadLog

MIN_TIMESTAMPS_FOR_STEP = 3  # two rows that are far apart are not a series to interpolate


@dataclass(frozen=True)
class CovariateJoiner:
    """The rules by which covariate files are aligned to the target's rows."""

    target_files: list[int]
    interval_labels: IntervalLabels
    future_covariates: Collection[str]
    binary_columns: Collection[str]

    def is_aligned(self, records: Records, clock: Clock) -> bool:
        """Return whether one file's `records` can be used on `clock` unchanged."""
        if self.interval_labels.has_different_label(records.file_indices[0]) or not is_on_grid(
            clock, records.timestamps
        ):
            return False
        file_clock = infer_clock(records.timestamps, True, clock.zone)
        if file_clock is None or file_clock.step <= clock.step:
            return True
        return len(np.unique(records.timestamps)) < MIN_TIMESTAMPS_FOR_STEP

    def align_to_clock(
        self,
        file_records: list[Records],
        clock: Clock,
        *,
        is_resampled: bool,
        is_summed: bool,
        last_target_time: int,
        read_log: ReadLog,
    ) -> list[Records]:
        """Return `file_records` on the grid of `clock`.

        Files with the same step and interval label are aligned together, so that no value is lost at their boundary.
        """
        aligned = []
        groups: dict[tuple, Records] = {}
        for records in file_records:
            if self.is_aligned(records, clock):
                aligned.append(records)
                continue
            file_clock = infer_clock(records.timestamps, True, clock.zone)
            step_and_phase = file_clock and (file_clock.step, file_clock.origin % file_clock.step)
            key = step_and_phase, self.interval_labels.file_labels[records.file_indices[0]]
            groups[key] = groups[key].append_rows(records) if key in groups else records
        starts_interval = not self.interval_labels.has_end_labels and (
            is_resampled or self.interval_labels.starts_interval(clock)
        )
        return aligned + [
            self._align_group(
                records.sort_by_time(),
                clock,
                starts_interval=starts_interval,
                is_summed=is_summed,
                last_target_time=last_target_time,
                read_log=read_log,
            )
            for records in groups.values()
        ]

    def join_at_timestamps(self, target_records: Records, file_records: list[Records], read_log: ReadLog) -> Records:
        """Return the irregular `target_records`, with the values of `file_records` at their timestamps."""
        columns = dict(target_records.columns)
        for records in file_records:
            records = merge_duplicates(records, read_log.row_counts)
            step = int(np.median(np.diff(records.timestamps))) if len(records.timestamps) > 1 else 1
            for name, values in records.columns.items():
                kind = self._get_value_kind(name, records, False) if name in self.future_covariates else "held"
                aligned = align_values(records.timestamps, values, step, target_records.timestamps, step, kind)
                columns[name] = np.where(np.isnan(aligned), columns[name], aligned)
        return replace(target_records, columns=columns)

    def _align_group(
        self,
        records: Records,
        clock: Clock,
        *,
        starts_interval: bool,
        is_summed: bool,
        last_target_time: int,
        read_log: ReadLog,
    ) -> Records:
        """Return the sorted `records`, which have one step and interval label, on the grid of `clock`.

        If `starts_interval`, a row of `clock` is complete only one step after its timestamp.
        """
        label = self.interval_labels.file_labels[records.file_indices[0]]
        records, step, starts, stops = _compute_intervals(records, label, clock, read_log)
        completions = stops
        end_time = stops[-1] + (0 if label else step)
        if self.interval_labels.infers_intervals and not set(records.columns) <= set(self.future_covariates):
            completions = stops if label else self._infer_completions(starts, step, clock)
            # The last value holds until the next is due.
            end_time = max(end_time, min(completions[-1] + step, last_target_time))
        has_intervals = bool(label) or completions[0] > starts[0]

        row_range = clock.find_floor_rows(clock.to_ticks(np.array([starts[0], end_time]))) + np.array([-1, 1])
        check_grid_size(clock, row_range, len(records.timestamps) * max(step // clock.step, 1))
        rows = np.arange(row_range[0], row_range[1] + 1)
        times = clock.get_instants(rows)
        is_end_labeled = self.interval_labels.series_label == "end"
        row_starts = clock.get_instants(rows - 1) if is_end_labeled else times
        row_stops = times if is_end_labeled else clock.get_instants(rows + 1)

        is_downsampled = is_finer(step, clock.step)
        columns = {}
        for name, values in records.columns.items():
            kind = self._get_value_kind(name, records, is_downsampled)
            is_future_covariate = name in self.future_covariates
            if is_downsampled:
                is_trailing = is_end_labeled or not (is_future_covariate or starts_interval)
                lengths = times - clock.get_instants(rows - 1) if is_trailing else row_stops - row_starts
                aligned = align_values(
                    stops if is_trailing else starts, values, step, times, lengths, kind, has_end_labels=is_trailing
                )
                if is_summed and kind == "number":
                    aligned = aligned * lengths / step
            elif not is_future_covariate:
                # A measurement is available only when its interval is over.
                query_times = row_stops if starts_interval and has_intervals else times
                aligned = align_values(completions, values, step, query_times, step, "held")
            elif not label:
                aligned = align_values(starts, values, step, times, step, kind)
            else:
                value_times = starts if kind == "held" else (starts + stops) // 2
                row_midpoints = (row_starts + row_stops) // 2
                aligned = align_values(value_times, values, step, row_midpoints, step, kind, tolerance=step // 2 - 1)
            columns[name] = aligned

        read_log.row_counts["aligned_rows"] += len(records.timestamps)
        file_indices = records.file_indices[np.maximum(starts.searchsorted(times, "right") - 1, 0)]
        has_value = np.any([~np.isnan(values) for values in columns.values()], axis=0)
        return Records(times, file_indices, columns, records.categorical_columns).take(has_value)

    def _infer_completions(self, timestamps: np.ndarray, step: int, clock: Clock) -> np.ndarray:
        """Return when each row of a file without an interval label is complete.

        Sub-daily rows take the target's interval label. Longer rows are labeled with their date.
        """
        if step < DAY_US and self.interval_labels.series_label != "start":
            return timestamps
        file_clock = infer_clock(timestamps, True, clock.zone) if len(timestamps) >= MIN_TIMESTAMPS_FOR_STEP else None
        if file_clock is None:
            return timestamps + step
        if file_clock.is_month_end:
            return timestamps + DAY_US
        return file_clock.get_instants(file_clock.find_floor_rows(file_clock.to_ticks(timestamps)) + 1)

    def _get_value_kind(self, name: str, records: Records, is_downsampled: bool) -> ValueKind:
        if name in records.categorical_columns or (name in self.binary_columns and not is_downsampled):
            return "held"
        return "direction" if is_direction(name, records.columns[name]) else "number"


def _compute_intervals(
    records: Records, label: str | None, clock: Clock, read_log: ReadLog
) -> tuple[Records, int, np.ndarray, np.ndarray]:
    """Return `records` without duplicates, their step, and the start and stop time of each row.

    `label` is "start" or "end". If it is None, each row is an instant, and stops when it starts.
    """
    file_clock = infer_clock(records.timestamps, True, clock.zone)
    if file_clock and len(np.unique(records.timestamps)) >= MIN_TIMESTAMPS_FOR_STEP:
        records = merge_duplicates(
            snap_to_grid(records, file_clock, read_log.row_counts).sort_by_time(), read_log.row_counts
        )
        start_rows = records.timestamps - 1 if label == "end" else records.timestamps
        stop_rows = start_rows + 1 if label else start_rows
        return records, file_clock.step, file_clock.get_instants(start_rows), file_clock.get_instants(stop_rows)
    records = merge_duplicates(records, read_log.row_counts)
    gaps = np.diff(records.timestamps)
    has_step = len(records.timestamps) >= MIN_TIMESTAMPS_FOR_STEP
    step = int(np.median(gaps)) if has_step else int(gaps.min(initial=clock.step))
    starts = records.timestamps - step if label == "end" else records.timestamps
    stops = starts + step if label else starts
    return records, step, starts, stops
