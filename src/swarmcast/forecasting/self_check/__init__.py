"""The self-check: compare the model's recent forecasts with the measurements, and act on the residuals."""
