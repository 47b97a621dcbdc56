"""Reading of tabular files into regular time series, and detection of their sensor faults."""

from pathlib import Path

from swarmcast.data.clean.cleaner import Cleaner, CleanOptions
from swarmcast.data.clean.faults import Fault
from swarmcast.data.clean.stops import StopRule, fit_stop_rule
from swarmcast.data.clock import Clock
from swarmcast.data.description import read_and_describe
from swarmcast.data.options import Layout, ReadOptions, Tail
from swarmcast.data.read.reader import read_series
from swarmcast.data.read.sources import Source, split_by_id
from swarmcast.data.read_log import ReadLog
from swarmcast.data.series import Series

SAMPLE = Path(__file__).parent / "sample" / "mast.csv"

__all__ = [
    "SAMPLE",
    "CleanOptions",
    "Cleaner",
    "Clock",
    "Fault",
    "Layout",
    "ReadLog",
    "ReadOptions",
    "Series",
    "Source",
    "StopRule",
    "Tail",
    "fit_stop_rule",
    "read_and_describe",
    "read_series",
    "split_by_id",
]
