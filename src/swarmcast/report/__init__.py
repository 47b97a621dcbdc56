"""Results as sentences, tables, charts and offline HTML pages. Metrics are computed in `evaluation`."""
