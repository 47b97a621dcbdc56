"""Parsers from the bytes of a file to tables: delimited text, workbooks, JSON, MATLAB and published formats."""
