"""Validation of a comparison's options, and their expansion into individual runs."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from swarmcast.data import Source
from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.optimizers import OPTIMIZERS, OptimizerLike, custom, find_optimizer
from swarmcast.optimizers.functions import FUNCTIONS, MAX_DIM, MIN_DIM, BenchmarkFunction
from swarmcast.settings.comparison import (
    DEFAULT_COMPARISON_MODEL,
    DEFAULT_COMPARISON_TRIALS,
    DEFAULT_FUNCTION_DIM,
    DEFAULT_FUNCTION_TRIALS,
    DEFAULT_SEED_COUNT,
    FIGURE_FORMATS,
    FUNCTION_SETTINGS,
    UNSUPPORTED_SETTINGS,
    ComparedSettings,
)
from swarmcast.settings.config import (
    infer_target,
    load_settings,
    read_config,
    resolve_file_paths,
    serialize_settings,
    validate_settings,
)
from swarmcast.settings.definitions import Settings
from swarmcast.settings.parameters import parse_assignments, serialize_parameter, to_list
from swarmcast.settings.presets import build_presets
from swarmcast.tuning.options import UNTUNED

RANDOM_SEARCH = "random"
MAX_SEEDS = 1000
MAX_FUNCTION_TRIALS = 5_000_000  # A run needs about 150 bytes of memory per trial.


class RunSpec(NamedTuple):
    """One run: a model or benchmark function, an optimizer and a seed."""

    model: str
    """Name of the model, benchmark function or naive forecast."""
    optimizer: str
    """Name of the optimizer, unique within the comparison."""
    seed: int | None
    """None for a naive forecast."""
    constants: dict[str, float]
    method: OptimizerLike = UNTUNED
    """Name of a built-in optimizer, or the generator function of a custom one."""

    def apply_to_settings(self, settings: Settings) -> Settings:
        """Return a copy of `settings` with this run's optimizer, constants and seed, and one job."""
        run_settings = ComparedSettings(**vars(settings))
        return replace(run_settings, optimizer=self.method, optimizer_param=self.constants, seed=self.seed or 0, jobs=1)


@dataclass(frozen=True, kw_only=True)
class ComparisonSpec:
    """The validated definition of a comparison."""

    models: dict[str, Settings]
    """Settings by model name or, in a comparison on benchmark functions, by function name."""
    options: dict[str, Any]
    """TOML-serializable options that reproduce the comparison."""
    sources: list[Any] = field(default_factory=list)
    """Input files or data frames."""
    functions: dict[str, BenchmarkFunction] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    """Display label by optimizer name."""
    runs: list[RunSpec] = field(default_factory=list)
    """Ordered by seed, so that a change in the machine's speed biases no method's timing."""

    @property
    def settings(self) -> Settings:
        """Settings of the first model. All models share the data settings and the budget."""
        return next(iter(self.models.values()))

    @property
    def input_paths(self) -> list[str]:
        """Paths of the input files, which the output must not replace."""
        return [*resolve_file_paths(self.sources), *self.options.get("weather", [])]

    @property
    def budget(self) -> int:
        """Number of trials per search."""
        return self.settings.trials or 0

    @property
    def seed_count(self) -> int:
        """Number of seeds per pair of model and optimizer."""
        return self.options["seeds"]

    @property
    def figure_formats(self) -> list[str]:
        """File formats of the figures. Empty if no figures were requested."""
        return self.options.get("figures", [])


