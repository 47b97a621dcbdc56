"""Description of how the data were read and of their faults, as `inspect` shows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from swarmcast.data.clean.cleaner import Cleaner
from swarmcast.data.clean.units import describe_unit_changes
from swarmcast.data.options import ReadOptions
from swarmcast.data.read.reader import read_tables
from swarmcast.data.read.sources import Source, open_tables, select_tables_with_rows
from swarmcast.data.read.table import find_column
from swarmcast.data.series import Series


def read_and_describe(
    source: Source, options: ReadOptions | None = None, required_columns: Sequence[str] = ()
) -> tuple[Series, dict[str, Any]]:
    """Return the series and a JSON-serializable description of its files and columns."""
    options = options or ReadOptions()
    series, timeline = read_tables(
        select_tables_with_rows(open_tables(source, options, required_columns)),
        options,
        None,
        None,
        require_regular_step=False,
    )
    for name in required_columns:
        find_column(name, series.columns, timeline.tables)
    row_counts = series.read_log.row_counts
    start, end = series.clock.format_iso([0, len(series) - 1])
    target, *covariates = series.columns
    cleaner = Cleaner.fit(series, target, covariates)
    faults = cleaner.count_faults(series)
    return series, {
        "start": start if series.clock.has_timestamps else None,
        "end": end if series.clock.has_timestamps else None,
        "step": series.clock.describe_step(),
        "step_seconds": series.clock.step_seconds,
        "timezone": series.clock.zone,
        "end_stamps": series.layout.has_end_labels,
        "rows": len(timeline.values),
        "steps": len(series),
        "missing_steps": int(row_counts["missing_steps"]),
        "duplicates": int(row_counts["identical_rows"] + row_counts["conflicting_rows"]),
        "conflicts": int(row_counts["conflicting_rows"]),
        "decimal": series.layout.decimal,
        "files": [
            {
                "name": table.label,
                **table.metadata,
                "time_columns": list(timestamps.columns),
                "time_format": timestamps.format,
            }
            for table, timestamps in zip(timeline.tables, timeline.timestamps, strict=True)
        ],
        "columns": {
            name: _describe_numbers(series, name, name in cleaner.direction_columns) | {"faults": faults[name]}
            for name in series.layout.sentinels
        },
        "text_columns": {
            name: {
                "count": int(np.isfinite(series.columns[name]).sum()),
                "distinct": len(labels),
                "labels": labels[:10],
            }
            for name, labels in series.layout.categories.items()
        },
        "notes": [*series.read_log.format_messages(), *describe_unit_changes(series)],
    }


def _describe_numbers(series: Series, name: str, is_angle: bool) -> dict[str, Any]:
    values = series.columns[name]
    measured = values[~np.isnan(values)]
    statistics: dict[str, Any] = {"min": np.min, "max": np.max, "mean": np.mean, "first": lambda values: values[0]}
    if not len(measured):
        kind = "empty"
    elif is_angle:
        kind = "direction"
    else:
        kind = "flag" if np.isin(measured, (0, 1)).all() else "number"
    return {
        "kind": kind,
        "count": len(measured),
        "missing": len(values) - len(measured),
        **{key: float(statistic(measured)) if len(measured) else None for key, statistic in statistics.items()},
        "unit": series.layout.units.get(name),
        "missing_codes": series.layout.sentinels[name],
        "first_text": series.first_text_cells.get(name),
    }
