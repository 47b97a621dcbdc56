"""The deep extreme learning machine estimator."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from swarmcast.errors import InputError
from swarmcast.models.base import Regressor
from swarmcast.models.delm_search import LayerSearch
from swarmcast.models.delm_stack import LayerStack
from swarmcast.models.inference import predict_delm
from swarmcast.objective import Problem
from swarmcast.space import Choice, Space, Vector

FORMS = ("standardised", "bare")


class DELM(Regressor):
    """Deep extreme learning machine: stacked autoencoders and a ridge head, each solved in closed form.

    A layer with input X, encoder weights A and bias b computes `H = sigmoid(X A + b)`, solves for the decoder
    `B = (H'H + I/C)^-1 H'X` and outputs `sigmoid(X B')`. If its width equals that of its input, B is the orthogonal
    Procrustes solution and the layer is linear. The head is a ridge regression with penalty `1 / C`.

    Parameters
    ----------
    layers : sequence of int, int or str, default=(32, 16, 8)
        Width of each layer. A string separates the widths with hyphens, as in "32-16-8".
    C : float, default=10.0
        Inverse regularization strength of the decoders and the head, above zero.
    form : {"standardised", "bare"}, default="standardised"
        "bare" follows the equations exactly and expects inputs from 0 to 1. Its narrow layers remove most of the
        variance. "standardised" therefore standardizes the inputs, `X A` and `X B'`, and also gives the head the
        standardized inputs.
    weights : sequence of ndarray, optional
        Encoder parameters of the first `len(weights)` layers. Each array holds A in row-major order, then b. A search
        sets this parameter. The remaining layers get a random orthonormal A and a random unit vector b.
    random_state : int, RandomState or None, default=0
        Seed for the random encoder parameters.

    Attributes
    ----------
    shift_, scale_ : ndarray of shape (n_features_in_,)
        The first layer receives `(X - shift_) / scale_`. They are 0 and 1 in the bare form.
    matrices_ : list of ndarray of shape (width, input_width)
        The matrix B of each layer, including the standardization.
    offsets_ : list of ndarray of shape (width,)
        The offset that each layer adds before its activation function.
    coef_ : ndarray of shape (last_width,)
        Head coefficients of the last layer's outputs.
    input_coef_ : ndarray of shape (n_features_in_,)
        Head coefficients of the standardized inputs. They are 0 in the bare form.
    intercept_ : float
        Intercept of the head.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Kasun, Zhou, Huang and Vong (2013), "Representational learning with extreme learning machine for big data", IEEE
    Intelligent Systems 28(6).
    """

    stored_as = "delm"
    search_space: ClassVar[Space] = {"weights": Vector(-1, 1)}

    def __init__(
        self,
        layers: Sequence[int] | int | str = (32, 16, 8),
        C: float = 10.0,
        *,
        form: str = "standardised",
        weights: Sequence[np.ndarray] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.layers = layers
        self.C = C
        self.form = form
        self.weights = weights
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve each layer in order, then the head.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training inputs.
        y : array-like of shape (n_samples,)
            Target values.
        sample_weight : float or array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or `sample_weight` is invalid.
        """
        self.check_params()
        X, y, row_weights = self._validate_fit_inputs(X, y, sample_weight, np.float64)
        stack = LayerStack(X, y, row_weights, C=self.C, is_bare=self.form == "bare", dtype=np.float64)
        for encoder_weights in self._resolve_weights(X.shape[1]):
            stack = stack.with_layer(encoder_weights)
        self.shift_ = stack.shift
        self.scale_ = stack.scale
        self.matrices_ = [matrix for matrix, _ in stack.layers]
        self.offsets_ = [offset for _, offset in stack.layers]
        self.coef_, self.input_coef_ = stack.solve_head()
        self.intercept_ = float(
            stack.target_mean - self.coef_ @ stack.outputs.mean - self.input_coef_ @ stack.inputs.mean
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs with the columns that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,)
            Predictions in the target's units.
        """
        return predict_delm(self, self._validate_predict_inputs(X, np.float64))

    def search_stages(self, n_features: int, space: Space) -> list[Space]:
        """Split a search space into stages that are searched in order.

        Parameters
        ----------
        n_features : int
            Number of input columns.
        space : dict
            Search dimension of each parameter.

        Returns
        -------
        list of dict
            The parameters other than `weights`, if any, which come first because they determine the layers. Then one
            stage for the weights of each layer, from the first layer to the last.
        """
        weight_bounds = space.get("weights")
        if weight_bounds is None or isinstance(weight_bounds, Choice):
            return [space]
        self.check_params()
        other_dimensions = {name: dimension for name, dimension in space.items() if name != "weights"}
        stages: list[Space] = [other_dimensions] if other_dimensions else []
        frozen_weights = list(self.weights or ())
        for layer_index, (input_width, width) in enumerate(pairwise([n_features, *self._parse_widths()])):
            size = (input_width + 1) * width
            dimension = Vector(weight_bounds.low, weight_bounds.high, size, after=frozen_weights[:layer_index])
            stages.append({"weights": dimension})
        return stages

    def prepare_search(self, problem: Problem, space: Space) -> LayerSearch | None:
        """Build an objective that solves the frozen layers once for all candidates.

        Parameters
        ----------
        problem : Problem
            Data, folds and loss.
        space : dict
            One stage from `search_stages`.

        Returns
        -------
        Objective or None
            None if `space` is not the weights of one layer. Each candidate is then fitted separately.
        """
        dimension = space.get("weights")
        if len(space) != 1 or not isinstance(dimension, Vector) or dimension.after is None:
            return None
        random_weights = self._draw_random_weights(problem.X.shape[1])[len(dimension.after)]
        return LayerSearch(
            problem,
            C=self.C,
            is_bare=self.form == "bare",
            frozen_weights=dimension.after,
            initial_weights=random_weights.clip(dimension.low, dimension.high),
        )

    def check_params(self) -> None:
        """Raise `InputError` if `form` or `C` is invalid. `fit` also checks `layers` and `weights`."""
        self._check_choice("form", FORMS)
        self._check_number("C", "a finite number above zero", lambda C: C > 0)

    def _parse_widths(self) -> list[int]:
        layers: Any = self.layers
        if isinstance(layers, str):
            layers = [int(token) if token.strip().isdecimal() else token for token in layers.split("-")]
        widths = list(layers) if np.iterable(layers) else [layers]
        if not widths or not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
            raise InputError(
                "DELM parameter layers must be one or more positive integer widths, such as (32, 16, 8) or '32-16-8', "
                f"not {self.layers!r}."
            )
        return widths

    def _draw_random_weights(self, n_features: int) -> list[np.ndarray]:
        """Draw an orthonormal matrix and a unit-length bias for each layer, in the layout of `weights`."""
        rng = check_random_state(self.random_state)
        layer_weights = []
        for input_width, width in pairwise([n_features, *self._parse_widths()]):
            svd = np.linalg.svd(rng.standard_normal((input_width, width)), full_matrices=False)
            bias = rng.standard_normal(width)
            layer_weights.append(np.append(svd.U @ svd.Vh, bias / np.linalg.norm(bias)))
        return layer_weights

    def _resolve_weights(self, n_features: int) -> list[np.ndarray]:
        """Return `weights`, followed by random weights for the layers that it does not cover."""
        random_weights = self._draw_random_weights(n_features)
        configured_weights = [np.asarray(array, float).ravel() for array in self.weights or ()]
        expected_sizes = [array.size for array in random_weights]
        actual_sizes = [array.size for array in configured_weights]
        if actual_sizes != expected_sizes[: len(actual_sizes)]:
            raise InputError(
                f"DELM parameter weights has sizes {actual_sizes}, but {n_features} input columns and layers "
                f"{self._parse_widths()} require {expected_sizes}. Tune the model again on these inputs."
            )
        return configured_weights + random_weights[len(configured_weights) :]
