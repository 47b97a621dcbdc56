"""Binning, column screening, search and inference for the XGBoost estimator."""
