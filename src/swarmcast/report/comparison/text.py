"""Summary sentences and formatted tables of a model comparison, for the terminal, LaTeX and the HTML report."""

import math
from collections.abc import Collection, Iterable

import pandas as pd

from swarmcast.evaluation.significance import SIGNIFICANCE_LEVEL
from swarmcast.report.page import Table, format_number
from swarmcast.report.run.summary import format_p_value
from swarmcast.training.compare.result import ComparisonResult, ModelResult
from swarmcast.training.compare.spec import RANDOM_SEARCH
from swarmcast.tuning.options import UNTUNED

SCORE_HEADERS = frozendict(validation="Validation", rmse="RMSE", mae="MAE", mape="MAPE %", r2="R2", seconds="CPU s")
P_VALUE_HEADERS = frozendict(p_random="p random", p_winner="p winner", p_diebold_mariano="p DM")
FIXED_DECIMALS = frozendict(r2=4, seconds=2)
MISSING_CELL = "-"
PLUS_MINUS = " ± "
CPU_TIME_NOTE = "CPU s is the time of one search on one core, in seconds."


def build_tables(comparison: ModelResult) -> list[Table]:
    """Return the scores and the significance tests of each method, then the pairwise tests of the optimizers."""
    summary = comparison.summary

    def build_table(headers: Iterable[str], columns: list, caption: str) -> Table:
        rows = list(zip(summary["model"], summary["label"], *columns, strict=True))
        return Table(["Model", "Optimizer", *headers], rows, caption, int(summary["winner"].argmax()))

    score_columns = [_format_mean_and_std(summary, name) for name in SCORE_HEADERS]
    test_headers = ["Trials", "Rank", *P_VALUE_HEADERS.values(), "DM favours"]
    test_columns = [
        [_format_fixed(trial_count, 0) for trial_count in summary["trials_mean"]],
        [_format_fixed(rank, 1) for rank in summary["rank"]],
        *(map(_format_p_value, summary[name]) for name in P_VALUE_HEADERS),
        summary["better_diebold_mariano"].fillna(MISSING_CELL),
    ]
    return [
        build_table(SCORE_HEADERS.values(), score_columns, _build_score_caption(comparison)),
        build_table(test_headers, test_columns, _build_test_caption(comparison)),
        *build_pairwise_tables(comparison),
    ]


