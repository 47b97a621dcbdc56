"""Temporal splits, back-tests, metrics, significance tests and diagnoses."""
