"""Parsing of model parameters in their text form: `10`, `1e-3:10:log`, `rbf,poly`."""

from collections.abc import Mapping
from typing import Any

from swarmcast.errors import InputError
from swarmcast.space import Choice, Float, Int

LITERALS = frozendict(true=True, false=False, none=None)


def to_list(value: Any) -> list[Any]:
    """Convert a list or tuple to a list, and wrap any other `value` in one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_assignments(assignments: Any, option: str) -> dict[str, Any]:
    """Convert a mapping, or one or more strings such as "C=10", to a dict. `option` names the setting in errors."""
    if isinstance(assignments, Mapping):
        return dict(assignments)
    values = {}
    for assignment in map(str, to_list(assignments)):
        name, _, value = assignment.partition("=")
        if not (name.strip() and value.strip()):
            raise InputError(f"{option} takes NAME=VALUE, such as C=10, not {assignment!r}.")
        values[name.strip()] = value.strip()
    return values


def parse_parameter(value: Any, is_integer: bool) -> Any:
    """Convert a string to a range, a `Choice` or a fixed value, and return any other `value` unchanged.

    A range is an `Int` if `is_integer`, and otherwise a `Float`.
    """
    if not isinstance(value, str):
        return value
    if ":" in value:
        return _parse_range(value, is_integer)
    if "," in value:
        if value.startswith("0,") and value.replace(",", "", 1).isdecimal():
            raise InputError(f"{value!r} would be a choice of two numbers. For a fraction, use a decimal point.")
        return Choice([_parse_scalar(option) for option in value.split(",")])
    return _parse_scalar(value)


def serialize_parameter(value: Any) -> Any:
    """Convert a parameter to its form in `config.toml`, which `parse_parameter` reads back."""
    if isinstance(value, Float | Int):
        scale_suffix = ":log" if value.log else ""
        return f"{value.low}:{value.high}{scale_suffix}"
    if isinstance(value, Choice):
        return ",".join(map(str, value.options))
    return "none" if value is None else value


def _parse_range(text: str, is_integer: bool) -> Float | Int:
    tokens = text.split(":")
    is_logarithmic = tokens[-1].strip().lower() == "log"
    if is_logarithmic:
        tokens.pop()
    bounds = [_parse_scalar(token) for token in tokens]
    if len(bounds) != 2 or not all(isinstance(bound, int | float) for bound in bounds):
        raise InputError(f"{text!r} is not a range. Write LOW:HIGH, or LOW:HIGH:log.")
    return (Int if is_integer else Float)(bounds[0], bounds[1], is_logarithmic)


def _parse_scalar(text: str) -> Any:
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return LITERALS.get(text.strip().lower(), text.strip())
