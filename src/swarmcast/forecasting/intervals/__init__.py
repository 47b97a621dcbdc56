"""Prediction intervals around a point forecast."""
