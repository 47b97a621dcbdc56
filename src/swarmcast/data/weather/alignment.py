"""Alignment of weather runs, with their own step and interval labels, to a series' clock."""

from typing import NamedTuple

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US, Clock
from swarmcast.data.interpolation import ValueKind, align_values, is_finer
from swarmcast.data.options import MAX_ROWS
from swarmcast.errors import InputError

MIN_STEP_FRACTION = 0.02  # of the gaps: a rarer one is a missing row, and not a longer step at the far leads
MAX_SOURCE_STEP = 6 * HOUR_US  # that a run may change to; a longer gap is not bridged
START, UNSTATED, END = 1, 0, -1  # interval labels: the direction from a timestamp to the middle of its interval


class StepRange(NamedTuple):
    """Shortest and longest step of a weather file, in microseconds. Many runs have longer steps at far leads."""

    shortest: int
    longest: int


def find_step_range(times: np.ndarray, run_indices: np.ndarray, default_step: int) -> StepRange:
    """Return the range of the common gaps between `times` of one run, or `default_step` if there are none."""
    gaps, counts = np.unique(np.diff(times)[np.diff(run_indices) == 0], return_counts=True)
    if not len(common_gaps := gaps[counts >= MIN_STEP_FRACTION * counts.sum()]):
        return StepRange(default_step, default_step)
    return StepRange(int(common_gaps[0]), int(common_gaps[common_gaps <= MAX_SOURCE_STEP].max(initial=common_gaps[0])))


class Alignment:
    """Mapping from weather rows to the clock steps that each run can cover. `times` are sorted by run, then by time."""

    def __init__(
        self, times: np.ndarray, run_indices: np.ndarray, source_steps: StepRange, clock: Clock, file_name: str
    ) -> None:
        first_rows = np.flatnonzero(np.diff(run_indices, prepend=-1))
        starts = times[first_rows] - source_steps.longest
        ends = times[np.append(first_rows[1:], len(times)) - 1] + source_steps.longest
        first_clock_rows, last_clock_rows = (clock.find_floor_rows(clock.to_ticks(edge)) for edge in (starts, ends))
        if (entry_count := int((last_clock_rows - first_clock_rows + 2).sum())) > MAX_ROWS:
            raise InputError(
                f"At steps of {clock.describe_step()}, the runs in {file_name} hold {entry_count:,} times, "
                f"and the limit is {MAX_ROWS:,}. Keep fewer runs or leads, or set a longer `step`."
            )
        self.run_indices = np.repeat(np.arange(len(first_rows)), last_clock_rows - first_clock_rows + 2)
        rows = (
            np.arange(entry_count)
            + (first_clock_rows - np.append(0, np.cumsum(last_clock_rows - first_clock_rows + 2)[:-1]))[
                self.run_indices
            ]
        )
        self.steps = rows + clock.first_step
        self._source_steps = source_steps
        self._step = clock.step
        # Each run is shifted to a disjoint time range, so that one pass aligns all runs independently.
        margin = 4 * (source_steps.longest + clock.step) + DAY_US
        shifts = np.cumsum(ends - starts + margin) - ends
        self._times = times + shifts[run_indices]
        self._target_times = clock.get_instants(rows) + shifts[self.run_indices]

    def align_column(self, values: np.ndarray, kind: ValueKind, interval_label: int, target_label: int) -> np.ndarray:
        """Return `values` at `steps`. Labels are START, END or UNSTATED, which adopts `target_label`."""
        aligned = self._align_at_step(values, kind, interval_label, target_label, step=self._source_steps.shortest)
        if self._source_steps.longest == self._source_steps.shortest:
            return aligned
        coarse = self._align_at_step(values, kind, interval_label, target_label, step=self._source_steps.longest)
        return np.where(np.isnan(aligned), coarse, aligned)

    def _align_at_step(
        self, values: np.ndarray, kind: ValueKind, interval_label: int, target_label: int, step: int
    ) -> np.ndarray:
        times, target_times = self._times, self._target_times
        if is_finer(step, self._step):
            shifted_times = times + (interval_label - target_label) * step // 2 * abs(interval_label)
            return align_values(
                shifted_times, values, step, target_times, self._step, kind, has_end_labels=target_label == END
            )
        if interval_label == UNSTATED:
            return align_values(times, values, step, target_times, self._step, kind)
        # A mean over an interval belongs to its middle, and a flag holds from its start.
        lengths = np.clip(
            np.diff(times, prepend=0) if interval_label == END else np.diff(times, append=2 * times[-1]), 0, None
        )
        lengths = np.where(lengths <= step, lengths, self._source_steps.shortest)
        midpoints = times + (interval_label - (kind == "held")) * lengths // 2
        return align_values(
            midpoints,
            values,
            step,
            target_times + target_label * self._step // 2,
            self._step,
            kind,
            tolerance=step // 2 - 1,
        )