def build_pairwise_tables(comparison: ComparisonResult) -> list[Table]:
    """Return the matrix of pairwise tests on the minimized objective, or no table if there is only one optimizer."""
    pairs = comparison.pairwise[comparison.pairwise["score"] == comparison.objective_column]
    if pairs.empty:
        return []
    cells = {}
    for group_name, _, first, second, *_, p_value, better in pairs.itertuples(index=False):
        for row_name, column_name in ((first, second), (second, first)):
            cells[group_name, row_name, column_name] = _format_pairwise_cell(p_value, is_better=better == row_name)
    labels = get_numbered_labels(comparison)
    group_names = list(comparison.spec.models)
    rows = [
        [group_name, label, *(cells.get((group_name, row_name, column_name), "") for column_name in labels)]
        for group_name in group_names
        for row_name, label in labels.items()
    ]
    caption = (
        f"Two-sided p-values of the Wilcoxon signed-rank test over seeds on the {comparison.objective_column} "
        f"{comparison.metric}, with Holm correction over each {comparison.group_column}'s pairs. At the "
        f"{SIGNIFICANCE_LEVEL:.0%} level, the row's optimizer is better (+) or worse (−) than the column's, or not "
        "significantly different (=)."
    )
    seed_warnings = check_seed_count(comparison.spec.seed_count, len(pairs) // len(group_names))
    header = [comparison.group_column.capitalize(), "Optimizer", *get_column_numbers(labels)]
    return [Table(header, rows, " ".join([caption, *seed_warnings]))]


def summarize_comparison(comparison: ModelResult) -> list[str]:
    """Return sentences on the best method, how it compares with the baselines, and any caveats."""
    winner = comparison.winner
    summary = comparison.summary
    test_metric = comparison.evaluation.test_metric
    score_column = f"{test_metric}_mean"
    sentences = [
        f"Best on validation: {format_method_name(comparison, winner['model'], winner['optimizer'])}. Its "
        f"{test_metric.upper()} on the held-out test period is {format_number(winner[score_column])}."
    ]
    untuned = summary[(summary["model"] == winner["model"]) & (summary["optimizer"] == UNTUNED)].iloc[0]
    naive_methods = summary[summary["rank"].isna()]
    best_naive = naive_methods.loc[naive_methods[score_column].idxmin()]
    baselines = {"the untuned model": untuned, f"the best naive forecast ({best_naive['model']})": best_naive}
    for name, baseline in baselines.items():
        if baseline["runs"] and not baseline["winner"]:
            sentences.append(_compare_with_baseline(winner, baseline, name, score_column))
    return [
        *sentences,
        *_compare_with_random_search(comparison),
        *_describe_limitations(comparison),
        *describe_failures(comparison),
    ]


def check_seed_count(seed_count: int, test_count: int) -> list[str]:
    """Return a warning if `seed_count` is too small for any of `test_count` Holm-corrected tests to be significant."""
    # The smallest two-sided p-value from n pairs is 2 / 2^n, which the correction multiplies by the number of tests.
    required_count = math.floor(math.log2(2 * max(test_count, 1) / SIGNIFICANCE_LEVEL)) + 1
    if seed_count >= required_count:
        return []
    return [
        "There are too few seeds for a difference between optimizers to be significant. "
        f"Use `seeds={required_count}` or more."
    ]


def describe_failures(comparison: ComparisonResult) -> list[str]:
    """Return a sentence for each method with failed runs, with its first error message."""
    runs = comparison.runs
    if "error" not in runs:
        return []
    sentences = []
    failed_runs = runs[runs["error"] != ""]
    for method, errors in failed_runs.groupby([comparison.group_column, "optimizer"], sort=False)["error"]:
        seeds = "1 seed" if len(errors) == 1 else f"{len(errors)} seeds"
        sentences.append(f"{format_method_name(comparison, *method)} FAILED on {seeds}: {errors.iloc[0]}")
    return sentences


def describe_seed_statistics(comparison: ComparisonResult) -> str:
    """Return the caption's phrase for how the scores are aggregated over seeds."""
    seed_count = comparison.spec.seed_count
    return f"Mean{PLUS_MINUS}standard deviation over {seed_count} seeds" if seed_count > 1 else "One seed"


def format_method_name(comparison: ComparisonResult, model: str, optimizer: str) -> str:
    """Return the display name of a pair of model and optimizer, such as "lssvr with PSO"."""
    return f"{model}, untuned" if optimizer == UNTUNED else f"{model} with {comparison.spec.labels[optimizer]}"


def format_friedman_note(p_value: float | None) -> str:
    """Return the p-value of the Friedman test as a parenthesis for a caption, or "" if there is none."""
    return "" if pd.isna(p_value) else f" (Friedman p {format_p_value(p_value or 0)})"


def get_numbered_labels(comparison: ComparisonResult) -> dict[str, str]:
    """Return the row label of each optimizer in a pairwise table, such as "(1) PSO", by optimizer name."""
    labels = {name: label for name, label in comparison.spec.labels.items() if name != UNTUNED}
    return {name: f"({row_number}) {label}" for row_number, (name, label) in enumerate(labels.items(), start=1)}


def get_column_numbers(optimizers: Collection[str]) -> list[str]:
    """Return the column headers of a pairwise table of `optimizers`: "(1)", "(2)" and so on."""
    return [f"({index + 1})" for index in range(len(optimizers))]


def _build_score_caption(comparison: ModelResult) -> str:
    point_count = comparison.evaluation.backtest.scored_mask.sum()
    return (
        f"{describe_seed_statistics(comparison)}, with a budget of {comparison.spec.budget:,} trials per search. "
        f"Validation is the {comparison.metric} that the searches minimized. The other scores are computed on "
        f"{point_count:,} points of the test period. {CPU_TIME_NOTE}"
    )


def _build_test_caption(comparison: ModelResult) -> str:
    return (
        f"Rank is the mean rank over seeds by validation error{format_friedman_note(comparison.p_friedman)}. "
        "p random and p winner are from Wilcoxon signed-rank tests over seeds: against random search on validation "
        f"error, and against the winner on test {comparison.evaluation.test_metric.upper()}. p DM is from the "
        "Diebold-Mariano test against the winner over the test period, and DM favours shows whether the winner or "
        "this row has the lower loss. All three tests are two-sided, with Holm correction within each column."
    )


def _compare_with_baseline(winner: pd.Series, baseline: pd.Series, baseline_name: str, score_column: str) -> str:
    """Describe the difference in `score_column` between two rows of the summary, and its significance."""
    winner_score, baseline_score = winner[score_column], baseline[score_column]
    if math.isclose(winner_score, baseline_score, rel_tol=5e-4, abs_tol=1e-12):
        return f"That is no better than {baseline_name}."
    is_better = winner_score < baseline_score
    percentage = f"{abs(1 - winner_score / baseline_score):.1%} " if baseline_score else ""
    difference = f"That is {percentage}{'better' if is_better else 'WORSE'} than {baseline_name}"

    p_value = baseline["p_diebold_mariano"]
    if math.isnan(p_value):
        return f"{difference}. The test period is too short for a significance test."
    test_result = f"(Diebold-Mariano p {format_p_value(p_value)})"
    # The test weights origins equally and the score weights points equally, so they can disagree if data are missing.
    if (baseline["better_diebold_mariano"] == "winner") != is_better:
        return f"{difference}, but the mean loss per origin shows the opposite {test_result}."
    return (
        f"{difference}, which is {'significant' if p_value < SIGNIFICANCE_LEVEL else 'not significant'} {test_result}."
    )


def _compare_with_random_search(comparison: ModelResult) -> list[str]:
    summary = comparison.summary
    methods = summary[~summary["optimizer"].isin([RANDOM_SEARCH, UNTUNED])]
    if methods.empty:
        return []
    if seed_warnings := check_seed_count(comparison.spec.seed_count, summary["p_random"].count()):
        return seed_warnings
    significant_methods = methods[methods["p_random"] < SIGNIFICANCE_LEVEL]
    is_better = significant_methods["better_random"] == "this"
    sentences = []
    for direction, rows in (("better", significant_methods[is_better]), ("worse", significant_methods[~is_better])):
        if names := [format_method_name(comparison, row.model, row.optimizer) for row in rows.itertuples()]:
            sentences.append(f"Significantly {direction} than random search on validation: {'; '.join(names)}.")
    return sentences or ["No optimizer differs significantly from random search."]


def _describe_limitations(comparison: ModelResult) -> list[str]:
    sentences = []
    future_covariates = comparison.spec.settings.known
    if future_covariates and comparison.evaluation.backtest.leads.any():
        sentences.append(
            f"The scores use {', '.join(map(repr, future_covariates))} as future covariates. They are optimistic if "
            "those values are measurements and not forecasts."
        )
    retained_count = len(comparison.evaluation.retained_seeds)
    seed_count = comparison.spec.seed_count
    if retained_count < seed_count:
        sentences.append(
            f"To limit its size, predictions.csv has the first {retained_count} of the {seed_count} seeds."
        )
    return sentences


def _format_mean_and_std(summary: pd.DataFrame, score_name: str) -> list[str]:
    """Format a score's column with the number of decimals that gives its median four significant digits."""
    means, stds = summary[f"{score_name}_mean"], summary[f"{score_name}_std"]
    magnitude = means.abs().median()
    decimals = max(3 - math.floor(math.log10(magnitude)), 0) if magnitude > 0 else 4
    decimals = FIXED_DECIMALS.get(score_name, decimals)
    return [
        _format_fixed(mean, decimals) + ("" if math.isnan(std) else f"{PLUS_MINUS}{std:.{decimals}f}")
        for mean, std in zip(means, stds, strict=True)
    ]


def _format_pairwise_cell(p_value: float, is_better: bool) -> str:
    if math.isnan(p_value):
        return MISSING_CELL
    if p_value >= SIGNIFICANCE_LEVEL:
        return f"{_format_p_value(p_value)} ="
    return f"{_format_p_value(p_value)} {'+' if is_better else '−'}"


def _format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else _format_fixed(p_value, 3)


def _format_fixed(value: float, decimals: int) -> str:
    return MISSING_CELL if math.isnan(value) else f"{value:.{decimals}f}"
