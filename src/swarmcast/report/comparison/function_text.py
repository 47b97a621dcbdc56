"""Summary sentences and formatted tables of a comparison on benchmark functions."""

import math
from collections import Counter

from swarmcast.evaluation.significance import SIGNIFICANCE_LEVEL
from swarmcast.report.comparison import text
from swarmcast.report.page import Table
from swarmcast.training.compare.result import FunctionResult
from swarmcast.training.compare.spec import RANDOM_SEARCH


def build_tables(comparison: FunctionResult) -> list[Table]:
    """Return the scores, then the pairwise tests: as p-values for one function, and as win counts for several."""
    if len(comparison.spec.functions) > 1:
        return [_build_score_table(comparison), _build_win_table(comparison)]
    return [_build_score_table(comparison), *text.build_pairwise_tables(comparison)]


def summarize_comparison(comparison: FunctionResult) -> list[str]:
    """Return sentences on the best optimizer, the optimizers that it beats significantly, and any caveats."""
    spec = comparison.spec
    winner = comparison.winner
    function_count = len(spec.functions)
    if function_count > 1:
        mean_rank = comparison.ranks[winner["optimizer"]]
        sentences = [f"Best mean rank on the {function_count} functions: {winner['label']}, with {mean_rank:.2f}."]
    else:
        mean_value = _format_scientific(winner["best_mean"])
        sentences = [f"Lowest mean on {winner['function']}: {winner['label']}, with {mean_value}."]

    test_count = len(comparison.pairwise) // function_count
    seed_warnings = text.check_seed_count(spec.seed_count, test_count) if test_count else []
    if not seed_warnings and winner["optimizer"] != RANDOM_SEARCH:
        win_counts = _count_significant_wins(comparison)
        worse_labels = [
            label for name, label in spec.labels.items() if win_counts[winner["optimizer"], name] > function_count / 2
        ]
        scope = " on most functions" if function_count > 1 else ""
        sentences.append(f"It is significantly better{scope} than: {'; '.join(worse_labels) or 'no other optimizer'}.")
    if not any(function.is_shifted for function in spec.functions.values()):
        function_name = next(iter(spec.functions)) if function_count == 1 else "all"
        sentences.append(
            "Unshifted functions favour optimizers that are biased towards the origin. "
            f"Also run `function='{function_name}:shifted'`."
        )
    return [*sentences, *seed_warnings, *text.describe_failures(comparison)]


def _build_score_table(comparison: FunctionResult) -> Table:
    """Include the number of trials only if some search used less than its budget."""
    spec = comparison.spec
    has_unused_budget = (comparison.summary["trials_mean"] < spec.budget).any()
    header = ["Function", "Optimizer", "Mean", "Median", "Best", "Worst", "Rank", "CPU s"]
    if has_unused_budget:
        header.append("Trials")
    rows = []
    for method in comparison.summary.itertuples():
        mean_cell = _format_scientific(method.best_mean)
        if not math.isnan(method.best_std):
            mean_cell += text.PLUS_MINUS + _format_scientific(method.best_std)
        order_statistics = map(_format_scientific, (method.best_median, method.best_min, method.best_max))
        row = [method.function, method.label, mean_cell, *order_statistics]
        row += [f"{method.rank:.1f}", f"{method.seconds_mean:.2f}"]
        if has_unused_budget:
            row.append(f"{method.trials_mean:.0f}")
        rows.append(row)
    friedman_note = "" if len(spec.functions) > 1 else text.format_friedman_note(comparison.p_friedman)
    caption = (
        f"Best value found in {spec.options['dim']} dimensions with a budget of {spec.budget:,} evaluations. "
        f"{text.describe_seed_statistics(comparison)}. The minimum of each function is 0. Rank is the mean rank over "
        f"seeds{friedman_note}. {text.CPU_TIME_NOTE}"
    )
    return Table(header, rows, caption)


def _build_win_table(comparison: FunctionResult) -> Table:
    win_counts = _count_significant_wins(comparison)
    function_count = len(comparison.spec.functions)
    labels = text.get_numbered_labels(comparison)
    ranks = comparison.ranks

    def format_cell(row_name: str, column_name: str) -> str:
        if row_name == column_name:
            return ""
        wins, losses = win_counts[row_name, column_name], win_counts[column_name, row_name]
        return f"{wins}/{function_count - wins - losses}/{losses}"

    rows = [
        [f"all {function_count}", label, f"{ranks[name]:.2f}", *(format_cell(name, other) for other in labels)]
        for name, label in labels.items()
    ]
    caption = (
        f"Rank is the rank by mean best value, averaged over the functions"
        f"{text.format_friedman_note(comparison.p_friedman)}. The other cells are wins/ties/losses: the number of "
        "functions on which the row's optimizer is significantly better than the column's, not significantly "
        "different, and significantly worse (two-sided Wilcoxon signed-rank test over seeds, "
        f"{SIGNIFICANCE_LEVEL:.0%} level, Holm correction over each function's pairs)."
    )
    return Table(["Functions", "Optimizer", "Rank", *text.get_column_numbers(labels)], rows, caption)


def _count_significant_wins(comparison: FunctionResult) -> Counter[tuple[str, str]]:
    """Count, for each ordered pair of optimizers, the functions on which the first is significantly better."""
    significant_pairs = comparison.pairwise[comparison.pairwise["p"] < SIGNIFICANCE_LEVEL]
    return Counter(
        (better, second if better == first else first)
        for first, second, better in significant_pairs[["first", "second", "better"]].itertuples(index=False)
    )


def _format_scientific(value: float) -> str:
    return text.MISSING_CELL if math.isnan(value) else f"{value:.2e}"
