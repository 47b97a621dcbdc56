"""Create finished and interrupted run directories, with journals of format 1.

Release 0.1.0 wrote them. Never regenerate them. The reports are omitted because of their size, and the input path is
made relative.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
MODEL_DIRECTORY = FIXTURE_DIRECTORY.parent / "stored_models"
COMMON_OPTIONS = {"target": "load", "horizon": 2, "known": "temperature", "trials": 12, "population": 4, "jobs": 1}
# The name of each run, its input, and its options.
CASES = {
    "single": ("input.csv", {"model": "lssvr"}),
    "lags": ("input.csv", {"model": "ridge", "lags": "search"}),
    "fleet": ("input-fleet.csv", {"model": "ridge", "id": "site"}),
}


def raise_interrupt(stage, done, total, best):
    if (stage.startswith("Tuning") and done >= 6) or (stage == "Fitting the series" and done):
        raise KeyboardInterrupt


def main():
    for case_name, (source, options) in CASES.items():
        sc.fit(MODEL_DIRECTORY / source, out=FIXTURE_DIRECTORY / f"{case_name}-finished", **COMMON_OPTIONS | options)
        with suppress(KeyboardInterrupt):
            sc.fit(
                MODEL_DIRECTORY / source,
                out=FIXTURE_DIRECTORY / f"{case_name}-interrupted",
                progress=raise_interrupt,
                **COMMON_OPTIONS | options,
            )
    comparison_options = {"target": "load", "model": "ridge", "optimizer": "pso", "seeds": 2, "trials": 4, "jobs": 1}
    sc.compare(MODEL_DIRECTORY / "input.csv", out=FIXTURE_DIRECTORY / "comparison-finished", **comparison_options)
    for report in FIXTURE_DIRECTORY.glob("*/report.html"):
        report.unlink()
    for config in FIXTURE_DIRECTORY.rglob("config.toml"):
        config.write_text(re.sub(r'"[^"]*/(input[^"/]*)"', r'"\1"', config.read_text()))
    shutil.rmtree(FIXTURE_DIRECTORY / "__pycache__", ignore_errors=True)


if __name__ == "__main__":
    main()
