"""Features from weather forecasts, and a baseline conversion from weather to the target."""
