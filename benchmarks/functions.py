"""Time a comparison on a benchmark function, and the same optimizers in mealpy.

    python benchmarks/functions.py [--mealpy PYTHON] > table.md

PYTHON is the interpreter of an environment that has mealpy, and it runs this file too. Both libraries get the same
function, population size and number of evaluations.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time

import numpy as np

DIM = 30
TRIAL_COUNT = 15_000
POPULATION_SIZE = 30
OPTIMIZER_NAMES = ["boa", "poa", "bes", "gwo", "pso", "ga"]
MEALPY_CLASSES = {
    "bes": "OriginalBES",
    "poa": "OriginalPOA",
    "gwo": "OriginalGWO",
    "pso": "OriginalPSO",
    "ga": "BaseGA",
}
STAGE_COUNTS = {"bes": 3, "poa": 2}  # Evaluations per member and generation.


def measure_mealpy(name: str, seed_count: int) -> tuple[float, float]:
    """Return the mean CPU seconds and the mean number of evaluations per run."""
    import mealpy  # Not a lazy import, because mealpy's interpreter may be older than Python 3.15.

    evaluation_count = 0

    def evaluate_rastrigin(x: np.ndarray) -> float:
        nonlocal evaluation_count
        evaluation_count += 1
        return (x**2 + 10 * (1 - np.cos(2 * np.pi * x))).sum()

    optimizer_class = mealpy.get_all_optimizers(verbose=False)[MEALPY_CLASSES[name]]
    problem = {"obj_func": evaluate_rastrigin, "bounds": mealpy.FloatVar([-5.12] * DIM, [5.12] * DIM), "log_to": None}
    generation_count = (TRIAL_COUNT - POPULATION_SIZE) // (POPULATION_SIZE * STAGE_COUNTS.get(name, 1))
    start_time = time.process_time()
    for seed in range(seed_count):
        optimizer_class(epoch=generation_count, pop_size=POPULATION_SIZE).solve(problem, seed=seed)
    return (time.process_time() - start_time) / seed_count, evaluation_count / seed_count


def measure_command(seed_count: int) -> str:
    """Report the wall-clock time of `swarmcast compare`, including start-up, significance tests and output files."""
    options = f"--function rastrigin --dim {DIM} --trials {TRIAL_COUNT} --seeds {seed_count}"
    options += f" --optimizer {','.join(OPTIMIZER_NAMES)}"
    command = [sys.executable, "-c", "from swarmcast.cli import main; main()", "compare", *options.split()]
    with tempfile.TemporaryDirectory() as output_directory:
        start_time = time.perf_counter()
        subprocess.run([*command, "--out", output_directory], check=True, capture_output=True)
        return f"`swarmcast compare {options}` took {time.perf_counter() - start_time:.1f} s."


def compare_with_mealpy(mealpy_python: str, seed_count: int) -> list[str]:
    """Return the lines of a Markdown table of CPU times."""
    import swarmcast as sc  # Not installed in mealpy's environment.
    from swarmcast.optimizers import OPTIMIZERS

    options = {"dim": DIM, "trials": TRIAL_COUNT, "population": POPULATION_SIZE, "seeds": seed_count, "jobs": 1}
    lines = ["| Optimizer | CPU s per run | mealpy CPU s | mealpy evaluations | Time ratio |", "|---|---|---|---|---|"]
    for name in MEALPY_CLASSES:
        command = [mealpy_python, __file__, "--seeds", str(seed_count), "--as-mealpy", name]
        output = subprocess.run(command, check=True, capture_output=True).stdout
        mealpy_seconds, evaluation_count = json.loads(output.splitlines()[-1])
        forms = [form for form in (name, f"{name}:paper") if form in OPTIMIZERS]
        summary = sc.compare(function="rastrigin", optimizer=forms, **options).summary[: len(forms)]
        lines += [
            f"| {label} | {seconds:.3f} | {mealpy_seconds:.3f} | {evaluation_count:,.0f} "
            f"| {seconds / mealpy_seconds:.0%} |"
            for label, seconds in zip(summary.label, summary.seconds_mean, strict=True)
        ]
    return lines


def main() -> None:
    """Run the benchmark and print its results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mealpy", metavar="PYTHON")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--as-mealpy", choices=MEALPY_CLASSES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_mealpy:
        print(json.dumps(measure_mealpy(arguments.as_mealpy, arguments.seeds)))
        return
    print(measure_command(arguments.seeds), end="\n\n")
    if arguments.mealpy:
        print("\n".join(compare_with_mealpy(arguments.mealpy, arguments.seeds)))


if __name__ == "__main__":
    main()
