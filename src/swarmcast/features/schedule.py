"""Day-ahead schedules: forecasts issued at one local time for the entire next local day."""

import re
from dataclasses import dataclass

import numpy as np

from swarmcast.data import Clock
from swarmcast.errors import InputError
from swarmcast.features.calendar import DAY

MAX_DATA_DELAY_HOURS = 12  # From the last measurement to the issue time. More leave fewer training pairs per lead.


def parse_issue_time(text: str) -> int:
    """Parse a time of day, such as "9" or "09:00", to seconds after midnight."""
    match = re.fullmatch(r"(\d\d?)(?::([0-5]\d))?(?::00)?", text.strip())
    if not match or int(match[1]) > 23:
        raise InputError(f"The issue time {text!r} is not a time of day from 00:00 to 23:59. Write it like 09:00.")
    return 3600 * int(match[1]) + 60 * int(match[2] or 0)


@dataclass(frozen=True)
class Schedule:
    """A daily issue time, and the timestamp convention of the series. Days are local, and counted from 1970."""

    cutoff_seconds: int
    """The latest timestamp, in seconds after midnight, of a row that is complete at the issue time."""
    labels_interval_start: bool
    """Whether timestamps label interval starts, so that a row is complete one step after its timestamp."""
    labels_interval_end: bool
    """Whether timestamps label interval ends, so that a row at midnight belongs to the previous day."""

    def get_max_lead(self, clock: Clock) -> int:
        """Return the steps from the earliest supported origin to the end of a next day of 25 hours."""
        return int(
            np.ceil((2 * DAY + (1 + MAX_DATA_DELAY_HOURS) * 3600 - self.cutoff_seconds) / (clock.step_seconds or 1))
        )

    def get_delivery_day(self, seconds: np.ndarray) -> np.ndarray:
        """Return the day to which each local timestamp belongs."""
        return (seconds - self.labels_interval_end) // DAY

    def mask_delivery_leads(self, clock: Clock, origins: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """Return a mask, shape (n_origins, n_leads), of the leads on the next day, for origins at the issue time."""
        issue_days = (clock.get_local_seconds(origins + 1) - self.cutoff_seconds - 1) // DAY
        return self.get_delivery_day(clock.get_local_seconds(origins[:, None] + leads)) == issue_days[:, None] + 1

    def find_nearest_issue_day(self, clock: Clock, row: int) -> int:
        """Return the day of the issue time that is nearest to `row`."""
        # A daily row is the origin of exactly one issue, the first after it.
        margin = DAY - 1 if clock.step_seconds == DAY else DAY // 2
        return int((clock.get_local_seconds(row) - self.cutoff_seconds + margin) // DAY)

    def find_issue_rows(self, clock: Clock, row: int, issue_day: int) -> tuple[int, np.ndarray]:
        """Return the origin of the issue on `issue_day` and the rows of the next day, searching near `row`."""
        search_radius = 2 * self.get_max_lead(clock) + 2
        rows = row + np.arange(-search_radius, search_radius)
        seconds = clock.get_local_seconds(rows)
        origin = rows[np.argmax(seconds > issue_day * DAY + self.cutoff_seconds)] - 1
        return int(origin), rows[self.get_delivery_day(seconds) == issue_day + 1]
