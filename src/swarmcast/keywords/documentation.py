"""Addition of the settings to a function's docstring and signature."""

import inspect
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from swarmcast.keywords.generated import SETTING_DOCS

# The NumPy-style sections that follow Other Parameters.
LATER_SECTION = re.compile(r"^(?:Raises|Warns|See Also|Notes|References|Examples)\n-+$|\Z", re.MULTILINE)
PARAMETER_LINE = re.compile(r"^(\w+(?:, \w+)*) : ", re.MULTILINE)


def document_keywords[F: Callable[..., Any]](keywords: Any) -> Callable[[F], F]:
    """Return a decorator that lists the keys of the TypedDict `keywords` in a function's docstring and signature.

    `help` then describes each setting, and a notebook completes its name. A setting that the docstring already has
    among its parameters keeps that description. The function's behaviour does not change.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        parameters = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        names = [name for name in SETTING_DOCS if name in keywords.__optional_keys__ or name in parameters]
        for name in names:
            parameters.setdefault(name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None))
        function.__signature__ = signature.replace(parameters=[*parameters.values()])  # type: ignore[attr-defined]
        if function.__doc__:  # `python -OO` removes docstrings
            function.__doc__ = _insert_settings(inspect.cleandoc(function.__doc__), names)
        return function

    return decorate


def _insert_settings(docstring: str, names: list[str]) -> str:
    documented_names = {name for line in PARAMETER_LINE.findall(docstring) for name in line.split(", ")}
    new_names = [name for name in names if name not in documented_names]
    groups = []
    for title, group_names in groupby(new_names, key=lambda name: SETTING_DOCS[name][0]):
        entries = [f"{name} : " + "\n    ".join(SETTING_DOCS[name][1:]) for name in group_names]
        groups.append("\n".join([f"**{title}**", "", *entries]))
    section = "Other Parameters\n----------------\n" + "\n\n".join(groups)
    position = next(LATER_SECTION.finditer(docstring)).start()
    return f"{docstring[:position].rstrip()}\n\n{section}\n\n{docstring[position:]}".rstrip() + "\n"
