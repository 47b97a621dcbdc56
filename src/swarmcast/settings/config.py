"""Validation of options from Python, the command line or a TOML file, and their serialization."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import date, time, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import pydantic
import tomli_w
lazy import pandas as pd
lazy from joblib import cpu_count

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.optimizers import DEFAULT_OPTIMIZER, custom
from swarmcast.settings.comparison import ComparedSettings
from swarmcast.settings.definitions import Settings
from swarmcast.settings.parameters import parse_assignments, serialize_parameter, to_list
from swarmcast.settings.presets import DEFAULT_TRIALS
from swarmcast.settings.recipes import RECIPES
from swarmcast.tuning import SearchOptions
from swarmcast.tuning.options import UnroundedOptions
lazy from swarmcast.features.schedule import parse_issue_time

SETTING_FIELDS = frozendict({setting.name: setting for setting in fields(Settings)})
CASE_INSENSITIVE_SETTINGS = (
    "model", "recipe", "optimizer", "metric", "second_metric", "strategy", "validation", "features", "baseline",
)  # fmt: skip
SEARCH_SETTINGS = ("trials", "time_limit", "patience", "restarts", "population", "seed", "local_grid", "trial_timeout")
"""Settings that are passed to `SearchOptions` unchanged."""
BUDGET_SETTINGS = ("trials", "max_pairs")
CUSTOM_MODEL_TRIALS = 60


def validate_settings(options: Mapping[str, Any]) -> Settings:
    """Validate `options` and return the settings. They override the recipe, which overrides the defaults.

    A value of None means that the option is not set.
    """
    overrides = {name: _normalize_value(name, value) for name, value in options.items() if value is not None}
    try:
        settings = _get_validator().validate_python(_apply_recipe(overrides))
    except pydantic.ValidationError as error:
        details = error.errors()[0]
        raise InputError(f"`{details['loc'][0]}` cannot be {details['input']!r}. {details['msg']}.") from None
    _check_values(settings)
    _check_combinations(settings)
    default_trials = DEFAULT_TRIALS[settings.model] if isinstance(settings.model, str) else CUSTOM_MODEL_TRIALS
    settings = replace(
        settings,
        optimizer=settings.optimizer or DEFAULT_OPTIMIZER,
        trials=settings.trials or (None if settings.time_limit else default_trials),
        quantiles=tuple(sorted(set(settings.quantiles))),
    )
    build_search_options(settings)  # Its constructor validates the optimizer and its constants.
    return settings


def load_settings(
    data: Any,
    future: Any,
    config: str | os.PathLike[str] | None,
    options: Mapping[str, Any],
    resumed_config: Path | None = None,
) -> tuple[list[Any], Settings]:
    """Return the input sources and the settings, from the arguments and the TOML file `config`, which they override.

    A resumed run keeps the budgets in `resumed_config` unless they are set, because an upgrade may change the defaults.
    """
    resumed_options = read_config(resumed_config) if resumed_config else {}
    stored_options = {name: resumed_options[name] for name in BUDGET_SETTINGS if name in resumed_options}
    if config:
        stored_options |= read_config(config)
    stored_data = stored_options.pop("data", None)
    if data is None:
        data = stored_data
    if data is None:
        raise InputError("`data` is missing. Name the file of measurements.")
    sources = to_list(data)
    if future is not None:
        sources.append(future)
    merged_options = stored_options | {name: value for name, value in options.items() if value is not None}
    merged_options.setdefault("target", infer_target(data))
    merged_options["optimizer"] = custom.load_optimizer(merged_options.get("optimizer"))
    return sources, validate_settings(merged_options)


def infer_target(data: Any) -> str | None:
    """Return the name of `data` if it is a named pandas Series, or a list of Series that have the same name."""
    names = {source.name if isinstance(source, pd.Series) else None for source in to_list(data)}
    return str(*names) if len(names) == 1 and None not in names else None


def replace_custom_optimizer(stored_options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Replace a custom optimizer in a model file's options by the default one. Return the options and any note."""
    optimizer = stored_options.get("optimizer", "")
    if not custom.is_custom_name(optimizer):
        return dict(stored_options), []
    note = (
        f"The model was first tuned by your optimizer {optimizer.rpartition(':')[2]!r}. A model file holds no code, so "
        f"this retune used {DEFAULT_OPTIMIZER}. To use yours, fit again."
    )
    return {**stored_options, "optimizer": DEFAULT_OPTIMIZER, "optimizer_param": {}}, [note]


def resolve_file_paths(sources: Sequence[Any]) -> list[str]:
    """Return the absolute path of each of `sources` that is a file."""
    return [str(Path(source).resolve()) for source in sources if isinstance(source, str | os.PathLike)]


def build_search_options(settings: Settings) -> SearchOptions:
    """Build the options of the search loop from `settings`."""
    is_comparison = isinstance(settings, ComparedSettings)
    options_class = UnroundedOptions if is_comparison else SearchOptions
    subsample = settings.subsample
    return options_class(
        optimizer=settings.optimizer or DEFAULT_OPTIMIZER,
        constants=settings.optimizer_param,
        subsample=int(subsample) if subsample and subsample > 1 else subsample,
        jobs=get_worker_count(settings),
        trials_per_stage=not is_comparison,
        **{name: getattr(settings, name) for name in SEARCH_SETTINGS},
    )


