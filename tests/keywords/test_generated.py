"""The generated keyword types match the settings, and mypy enforces them."""

import re
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import swarmcast
from swarmcast.data import ReadOptions
from swarmcast.keywords import generated
from swarmcast.settings.definitions import Settings

ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The names that the manual's examples use without defining them.
EXAMPLE_PREAMBLE = "from typing import Any\nimport swarmcast as sc\nframe: Any\nX: Any\ny: Any\n"
VALID_CALLS = """
from datetime import timedelta
from pathlib import Path

sc.fit("a.csv", "y", horizon=timedelta(hours=4), known="t", model=sc.LSSVR(), progress=True, out=Path("run")).diagnoses
sc.fit(["a.csv", "b.csv"], "y", id="site", pool=False, strategy="hybrid").scores
sc.fit(config="load.toml").metrics
sc.compare("a.csv", "y", model=["svr", "ridge"], trials=5).predictions
sc.compare(function="sphere", dim=3).ranks
sc.load("run").predict("a.csv", at="now", max_age="3h", timezone="UTC")
sc.load("run")["007"].predict("a.csv", missing=[-999, "n/a"])
sc.update("run", "a.csv", refit_every="1d", progress=True).decision
sc.score("log.csv", "a.csv", step="1h").metrics
sc.inspect("a.csv", weather="nwp.csv", stamps="end")["options"]
"""
INVALID_CALLS = [
    'sc.fit("a.csv", "y", horizn=24)',
    'sc.fit("a.csv", "y", horizon=2.5)',
    'sc.fit("a.csv", "y", strategy="drect")',
    'sc.fit("a.csv", "y", model=3)',
    'sc.fit("a.csv", "y").scores',
    'sc.compare("a.csv", "y", time_limit=5)',
    'sc.compare("a.csv", "y").ranks',
    'sc.update("run", "a.csv", horizon=24)',
    'sc.inspect("a.csv", time_zone="UTC")',
    'sc.score("log.csv", "a.csv", stamps="middle")',
    'sc.load("run").predict("a.csv", time_zone="UTC")',
    'sc.fit("a.csv", "y").predict("a.csv", time_zone="UTC")',
]


@pytest.fixture(scope="module")
def mypy_errors(tmp_path_factory):
    """The output lines of one mypy run on the manual's pages and on the calls above. Other libraries are skipped."""
    directory = tmp_path_factory.mktemp("typing")
    sources = {"valid": VALID_CALLS} | {f"invalid_{index}": call for index, call in enumerate(INVALID_CALLS)}
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        if blocks := PYTHON_BLOCK.findall(page.read_text(encoding="utf-8")):
            sources[f"page_{page.stem.replace('-', '_')}"] = "\n".join(blocks)
    assert sum(name.startswith("page_") for name in sources) > 3
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(EXAMPLE_PREAMBLE + source, encoding="utf-8")
    (directory / "mypy.ini").write_text(
        "[mypy]\n"
        f"mypy_path = {Path(swarmcast.__file__).parents[1]}\n"
        f"cache_dir = {ROOT / '.mypy_cache' / 'examples'}\n"
        "no_site_packages = True\n"
        "ignore_missing_imports = True\n"
        "follow_imports = silent\n"
    )
    process = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 1, process.stdout + process.stderr
    return [line for line in process.stdout.splitlines() if ": error: " in line]


def test_generated_module_is_up_to_date():
    expected = runpy.run_path(str(ROOT / "scripts" / "generate_keywords.py"))["render_module"]()
    assert Path(generated.__file__).read_text(encoding="utf-8") == expected, "Run scripts/generate_keywords.py"


def test_keywords_match_dataclass_fields():
    assert generated.FitKeywords.__optional_keys__ | {"target", "id"} == {field.name for field in fields(Settings)}
    assert generated.ReadingKeywords.__optional_keys__ == {field.name for field in fields(ReadOptions)}


def test_mypy_accepts_manual_examples_and_rejects_invalid_calls(mypy_errors):
    assert [line for line in mypy_errors if not line.startswith("invalid_")] == []
    rejected_modules = {line.partition(".py")[0] for line in mypy_errors}
    assert [call for index, call in enumerate(INVALID_CALLS) if f"invalid_{index}" not in rejected_modules] == []
