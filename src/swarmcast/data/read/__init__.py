"""Files and frames -> a regular series."""
