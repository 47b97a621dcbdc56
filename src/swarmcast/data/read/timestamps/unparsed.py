"""Detection of timestamp columns that were not parsed, which make the row order of a file unreliable."""

import re

import numpy as np

from swarmcast.data.clock import DAY_US, NO_TIME
from swarmcast.data.read.table import Table, get_sample_indices, is_true_for_majority, to_trimmed_text
from swarmcast.data.read.timestamps.components import match_time_component, to_numbers
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN, parse_time_of_day

_SAMPLE_ROWS = 5000
_TIME_HEADER = re.compile(
    r"(?<![a-z])(t|(date)?time(stamp)?|date(num)?|datum|zeit|fecha|data|heure|horodate|m?jd)(?![a-z])"
    r"|时间|日期|時間|日時|일시|дата|время",
    re.IGNORECASE,
)
# A time of day, a year beside another field, or a day and a month.
_TIME_TEXT = re.compile(
    r"\d\d?[:时時]\d\d|(?<!\d)(19|20)\d\d(?!\d)\D{1,12}\d\d?(?!\d)|(?<!\d)\d\d?\D{1,12}(19|20)\d\d(?!\d)"
    r"|^\d\d?(/\d\d?|\.\d\d?\.|月\d\d?日)$"
)


def find_unparsed_time_column(table: Table) -> str | None:
    """Return a column that holds times, unless it confirms that the rows advance by one constant step."""
    for name, column in table.cells.iloc[:_SAMPLE_ROWS].items():
        has_time_name = bool(_TIME_HEADER.search(name))
        is_component = match_time_component(name) not in (None, "minute", "second")
        if column.dtype.kind in "fiub" and not (has_time_name or is_component):
            continue
        text = to_trimmed_text(column).drop_null()
        sample = text.take(get_sample_indices(len(text), 60)).to_pylist()
        if len(set(sample)) < 3:
            continue
        if np.isfinite(to_numbers(text.take(get_sample_indices(len(text), 60)))).mean() > 0.5:
            if (has_time_name or is_component) and _has_wrong_order(to_numbers(text), check_gaps=has_time_name):
                return name
            continue
        has_time_form = is_true_for_majority(sample, lambda cell: _TIME_TEXT.search(cell) or DATE_PATTERN.match(cell))
        has_varied_digits = len(set(sample)) > len(sample) / 2 and is_true_for_majority(
            sample, re.compile(r"\d").search
        )
        if (has_time_form or (has_time_name and has_varied_digits)) and not _is_regular_time_of_day(text.to_pylist()):
            return name
    return None


def _has_wrong_order(numbers: np.ndarray, check_gaps: bool) -> bool:
    """Return whether `numbers` descend by a regular step or, with `check_gaps`, ascend by one and skip some."""
    steps = np.diff(numbers[np.isfinite(numbers)])
    steps = steps[steps != 0]
    if len(steps) < 5:
        return False
    step = np.median(steps)
    if np.isclose(steps, step, rtol=0.1, atol=0).mean() < 0.7:
        return False
    return bool(step < 0 or (check_gaps and steps.max() > 1.9 * step))


def _is_regular_time_of_day(cells: list[str]) -> bool:
    times = np.array([parse_time_of_day(cell)[0] for cell in cells])
    steps = np.diff(times) % DAY_US
    return bool((times != NO_TIME).all() and np.ptp(steps) == 0 and 0 < steps[0] <= DAY_US // 2)
