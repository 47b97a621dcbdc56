"""Escaping of CSV cells and of shell commands."""

import csv
import io
from itertools import product

import pandas as pd

from swarmcast.settings.command_line import format_shell_command
from swarmcast.storage.text_formats import format_csv


def round_trip_ids(ids):
    return [row["id"] for row in csv.DictReader(io.StringIO(format_csv(pd.DataFrame({"id": ids, "y": 1}))))]


def test_csv_escapes_formulas_and_keeps_ids_distinct():
    ids = ["".join(characters) for length in range(1, 5) for characters in product("'-=1a", repeat=length)]
    cells = round_trip_ids(ids)
    assert len(set(cells)) == len(ids)
    assert not any(cell.startswith("=") for cell in cells)
    assert all(cell[1:].isdecimal() for cell in cells if cell.startswith("-"))
    assert round_trip_ids(["-1", "'-1", "-1+1", "'-1+1"]) == ["-1", "'-1", "'-1+1", "''-1+1"]


def test_command_line_is_quoted_for_platform(monkeypatch):
    arguments = ["fit", r"C:\data\a.csv", "P (kW)", "R&D", "it's", 'a"b', "my runs\\", "\x1b"]
    monkeypatch.setattr("sys.platform", "win32")
    assert format_shell_command(arguments) == r'''fit C:\data\a.csv "P (kW)" "R&D" "it's" "a""b" "my runs\\" "\x1b"'''
    monkeypatch.setattr("sys.platform", "linux")
    assert format_shell_command(arguments[:4]) == r"fit 'C:\data\a.csv' 'P (kW)' 'R&D'"
