"""The settings as keyword arguments. Do not edit: `python scripts/generate_keywords.py` writes this from `Settings`."""

# fmt: off
import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from swarmcast.keywords.aliases import Duration, MetricFunction, OptimizerFunction, PathLike, Regressor, TableSource


class ReadingKeywords(TypedDict, total=False):
    """Settings of every function that reads measurements."""

    time: str | Sequence[str] | None
    step: str | None
    aggregate: Literal["mean", "sum"] | None
    stamps: Literal["start", "end"] | None
    timezone: str | None
    date_format: str | None
    decimal: str | None
    missing: str | float | Sequence[str | float] | None
    not_missing: str | float | Sequence[str | float] | None
    sheet: str | None
    encoding: str | None
    delimiter: str | None


class UpdateKeywords(ReadingKeywords, total=False):
    """Settings of `update`."""

    trials: int | None
    time_limit: float | None
    refit_every: int | Duration | None
    retune_every: int | Duration | None
    train_window: int | Duration | None
    seed: int | None
    jobs: int | None
    cluster: str | None


class InspectKeywords(ReadingKeywords, total=False):
    """Settings of `inspect`."""

    weather: TableSource | None
    issued: str | None
    lead: str | None
    weather_delay: str | None


class CompareKeywords(InspectKeywords, total=False):
    """Settings of `compare`."""

    horizon: int | Duration | None
    gap: int | Duration | None
    day_ahead: str | datetime.time | None
    known: str | Sequence[str] | None
    past: str | Sequence[str] | None
    exclude: str | None
    pool: bool | None
    total: bool | None
    capacity: float | str | None
    clean: bool | None
    three_sigma: bool | None
    smooth: int | None
    direction: str | Sequence[str] | None
    recipe: str | None
    param: Mapping[str, Any] | Sequence[str] | None
    strategy: Literal["direct", "recursive", "hybrid"] | None
    direct_steps: int | None
    features: Literal["rich", "window"] | None
    lags: int | Duration | None
    cyclic_lags: int | None
    baseline: Literal["auto", "level", "origin", "learnt"] | None
    holidays: str | None
    select: int | None
    pca: float | None
    max_pairs: int | None
    trials: int | None
    metric: str | MetricFunction | None
    population: int | None
    optimizer_param: Mapping[str, float] | Sequence[str] | None
    patience: int | None
    restarts: int | None
    local_grid: bool | None
    subsample: float | None
    validation: Literal["expanding", "sliding", "holdout"] | None
    folds: int | None
    validation_size: float | None
    folds_below: int | None
    test_start: str | int | datetime.date | None
    test_size: float | None
    split: Literal["time", "random"] | None
    stride: int | None
    issue_time: str | datetime.time | None
    seed: int | None
    jobs: int | None
    cluster: str | None


class FitKeywords(CompareKeywords, total=False):
    """Settings of `fit`."""

    quantiles: float | str | Sequence[float] | None
    model: str | Regressor | None
    tune_per_step: bool | None
    ensemble: bool | None
    self_check: bool | None
    correct_bias: bool | None
    optimizer: str | OptimizerFunction | None
    time_limit: float | None
    second_metric: str | None
    warm_start: PathLike | Mapping[str, Mapping[str, Any]] | None
    trial_timeout: float | None
    refit_every: int | Duration | None
    retune_every: int | Duration | None
    train_window: int | Duration | None


