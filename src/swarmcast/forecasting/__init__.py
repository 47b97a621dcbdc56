"""Forecasters built from regressors and features: training, ensembles, prediction intervals and input validation."""
