"""Combination of the tables in one file: consecutive exports, channels of a meter, or tables of other steps."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from swarmcast.data.clock import NO_TIME
from swarmcast.data.options import ReadOptions
from swarmcast.data.read.identifiers import is_id_name
from swarmcast.data.read.table import Table, check_size
from swarmcast.data.read.timestamps.columns import find_time_columns, read_timestamps
from swarmcast.data.series import match_name
from swarmcast.errors import InputError, make_unknown_name_error

MAX_BLOCKS = 20_000
MAX_SECTIONS = 500
MAX_REVISED_FRACTION = 0.25  # of the overlap of two blocks; with more differing rows they are separate channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Section:
    """The blocks of rows that share one header."""

    name: str  # the value of `sheet` that selects the section
    table: Table
    block_indices: np.ndarray  # for each row, ascending
    titles: list[str]  # for each block; empty if it has none
    title_column: str = "table"  # the value of `id` that reads the channels as a fleet


@dataclass(frozen=True, eq=False, kw_only=True)
class _Channel:
    """Rows that form one series, or several with an id column."""

    name: str
    title: str
    table: Table
    time_columns: tuple[str, ...]
    timestamps: np.ndarray

    @property
    def value_columns(self) -> list[str]:
        """The columns other than the time columns."""
        return [name for name in self.table.column_names if name not in self.time_columns]


def combine_sections(sections: list[Section], options: ReadOptions, description: str) -> Table:
    """Return the longest table, with the others as its `alternatives`. `description` names the file in errors."""
    check_block_count(description, len(sections), sum(len(section.titles) for section in sections))
    names = list(dict.fromkeys(section.name for section in sections))
    if options.sheet and options.sheet.lower() != "all" and len(names) > 1:
        if (selected := match_name(options.sheet, names)) is None:
            raise make_unknown_name_error(f"`sheet` in {description} called", options.sheet, names)
        sections = [section for section in sections if section.name == selected]
    if len(sections) == 1 and len(sections[0].titles) == 1:
        return sections[0].table
    split_sections = [_split_channels(section, options) for section in sections]
    channels = [channel for section_channels, _ in split_sections for channel in section_channels]
    check_block_count(description, len(channels), 0)
    groups: list[list[_Channel]] = []
    for channel in channels:
        _add_channel(groups, channel)
    tables = [(group[0].name, _join_columns(group)) for group in groups]
    tables = sorted(tables or [(section.name, section.table) for section in sections], key=lambda item: -len(item[1]))
    (name, longest), *others = tables
    if others and 2 * len(others[0][1]) > len(longest):
        table_list = "; ".join(
            f"{key!r} ({len(table):,} rows of {', '.join(table.column_names[:4])})" for key, table in tables[:8]
        )
        raise InputError(f"There are several tables in {description}: {table_list}. Select one with `sheet`.")
    alternatives = (*(table for _, table in others), *(fleet_table for _, fleet_table in split_sections if fleet_table))
    metadata = {"sheet": name, "other_tables": [key for key, _ in others]} if others else {}
    diagnostics = longest.diagnostics + Counter(other_table_rows=sum(len(table) for _, table in others))
    return replace(longest, metadata=longest.metadata | metadata, diagnostics=diagnostics, alternatives=alternatives)


def check_block_count(description: str, section_count: int, block_count: int) -> None:
    """Raise `InputError` if a file has more distinct tables or blocks of rows than the limits."""
    for count, limit, noun in ((section_count, MAX_SECTIONS, "tables"), (block_count, MAX_BLOCKS, "blocks of rows")):
        if count > limit:
            raise InputError(f"There are over {limit:,} {noun} in {description}. Export one table with an id column.")


def select_table(table: Table, required_columns: Collection[str]) -> Table:
    """Return the first of `table` and its alternatives that has the most `required_columns`."""
    if not table.alternatives:
        return table
    candidates = (table, *table.alternatives)
    return max(
        candidates,
        key=lambda candidate: sum(bool(match_name(name, candidate.column_names)) for name in required_columns),
    )


def _split_channels(section: Section, options: ReadOptions) -> tuple[list[_Channel], Table | None]:
    """Return the channels of `section` and, if there are several, its rows with an id column."""
    table = section.table
    time_columns = find_time_columns(table, options, None) if _has_columns(table, options.time) else ()
    if not time_columns:
        return [], None
    timestamps = read_timestamps(table, time_columns, options, "dmy").values
    blocks = np.split(np.arange(len(table)), np.flatnonzero(np.diff(section.block_indices)) + 1)
    blocks = [valid_rows for rows in blocks if len(valid_rows := rows[timestamps[rows] != NO_TIME])]
    values = table.cells.drop(columns=list(time_columns))
    has_ids = any(is_id_name(name) and values[name].nunique() > 1 for name in values)
    if len(blocks) < 2 or has_ids or values.empty:
        return [
            _Channel(name=section.name, title="", table=table, time_columns=time_columns, timestamps=timestamps)
        ], None
    titles = [section.titles[section.block_indices[rows[0]]] for rows in blocks]
    numbers = _assign_channels(blocks, titles, timestamps, pd.util.hash_pandas_object(values, index=False).to_numpy())
    row_numbers = pd.Series(np.nan, range(len(table)))
    row_numbers.iloc[np.concatenate(blocks)] = np.repeat(numbers, list(map(len, blocks)))
    rows_by_channel = row_numbers.groupby(row_numbers.ffill().bfill()).indices
    title_sets = [
        {titles[index] for index in np.flatnonzero(numbers == number)} for number in range(len(rows_by_channel))
    ]
    names = [title_set.pop() if len(title_set) == 1 else "" for title_set in title_sets]
    if not all(names) or len(set(names)) < len(names):
        names = [f"table {number + 1}" for number in range(len(rows_by_channel))]
    has_several_channels = len(names) > 1
    channels = []
    ids = np.empty(len(table), object)
    for name, rows in zip(names, rows_by_channel.values(), strict=True):
        ids[rows] = name
        channel_rows = _drop_revised_rows(rows, timestamps, section.block_indices)
        diagnostics = table.diagnostics + Counter(revised_rows=len(rows) - len(channel_rows))
        channel = _Channel(
            name=section.name,
            title=name if has_several_channels else "",
            table=replace(table.take(channel_rows), diagnostics=diagnostics),
            time_columns=time_columns,
            timestamps=timestamps[channel_rows],
        )
        channels.append(channel)
    fleet_table = replace(table, cells=table.cells.assign(**{section.title_column: ids}))
    return channels, fleet_table if has_several_channels else None


def _has_columns(table: Table, names: Collection[str]) -> bool:
    return all(match_name(name, table.column_names) for name in names)


def _assign_channels(
    blocks: list[np.ndarray], titles: list[str], timestamps: np.ndarray, hashes: np.ndarray
) -> np.ndarray:
    """Return each block's channel: that of its title or else the first, unless the block conflicts with it."""
    blocks = [rows[timestamps[rows].argsort(kind="stable")] for rows in blocks]
    start_times, end_times = (timestamps[[rows[end] for rows in blocks]] for end in (0, -1))
    numbers = np.zeros(len(blocks), int)
    numbers_by_title: dict[str, int] = {}
    for index, rows in enumerate(blocks):
        conflicting = set[int]()
        for other in np.flatnonzero(
            (start_times[:index] <= end_times[index]) & (end_times[:index] >= start_times[index])
        ):
            is_renamed = titles[index] != titles[other] and bool(titles[index] and titles[other])
            if numbers[other] not in conflicting and _has_conflict(
                rows, blocks[other], timestamps, hashes, is_renamed=is_renamed
            ):
                conflicting.add(numbers[other])
        check_block_count("the file", len(conflicting), 0)
        candidates = (numbers_by_title.get(titles[index], 0), *range(len(conflicting) + 1))
        numbers[index] = next(number for number in candidates if number not in conflicting)
        numbers_by_title.setdefault(titles[index], numbers[index])
    return numbers


