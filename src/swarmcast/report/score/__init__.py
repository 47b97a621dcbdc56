"""The result, summary and report of `score`."""
