"""Create a finished and an interrupted run directory of a comparison. Never regenerate an existing one.

    python make_comparisons.py NAME ...

"model-comparison" and "function-comparison" were created with commit aa00ee8, and have fingerprints of format 1.
"format-2-comparison" has a fingerprint of format 2. The reports are omitted because of their size, and the input
path is made relative.
"""

import hashlib
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
MODEL_OPTIONS = {
    "data": FIXTURE_DIRECTORY.parent / "stored_models" / "input.csv",
    "target": "load",
    "horizon": 2,
    "known": "temperature",
    "model": "ridge",
    "optimizer": "pso",
    "trials": 6,
}
OPTIONS_BY_NAME = {
    "model-comparison": MODEL_OPTIONS,
    "function-comparison": {"function": "rastrigin:shifted", "dim": 3, "optimizer": "hgwo,gwo:paper", "trials": 24},
    "format-2-comparison": MODEL_OPTIONS,
}
FINISHED_RUN_COUNT = 4  # Of 6.


def raise_interrupt(stage, done, total, best):
    if stage == "Comparing" and done == FINISHED_RUN_COUNT:
        raise KeyboardInterrupt


def make_portable(run_directory):
    """Remove the report and the absolute input path, and update the checksum of config.toml in the manifest."""
    (run_directory / "report.html").unlink(missing_ok=True)
    for config_path in run_directory.rglob("config.toml"):
        config_path.write_text(re.sub(r'"[^"]*/(input[^"/]*)"', r'"\1"', config_path.read_text()))
    manifest_path = run_directory / ".swarmcast-files.json"
    config_checksum = hashlib.sha256((run_directory / "config.toml").read_bytes()).hexdigest()
    manifest = json.loads(manifest_path.read_text()) | {"config.toml": [config_checksum]}
    manifest_path.write_text(json.dumps(manifest, indent=2) + "\n")


def main():
    for name in sys.argv[1:]:
        options = OPTIONS_BY_NAME[name] | {"seeds": 2, "jobs": 1}
        for state, progress in (("finished", None), ("interrupted", raise_interrupt)):
            run_directory = FIXTURE_DIRECTORY / f"{name}-{state}"
            with suppress(KeyboardInterrupt):
                sc.compare(out=run_directory, progress=progress, **options)
            make_portable(run_directory)


if __name__ == "__main__":
    main()