def _has_conflict(
    first: np.ndarray, second: np.ndarray, timestamps: np.ndarray, hashes: np.ndarray, *, is_renamed: bool
) -> bool:
    """Return whether most of the shorter block overlaps the longer, under another title or with other values."""
    shorter, longer = sorted((first, second), key=len)
    previous = longer[np.maximum(timestamps[longer].searchsorted(timestamps[shorter], "right") - 1, 0)]
    is_overlapping = np.abs(timestamps[shorter] - timestamps[previous]) < max(_find_median_gap(timestamps[longer]), 1)
    is_different = is_overlapping & (hashes[shorter] != hashes[previous])
    return bool(
        is_overlapping.mean() > 0.5 and (is_renamed or is_different.sum() > MAX_REVISED_FRACTION * is_overlapping.sum())
    )


def _drop_revised_rows(rows: np.ndarray, timestamps: np.ndarray, block_indices: np.ndarray) -> np.ndarray:
    """Return the `rows` whose timestamp is in no later block. A block with several rows for each one keeps all."""
    frame = pd.DataFrame({"timestamp": timestamps[rows], "block": block_indices[rows]})
    if frame.duplicated().mean() > 0.25:
        return rows
    return rows[(frame.block == frame.groupby("timestamp").block.transform("max")) | (frame.timestamp == NO_TIME)]