def make_spec(
    data: Source | None, config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> ComparisonSpec:
    """Validate the options in the TOML file `config` and in `overrides`, and list the runs that they define.

    Values in `overrides` take precedence unless they are None. `data` is not read.
    """
    options = read_config(config) if config else {}
    options |= {name: value for name, value in overrides.items() if value is not None}
    if data is not None:
        options["data"] = data
    if series_name := infer_target(data):
        options.setdefault("target", series_name)
    seed_count = _parse_seed_count(options.pop("seeds", DEFAULT_SEED_COUNT))
    figure_formats = parse_figure_formats(options.pop("figures", []))
    optimizers = _split_items(options.pop("optimizer", []))
    constants = parse_assignments(options.pop("optimizer_param", {}), "`optimizer_param`")
    spec, shared_settings = _make_function_spec(options) if "function" in options else _make_model_spec(options)

    base_options = {"target": shared_settings.target, "trials": shared_settings.trials}
    requested_methods = [
        validate_settings(base_options | {"optimizer": custom.load_optimizer(optimizer)}).optimizer
        for optimizer in optimizers
    ]
    methods = _assign_optimizer_names(requested_methods or [shared_settings.optimizer])
    methods[RANDOM_SEARCH] = RANDOM_SEARCH
    if not spec.functions:
        methods[UNTUNED] = UNTUNED
    constant_names = {
        name: {} if name == UNTUNED else find_optimizer(method).constants for name, method in methods.items()
    }
    constants_by_optimizer = {
        name: validate_settings(base_options | {"optimizer": methods[name], "optimizer_param": values}).optimizer_param
        for name, values in _assign_values(constants, constant_names, "optimizer constant").items()
    }
    runs = [
        RunSpec(model=model, optimizer=name, seed=seed, constants=constants_by_optimizer[name], method=method)
        for seed in range(shared_settings.seed, shared_settings.seed + seed_count)
        for model in spec.models
        for name, method in methods.items()
    ]
    labels = {name: name if callable(method) else _get_builtin_label(name) for name, method in methods.items()}

    stored_names = [custom.get_stored_name(method) for method in methods.values()]
    stored_options = spec.options | {"optimizer": stored_names, "seeds": seed_count}
    if constants:
        stored_options["optimizer_param"] = constants
    if figure_formats:
        stored_options["figures"] = figure_formats
    return replace(spec, labels=labels, runs=runs, options=stored_options)


def parse_figure_formats(value: Any) -> list[str]:
    """Return the distinct figure formats in `value`, which is a list or a comma-separated string."""
    formats = list(dict.fromkeys(str(name).strip().lower() for name in _split_items(value)))
    for name in formats:
        if name not in FIGURE_FORMATS:
            raise make_unknown_name_error("figure format", name, FIGURE_FORMATS)
    return formats


def _make_model_spec(options: dict[str, Any]) -> tuple[ComparisonSpec, Settings]:
    """Return a spec without optimizers and runs, and the settings that all its models share."""
    if "dim" in options:
        raise InputError("`dim` applies only to a benchmark function. Set `function`, or remove `dim`.")
    data = options.pop("data", None)
    models = _split_items(options.pop("model", []))
    parameters = parse_assignments(options.pop("param", {}), "`param`")
    if "recipe" not in options:
        models = models or [DEFAULT_COMPARISON_MODEL]
        options = {"trials": DEFAULT_COMPARISON_TRIALS} | options
    sources, shared_settings = load_settings(data, None, None, options)
    for name in UNSUPPORTED_SETTINGS:
        if getattr(shared_settings, name) != getattr(Settings(), name):
            raise InputError(f"`{name}` is not supported in a comparison. Remove it, or use fit.")
    settings_by_model = _build_model_settings(options, models or [shared_settings.model], parameters)

    stored_options = {name: value for name, value in serialize_settings(shared_settings).items() if name in options}
    stored_options["model"] = list(settings_by_model)
    if parameters:
        stored_options["param"] = {name: _to_toml_value(value) for name, value in parameters.items()}
    return ComparisonSpec(sources=sources, models=settings_by_model, options=stored_options), shared_settings


def _make_function_spec(options: dict[str, Any]) -> tuple[ComparisonSpec, Settings]:
    """Return a spec without optimizers and runs, and the settings that all its benchmark functions share."""
    requested_names = [str(name).strip().lower().replace("_", "-") for name in _split_items(options.pop("function"))]
    dim = _parse_integer(options.pop("dim", DEFAULT_FUNCTION_DIM), "dim", MIN_DIM, MAX_DIM)
    if unsupported_names := options.keys() - FUNCTION_SETTINGS:
        name = min(unsupported_names)
        subject = "An input file" if name == "data" else f"`{name}`"
        raise InputError(f"{subject} cannot be combined with `function`. Remove one of them.")
    function_names = [
        expanded_name + separator + transform
        for base_name, separator, transform in (name.partition(":") for name in requested_names or [""])
        for expanded_name in (FUNCTIONS if base_name == "all" else [base_name])
    ]
    functions = {name: BenchmarkFunction(name, dim) for name in function_names}
    options = {"trials": DEFAULT_FUNCTION_TRIALS} | options
    settings = validate_settings(options | {"target": "function"})
    if (settings.trials or 0) > MAX_FUNCTION_TRIALS:
        raise InputError(
            f"`trials` is limited to {MAX_FUNCTION_TRIALS:,} on a benchmark function, but is {settings.trials:,}."
        )

    stored_options = {"function": list(functions), "dim": dim}
    stored_options |= {name: value for name, value in serialize_settings(settings).items() if name in options}
    spec = ComparisonSpec(models=dict.fromkeys(functions, settings), functions=functions, options=stored_options)
    return spec, settings


def _build_model_settings(
    options: dict[str, Any], models: Sequence[Any], parameters: dict[str, Any]
) -> dict[str, Settings]:
    """Return the settings of each model by name. Further estimators of the same class get a numeric suffix."""
    models_by_name: dict[str, Any] = {}
    accepted_names: dict[str, list[str]] = {}
    for model in dict.fromkeys(validate_settings(options | {"model": model}).model for model in models):
        if model == "auto":
            raise InputError("`model='auto'` is an ensemble and cannot be compared. List individual models in `model`.")
        (preset,) = build_presets(model, {}, rich=False, loss="squared", seed=0)
        name = f"{preset.name} {len(models_by_name) + 1}" if preset.name in models_by_name else preset.name
        parameter_names = [*preset.estimator.get_params(), *preset.spec_space]
        models_by_name[name] = model
        accepted_names[name] = parameter_names + [f"{preset.name}.{parameter}" for parameter in parameter_names]
    parameters_by_model = _assign_values(parameters, accepted_names, "parameter")
    for name, model in models_by_name.items():
        # Building the preset rejects an invalid range before any run starts.
        build_presets(model, parameters_by_model[name], rich=False, loss="squared", seed=0)
    return {
        name: validate_settings(options | {"model": model, "param": parameters_by_model[name]})
        for name, model in models_by_name.items()
    }


def _assign_optimizer_names(methods: Sequence[OptimizerLike]) -> dict[str, OptimizerLike]:
    """Return the distinct `methods` by name, except random search and the untuned model, which are always added.

    A custom optimizer whose name is already in use gets a suffix. The names are stored in journals and CSV files.
    """
    methods_by_name: dict[str, OptimizerLike] = {}
    for method in methods:
        if callable(method) and method not in methods_by_name.values():
            reserved_names = {*methods_by_name, *OPTIMIZERS, UNTUNED}
            suffixes = chain(["", " (own)"], (f" (own {number})" for number in count(2)))
            candidate_names = (custom.get_name(method) + suffix for suffix in suffixes)
            methods_by_name[next(name for name in candidate_names if name not in reserved_names)] = method
        elif isinstance(method, str) and method not in (RANDOM_SEARCH, UNTUNED):
            methods_by_name[method] = method
    return methods_by_name


def _get_builtin_label(name: str) -> str:
    return "Untuned" if name == UNTUNED else find_optimizer(name).label


def _assign_values(
    values: dict[str, Any], accepted_names: Mapping[str, Collection[str]], kind: str
) -> dict[str, dict[str, Any]]:
    """Return the subset of `values` that each model or optimizer in `accepted_names` accepts.

    A value that none accepts is an error, whose message calls it a `kind`.
    """
    valid_names = {name for names in accepted_names.values() for name in names}
    for name in values:
        if name not in valid_names:
            raise make_unknown_name_error(
                kind, name, sorted(valid_name for valid_name in valid_names if "." not in valid_name)
            )
    return {
        recipient: {name: value for name, value in values.items() if name in names}
        for recipient, names in accepted_names.items()
    }


def _split_items(value: Any) -> list[Any]:
    """Return `value` as a list. Strings are split at commas, unless they refer to an existing optimizer file."""
    items = []
    for item in to_list(value):
        if isinstance(item, str) and not _is_existing_optimizer_file(item):
            items.extend(item.split(","))
        else:
            items.append(item)
    return items


def _is_existing_optimizer_file(text: str) -> bool:
    reference = custom.FILE_REFERENCE.fullmatch(text)
    return reference is not None and Path(reference["path"]).is_file()


def _to_toml_value(value: Any) -> Any:
    """Return `value` as a type that TOML supports. Other objects become their string representation."""
    value = serialize_parameter(value)
    return value if isinstance(value, str | int | float | list | tuple) else str(value)


def _parse_seed_count(value: Any) -> int:
    return _parse_integer(value, "seeds", 1, MAX_SEEDS)


def _parse_integer(value: Any, option: str, minimum: int, maximum: int) -> int:
    if not (str(value).strip().isdecimal() and minimum <= int(value) <= maximum):
        raise InputError(f"`{option}` must be an integer from {minimum} to {maximum}, not {value!r}.")
    return int(value)
