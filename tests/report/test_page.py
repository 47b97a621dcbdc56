"""Rendering of a report's blocks."""

import re

from swarmcast.report.page import Code, Section, Table, render_fragment, render_page


def test_only_highlighted_row_is_emphasized():
    html = render_fragment([Table(["name"], [["first"], ["second"], ["third"]], highlighted_row=1)])
    assert re.findall(r'<tr class="highlighted"><td[^>]*>(\w+)', html) == ["second"]


def test_table_without_rows_has_header():
    assert "<th>name</th>" in render_fragment([Table(["name"], [])])


def test_collapsed_code_starts_closed():
    blocks = [Code("first", "a"), Code("second", "b", collapsed=True)]
    html = render_page("Title", [], [Section("Section", blocks)])
    assert "<details open><summary>first" in html
    assert "<details><summary>second" in html
