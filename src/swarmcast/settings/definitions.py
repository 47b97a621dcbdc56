"""Every setting, declared once for Python, the command line and `config.toml`.

After a change, run `python scripts/generate_keywords.py` to update the keyword types and the docstrings.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

TASK_GROUP = "What to forecast"
WEATHER_GROUP = "Weather"
READING_GROUP = "Reading the file"
CLEANING_GROUP = "Cleaning"
MODEL_GROUP = "Model"
FEATURES_GROUP = "Features"
SEARCH_GROUP = "Search"
VALIDATION_GROUP = "Validation"
BACKTEST_GROUP = "Back-test"
EXECUTION_GROUP = "Running"

UPDATE_SETTINGS = ("refit_every", "retune_every", "train_window", "trials", "time_limit", "seed", "jobs", "cluster")
"""Settings that `update` accepts, in addition to those of `READING_GROUP`."""


def _declare_setting(
    default: Any, group: str, metavar: str | None, description: str, accepts: tuple[str, ...] = (), **bounds: float
) -> Any:
    """Return the dataclass field of a setting.

    `metavar` names the value in `--help`, and is None for a switch. `accepts` lists the source text of the types that
    a Python caller may pass, if they do not follow from the annotation. `bounds` are pydantic's ge, gt, le and lt.
    """
    metadata = {"group": group, "metavar": metavar, "help": description, "accepts": accepts, **bounds}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The validated settings of a run. `help(swarmcast.fit)` describes each field."""

    target: str = _declare_setting("", TASK_GROUP, "COL", "Column to forecast.")
    horizon: int | str | None = _declare_setting(None, TASK_GROUP, "STEPS",
        "Forecast length, in steps (24) or as a duration (4h). 0 is same-time regression. Default: 1.")
    gap: int | str = _declare_setting(0, TASK_GROUP, "STEPS",
        "Time skipped between the origin and the first forecast step.")
    day_ahead: str | None = _declare_setting(None, TASK_GROUP, "HH:MM",
        "Local time at which to issue a forecast for the whole next local day.")
    known: tuple[str, ...] = _declare_setting((), TASK_GROUP, "COL",
        "Future covariate: a column that is known in advance, such as a price. 'all' selects every numeric column.")
    past: tuple[str, ...] = _declare_setting((), TASK_GROUP, "COL",
        "Past covariate: a column that is known only up to the origin.")
    exclude: str | None = _declare_setting(None, TASK_GROUP, "COL",
        "Column that is true where a row is curtailed or out of service.")
    id: str | None = _declare_setting(None, TASK_GROUP, "COL", "Column of series ids in a long-format file.")
    pool: bool | None = _declare_setting(None, TASK_GROUP, None,
        "Train one global model for all series. Default: on with `model='auto'`.")
    total: bool = _declare_setting(False, TASK_GROUP, None, "Also forecast the sum of the series.")
    capacity: Any = _declare_setting(None, TASK_GROUP, "POWER",
        "Rated power, or the column that holds it. Caps the forecasts and adds grid scores.", accepts=("float", "str"))
    quantiles: tuple[float, ...] = _declare_setting((0.1, 0.9), TASK_GROUP, "Q,Q",
        "Quantiles of the prediction intervals, each between 0 and 1.", accepts=("float", "str", "Sequence[float]"))

    weather: Any = _declare_setting(None, WEATHER_GROUP, "FILE",
        "Weather forecasts. Every numeric column is a future covariate, unless `known` selects some.",
        accepts=("TableSource",))
    issued: str | None = _declare_setting(None, WEATHER_GROUP, "COL", "Column with the issue time of each weather run.")
    lead: str | None = _declare_setting(None, WEATHER_GROUP, "COL",
        "Column with the lead time, in hours or as a duration, if the weather has no valid times.")
    weather_delay: str | None = _declare_setting(None, WEATHER_GROUP, "DURATION",
        "Time from a weather run's issue until it is available, such as 5h.")

    time: tuple[str, ...] = _declare_setting((), READING_GROUP, "COL",
        "Timestamp column, or several that hold its parts, such as Date and Time.")
    step: str | None = _declare_setting(None, READING_GROUP, "DURATION", "Time step to resample to, such as 1h.")
    aggregate: Literal["mean", "sum"] = _declare_setting("mean", READING_GROUP, "METHOD",
        "How `step` combines rows: mean or sum.")
    stamps: Literal["start", "end"] | None = _declare_setting(None, READING_GROUP, "LABEL",
        "Whether a timestamp labels the start or the end of its interval.")
    timezone: str | None = _declare_setting(None, READING_GROUP, "ZONE",
        "Time zone of local timestamps, such as Europe/Berlin.")
    date_format: str | None = _declare_setting(None, READING_GROUP, "FORMAT",
        "Format of the timestamps, such as '%d/%m/%Y %H:%M'.")
    decimal: str | None = _declare_setting(None, READING_GROUP, "CHAR", "Decimal separator, if 1.234 is ambiguous.")
    missing: tuple[str, ...] = _declare_setting((), READING_GROUP, "CODE",
        "Word or number that denotes a missing value.", accepts=("str", "float", "Sequence[str | float]"))
    not_missing: tuple[str, ...] = _declare_setting((), READING_GROUP, "CODE",
        "Valid number that resembles a missing-value code, or 'all'.",
        accepts=("str", "float", "Sequence[str | float]"))
    sheet: str | None = _declare_setting(None, READING_GROUP, "NAME",
        "Sheet, table or MATLAB variable to read. 'all' concatenates the sheets.")
    encoding: str | None = _declare_setting(None, READING_GROUP, "NAME",
        "Text encoding, such as cp1252 or gbk, if it is detected wrongly.")
    delimiter: str | None = _declare_setting(None, READING_GROUP, "CHAR", "Cell delimiter, if it is detected wrongly.")

    clean: bool = _declare_setting(True, CLEANING_GROUP, None,
        "Flag spikes, false zeros, frozen sensors and turbine stops.")
    three_sigma: bool = _declare_setting(False, CLEANING_GROUP, None,
        "Also apply the 3-sigma rule, which removes real storms too.")
    smooth: int = _declare_setting(0, CLEANING_GROUP, "STEPS",
        "Window of a trailing moving average over the measured inputs.", ge=0)
    direction: tuple[str, ...] = _declare_setting((), CLEANING_GROUP, "COL",
        "Column of directions in degrees, if its name does not identify it as one.")

    model: Any = _declare_setting("auto", MODEL_GROUP, "NAME",
        "auto (an ensemble), lssvr, svr, xgboost, delm, mlp, ridge or arima-lssvr.", accepts=("str", "Regressor"))
    recipe: str | None = _declare_setting(None, MODEL_GROUP, "NAME",
        "Settings of a published method: boa-lssvr, poa-svr, bes-xgboost, boa-delm or hgwo-svr.")
    param: dict[str, Any] = _declare_setting({}, MODEL_GROUP, "NAME=VALUE",
        "Model parameter to fix (C=10) or to search (gamma=1e-3:10:log, kernel=rbf,poly).",
        accepts=("Mapping[str, Any]", "Sequence[str]"))
    strategy: Literal["direct", "recursive", "hybrid"] = _declare_setting("direct", MODEL_GROUP, "NAME",
        "Multi-step strategy: direct, recursive or hybrid.")
    direct_steps: int = _declare_setting(3, MODEL_GROUP, "N",
        "Number of steps that the hybrid strategy forecasts directly.", ge=1)
    tune_per_step: bool = _declare_setting(False, MODEL_GROUP, None, "Tune a separate model for each direct step.")
    ensemble: bool = _declare_setting(False, MODEL_GROUP, None, "Combine several tuned models of each type.")
    self_check: bool = _declare_setting(True, MODEL_GROUP, None,
        "Correct drift and recalibrate the prediction intervals from the last four weeks' errors.")
    correct_bias: bool = _declare_setting(False, MODEL_GROUP, None,
        "Correct each forecast by the errors of recent forecasts.")

    features: Literal["rich", "window"] = _declare_setting("rich", FEATURES_GROUP, "SET",
        "Feature set: rich, or window for the lagged values only.")
    lags: int | str = _declare_setting("auto", FEATURES_GROUP, "STEPS",
        "Length of the lag window: steps, a duration, auto or search.")
    cyclic_lags: int | None = _declare_setting(None, FEATURES_GROUP, "N",
        "Number of lags that replaces `lags` if the series is strongly seasonal.", ge=1)
    baseline: Literal["auto", "level", "origin", "learnt"] = _declare_setting("auto", FEATURES_GROUP, "NAME",
        "What the model predicts: the level, or the change from the origin or from a learnt baseline.")
    holidays: str | None = _declare_setting(None, FEATURES_GROUP, "CC",
        "Country (DE) or subdivision (DE-BY) whose public holidays are features.")
    select: int | None = _declare_setting(None, FEATURES_GROUP, "N",
        "Number of features to keep: the most relevant that are not collinear.", ge=1)
    pca: float | None = _declare_setting(None, FEATURES_GROUP, "N",
        "Principal components to keep: a count, or a fraction of the variance.", gt=0)
    max_pairs: int = _declare_setting(60_000, FEATURES_GROUP, "N",
        "Maximum number of (origin, step) pairs sampled for training.", ge=100)

    optimizer: Any = _declare_setting(None, SEARCH_GROUP, "NAME",
        "boa, iboa, poa, bes, gwo, hgwo (each also as NAME:paper), pso, ga, tpe, cmaes, random, grid, none, or a "
        "custom optimizer as FILE.py:NAME.", accepts=("str", "OptimizerFunction"))
    trials: int | None = _declare_setting(None, SEARCH_GROUP, "N",
        "Number of candidates to evaluate. The default depends on the model.", ge=1)
    time_limit: float | None = _declare_setting(None, SEARCH_GROUP, "SECONDS", "Maximum duration of the search.", gt=0)
    metric: Any = _declare_setting("mae", SEARCH_GROUP, "NAME",
        "Validation metric: mae, rmse, mse, mape, wape, mase, r2, peak-mae, max-error or bias.",
        accepts=("str", "MetricFunction"))
    second_metric: str | None = _declare_setting(None, SEARCH_GROUP, "NAME", "Second objective, for a Pareto front.")
    population: int | None = _declare_setting(None, SEARCH_GROUP, "N", "Population size of the optimizer.", ge=2)
    optimizer_param: dict[str, float] = _declare_setting({}, SEARCH_GROUP, "NAME=VALUE",
        "Value for a constant of the optimizer.", accepts=("Mapping[str, float]", "Sequence[str]"))
    patience: int | None = _declare_setting(None, SEARCH_GROUP, "N",
        "Number of trials without improvement after which the search stops.", ge=1)
    restarts: int = _declare_setting(1, SEARCH_GROUP, "N",
        "Number of searches that share the budget. The best result is kept.", ge=1)
    warm_start: str | dict[str, dict[str, Any]] | None = _declare_setting(None, SEARCH_GROUP, "RUN",
        "Run directory or model file near whose parameters the search starts.",
        accepts=("PathLike", "Mapping[str, Mapping[str, Any]]"))
    local_grid: bool = _declare_setting(False, SEARCH_GROUP, None,
        "Finish with a grid search in steps of 10% around the best candidate.")
    subsample: float | None = _declare_setting(None, SEARCH_GROUP, "FRACTION",
        "Fraction or, above 1, number of rows to tune on.", gt=0)
    trial_timeout: float | None = _declare_setting(None, SEARCH_GROUP, "SECONDS",
        "Maximum duration of one candidate's evaluation.", gt=0)

    validation: Literal["expanding", "sliding", "holdout"] = _declare_setting("expanding", VALIDATION_GROUP, "KIND",
        "Validation scheme: expanding, sliding or holdout.")
    folds: int | None = _declare_setting(None, VALIDATION_GROUP, "N", "Number of time-ordered folds. Default: 3.", ge=1)
    validation_size: float = _declare_setting(0.45, VALIDATION_GROUP, "FRACTION",
        "Fraction of the rows before the test period to validate on.", gt=0, lt=1)
    folds_below: int = _declare_setting(0, VALIDATION_GROUP, "ROWS",
        "Row count below which folds replace `validation='holdout'`.", ge=0)

    test_start: str | None = _declare_setting(None, BACKTEST_GROUP, "TIME", "First timestamp of the test period.",
        accepts=("str", "int", "datetime.date"))
    test_size: float = _declare_setting(0.2, BACKTEST_GROUP, "FRACTION",
        "Fraction of the data in the test period.", gt=0, lt=1)
    split: Literal["time", "random"] = _declare_setting("time", BACKTEST_GROUP, "METHOD",
        "How the test rows are chosen: time, or random for a table with `horizon=0`.")
    stride: int = _declare_setting(1, BACKTEST_GROUP, "N", "Number of steps between origins.", ge=1)
    issue_time: str | None = _declare_setting(None, BACKTEST_GROUP, "HH:MM", "Local time of the one origin per day.")
    refit_every: int | str | None = _declare_setting(None, BACKTEST_GROUP, "STEPS",
        "Interval between refits during the back-test.")
    retune_every: int | str | None = _declare_setting(None, BACKTEST_GROUP, "STEPS",
        "Interval between new searches during the back-test.")
    train_window: int | str | None = _declare_setting(None, BACKTEST_GROUP, "STEPS",
        "Length of the most recent data to train on. Default: all.")

    seed: int = _declare_setting(0, EXECUTION_GROUP, "N",
        "Random seed. The same seed gives the same result.", ge=0, lt=2**31)
    jobs: int | None = _declare_setting(None, EXECUTION_GROUP, "N",
        "Number of workers. Default: all usable cores.", ge=1)
    cluster: str | None = _declare_setting(None, EXECUTION_GROUP, "ADDRESS",
        "Address of a Dask scheduler, for fleets and comparisons.")
# fmt: on


def get_horizon(settings: Settings) -> int | str:
    """Return `settings.horizon`, or 1 if it is not set."""
    return 1 if settings.horizon is None else settings.horizon
