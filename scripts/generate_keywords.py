"""Generate src/swarmcast/keywords/generated.py from `Settings`.

    python scripts/generate_keywords.py

Type checkers and editors cannot derive keyword arguments from a dataclass, so this script writes them as TypedDicts.
"""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from swarmcast.settings.comparison import UNSUPPORTED_SETTINGS
from swarmcast.settings.definitions import READING_GROUP, UPDATE_SETTINGS, WEATHER_GROUP, Settings

OUTPUT_PATH = Path(__file__).parents[1] / "src" / "swarmcast" / "keywords" / "generated.py"
TEXT_WIDTH = 84
HEADER = '''\
"""The settings as keyword arguments. Do not edit: `python scripts/generate_keywords.py` writes this from `Settings`."""

# fmt: off
import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from swarmcast.keywords.aliases import Duration, MetricFunction, OptimizerFunction, PathLike, Regressor, TableSource
'''
# What `validate_settings` converts to the declared string, by metavar.
STRING_TYPES = frozendict({"STEPS": "Duration", "HH:MM": "str | datetime.time"})
TYPE_DESCRIPTIONS = frozendict(
    {
        "Duration": ["str", "timedelta"],
        "MetricFunction": ["callable"],
        "OptimizerFunction": ["generator function"],
        "PathLike": ["path-like"],
        "Regressor": ["scikit-learn regressor"],
        "TableSource": ["path-like", "DataFrame", "list of them"],
    }
)
UNITS = frozendict(STEPS="in steps", SECONDS="in seconds", ROWS="in rows", POWER="in the target's unit")
LIMIT_SYMBOLS = frozendict(ge=">=", gt=">", le="<=", lt="<")


def list_accepted_types(setting: Field) -> list[str]:
    """Return the source text of each type that a caller may pass for `setting`, except None."""
    if setting.metadata["accepts"]:
        return list(setting.metadata["accepts"])
    members = get_args(setting.type) if get_origin(setting.type) is UnionType else [setting.type]
    types = []
    for member in members:
        if get_origin(member) is Literal:
            types.append(f"Literal{json.dumps(get_args(member))}")
        elif get_origin(member) is tuple:
            item_type = get_args(member)[0].__name__
            types += [item_type, f"Sequence[{item_type}]"]
        elif member is str:
            types += STRING_TYPES.get(setting.metadata["metavar"], "str").split(" | ")
        elif member is not NoneType:
            types.append(member.__name__)
    return types


def describe_type(setting: Field) -> str:
    """Return the NumPy-style type line of `setting`: its types, bounds, unit and default."""
    names = []
    for source in list_accepted_types(setting):
        if source.startswith("Literal"):
            names.append("{" + source.removeprefix("Literal[").removesuffix("]") + "}")
        elif source.startswith("Sequence"):
            names.append("list of " + source.removeprefix("Sequence[").removesuffix("]").replace(" | ", " or "))
        elif source.startswith("Mapping"):
            names.append("dict")
        else:
            names += TYPE_DESCRIPTIONS.get(source, [source])
    bounds = [f"{symbol} {setting.metadata[key]}" for key, symbol in LIMIT_SYMBOLS.items() if key in setting.metadata]
    *first_names, last_name = names
    parts = [f"{', '.join(first_names)} or {last_name}" if first_names else last_name, " and ".join(bounds)]
    parts.append(UNITS.get(setting.metadata["metavar"], ""))
    if "timedelta" in names and "int" in names:
        parts[-1] += " or as a duration"
    parts.append("optional" if setting.default in (None, MISSING, (), "") else f"default {setting.default!r}")
    return ", ".join(filter(None, parts)).replace("'", '"').replace('target"s', "target's")


def render_class(name: str, base: str, summary: str, settings: list[Field]) -> Iterator[str]:
    """Yield the lines of a TypedDict whose keys are optional. A value of None also means that it is not set."""
    yield from ("", f"class {name}({base}, total=False):", f'    """{summary}"""', "")
    for setting in settings:
        yield f"    {setting.name}: {' | '.join(list_accepted_types(setting))} | None"
    yield ""


def render_docs() -> Iterator[str]:
    """Yield the lines of the table that `document_keywords` reads."""
    yield from ("", "SETTING_DOCS: frozendict[str, tuple[str, ...]] = frozendict(")
    for setting in fields(Settings):
        yield f"    {setting.name}=({setting.metadata['group']!r}, {describe_type(setting)!r},"
        lines = textwrap.wrap(setting.metadata["help"], TEXT_WIDTH, break_on_hyphens=False)
        yield ",\n".join(f"        {line!r}" for line in lines) + "),"
    yield from (")", '"""For each setting: its group, its NumPy-style type, and the lines of its description."""')


def render_module() -> str:
    """Return the source of the generated module."""

    def select_settings(names: Any) -> list[Field]:
        return [setting for setting in fields(Settings) if setting.name in names]

    groups = {setting.name: setting.metadata["group"] for setting in fields(Settings)}
    reading = {name for name, group in groups.items() if group == READING_GROUP}
    weather = {name for name, group in groups.items() if group == WEATHER_GROUP}
    # `target` and `id` are named parameters. So are `model` and `optimizer` in `compare`, where they accept lists.
    fit_only = {*UNSUPPORTED_SETTINGS, "model", "optimizer"} - {"id"}
    shared = groups.keys() - reading - weather - fit_only - {"target", "id"}
    classes = [
        ("ReadingKeywords", "TypedDict", "Settings of every function that reads measurements.", reading),
        ("UpdateKeywords", "ReadingKeywords", "Settings of `update`.", UPDATE_SETTINGS),
        ("InspectKeywords", "ReadingKeywords", "Settings of `inspect`.", weather),
        ("CompareKeywords", "InspectKeywords", "Settings of `compare`.", shared),
        ("FitKeywords", "CompareKeywords", "Settings of `fit`.", fit_only),
    ]
    lines = [HEADER]
    for name, base, summary, names in classes:
        lines += render_class(name, base, summary, select_settings(names))
    return "\n".join([*lines, *render_docs(), ""])


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_module(), encoding="utf-8")
