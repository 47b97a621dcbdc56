"""Selection of a series' clock: inferred from the data, set by `step`, or taken from a fitted model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from math import gcd

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US, MONTH_US, Clock, describe_duration, parse_duration
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.grid import (
    Records,
    check_grid_size,
    fit_clock,
    infer_clock,
    is_on_grid,
    merge_duplicates,
    snap_to_grid,
)
from swarmcast.data.read.joining import CovariateJoiner
from swarmcast.data.read.resample import build_calendar_clock, downsample_records
from swarmcast.data.read.sample_hold import build_hold_spans, is_logged_on_change
from swarmcast.data.read.spans import resample_spans
from swarmcast.data.read.steps import (
    build_spans,
    choose_common_step,
    find_column_steps,
    find_row_steps,
    infer_aggregate,
    list_steps,
    split_by_step,
)
from swarmcast.data.read.timestamps.timeline import Timeline
from swarmcast.data.read.timestamps.zones import count_clock_change_rows
from swarmcast.data.read_log import ReadLog
from swarmcast.data.series import match_name
from swarmcast.errors import InputError

MIN_TIMESTAMPS_TO_INFER_STEP = 12  # fewer may be far apart by chance


@dataclass
class ResamplingState:
    """The parameters that resampling fits to the data, and that a model stores in the same fields of `Layout`."""

    hold_limits: dict[str, list[int]] = field(default_factory=dict)
    aggregates: dict[str, str] = field(default_factory=dict)

    def list_summed_columns(self, records: Records, default_aggregate: str) -> list[str]:
        """Return the columns of `records` that are summed. `default_aggregate` applies to those not in `aggregates`."""
        keys = {name: match_name(name, self.aggregates) for name in records.columns}
        return [name for name, key in keys.items() if (self.aggregates[key] if key else default_aggregate) == "sum"]


@dataclass(frozen=True, kw_only=True)
class AlignedColumns:
    """Columns with one value for each row of `clock`."""

    clock: Clock
    columns: dict[str, np.ndarray]
    source_step: int | None  # before resampling; None if the timestamps were irregular
    step_option: str | None = None  # `step` as it was set, or as a change of step in the data implied it
    resampling: ResamplingState = field(default_factory=ResamplingState)


def align_records(
    records: Records,
    *,
    timeline: Timeline,
    joiner: CovariateJoiner,
    options: ReadOptions,
    reference_layout: Layout | None,
    require_regular_step: bool,
    read_log: ReadLog,
) -> AlignedColumns:
    """Return `records` on a regular grid. The target's files set the clock, and the others are aligned to it.

    Unless `require_regular_step`, rows with irregular timestamps are numbered instead of rejected.
    """
    covariate_files = [file for file in range(len(timeline.tables)) if file not in joiner.target_files]
    covariates = [records.take(records.file_indices == file).sort_by_time() for file in covariate_files]
    if covariates:
        records = records.take(np.isin(records.file_indices, joiner.target_files))
    records = records.sort_by_time()
    for file_records in (records, *covariates):
        if (
            timeline.has_timestamps
            and not timeline.zone
            and (row_count := count_clock_change_rows(file_records.timestamps))
        ):
            read_log.row_counts["clock_change_rows"] += row_count

    selector = _ClockSelector(
        timeline=timeline,
        options=options,
        reference=reference_layout,
        is_end_labeled=joiner.interval_labels.has_end_labels,
        read_log=read_log,
    )
    if reference_layout:
        selector.resampling = ResamplingState(reference_layout.hold_limits, reference_layout.aggregates)
    if timeline.has_timestamps and selector.supports_mixed_steps:
        covariates = [segment for file_records in covariates for segment in split_by_step(file_records)]
    if timeline.has_timestamps and not options.step:
        options = selector.options = replace(options, step=selector.infer_step_option(records))
    if options.step and covariates and (target_clock := infer_clock(records.timestamps, True, timeline.zone)):
        # Files that are resampled together can each contribute a part of an interval.
        compatible = [file_records for file_records in covariates if joiner.is_aligned(file_records, target_clock)]
        covariates = [file_records for file_records in covariates if file_records not in compatible]
        records = reduce(Records.append_rows, compatible, records).sort_by_time()

    records, clock, source_step = selector.select_clock(records, require_regular_step)
    if clock is None:
        read_log.row_counts["irregular_rows"] = len(records.timestamps) if timeline.has_timestamps else 0
        columns = joiner.join_at_timestamps(records, covariates, read_log).columns
        return AlignedColumns(clock=Clock(), columns=columns, source_step=None)
    if covariates:
        original_step = reference_layout.source_step if reference_layout else source_step
        aligned_covariates = joiner.align_to_clock(
            covariates,
            clock,
            is_resampled=bool(options.step) and clock.step != original_step,
            is_summed=bool(options.step) and options.aggregate == "sum",
            last_target_time=int(records.timestamps[-1]),
            read_log=read_log,
        )
        records = reduce(Records.append_rows, aligned_covariates, records)
    clock, columns = _fill_grid(records, clock, read_log)
    return AlignedColumns(
        clock=clock, columns=columns, source_step=source_step, step_option=options.step, resampling=selector.resampling
    )


@dataclass(kw_only=True)
class _ClockSelector:
    """Selects the clock of the target's sorted records, and resamples them to it."""

    timeline: Timeline
    options: ReadOptions
    reference: Layout | None  # the layout of a fitted model
    is_end_labeled: bool
    read_log: ReadLog
    resampling: ResamplingState = field(default_factory=ResamplingState)

    @property
    def supports_mixed_steps(self) -> bool:
        """False for models of reader versions 1 and 2, which assumed one step and were fitted on unweighted means."""
        return self.reference is None or self.reference.reader_version > 2

    def infer_step_option(self, records: Records) -> str | None:
        """Return the step to resample to if the target's step changes, and record the target's aggregate."""
        name, values = next(iter(records.columns.items()))
        is_valid = ~np.isnan(values)
        is_valid[1:] &= records.timestamps[1:] != records.timestamps[:-1]
        timestamps = records.timestamps if is_valid.all() else records.timestamps[is_valid]
        if (row_steps := find_row_steps(timestamps, self.is_end_labeled, min_last_run=2)) is None:
            return None
        steps = list_steps(row_steps)
        if self.reference:
            if (steps[0] if self.supports_mixed_steps else row_steps[-1]) < self.reference.clock.step:
                data_clock = fit_clock(timestamps, steps[0], self.timeline.zone)
                raise self._make_step_mismatch_error(records, data_clock, self.reference.clock)
            return None
        step = choose_common_step(row_steps)
        aggregate: str | None
        if self.options.aggregate == "sum":
            aggregate = "sum"
        elif name in records.categorical_columns:
            aggregate = "mean"
        else:
            aggregate = infer_aggregate(name, timestamps, values[is_valid], row_steps)
        if step == steps[0] and aggregate != "sum":
            return None
        if aggregate is None:
            change_time = self.timeline.format_iso(timestamps[(row_steps != row_steps[0]).argmax()])
            raise InputError(
                f"{self.timeline.format_file_names(np.unique(records.file_indices))} has steps of "
                f"{' and '.join(map(describe_duration, steps))}, changing at {change_time}. "
                f"Set `step={describe_duration(step)!r}` to average {name!r} to one step, and also "
                "`aggregate='sum'` if its values are amounts such as energy."
            )
        self.resampling.aggregates = {name: aggregate}
        return describe_duration(step)

    def select_clock(self, records: Records, require_regular_step: bool) -> tuple[Records, Clock | None, int | None]:
        """Return the records at the step of their clock, that clock (None if irregular), and their source step."""
        timeline = self.timeline
        if self.reference and not self.options.step and self._matches_clock(records.timestamps, self.reference.clock):
            return records, self.reference.clock, self.reference.clock.step
        data_clock = infer_clock(records.timestamps, timeline.has_timestamps, timeline.zone)
        if self.options.step:
            return self._resample_records(records, data_clock, self.options.step)
        if not require_regular_step and data_clock is None:
            return records, None, None
        if self.reference and require_regular_step:
            raise self._make_step_mismatch_error(records, data_clock, self.reference.clock)
        if data_clock is None and timeline.timestamps[records.file_indices[0]].columns:
            label, _ = self._find_invalid_file(records, data_clock, lambda _, clock: clock is None)
            raise InputError(
                f"The timestamps in {label} have no regular step. Set one to average to, such as `step='1h'`."
                if records.timestamps[0] < records.timestamps[-1]
                else f"There is only one timestamp in {label}. Add more rows, or set `time` to the right column."
            )
        clock = data_clock or Clock()
        return records, clock, clock.step

    def _matches_clock(self, timestamps: np.ndarray, clock: Clock) -> bool:
        """Return whether `timestamps` are on the grid of `clock`, and have no longer regular step."""
        if not is_on_grid(clock, timestamps):
            return False
        gaps = np.diff(timestamps)
        if len(timestamps) < MIN_TIMESTAMPS_TO_INFER_STEP or ((gaps > 0) & (gaps < 1.5 * clock.step)).any():
            return True
        return infer_clock(timestamps, self.timeline.has_timestamps, self.timeline.zone) is None

    def _resample_records(
        self, records: Records, data_clock: Clock | None, step_option: str
    ) -> tuple[Records, Clock, int | None]:
        """Return the records at the step `step_option`, their clock, and their source step."""
        timeline = self.timeline
        reference = self.reference
        if not timeline.has_timestamps:
            raise InputError(
                f"`step` needs dates, and {timeline.tables[0].label} has none. Set `time` to their column."
            )
        step = parse_duration(step_option, "`step`")
        if reference and step != reference.clock.step:
            raise InputError(
                f"`step={step_option!r}` is not the model's step of {reference.clock.describe_step()}. Omit it."
            )
        clock = reference.clock if reference else build_calendar_clock(step, int(records.timestamps[0]), timeline.zone)
        is_at_step = np.isin(records.file_indices, _find_files_at_step(records, clock))
        fine_records = records.take(~is_at_step) if is_at_step.any() else records

        if self.resampling.hold_limits:
            if not (data_clock and data_clock.step == step and is_on_grid(clock, records.timestamps)):
                data_clock = None
        elif result := self._resample_mixed_steps(fine_records, clock):
            resampled, clock, shortest_step = result
            return resampled.append_rows(records.take(is_at_step)), clock, shortest_step

        is_short = len(np.unique(records.timestamps[:1000])) < MIN_TIMESTAMPS_TO_INFER_STEP
        if reference and reference.source_step and is_short and (data_clock is None or len(records.timestamps) < 3):
            data_clock = Clock(int(records.timestamps[0]), reference.source_step, True, timeline.zone)
        if data_clock and data_clock.step >= step:
            clock = reference.clock if reference else replace(data_clock, step=step)
            if (data_clock.step > step and not is_short) or not is_on_grid(clock, records.timestamps):
                if reference:
                    raise self._make_step_mismatch_error(records, data_clock, clock)
                raise self._make_step_multiple_error(data_clock)
            return records, clock, step
        if (
            data_clock
            and (DAY_US if step % MONTH_US == 0 and not data_clock.months_per_step else step) % data_clock.step
        ):
            raise self._make_step_multiple_error(data_clock)
        resampled, source_step = self._aggregate_records(fine_records, data_clock, clock)
        return resampled.append_rows(records.take(is_at_step)), clock, source_step

    def _aggregate_records(
        self, records: Records, data_clock: Clock | None, clock: Clock
    ) -> tuple[Records, int | None]:
        """Return the means or sums of `records` on `clock`, and their source step, or None if they are irregular."""
        read_log = self.read_log
        summed_columns = self.resampling.list_summed_columns(records, self.options.aggregate)
        if data_clock is None:
            is_sample_hold = self.supports_mixed_steps
        else:
            is_sample_hold = not self.reference and is_logged_on_change(records, data_clock, clock)
        if self.resampling.hold_limits or (is_sample_hold and not summed_columns):
            records = merge_duplicates(records, read_log.row_counts)
            spans, limits = build_hold_spans(records, self.timeline, self.resampling.hold_limits, self.is_end_labeled)
            self.resampling.hold_limits = self.resampling.hold_limits | limits
            read_log.row_counts["held_rows"] += len(records.timestamps)
            return resample_spans(records, spans, clock, self.is_end_labeled, read_log), None

        if clock.step >= DAY_US and not self.timeline.zone and count_clock_change_rows(records.timestamps):
            records = _double_repeated_hour(records, summed_columns)
        if data_clock:
            records = merge_duplicates(snap_to_grid(records, data_clock, read_log.row_counts), read_log.row_counts)
            read_log.row_counts["missing_steps"] = int(np.ptp(records.timestamps)) + 1 - len(records.timestamps)
            records = replace(records, timestamps=data_clock.get_instants(records.timestamps))
        else:
            records = merge_duplicates(records, read_log.row_counts)
        resampled = downsample_records(
            records,
            source_clock=data_clock,
            clock=clock,
            summed_columns=summed_columns,
            is_end_labeled=self.is_end_labeled,
            read_log=read_log,
        )
        return resampled, data_clock.step if data_clock else None

    def _resample_mixed_steps(self, records: Records, clock: Clock) -> tuple[Records, Clock, int] | None:
        """Return the resampled records, their clock and their shortest step, or None if no column changes its step."""
        if not (column_steps := find_column_steps(merge_duplicates(records, Counter()), self.is_end_labeled)):
            return None
        steps = sorted({step for row_steps in column_steps.values() for step in list_steps(row_steps)})
        for step in steps:
            if step < clock.step and (DAY_US if clock.months_per_step else clock.step) % step:
                raise self._make_step_multiple_error(Clock(0, step, True))
        if steps[0] > clock.step:
            return None
        diagnostics: Counter[str] = Counter()
        source_clock = fit_clock(records.timestamps, gcd(*steps, HOUR_US), self.timeline.zone)
        records = merge_duplicates(snap_to_grid(records, source_clock, diagnostics), diagnostics)
        records = replace(records, timestamps=source_clock.get_instants(records.timestamps))
        if not (column_steps := find_column_steps(records, self.is_end_labeled)):
            return None
        if self.reference is None:
            clock = self._fit_mixed_steps(records, column_steps, clock)
        spans, dropped_count = build_spans(
            records,
            column_steps,
            step=clock.step,
            summed_columns=self.resampling.list_summed_columns(records, self.options.aggregate),
            is_end_labeled=self.is_end_labeled,
        )
        self.read_log.row_counts.update(diagnostics, mixed_step_rows=len(records.timestamps), coarse_rows=dropped_count)
        return resample_spans(records, spans, clock, self.is_end_labeled, self.read_log), clock, steps[0]

    def _fit_mixed_steps(self, records: Records, column_steps: dict[str, np.ndarray], clock: Clock) -> Clock:
        """Record the aggregate of each covariate, and return `clock` in phase with the target's rows at its step."""
        target = next(iter(records.columns))
        for name, row_steps in column_steps.items():
            is_valid = ~np.isnan(records.columns[name])
            timestamps = records.timestamps[is_valid]
            aggregate = infer_aggregate(name, timestamps, records.columns[name][is_valid], row_steps)
            if aggregate and name != target and name not in records.categorical_columns:
                self.resampling.aggregates = self.resampling.aggregates | {name: aggregate}
            if aggregate == "sum" and self.options.aggregate == "mean":
                cause = "summed" if name in self.resampling.aggregates else "averaged_amounts"
                self.read_log.get_cell_counts(name)[cause] += len(timestamps)
            if name == target and not clock.follows_local_time and (is_at_step := row_steps == clock.step).any():
                clock = fit_clock(timestamps[is_at_step], clock.step, self.timeline.zone)
        return clock

    def _find_invalid_file(
        self, records: Records, data_clock: Clock | None, is_invalid: Callable[[np.ndarray, Clock | None], bool]
    ) -> tuple[str, Clock | None]:
        """Return the label and clock of the first file that `is_invalid`, or else of all files together."""
        files = np.unique(records.file_indices)
        for file in files:
            timestamps = records.timestamps[records.file_indices == file]
            file_clock = infer_clock(timestamps, self.timeline.has_timestamps, self.timeline.zone)
            if is_invalid(timestamps, file_clock):
                return self.timeline.format_file_names([file]), file_clock
        return self.timeline.format_file_names(files), data_clock

    def _make_step_mismatch_error(self, records: Records, data_clock: Clock | None, model_clock: Clock) -> InputError:
        label, file_clock = self._find_invalid_file(
            records, data_clock, lambda timestamps, _: not is_on_grid(model_clock, timestamps)
        )
        model_step = model_clock.describe_step()
        if file_clock and file_clock.step > model_clock.step:
            return InputError(
                f"The model needs a value every {model_step}, but {label} has one every {file_clock.describe_step()}."
            )
        if file_clock and file_clock.step == model_clock.step:
            file_time = file_clock.format_iso([1])[0]
            return InputError(
                f"The timestamps in {label}, such as {file_time}, fall between the model's, such as "
                f"{model_clock.format_iso([1])[0]}. Check `timezone`, or fit the model again on these data."
            )
        spacing = f"steps of {file_clock.describe_step()}" if file_clock else "timestamps between them"
        return InputError(
            f"The model works in steps of {model_step}, but {label} has {spacing}. To convert them set "
            f"`step={model_step!r}`, and also `aggregate='sum'` if the values are amounts such as energy."
        )

    def _make_step_multiple_error(self, data_clock: Clock) -> InputError:
        return InputError(
            f"`step={self.options.step!r}` is not a multiple of the data's step of {data_clock.describe_step()}. "
            f"Set a multiple, such as {describe_duration(2 * data_clock.step)!r}, or omit it."
        )


