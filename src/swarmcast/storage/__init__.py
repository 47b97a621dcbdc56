"""Model files, run directories, forecast files and forecast logs."""
