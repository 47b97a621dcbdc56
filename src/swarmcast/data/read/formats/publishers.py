"""Conventions that a publisher documents and its files do not state: EnergyPlus (EPW) and AEMO (MMS, NEM12)."""

import csv
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from swarmcast.data.options import ReadOptions
from swarmcast.data.read.table import TEXT_DTYPE, Table, check_size, get_sample_indices, to_trimmed_text
from swarmcast.data.read.timestamps.components import to_numbers
from swarmcast.data.series import match_name
from swarmcast.errors import InputError

MMS_SIGNATURE = re.compile(rb"(?:\xef\xbb\xbf)?(?:C,.*\n)*I,\w+,\w*,\d+,")
NEM12_SIGNATURE = re.compile(rb"(?:\xef\xbb\xbf)?(?:100,NEM12,|200,\w{10},.*\n300,\d{8},)")
_MARKET_OFFSET = "+10:00"  # the National Electricity Market has no summer time
_AEMO_TIME_NAME = re.compile("settlementdate|interval_datetime", re.IGNORECASE)


def add_epw_periods(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Add each record's period within its hour to a sub-hourly EPW table. Hour 1, minute 15 ends at 00:15."""
    if (record_count := table.metadata.get("records_per_hour", 1)) == 1 or "minute_field" not in table.cells:
        return None
    hour_columns = ["year", "month", "day", "hour"]
    minutes = to_numbers(to_trimmed_text(table.cells["minute_field"]))
    periods = minutes * record_count / 60
    if set(periods[~np.isnan(periods)]) != set(range(1, record_count + 1)):  # EnergyPlus itself counts the records
        periods = table.cells.groupby(hour_columns, dropna=False).cumcount().to_numpy() + 1
    cells = table.cells.drop(columns="minute_field").assign(period=periods)
    return table.record_reshape(cells, f"{record_count} records an hour", time_columns=[*hour_columns, "period"])


def mark_aemo_times(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Mark AEMO's timestamps as interval ends. Elexon's SETTLEMENTDATE is a date, and has no such meaning."""
    is_mms = table.metadata.get("format") == "AEMO MMS"
    name = next((name for name in table.column_names if _AEMO_TIME_NAME.fullmatch(name)), None)
    name = name or ("DATETIME" if is_mms and "DATETIME" in table.cells else None)
    if name is None or (options.time and not match_name(name, options.time)):
        return None
    sample = table.cells[name].iloc[np.union1d(get_sample_indices(len(table), 60), np.arange(min(len(table), 60)))]
    times_of_day = set(re.findall(r"[ T](\d\d?:\d\d)", "\n".join(to_trimmed_text(sample).drop_null().to_pylist())))
    if len(times_of_day) < (1 if is_mms else 3):
        return None
    # Without `timezone` the times stay as written, so that they join other files in market time.
    zone = {"zone": _MARKET_OFFSET} if (options.timezone or "").lower().startswith("australia/") else {}
    version_columns = [header for header in table.column_names[:4] if is_mms and header.isdecimal()]
    return replace(
        table,
        cells=table.cells.drop(columns=version_columns),
        metadata=table.metadata | {"stamps": "end", "time_columns": [name]} | zone,
    )


def split_mms_tables(content: bytes, label: str, sheet: str | None) -> list[bytes]:
    """Return the I and D records of the table named `sheet`, or of the only table: one text for each version."""
    starts = [0, *(match.start() + 1 for match in re.finditer(rb"\n[CI],", content)), len(content)]
    versions: dict[str, dict[bytes, list[bytes]]] = {}
    for start, stop in pairwise(starts):
        header, _, body = content[start:stop].removeprefix(b"\xef\xbb\xbf").partition(b"\n")
        if header.startswith(b"I,"):
            name = "_".join(header.decode(errors="replace").split(",")[1:3]).strip("_")
            versions.setdefault(name, {}).setdefault(header.rstrip(), []).append(body)
    if len(versions) > 1 and not (sheet and (name := match_name(sheet, versions) or "")):
        raise InputError(f"{label} has {len(versions)} tables. Choose one with `sheet`: {', '.join(versions)}.")
    # Empty lines replace the leading comments, so that errors name the lines of a file with one table.
    comment_count = content.count(b"\n", 0, content.find(b"\nI,") + 1) if b"C," in content[:5] else 0
    padding = b"\n" * comment_count
    return [b"".join([padding, header, b"\n", *bodies]) for header, bodies in versions[name].items()]


def read_nem12(content: bytes, label: str) -> Table:
    """Return a row for each meter (`nmi`) and interval end, with a column for each channel, such as E1."""
    days: dict[tuple[str, str, str], tuple[int, list[str | None]]] = {}
    meter = channel = ""
    interval_count = 0
    values: list[str | None] = []
    for line_number, record in enumerate(csv.reader(content.decode("utf-8-sig", "replace").splitlines()), 1):
        try:
            match record:
                case ["200", *_]:
                    meter = record[1]
                    channel = record[4]
                    interval_count = 1440 // int(record[8])
                case ["300", date, *fields]:
                    quality = fields[interval_count][0]
                    if not interval_count or not quality.isalpha() or not re.fullmatch(r"\d{8}", date):
                        raise ValueError(quality)
                    values = [None if quality == "N" else value or None for value in fields[:interval_count]]
                    days[meter, date, channel] = line_number, values
                case ["400", first, last, "N", *_]:  # null data, which is written as zeros
                    for index in range(int(first) - 1, int(last)):
                        values[index] = None
        except ValueError, IndexError, ZeroDivisionError:
            raise InputError(f"Line {line_number} of {label} is not a valid NEM12 {record[0]} record.") from None
    if not days:
        raise InputError(f"{label} has no NEM12 300 records, which hold the interval values.")
    counts = np.array([len(values) for _, values in days.values()])
    check_size(label, int(counts.sum()), 0)
    meters, dates, channels = zip(*days, strict=True)
    minutes = np.concatenate([np.arange(1, count + 1) * (1440 // count) for count in counts])
    midnights = pd.to_datetime(dates, format="%Y%m%d", errors="coerce")
    line_numbers = np.array([line_number for line_number, _ in days.values()])
    if midnights.hasnans:
        raise InputError(f"Line {line_numbers[midnights.isna()][0]} of {label} has an invalid NEM12 date.")
    records = pd.DataFrame(
        {
            "interval_datetime": midnights.repeat(counts) + pd.to_timedelta(minutes, "min"),
            "nmi": np.repeat(meters, counts),
            "channel": np.repeat(channels, counts),
            "value": pd.array([value for _, values in days.values() for value in values], TEXT_DTYPE),
            "line": line_numbers.repeat(counts),
        }
    )
    keys = ["interval_datetime", "nmi"]
    cells = records.pivot(index=keys, columns="channel", values="value").reset_index().rename_axis(columns=None)
    cells = cells.set_axis(records.groupby(keys).line.min().to_numpy())
    return Table(cells=cells, label=label, row_noun="line", metadata={"format": "NEM12"})
