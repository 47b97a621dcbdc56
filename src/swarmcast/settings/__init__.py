"""Settings, from Python, the command line, a TOML file or a recipe."""
