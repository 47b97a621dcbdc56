"""The summary text, tables, HTML report and figures of a comparison."""
