"""Compare each recipe's optimizer with others at its full budget, on the kind of data that it was published for.

    python benchmarks/recipes.py [--power-curve DATA] [--wind DATA] [--load DATA] > table.md

DATA is FILE:TARGET, or FILE:TARGET:ROWS for the first rows of a clean CSV file. The other columns of a power curve are
its inputs, and those of a load file its weather. Wind defaults to the bundled sample. A recipe without data is skipped.
"""

import argparse
import sys

import pandas as pd

import swarmcast as sc
from swarmcast.data import SAMPLE
from swarmcast.settings.recipes import RECIPES

DATA_KIND_BY_RECIPE = {
    "boa-lssvr": "power_curve",
    "poa-svr": "wind",
    "bes-xgboost": "load",
    "boa-delm": "load",
    "hgwo-svr": "wind",
}


def load_task(kind: str, data: str) -> dict:
    file, target, *rows = data.rsplit(":", 2 if data.rpartition(":")[2].isdecimal() else 1)
    frame = pd.read_csv(file, nrows=int(rows[0]) if rows else None)
    covariates = list(frame.select_dtypes("number").columns.drop(target))
    options_by_kind = {"power_curve": {"horizon": 0, "known": covariates}, "load": {"past": covariates}, "wind": {}}
    return {"data": frame, "target": target, **options_by_kind[kind]}


def compare_recipe(recipe: str, options: dict) -> list[list[str]]:
    """Return the header and one row per method and for persistence, which the mean replaces for a power curve."""
    comparison = sc.compare(recipe=recipe, optimizer=[RECIPES[recipe]["optimizer"], "pso", "grid"], **options)
    print(recipe, *comparison.verdict(), sep="\n  ", file=sys.stderr)
    scores, tests, *_ = comparison.tables()
    rows = [["Recipe", "Method", "Trials", *scores.header[2:]]]
    for (model, label, *score_cells), (_, _, trials, *_) in zip(scores.rows, tests.rows, strict=True):
        if not model.endswith("_naive"):
            rows.append([f"`{recipe}`", model.capitalize() if label == "Naive" else label, trials, *score_cells])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--power-curve", metavar="DATA")
    parser.add_argument("--wind", metavar="DATA", default=f"{SAMPLE}:wind_speed:2000")
    parser.add_argument("--load", metavar="DATA")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, help="in place of each recipe's budget, for a quick check")
    parser.add_argument("--jobs", type=int)
    arguments = vars(parser.parse_args())
    budget = {name: arguments[name] for name in ("seeds", "trials", "jobs")}
    tables = [
        compare_recipe(recipe, load_task(kind, arguments[kind]) | budget)
        for recipe, kind in DATA_KIND_BY_RECIPE.items()
        if arguments[kind]
    ]
    header = tables[0][0]
    for row in (header, ["---"] * 2 + ["--:"] * (len(header) - 2), *(row for table in tables for row in table[1:])):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