def _find_median_gap(timestamps: np.ndarray) -> float:
    gaps = np.diff(np.unique(timestamps[timestamps != NO_TIME]))
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 0.0


def _add_channel(groups: list[list[_Channel]], channel: _Channel) -> None:
    """Append `channel` to the series that it continues, or else to the group with its step, or as a new group."""
    for group in groups:
        for index, other in enumerate(group):
            if _is_continuation(other, channel):
                table = replace(other.table, cells=pd.concat([other.table.cells, channel.table.cells]))
                group[index] = replace(other, table=table, timestamps=np.append(other.timestamps, channel.timestamps))
                return
    for group in groups:
        if _can_join(group[0], channel):
            group.append(channel)
            return
    groups.append([channel])


def _is_continuation(first: _Channel, second: _Channel) -> bool:
    """Return whether two exports of one series differ only in their period and in some of their columns."""
    if (first.time_columns, first.title) != (second.time_columns, second.title):
        return False
    shorter, longer = sorted(
        (channel.timestamps[channel.timestamps != NO_TIME] for channel in (first, second)), key=len
    )
    if first.name != second.name and first.table.metadata.get("format") == "json":
        return False
    overlap = np.mean((shorter >= longer.min()) & (shorter <= longer.max())) if len(shorter) else 1
    return bool(overlap <= 0.5 and set(first.value_columns) & set(second.value_columns))


def _can_join(first: _Channel, second: _Channel) -> bool:
    if len(first.time_columns) != len(second.time_columns):
        return False
    gaps = [_find_median_gap(channel.timestamps) for channel in (first, second)]
    is_regular = all(
        np.mean(np.diff(channel.timestamps) % max(gaps[0], 1) == 0) > 0.5 for channel in (first, second) if gaps[1]
    )
    is_sibling = first.name == second.name and bool(first.title)
    has_ids = any(pd.Index(channel.timestamps).duplicated().mean() > 0.25 for channel in (first, second))
    return not has_ids and (gaps[0] == gaps[1] or (is_sibling and not is_regular))


def _join_columns(channels: list[_Channel]) -> Table:
    """Return the outer join of `channels` on their times. A column name that repeats gets its channel's title."""
    first = channels[0]
    if len(channels) == 1:
        return first.table
    counts = Counter(name for channel in channels for name in channel.value_columns)
    times = []
    values = []
    for channel in channels:
        cells = channel.table.cells
        timestamps = pd.Series(channel.timestamps)
        keys = pd.MultiIndex.from_arrays([timestamps, timestamps.groupby(timestamps).cumcount()])
        time_cells = cells[list(channel.time_columns)].set_axis(list(first.time_columns), axis=1)
        times.append(time_cells.set_axis(keys).assign(_row_number=cells.index))
        suffix = channel.title or channel.name
        names = [f"{name} [{suffix}]" if counts[name] > 1 else name for name in channel.value_columns]
        values.append(cells[channel.value_columns].set_axis(names, axis=1).set_axis(keys))
    joined = pd.concat(times)
    joined = joined[~joined.index.duplicated()]
    check_size(first.table.label, len(joined), counts.total())
    joined = pd.concat([joined, *(frame.reindex(joined.index) for frame in values)], axis=1)
    units = {name: unit for channel in channels for name, unit in channel.table.metadata.get("units", {}).items()}
    cells = joined.set_index("_row_number").rename_axis(None)
    return first.table.record_reshape(cells, "tables joined by time", **({"units": units} if units else {}))