def _double_repeated_hour(records: Records, summed_columns: list[str]) -> Records:
    """Double the `summed_columns` in the hour that a clock change repeats, so that averaging its rows adds them."""
    is_duplicate = (np.diff(records.timestamps) == 0) & (np.diff(records.file_indices) == 0)
    factors = np.where(np.isin(records.timestamps, records.timestamps[1:][is_duplicate]), 2, 1)
    doubled_columns = {name: records.columns[name] * factors for name in summed_columns}
    return replace(records, columns=records.columns | doubled_columns)


def _find_files_at_step(records: Records, clock: Clock) -> list[int]:
    """Return the files that need no resampling, such as an hourly weather forecast beside 10-minute measurements."""
    files = np.unique(records.file_indices).tolist()
    if len(files) < 2:
        return []
    files_at_step = []
    for file in files:
        file_records = records.take(records.file_indices == file)
        is_forecast = any(np.isnan(values).all() for values in file_records.columns.values())
        if (len(file_records.timestamps) > 1 or is_forecast) and is_on_grid(clock, file_records.timestamps):
            files_at_step.append(file)
    return files_at_step if len(files_at_step) < len(files) else []


def _fill_grid(records: Records, clock: Clock, read_log: ReadLog) -> tuple[Clock, dict[str, np.ndarray]]:
    """Return `clock` shifted to the first record, and the columns with NaN for the steps that have no record."""
    records = merge_duplicates(snap_to_grid(records, clock, read_log.row_counts).sort_by_time(), read_log.row_counts)
    rows = records.timestamps
    check_grid_size(clock, rows, len(rows))
    first_row = int(rows[0])
    length = int(rows[-1]) - first_row + 1
    read_log.row_counts["missing_steps"] = length - len(rows)
    columns = records.columns
    if length > len(rows):
        columns = {name: np.full(length, np.nan) for name in columns}
        for name, values in columns.items():
            values[rows - first_row] = records.columns[name]
    return clock.shift_rows(first_row), columns