def get_worker_count(settings: Settings) -> int:
    """Return `settings.jobs`, or the number of usable cores if it is not set."""
    return settings.jobs or cpu_count()


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the options in the TOML file `path`. Paths in it are relative to its directory."""
    try:
        options = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {getattr(error, 'strerror', None) or error}.") from None
    options = {name.replace("-", "_"): value for name, value in options.items()}
    directory = Path(path).parent
    for name in ("data", "weather"):
        if files := options.get(name):
            options[name] = [directory / str(file) for file in to_list(files)]
    if optimizer := options.get("optimizer"):
        references = [
            str(directory / reference) if custom.FILE_REFERENCE.fullmatch(str(reference)) else reference
            for reference in to_list(optimizer)
        ]
        options["optimizer"] = references if isinstance(optimizer, list) else references[0]
    return options


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Convert `settings` to serializable options, from which `validate_settings` restores them.

    An estimator or a metric function cannot be restored: only its name or `repr` is kept.
    """
    options = {name: value for name in SETTING_FIELDS if (value := getattr(settings, name)) is not None}
    options["param"] = {name: serialize_parameter(value) for name, value in settings.param.items()}
    if weather_paths := resolve_file_paths(to_list(options.pop("weather", []))):
        options["weather"] = weather_paths
    if settings.optimizer:
        options["optimizer"] = custom.get_stored_name(settings.optimizer)
    for name in ("model", "metric"):
        options[name] = str(getattr(options[name], "__name__", options[name]))
    return {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}


def render_config(settings: Settings, files: list[str]) -> str:
    """Render the `config.toml` of a run with `settings` on the input `files`."""
    return render_toml(serialize_settings(settings), files)


def render_toml(options: dict[str, Any], files: list[str]) -> str:
    """Render `options` as TOML, with the input `files` under the key `data`."""
    return tomli_w.dumps({"data": files} | options if files else options)


@cache
def _get_validator() -> pydantic.TypeAdapter[Settings]:
    return pydantic.TypeAdapter(Settings)


def _normalize_value(name: str, value: Any) -> Any:
    """Convert convenient forms to the declared type: a scalar for a list, a timestamp for a string, any letter case."""
    if name not in SETTING_FIELDS:
        raise make_unknown_name_error("setting", name, SETTING_FIELDS)
    if name in ("param", "optimizer_param"):
        return parse_assignments(value, f"`{name}`")
    if isinstance(SETTING_FIELDS[name].default, tuple):
        items = [value] if isinstance(value, str | int | float) else list(value)
        if name == "quantiles":
            return [token for item in items for token in str(item).replace(",", " ").split()]
        return [str(item) for item in items]
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    if isinstance(value, date | time | Path):
        return str(value)
    if name in ("target", "test_start", "sheet") and isinstance(value, int):
        return str(value)
    if name == "capacity":
        with suppress(ValueError, TypeError):
            return float(value)
        return str(value)  # a column name
    if name == "jobs" and str(value) == "-1":
        return None
    if isinstance(value, str) and name in ("horizon", "gap", "lags") and value.strip().isdecimal():
        return int(value)
    if isinstance(value, str) and name in CASE_INSENSITIVE_SETTINGS:
        return value.strip().lower().replace("_", "-")
    return value


def _apply_recipe(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the recipe that `overrides` names, if any, updated with `overrides`."""
    if "recipe" not in overrides:
        return overrides
    if overrides["recipe"] not in RECIPES:
        raise make_unknown_name_error("recipe", overrides["recipe"], RECIPES)
    recipe = dict(RECIPES[overrides["recipe"]])
    uses_recipe_model = overrides.get("model", recipe["model"]) == recipe["model"]
    recipe_params = recipe.get("param", {}) if uses_recipe_model else {}
    if "lags" in overrides:
        recipe.pop("cyclic_lags", None)
    if "folds" in overrides:
        recipe["validation"] = "expanding"
    return recipe | overrides | {"param": recipe_params | overrides.get("param", {})}


def _check_values(settings: Settings) -> None:
    if not settings.target:
        raise InputError("Name the column to forecast with `target`.")
    if isinstance(settings.model, str) and settings.model not in DEFAULT_TRIALS:
        raise make_unknown_name_error("model", settings.model, DEFAULT_TRIALS)
    if not isinstance(settings.model, str) and not hasattr(settings.model, "get_params"):
        raise InputError(f"`model` must be a name or a scikit-learn regressor, not {settings.model!r}.")
    if not settings.quantiles or not all(0 < quantile < 1 for quantile in settings.quantiles):
        raise InputError(f"`quantiles` must lie between 0 and 1, such as 0.05,0.95, not {list(settings.quantiles)}.")
    if isinstance(settings.capacity, float) and not 0 < settings.capacity < float("inf"):
        raise InputError(f"`capacity` cannot be {settings.capacity:g}. It must be finite and above 0.")
    if issue_time := settings.day_ahead or settings.issue_time:
        parse_issue_time(issue_time)


def _check_combinations(settings: Settings) -> None:
    if settings.day_ahead and (settings.horizon is not None or settings.gap or settings.issue_time):
        raise InputError("`day_ahead` replaces `horizon`, `gap` and `issue_time`. Remove those.")
    if settings.weather is None and (settings.issued or settings.lead or settings.weather_delay):
        raise InputError("`issued`, `lead` and `weather_delay` describe a weather file. Name it with `weather`.")
    if not settings.id and (settings.pool or settings.total):
        raise InputError("`pool` and `total` apply only to a fleet. Name the column of series ids with `id`.")
    if settings.split == "random" and (settings.pool or settings.total):
        raise InputError("`pool` and `total` need the rows in time order. Remove them or `split='random'`.")
