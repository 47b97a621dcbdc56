"""Model maintenance: detect drift in the recent error, then keep, refit or retune the model."""
