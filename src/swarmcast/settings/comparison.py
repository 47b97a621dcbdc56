"""Defaults and constraints of `compare`, in a module that `--help` can import without loading NumPy."""

from swarmcast.settings.definitions import Settings

DEFAULT_COMPARISON_MODEL = "lssvr"
# More trials and seeds give the significance tests more power, and take longer.
DEFAULT_COMPARISON_TRIALS = 60
DEFAULT_SEED_COUNT = 10
# As in most papers: 30 dimensions, and a population of 30 for 500 generations.
DEFAULT_FUNCTION_DIM = 30
DEFAULT_FUNCTION_TRIALS = 15_000
FIGURE_FORMATS = ("pdf", "svg", "png")

FUNCTION_SETTINGS = ("trials", "population", "patience", "restarts", "seed", "jobs", "cluster")
"""Settings that apply to a benchmark function, in addition to the optimizers and their constants."""

UNSUPPORTED_SETTINGS = (
    "id", "quantiles", "tune_per_step", "ensemble", "correct_bias", "self_check",
    "time_limit", "trial_timeout", "second_metric",
    "warm_start", "refit_every", "retune_every", "train_window",
)  # fmt: skip
"""Settings of `fit` that `compare` rejects, because each run must be one fixed-budget search and one model."""


class ComparedSettings(Settings):
    """Settings of one run of a comparison: candidates are not rounded, and all search stages share one budget."""
