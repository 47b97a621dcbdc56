"""Static types and docstrings for the settings that the public functions accept as `**options`.

`generated` is derived from `swarmcast.settings.definitions`. This package imports no other part of swarmcast, so that
every layer can use it and `predict` starts without pydantic.
"""
