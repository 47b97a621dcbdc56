"""The default parameters and search space of each model when it is used for forecasting."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

lazy from sklearn.base import clone

from swarmcast.errors import make_unknown_name_error
from swarmcast.models import get_model_class
from swarmcast.settings.parameters import parse_parameter
from swarmcast.space import Choice, Float, Int, Space

# These balance accuracy against time: a model with cheaper trials gets more of them.
DEFAULT_TRIALS = frozendict({
    "auto": 16, "lssvr": 60, "svr": 60, "xgboost": 40, "delm": 200, "mlp": 12, "ridge": 12, "arima-lssvr": 120,
})  # fmt: skip
ARIMA_SPACE = frozendict(p=Int(0, 4), d=Int(0, 1), q=Int(0, 2))
INTEGER_PARAMETERS = ("n_estimators", "lags", "max_depth")  # Their default values do not show their type.


@dataclass(frozen=True, kw_only=True)
class ModelPreset:
    """A configured estimator and the space in which it is tuned."""

    name: str
    estimator: Any
    space: Space
    max_pairs: int | None = None
    """Maximum number of sampled training rows. More would improve the model too little for the time that they take."""
    final_params: Mapping[str, Any] = field(default_factory=dict)
    """Parameters of the final models. The models that are only validated are smaller."""
    spec_space: Space = field(default_factory=dict)
    """Dimensions that are searched together with `space`: the lag window, or the ARIMA orders."""
    default_weight: float | None = None
    """Default weight in an ensemble on rich features. Zero for a model that adds almost nothing on large data."""


# The parameters and search spaces for rich features. Thousands of sampled rows cover only a few hundred distinct days,
# so all of these favour strong regularization.
# fmt: off
RICH_FEATURE_PRESETS: frozendict[str, tuple[dict[str, Any], Space]] = frozendict({
    "lssvr": ({"C": 0.3, "gamma": 0.2}, {"C": Float(1e-3, 100, log=True), "gamma": Float(0.02, 2, log=True)}),
    "svr": (
        {"C": 0.1, "gamma": 0.2, "epsilon": 0.02},
        {"C": Float(1e-3, 30, log=True), "gamma": Float(0.02, 2, log=True), "epsilon": Float(3e-3, 0.3, log=True)},
    ),
    "xgboost": (
        {"learning_rate": 0.08, "colsample_bytree": 0.25, "min_child_weight": 30, "reg_lambda": 20, "max_bin": 32},
        {"max_depth": Int(3, 5), "colsample_bytree": Float(0.15, 0.35), "min_child_weight": Float(20, 200, log=True)},
    ),
    "mlp": (
        {"gated": True, "width": 48, "epochs": 3.0, "learning_rate": 0.02, "weight_decay": 1.3, "noise": 0.3,
         "dropout": 0.18},
        {"weight_decay": Float(0.7, 2.2, log=True)},
    ),
})
# fmt: on
SEASONAL_SPACES = frozendict(xgboost={"max_depth": Int(5, 7)})  # Strong seasonality supports deeper trees.
FINAL_PARAMS = frozendict(mlp={"width": 96, "epochs": 4.0, "learning_rate": 0.008, "networks": 3})
# The number of trees hardly affects an ensemble, so it is not tuned. The search uses a few trees with a high learning
# rate in place of the final ones.
ENSEMBLE_SEARCH_TREE_PARAMS = frozendict(
    n_estimators=20, learning_rate=0.28, screen_candidates=False, screen_columns=False
)
ENSEMBLE_FINAL_TREE_PARAMS = frozendict(n_estimators=80, learning_rate=0.13)
DEFAULT_ENSEMBLE_WEIGHTS = frozendict(mlp=0.72, xgboost=0.28)
MAX_PAIRS = frozendict(lssvr=30_000, svr=30_000, xgboost=40_000, ridge=60_000, delm=60_000)


def build_presets(
    model: Any, parameters: Mapping[str, Any], rich: bool, loss: str, seed: int, seasonal: bool = False
) -> list[ModelPreset]:
    """Build the preset of `model` or, for "auto", one for each member of the ensemble.

    Each of the user's `parameters` applies to every preset that has it or, written as "model.name", to that model only.
    `rich` selects the presets for rich features, and `seasonal` those for a strongly seasonal series.
    """
    is_ensemble = model == "auto"
    kernel_model = "svr" if loss == "absolute" else "lssvr"
    models = ["ridge", kernel_model, "xgboost", "mlp"] if is_ensemble else [model]
    presets = [_build_preset(member, rich=rich, loss=loss, seed=seed, seasonal=seasonal) for member in models]
    if is_ensemble and rich:
        presets = [_adjust_for_ensemble(preset, parameters) for preset in presets]
    _validate_parameter_names(presets, parameters)
    return [_apply_parameters(preset, parameters) for preset in presets]


def _build_preset(model: Any, *, rich: bool, loss: str, seed: int, seasonal: bool) -> ModelPreset:
    if not isinstance(model, str):
        return ModelPreset(name=type(model).__name__, estimator=clone(model), space=getattr(model, "search_space", {}))
    regressor_name = model.removeprefix("arima-")
    estimator = get_model_class(regressor_name)()
    params: dict[str, Any] = {}
    space = estimator.search_space
    if rich and regressor_name in RICH_FEATURE_PRESETS:
        params, space = RICH_FEATURE_PRESETS[regressor_name]
    if seasonal:
        space = {**space, **SEASONAL_SPACES.get(regressor_name, {})}
    run_params = {"loss": loss, "random_state": seed}
    run_params = {name: value for name, value in run_params.items() if name in estimator.get_params()}
    return ModelPreset(
        name=model,
        estimator=estimator.set_params(**params, **run_params),
        space=space,
        max_pairs=MAX_PAIRS.get(regressor_name),
        final_params=FINAL_PARAMS.get(regressor_name, {}) if rich else {},
        spec_space=dict(ARIMA_SPACE) if regressor_name != model else {},
    )


def _adjust_for_ensemble(preset: ModelPreset, parameters: Mapping[str, Any]) -> ModelPreset:
    overridden_names = {name.removeprefix("xgboost.") for name in parameters}
    if preset.name == "xgboost" and overridden_names.isdisjoint(ENSEMBLE_SEARCH_TREE_PARAMS):
        estimator = preset.estimator.set_params(**ENSEMBLE_SEARCH_TREE_PARAMS)
        preset = replace(preset, estimator=estimator, final_params=ENSEMBLE_FINAL_TREE_PARAMS)
    return replace(preset, default_weight=DEFAULT_ENSEMBLE_WEIGHTS.get(preset.name, 0))


def _validate_parameter_names(presets: list[ModelPreset], parameters: Mapping[str, Any]) -> None:
    valid_names = {name for preset in presets for name in (*preset.estimator.get_params(), *preset.spec_space)}
    qualified_names = {f"{preset.name}.{name}" for preset in presets for name in preset.estimator.get_params()}
    for name in parameters:
        if name not in valid_names and name not in qualified_names:
            raise make_unknown_name_error("parameter", name, sorted(valid_names))


def _apply_parameters(preset: ModelPreset, parameters: Mapping[str, Any]) -> ModelPreset:
    """Fix each of `parameters` that has a single value, and add those that are ranges or choices to the search."""
    space = dict(preset.space)
    spec_space = dict(preset.spec_space)
    defaults = preset.estimator.get_params()
    overridden_names = set()
    for qualified_name, raw_value in parameters.items():
        name = qualified_name.removeprefix(f"{preset.name}.")
        overridden_names.add(name)
        if name in spec_space:
            value = parse_parameter(raw_value, is_integer=True)
            spec_space[name] = value if isinstance(value, Int | Choice) else Choice([value])
        elif name in defaults:
            has_integer_default = name in INTEGER_PARAMETERS or type(defaults[name]) is int
            is_integer = isinstance(space[name], Int) if name in space else has_integer_default
            value = parse_parameter(raw_value, is_integer)
            if isinstance(value, Float | Int | Choice):
                space[name] = value
            else:
                space.pop(name, None)
                preset.estimator.set_params(**{name: value})
    final_params = {name: value for name, value in preset.final_params.items() if name not in overridden_names}
    # A model with a default weight of zero takes part in the ensemble if the user sets one of its parameters.
    is_requested = not preset.default_weight and not overridden_names.isdisjoint(defaults)
    weight = None if is_requested else preset.default_weight
    return replace(preset, space=space, spec_space=spec_space, final_params=final_params, default_weight=weight)
