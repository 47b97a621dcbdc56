"""The `fit` workflow: read, tune, back-test, refit and forecast one series or a fleet."""
