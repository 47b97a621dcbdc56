"""Counts of the rows and cells that reading dropped, merged or treated as missing."""

from collections import Counter
from dataclasses import dataclass, field

_ROW_MESSAGES = frozendict(
    {
        "empty_rows": "Skipped {} without any content.",
        "untimed_rows": "Skipped {} without a timestamp, such as footers or repeated headers.",
        "total_rows": "Skipped {} of totals.",
        "other_table_rows": "Skipped {} of other tables in the file. To read one, name its column or set `sheet`.",
        "revised_rows": "Dropped {} whose timestamp is repeated under a later header.",
        "estimated_rows": "Dropped {} marked as estimated or invalid, whose timestamp has another reading.",
        "held_rows": "Weighted {} at irregular timestamps by the duration of each value.",
        "mixed_step_rows": "The step changes within the data, so each of the {} was weighted by its own step.",
        "coarse_rows": "Dropped {} with a longer step than that of the series. To keep them, set a longer `step`.",
        "short_rows": "Found {} with too few cells, and treated the absent cells as blank.",
        "cut_rows": "Skipped the last line, which was cut off in mid-write.",
        "identical_rows": "Dropped {} repeating another row exactly.",
        "conflicting_rows": "Merged {} repeating a timestamp: the mean within a file, else the later file's values.",
        "clock_change_rows": "The timestamps repeat or skip {} as at a clock change. If local, set `timezone`.",
        "skipped_hour_rows": "Dropped {} in the hour that the spring clock change skips.",
        "snapped_rows": "Moved {} slightly, to the nearest step.",
        "off_step_rows": "Dropped {} lying between steps. To include them in averages, set `step`.",
        "irregular_rows": "The timestamps have no regular step, so the {} were numbered in time order.",
        "resampled_rows": "Resampled {} to a longer step.",
        "shifted_rows": "Moved {} by one step, to align interval-end timestamps with interval-start timestamps.",
        "aligned_rows": "Aligned {} of another step or timing to the target's timestamps.",
        "missing_steps": "The regular time grid has {} absent from the data.",
    }
)
_CELL_MESSAGES = frozendict(
    {
        "words": "read {} such as 'NaN' or '-' as missing",
        "codes": "read {} holding {codes} as missing",
        "infinite": "read {} holding infinity as missing",
        "text": "read {} holding text instead of a number as missing",
        "unparsed_times": "could not parse {} as times, so the rows count as steps in file order",
        "summed": "summed {}, as the level changes with the step like that of an amount such as energy",
        "averaged_amounts": "averaged {} whose level changes with the step; for amounts set `aggregate='sum'`",
        "incomplete": "left {} blank where the resampled interval was incomplete",
    }
)


@dataclass
class ReadLog:
    """Counts of reading events by kind: for rows, and for the cells of each column."""

    row_counts: Counter[str] = field(default_factory=Counter)
    cell_counts: dict[str, Counter[str]] = field(default_factory=dict)
    sentinels: dict[str, list[float]] = field(default_factory=dict)  # the values that were read as missing

    def get_cell_counts(self, name: str) -> Counter[str]:
        """Return the mutable counter of the column `name`, creating it if necessary."""
        return self.cell_counts.setdefault(name, Counter())

    def format_messages(self) -> list[str]:
        """Return one sentence for each kind of row event and for each affected column."""
        messages = [
            template.format(_format_count(self.row_counts[kind], "row"))
            for kind, template in _ROW_MESSAGES.items()
            if self.row_counts[kind]
        ]
        for name, counts in self.cell_counts.items():
            sentinels = " or ".join(f"{code:.10g}" for code in self.sentinels.get(name, []))
            clauses = [
                template.format(_format_count(counts[kind], "cell"), codes=f"the code {sentinels}")
                for kind, template in _CELL_MESSAGES.items()
                if counts[kind]
            ]
            if clauses:
                messages.append(f"In {name!r}, {'; '.join(clauses)}.")
        if self.sentinels:
            example = next(iter(self.sentinels.values()))[0]
            messages.append(f"If such a code is a real value, set `not_missing={example:.10g}` or `not_missing='all'`.")
        return messages

    def to_json(self) -> dict[str, dict]:
        """Return the nonzero counts as JSON-serializable dictionaries."""
        cell_counts = {
            name: _drop_zero_counts(counts) for name, counts in self.cell_counts.items() if any(counts.values())
        }
        return {"rows": _drop_zero_counts(self.row_counts), "cells": cell_counts}


def _drop_zero_counts(counts: Counter[str]) -> dict[str, int]:
    return {kind: int(count) for kind, count in counts.items() if count}


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
