"""Repair of timestamps: typical years, 00:00 written for 24:00, and numbered periods at a clock change."""

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US, NO_TIME, get_month_starts, to_instants, to_month_numbers
from swarmcast.data.read.table import Table
from swarmcast.data.read.timestamps.parsing import PLACEHOLDER_YEAR, ParsedTimestamps
from swarmcast.data.read.timestamps.zones import COMMON_DST_ZONES
from swarmcast.errors import InputError


def repair_discontinuities(parsed: ParsedTimestamps, allow_descending: bool) -> None:
    """Repair day-ending midnights and typical years in place, in descending rows only if `allow_descending`."""
    is_parsed = parsed.local_times != NO_TIME
    gaps = np.diff(parsed.local_times if is_parsed.all() else parsed.local_times[is_parsed])
    if len(gaps) > 2 and (gaps.min() < 0 or gaps.max() > 300 * DAY_US):
        rows = np.flatnonzero(is_parsed)
        if allow_descending and np.mean(gaps < 0) > 0.5:
            rows, gaps = rows[::-1], -gaps[::-1]
        _shift_closing_midnights(parsed, rows, gaps)
        _merge_typical_year(parsed, rows)


def _shift_closing_midnights(parsed: ParsedTimestamps, rows: np.ndarray, gaps: np.ndarray) -> None:
    """Move 00:00 to the next day where a meter writes 01:00 to 23:00 and then 00:00 under one date."""
    local_times = parsed.local_times[rows]
    midnight_rows = np.flatnonzero(local_times % DAY_US == 0)
    # The first and the last row lack one neighbor, so their missing gap is 0.
    gaps_before, gaps_after = np.append(0, gaps)[midnight_rows], np.append(gaps, 0)[midnight_rows]
    closes_day = (gaps_before > -DAY_US) & (gaps_before <= -18 * HOUR_US)
    opens_day = (gaps_after > 0) & (gaps_after < DAY_US)
    # Where two series follow each other, a midnight does both, and opens the second.
    closes_day &= ~opens_day
    if (
        closes_day.sum() > 0.9 * (closes_day | opens_day)[midnight_rows > 0].sum()
        and np.mean((gaps > 0) & (gaps <= 6 * HOUR_US)) > 0.5
    ):
        parsed.local_times = parsed.local_times.copy()
        parsed.local_times[rows[midnight_rows[~opens_day]]] += DAY_US
        parsed.format += ", with 00:00 for the end of its day"
        parsed.has_end_labels = True
        parsed.period = 0


def _merge_typical_year(parsed: ParsedTimestamps, rows: np.ndarray) -> None:
    """Move consecutive months that come from different years into one year, in place."""
    local_times = parsed.local_times[rows]
    gaps = np.diff(local_times)
    is_year_jump = np.abs(gaps) > 300 * DAY_US
    # One step of a year forward may be a real gap.
    if not 0 < is_year_jump.sum() < min(12, len(local_times) / 20) or (
        is_year_jump.sum() == 1 and 0 < gaps[is_year_jump][0] < 400 * DAY_US
    ):
        return
    for year in (PLACEHOLDER_YEAR, PLACEHOLDER_YEAR - 1):  # the second has a 29 February
        for end_offset in (0, 1):  # midnight may belong to the month that it ends
            months = to_month_numbers(local_times - end_offset)
            merged = get_month_starts((year - 1970) * 12 + months % 12) + local_times - get_month_starts(months)
            steps = np.diff(merged)
            if (
                (steps > 0).all()
                and (steps[is_year_jump] <= DAY_US + HOUR_US).all()
                and np.diff(months % 12)[is_year_jump].all()
            ):
                parsed.local_times = parsed.local_times.copy()
                parsed.local_times[rows] = merged
                parsed.format += f", a typical year placed in {year}"
                parsed.period = 0
                return


def compute_period_instants(parsed: ParsedTimestamps, table: Table, zone: str | None) -> np.ndarray | None:
    """Return the instants of periods that count elapsed time since local midnight, so that a day may have 46 or 50.

    Return None if they can be read as local times. If `zone` is None, raise InputError for a day with a clock change.
    """
    if not parsed.period or parsed.midnights is None:
        return None
    rows = np.flatnonzero(parsed.local_times != NO_TIME)
    days, first_rows, day_indices = np.unique(parsed.midnights[rows], return_index=True, return_inverse=True)
    elapsed = parsed.local_times[rows] - days[day_indices]
    period_ends = elapsed if parsed.has_numbered_hours else elapsed + parsed.period
    day_ends = np.zeros(len(days), np.int64)
    np.maximum.at(day_ends, day_indices, period_ends)
    period_counts = np.bincount(
        np.unique(day_indices * 1000 + period_ends // parsed.period) // 1000, minlength=len(days)
    )
    is_contiguous = period_counts * parsed.period == day_ends

    def compute_day_lengths(zone: str) -> np.ndarray:
        return to_instants(days + DAY_US, zone) - to_instants(days, zone)

    if zone is None:
        is_irregular = (day_ends > DAY_US) | (
            is_contiguous & (day_ends == DAY_US - HOUR_US) & np.isin(days + DAY_US, days)
        )
        zones = sorted(COMMON_DST_ZONES, key=lambda zone: (zone == "Europe/London") != (parsed.period == HOUR_US // 2))
        matching_zones = (zone for zone in zones if (compute_day_lengths(zone) == day_ends)[is_irregular].any())
        if is_irregular.any() and ((example_zone := next(matching_zones, None)) or day_ends.max() > DAY_US):
            day_index = (
                is_irregular & (compute_day_lengths(example_zone) == day_ends) if example_zone else day_ends > DAY_US
            ).argmax()
            raise InputError(
                f"The day in {table.describe_row(rows[first_rows[day_index]])} counts to "
                f"{day_ends[day_index] // parsed.period}, as at a clock change. "
                f"Set the time zone, such as `timezone={example_zone or zones[0]!r}`."
            )
        return None
    day_lengths = compute_day_lengths(zone)
    if (
        parsed.has_numbered_hours
        and not ((day_ends > DAY_US) | (is_contiguous & (day_ends > 3 * HOUR_US) & (day_lengths < DAY_US))).any()
    ):
        return None  # the hour numbers are local time, which skips one in spring and repeats one in autumn
    if (is_past_day_end := period_ends > day_lengths[day_indices]).any():
        row = is_past_day_end.argmax()
        hour_count = day_lengths[day_indices[row]] // HOUR_US
        raise InputError(
            f"The day in {table.describe_row(rows[row])} has {hour_count} hours in {zone}, "
            f"too few for its period {period_ends[row] // parsed.period}. "
            "Check `timezone`, or give a fixed offset for standard time."
        )
    instants = parsed.local_times.copy()
    instants[rows] = to_instants(days, zone)[day_indices] + elapsed
    return instants
