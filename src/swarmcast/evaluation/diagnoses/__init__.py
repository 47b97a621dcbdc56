"""Checks for problems in a run. Each returns a `Diagnosis` if acting on it could improve the run, and else None."""

from typing import NamedTuple


class Diagnosis(NamedTuple):
    """A problem that was detected in a run.

    Attributes
    ----------
    name : str
        The identifier of the check, such as "bias".
    finding : str
        What was detected, with its size.
    remedy : str
        The options that address the finding.
    """

    name: str
    finding: str
    remedy: str
