import pytest

from swarmcast import Choice, Float, InputError, Int


@pytest.mark.parametrize(
    ("dimension_class", "arguments", "message"),
    [
        (Float, (2, 1), "low <= high"),
        (Float, ("0", 1), "finite numbers"),
        (Float, (0, 1, True), "low > 0"),
        (Int, (0.5, 3), "integer bounds"),
        (Choice, ("ab",), "list of options"),
    ],
)
def test_invalid_dimension_raises(dimension_class, arguments, message):
    with pytest.raises(InputError, match=message):
        dimension_class(*arguments)
