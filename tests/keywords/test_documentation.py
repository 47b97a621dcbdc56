import inspect
import pydoc
import re
from dataclasses import fields

import pytest

import swarmcast as sc
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import ReadingKeywords
from swarmcast.settings.definitions import Settings


def test_fit_help_has_every_setting_with_type_unit_and_default():
    text = pydoc.render_doc(sc.fit, renderer=pydoc.plaintext)
    assert {field.name for field in fields(Settings)} <= set(re.findall(r"^    (\w+) : ", text, re.MULTILINE))
    assert "time_limit : float, > 0, in seconds, optional\n        Maximum duration of the search." in text
    assert "test_size : float, > 0 and < 1, default 0.2" in text
    assert text.index("**Search**") < text.index("time_limit : ") < text.index("**Validation**")


@pytest.mark.parametrize(
    "function", [sc.fit, sc.compare, sc.update, sc.inspect, sc.score, Forecaster.predict, Fleet.predict]
)
def test_every_parameter_is_documented_once(function):
    parameters = inspect.signature(function).parameters.keys() - {"self"}
    lines = re.findall(r"^(\w+(?:, \w+)*) : ", inspect.getdoc(function).partition("\nAttributes\n")[0], re.MULTILINE)
    documented_names = [name for line in lines for name in line.split(", ")]
    assert "timezone" in parameters
    assert sorted(name for name in documented_names if name in parameters) == sorted(parameters)


def test_decorator_keeps_explicit_entries_section_order_and_behaviour():
    @document_keywords(ReadingKeywords)
    def read_file(**options):
        """Read a file.

        Parameters
        ----------
        step : str
            A specific description.

        Raises
        ------
        ValueError
        """
        return options

    assert read_file.__doc__.count("\nstep : ") == 1
    assert re.findall(r"(.*)\n-+\n", read_file.__doc__) == ["Parameters", "Other Parameters", "Raises"]
    assert read_file(step="1h") == {"step": "1h"}
