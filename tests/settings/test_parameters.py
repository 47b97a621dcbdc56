import pytest

from swarmcast import Choice, Float, InputError, Int
from swarmcast.settings.parameters import parse_parameter, serialize_parameter


@pytest.mark.parametrize(
    ("text", "is_integer", "expected"),
    [
        ("1e-3:10:log", False, Float(0.001, 10, log=True)),
        ("2:5", True, Int(2, 5)),
        ("rbf,poly", False, Choice(["rbf", "poly"])),
        ("10", False, 10),
        ("True", False, True),
        ("none", False, None),
    ],
)
def test_parameter_is_parsed_and_round_trips(text, is_integer, expected):
    assert parse_parameter(text, is_integer) == expected
    assert parse_parameter(serialize_parameter(expected), is_integer) == expected


@pytest.mark.parametrize(("text", "message"), [("1:2:3", "not a range"), ("a:b", "not a range"), ("0,5", "decimal")])
def test_malformed_parameter_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_parameter(text, is_integer=False)