SETTING_DOCS: frozendict[str, tuple[str, ...]] = frozendict(
    target=('What to forecast', 'str, optional',
        'Column to forecast.'),
    horizon=('What to forecast', 'int, str or timedelta, in steps or as a duration, optional',
        'Forecast length, in steps (24) or as a duration (4h). 0 is same-time regression.',
        'Default: 1.'),
    gap=('What to forecast', 'int, str or timedelta, in steps or as a duration, default 0',
        'Time skipped between the origin and the first forecast step.'),
    day_ahead=('What to forecast', 'str or datetime.time, optional',
        'Local time at which to issue a forecast for the whole next local day.'),
    known=('What to forecast', 'str or list of str, optional',
        "Future covariate: a column that is known in advance, such as a price. 'all' selects",
        'every numeric column.'),
    past=('What to forecast', 'str or list of str, optional',
        'Past covariate: a column that is known only up to the origin.'),
    exclude=('What to forecast', 'str, optional',
        'Column that is true where a row is curtailed or out of service.'),
    id=('What to forecast', 'str, optional',
        'Column of series ids in a long-format file.'),
    pool=('What to forecast', 'bool, optional',
        "Train one global model for all series. Default: on with `model='auto'`."),
    total=('What to forecast', 'bool, default False',
        'Also forecast the sum of the series.'),
    capacity=('What to forecast', "float or str, in the target's unit, optional",
        'Rated power, or the column that holds it. Caps the forecasts and adds grid scores.'),
    quantiles=('What to forecast', 'float, str or list of float, default (0.1, 0.9)',
        'Quantiles of the prediction intervals, each between 0 and 1.'),
    weather=('Weather', 'path-like, DataFrame or list of them, optional',
        'Weather forecasts. Every numeric column is a future covariate, unless `known`',
        'selects some.'),
    issued=('Weather', 'str, optional',
        'Column with the issue time of each weather run.'),
    lead=('Weather', 'str, optional',
        'Column with the lead time, in hours or as a duration, if the weather has no valid',
        'times.'),
    weather_delay=('Weather', 'str, optional',
        "Time from a weather run's issue until it is available, such as 5h."),
    time=('Reading the file', 'str or list of str, optional',
        'Timestamp column, or several that hold its parts, such as Date and Time.'),
    step=('Reading the file', 'str, optional',
        'Time step to resample to, such as 1h.'),
    aggregate=('Reading the file', '{"mean", "sum"}, default "mean"',
        'How `step` combines rows: mean or sum.'),
    stamps=('Reading the file', '{"start", "end"}, optional',
        'Whether a timestamp labels the start or the end of its interval.'),
    timezone=('Reading the file', 'str, optional',
        'Time zone of local timestamps, such as Europe/Berlin.'),
    date_format=('Reading the file', 'str, optional',
        "Format of the timestamps, such as '%d/%m/%Y %H:%M'."),
    decimal=('Reading the file', 'str, optional',
        'Decimal separator, if 1.234 is ambiguous.'),
    missing=('Reading the file', 'str, float or list of str or float, optional',
        'Word or number that denotes a missing value.'),
    not_missing=('Reading the file', 'str, float or list of str or float, optional',
        "Valid number that resembles a missing-value code, or 'all'."),
    sheet=('Reading the file', 'str, optional',
        "Sheet, table or MATLAB variable to read. 'all' concatenates the sheets."),
    encoding=('Reading the file', 'str, optional',
        'Text encoding, such as cp1252 or gbk, if it is detected wrongly.'),
    delimiter=('Reading the file', 'str, optional',
        'Cell delimiter, if it is detected wrongly.'),
    clean=('Cleaning', 'bool, default True',
        'Flag spikes, false zeros, frozen sensors and turbine stops.'),
    three_sigma=('Cleaning', 'bool, default False',
        'Also apply the 3-sigma rule, which removes real storms too.'),
    smooth=('Cleaning', 'int, >= 0, in steps, default 0',
        'Window of a trailing moving average over the measured inputs.'),
    direction=('Cleaning', 'str or list of str, optional',
        'Column of directions in degrees, if its name does not identify it as one.'),
    model=('Model', 'str or scikit-learn regressor, default "auto"',
        'auto (an ensemble), lssvr, svr, xgboost, delm, mlp, ridge or arima-lssvr.'),
    recipe=('Model', 'str, optional',
        'Settings of a published method: boa-lssvr, poa-svr, bes-xgboost, boa-delm or',
        'hgwo-svr.'),
    param=('Model', 'dict or list of str, optional',
        'Model parameter to fix (C=10) or to search (gamma=1e-3:10:log, kernel=rbf,poly).'),
    strategy=('Model', '{"direct", "recursive", "hybrid"}, default "direct"',
        'Multi-step strategy: direct, recursive or hybrid.'),
    direct_steps=('Model', 'int, >= 1, default 3',
        'Number of steps that the hybrid strategy forecasts directly.'),
    tune_per_step=('Model', 'bool, default False',
        'Tune a separate model for each direct step.'),
    ensemble=('Model', 'bool, default False',
        'Combine several tuned models of each type.'),
    self_check=('Model', 'bool, default True',
        "Correct drift and recalibrate the prediction intervals from the last four weeks'",
        'errors.'),
    correct_bias=('Model', 'bool, default False',
        'Correct each forecast by the errors of recent forecasts.'),
    features=('Features', '{"rich", "window"}, default "rich"',
        'Feature set: rich, or window for the lagged values only.'),
    lags=('Features', 'int, str or timedelta, in steps or as a duration, default "auto"',
        'Length of the lag window: steps, a duration, auto or search.'),
    cyclic_lags=('Features', 'int, >= 1, optional',
        'Number of lags that replaces `lags` if the series is strongly seasonal.'),
    baseline=('Features', '{"auto", "level", "origin", "learnt"}, default "auto"',
        'What the model predicts: the level, or the change from the origin or from a learnt',
        'baseline.'),
    holidays=('Features', 'str, optional',
        'Country (DE) or subdivision (DE-BY) whose public holidays are features.'),
    select=('Features', 'int, >= 1, optional',
        'Number of features to keep: the most relevant that are not collinear.'),
    pca=('Features', 'float, > 0, optional',
        'Principal components to keep: a count, or a fraction of the variance.'),
    max_pairs=('Features', 'int, >= 100, default 60000',
        'Maximum number of (origin, step) pairs sampled for training.'),
    optimizer=('Search', 'str or generator function, optional',
        'boa, iboa, poa, bes, gwo, hgwo (each also as NAME:paper), pso, ga, tpe, cmaes,',
        'random, grid, none, or a custom optimizer as FILE.py:NAME.'),
    trials=('Search', 'int, >= 1, optional',
        'Number of candidates to evaluate. The default depends on the model.'),
    time_limit=('Search', 'float, > 0, in seconds, optional',
        'Maximum duration of the search.'),
    metric=('Search', 'str or callable, default "mae"',
        'Validation metric: mae, rmse, mse, mape, wape, mase, r2, peak-mae, max-error or',
        'bias.'),
    second_metric=('Search', 'str, optional',
        'Second objective, for a Pareto front.'),
    population=('Search', 'int, >= 2, optional',
        'Population size of the optimizer.'),
    optimizer_param=('Search', 'dict or list of str, optional',
        'Value for a constant of the optimizer.'),
    patience=('Search', 'int, >= 1, optional',
        'Number of trials without improvement after which the search stops.'),
    restarts=('Search', 'int, >= 1, default 1',
        'Number of searches that share the budget. The best result is kept.'),
    warm_start=('Search', 'path-like or dict, optional',
        'Run directory or model file near whose parameters the search starts.'),
    local_grid=('Search', 'bool, default False',
        'Finish with a grid search in steps of 10% around the best candidate.'),
    subsample=('Search', 'float, > 0, optional',
        'Fraction or, above 1, number of rows to tune on.'),
    trial_timeout=('Search', 'float, > 0, in seconds, optional',
        "Maximum duration of one candidate's evaluation."),
    validation=('Validation', '{"expanding", "sliding", "holdout"}, default "expanding"',
        'Validation scheme: expanding, sliding or holdout.'),
    folds=('Validation', 'int, >= 1, optional',
        'Number of time-ordered folds. Default: 3.'),
    validation_size=('Validation', 'float, > 0 and < 1, default 0.45',
        'Fraction of the rows before the test period to validate on.'),
    folds_below=('Validation', 'int, >= 0, in rows, default 0',
        "Row count below which folds replace `validation='holdout'`."),
    test_start=('Back-test', 'str, int or datetime.date, optional',
        'First timestamp of the test period.'),
    test_size=('Back-test', 'float, > 0 and < 1, default 0.2',
        'Fraction of the data in the test period.'),
    split=('Back-test', '{"time", "random"}, default "time"',
        'How the test rows are chosen: time, or random for a table with `horizon=0`.'),
    stride=('Back-test', 'int, >= 1, default 1',
        'Number of steps between origins.'),
    issue_time=('Back-test', 'str or datetime.time, optional',
        'Local time of the one origin per day.'),
    refit_every=('Back-test', 'int, str or timedelta, in steps or as a duration, optional',
        'Interval between refits during the back-test.'),
    retune_every=('Back-test', 'int, str or timedelta, in steps or as a duration, optional',
        'Interval between new searches during the back-test.'),
    train_window=('Back-test', 'int, str or timedelta, in steps or as a duration, optional',
        'Length of the most recent data to train on. Default: all.'),
    seed=('Running', 'int, >= 0 and < 2147483648, default 0',
        'Random seed. The same seed gives the same result.'),
    jobs=('Running', 'int, >= 1, optional',
        'Number of workers. Default: all usable cores.'),
    cluster=('Running', 'str, optional',
        'Address of a Dask scheduler, for fleets and comparisons.'),
)
"""For each setting: its group, its NumPy-style type, and the lines of its description."""
