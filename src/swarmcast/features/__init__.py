"""Causal features: each depends only on the data that was available at its forecast origin."""
