"""`SwarmSearchCV` and its support for scikit-learn's scorers, splitters and pipelines."""
