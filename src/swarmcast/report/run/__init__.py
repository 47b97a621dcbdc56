"""The summary and report of a run on one series."""
