"""Options for reading a file, and the layout that reading inferred."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from swarmcast.data.clock import DAY_US, Clock, find_zone, parse_duration
from swarmcast.data.sentinel_values import parse_numbers
from swarmcast.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
READER_VERSION = 3
DELIMITER_NAMES = frozendict({"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"})
_VALID_DELIMITER = re.compile(r"[\t -!#-/:-@\[-`{-~]")  # a tab, a space or ASCII punctuation, except a double quote


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what is otherwise inferred from the file. Each field is the option of the same name."""

    time: tuple[str, ...] = ()
    step: str | None = None
    aggregate: Literal["mean", "sum"] = "mean"
    timezone: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    stamps: Literal["start", "end"] | None = None  # the end of its interval that a timestamp labels

    def __post_init__(self) -> None:
        choices = {"aggregate": ("mean", "sum"), "decimal": (".", ",", None), "stamps": ("start", "end", None)}
        for option, allowed in choices.items():
            if (value := getattr(self, option)) not in allowed:
                raise InputError(f"`{option}` must be {allowed[0]!r} or {allowed[1]!r}, not {value!r}.")
        if self.step is not None and not parse_duration(self.step, "`step`"):
            raise InputError(f"`step` must be longer than zero, not {self.step!r}.")
        for text in self.not_missing:
            if text != "all" and not parse_numbers([text]):
                raise InputError(f"`not_missing` must be a number or 'all', not {text!r}.")
        if self.timezone:
            find_zone(self.timezone)
        if self.delimiter and not _VALID_DELIMITER.fullmatch(DELIMITER_NAMES.get(self.delimiter, self.delimiter)):
            raise InputError(
                f"`delimiter` must be one character such as ';' or '|', tab or space, not {self.delimiter!r}."
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f"`encoding={self.encoding!r}` is unknown. Use one such as cp1252 or gbk.") from None


@dataclass(frozen=True)
class Tail:
    """Request for only the last `row_count` rows up to the last measurement of `column`, and all later rows."""

    column: str
    row_count: int


@dataclass(frozen=True)
class Layout:
    """Record of how a series was read. A model stores it to read new, possibly short, files in the same way."""

    clock: Clock = field(default_factory=Clock)
    options: ReadOptions = field(default_factory=ReadOptions)
    time_columns: tuple[str, ...] = ()
    source_step: int | None = None  # before resampling; None if the timestamps were irregular
    has_end_labels: bool = False
    date_order: str | None = None
    decimal: str | None = None
    sentinels: dict[str, list[float]] = field(default_factory=dict)  # has every numeric column
    categories: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # as written in the cells
    has_start_labels: bool = False  # timestamps were declared or inferred to start their interval
    rejected_sentinels: dict[str, list[float]] = field(default_factory=dict)  # candidates that are valid values
    deciles: dict[str, list[float]] = field(default_factory=dict)
    time_range: tuple[int, ...] = ()  # the first and the last instant
    # Version 1 reshapes no table, repairs no timestamps and ignores the preamble. Version 2 recognizes AEMO's
    # timestamps only beside a region or unit in a file, and a day's closing 00:00 only in ascending rows.
    # See also `infers_intervals`.
    reader_version: int = 1
    # By column, for rows that are weighted by duration: the microseconds for which a zero and another value are held.
    hold_limits: dict[str, list[int]] = field(default_factory=dict)
    aggregates: dict[str, str] = field(default_factory=dict)  # by column, where a change of step showed mean or sum

    @property
    def starts_interval(self) -> bool:
        """Whether a row is complete only one step after its timestamp."""
        is_resampled = bool(self.options.step) and self.source_step != self.clock.step
        return not self.has_end_labels and (is_resampled or self.has_start_labels)

    @property
    def infers_intervals(self) -> bool:
        """Whether interval text, numbered periods and rows of a day or more count as intervals."""
        return self.reader_version > 2

    @property
    def completion_delay(self) -> int:
        """Microseconds until a row is complete, for a week or month that is named after its last day. Otherwise 0."""
        is_week_ending = self.has_end_labels and self.source_step == self.clock.step == 7 * DAY_US
        is_labeled_by_last_day = self.clock.is_month_end or is_week_ending
        return DAY_US if self.infers_intervals and not self.starts_interval and is_labeled_by_last_day else 0

    def find_complete_rows(self, clock: Clock, ticks: np.ndarray) -> np.ndarray:
        """Return the last row of `clock` that is complete at each tick."""
        return clock.find_floor_rows(ticks - self.completion_delay) - self.starts_interval
