"""Detection of rows of several meters, registers or entities, which must not be merged into one series."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcast.data.clock import HOUR_US
from swarmcast.data.read.grid import Records
from swarmcast.data.read.identifiers import is_id_name, is_status_name
from swarmcast.data.read.table import Table, factorize_text, get_sample_indices, to_trimmed_text
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN
from swarmcast.data.read.timestamps.timeline import Timeline
from swarmcast.data.read.timestamps.zones import is_at_clock_change
from swarmcast.errors import InputError

MIN_EVIDENCE_ROWS = 3  # conflicting or interleaved rows; fewer may be a correction
SAMPLE_SIZE = 200
_ESTIMATED_PATTERN = (
    r"e|s|(estimat|substitut|provision|prelimin|interpol|estim[ée]|geschätzt|ersatz|vorläufig).*|bad|invalid"
)
_STATUS_VALUE = re.compile(
    rf"{_ESTIMATED_PATTERN}|(actual|measured|final|valid|corrected|revised|good|uncertain|suspect|question|error|fault).*"
    r"|ok|raw|normal|on|off|true|false|yes|no",
    re.IGNORECASE,
)


def check_single_entity(records: Records, timeline: Timeline, input_columns: Collection[str]) -> None:
    """Raise `InputError` if a column assigns the unsorted `records` to concurrent series.

    The `input_columns` are not candidates for an id.
    """
    groups: dict[frozenset[str], list[int]] = {}
    for file, table in enumerate(timeline.tables if timeline.has_timestamps else ()):
        groups.setdefault(frozenset(table.column_names).difference(timeline.timestamps[file].columns), []).append(file)
    for names, files in groups.items():
        group_records = records.take(np.isin(records.file_indices, files)) if len(groups) > 1 else records
        tables = [timeline.tables[file] for file in files]
        is_regular = _is_regular(np.diff(group_records.timestamps))
        for name in (name for name in tables[0].column_names if name in names and name not in input_columns):
            has_id_name = is_id_name(name)
            if (is_regular and not has_id_name) or is_status_name(name) or not _has_id_values(tables[0], name):
                continue
            texts = [to_trimmed_text(table.cells[name]).cast(pa.large_string()) for table in tables]
            labels, ids = factorize_text(pa.concat_arrays(texts))
            if not 1 < len(labels) <= len(ids) / 2 or (not has_id_name and _is_status(labels)):
                continue
            if _has_concurrent_series(
                group_records, name, ids=ids, labels=labels, has_id_name=has_id_name, has_zone=bool(timeline.zone)
            ):
                file_names = timeline.format_file_names(files)
                raise InputError(
                    f"In {file_names}, the column {name!r} separates {len(labels):,} series that overlap "
                    f"in time, such as {labels[0]!r} and {labels[1]!r}, and they must not be merged. "
                    f"Set `id={name!r}` to read each, or keep the rows of one."
                )


def drop_estimated_rows(records: Records, timeline: Timeline) -> Records:
    """Return the unsorted `records` without those marked as estimated whose timestamp has another row in their file."""
    masks = []
    for file, table in enumerate(timeline.tables):
        timestamps = records.timestamps[records.file_indices == file]
        mask = np.zeros(len(table), bool)
        if (np.diff(timestamps) <= 0).any() and (is_repeated := pd.Index(timestamps).duplicated(keep=False)).any():
            for name, column in table.cells[is_repeated].items():
                labels, codes = factorize_text(to_trimmed_text(column))
                if len(labels) <= 20 and (is_status_name(name) or _is_status(labels)):
                    is_estimated = [bool(re.fullmatch(_ESTIMATED_PATTERN, label, re.IGNORECASE)) for label in labels]
                    mask[is_repeated] |= np.array([*is_estimated, False])[codes]
            is_measured = ~np.isnan(next(iter(records.columns.values()))[records.file_indices == file])
            mask &= np.isin(timestamps, timestamps[~mask & is_measured])
        masks.append(mask)
    return records.take(~np.concatenate(masks)) if any(mask.any() for mask in masks) else records


def _is_regular(gaps: np.ndarray) -> bool:
    """Return whether the rows are in order, distinct, and mostly one step apart."""
    if not len(gaps):
        return True
    step = np.median(gaps[get_sample_indices(len(gaps), SAMPLE_SIZE)])
    return bool((gaps.min() > 0 or gaps.max() < 0) and np.count_nonzero(gaps == step) > 0.8 * len(gaps))


def _has_id_values(table: Table, name: str) -> bool:
    cells = to_trimmed_text(table.cells[name].iloc[get_sample_indices(len(table), SAMPLE_SIZE)]).drop_null().to_pylist()
    return not any(DATE_PATTERN.match(cell) or re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in set(cells))


def _is_status(labels: list[str]) -> bool:
    words = [label for label in labels if len(label) > 1]
    return any(map(_STATUS_VALUE.fullmatch, words)) or sorted(labels) in (["A", "E"], ["A", "S"], ["A", "E", "S"])


def _has_concurrent_series(
    records: Records, name: str, *, ids: np.ndarray, labels: list[str], has_id_name: bool, has_zone: bool
) -> bool:
    """Return whether the rows with different `ids` conflict, or alternate as only separate series do."""
    is_numeric_id = all(re.fullmatch(r"-?[\d.]+", label) for label in labels)
    columns = [
        values
        for column_name, values in records.columns.items()
        if column_name != name and column_name not in records.categorical_columns
    ]
    if not columns:
        return False
    order = np.flatnonzero(ids >= 0)
    order = order[np.lexsort((ids[order], records.timestamps[order]))]
    timestamps = records.timestamps[order]
    sorted_ids = ids[order]
    gaps = np.diff(timestamps)
    is_switch = np.diff(sorted_ids) != 0
    changes = [np.abs(np.diff(values[order])) for values in columns]
    is_conflict = (gaps == 0) & np.any([change > 0 for change in changes], axis=0)
    if not has_id_name:
        is_conflict &= np.diff(records.file_indices[order]) == 0
    if not has_zone and is_conflict.any():
        is_conflict[is_conflict] = ~is_at_clock_change(timestamps[1:][is_conflict])
    separated_count = np.count_nonzero(is_conflict & is_switch)
    if has_id_name and is_switch.sum() < len(labels):
        return False  # one meter replaced another
    if has_id_name and separated_count:
        return True
    # Unlike an integer measurement, an id has about as many values as a timestamp has rows.
    if (
        is_numeric_id
        and not has_id_name
        and len(labels) > max(3, 2 * np.unique(timestamps, return_counts=True)[1].max())
    ):
        return False
    if separated_count >= max(MIN_EVIDENCE_ROWS, 0.9 * is_conflict.sum()):
        return bool(np.ptp(timestamps[1:][is_conflict]) > HOUR_US or not is_numeric_id)
    # A label of one series, such as a tariff, leaves a gap in its rows wherever another label appears.
    id_order = np.argsort(sorted_ids, kind="stable")
    is_pair = np.diff(sorted_ids[id_order]) == 0
    previous_rows, next_rows = id_order[:-1][is_pair], id_order[1:][is_pair]
    same_id_gaps = pd.Series(timestamps[next_rows] - timestamps[previous_rows])
    is_typical_gap = (same_id_gaps <= 1.5 * same_id_gaps.groupby(sorted_ids[next_rows]).transform("median")).to_numpy()
    is_interleaved = (timestamps[previous_rows] < timestamps[previous_rows + 1]) & (
        timestamps[previous_rows + 1] < timestamps[next_rows]
    )
    if has_id_name and not _is_regular(gaps):
        return bool(is_interleaved.sum() >= 2)
    if np.count_nonzero(is_typical_gap & is_interleaved) < MIN_EVIDENCE_ROWS:
        return False
    switch_count = np.count_nonzero((np.diff(ids) != 0) & (np.diff(records.file_indices) == 0))
    is_in_blocks = 0 < switch_count < len(labels) * len(np.unique(records.file_indices))
    if has_id_name or is_in_blocks:
        return True
    if (is_numeric_id and "0" in labels) or len(labels) > 20 or _is_regular(gaps[gaps > 0]):
        return False
    id_fractions = np.bincount(sorted_ids) / len(sorted_ids)
    if is_switch.mean() < 0.7 * (1 - id_fractions @ id_fractions):
        return False  # a state persists
    for values, change in zip(columns, changes, strict=True):
        same_id_changes = np.abs(values[order[next_rows]] - values[order[previous_rows]])
        same_id_changes = same_id_changes[~np.isnan(same_id_changes)]
        cross_id_changes = change[is_switch & ~np.isnan(change)]
        if (
            len(same_id_changes)
            and len(cross_id_changes)
            and np.median(cross_id_changes) > 3 * np.median(same_id_changes) > 0
        ):
            return True
    return False
