"""The multilayer perceptron estimator."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from swarmcast.errors import InputError
from swarmcast.models.base import LOSSES, Regressor
from swarmcast.models.inference import GATE_SLOPE_SCALE, apply_gates, predict_mlp, standardize_mlp_inputs
from swarmcast.models.network import BATCH_SIZE, LossGradient, TrainingOptions, train_network
from swarmcast.space import Float, Space

MIN_STEPS = 100  # Lets small data sets, which have few steps per epoch, converge.
HUBER_DELTA = 0.1  # In standardized target units. Lower is closer to the absolute loss, but noisier.
MIN_RELATIVE_STD = 1e-6  # Relative to a column's mean. A lower standard deviation is rounding error.


class MLP(Regressor):
    """Multilayer perceptron with two hidden ReLU layers.

    The inputs and the target are standardized internally. Training uses random batches of 512 rows and one-sided SOAP,
    which is AdamW in the eigenbasis of each layer's gradient covariance.

    `noise` and `dropout` perturb the inputs during training. This regularization matters for time series, where
    thousands of rows may come from only a few hundred distinct days.

    Parameters
    ----------
    width : int, default=96
        Number of units in the first hidden layer. The second has half as many.
    epochs : float, default=6.0
        Training length in passes over the rows. Training takes at least 100 steps.
    learning_rate : float, default=0.008
        Base learning rate. It warms up over 30 steps and decays linearly to zero.
    weight_decay : float, default=0.1
        Decoupled weight decay, as in AdamW.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise that is added to the standardized inputs.
    dropout : float, default=0.0
        Probability that an input is set to its mean, at least 0 and below 1.
    networks : int, default=1
        Number of independently trained networks whose outputs are averaged.
    gated : bool, default=False
        If True, the network outputs an intercept `b(x)` and a slope `w(x)` for each standardized input, and the
        prediction is `b(x) + 0.08 * w(x) @ x`. Noise and dropout affect `b` and `w`, but not the `x` that `w`
        multiplies. Cannot be combined with `quantiles`.
    loss : {"squared", "absolute"}, default="squared"
        "absolute" is the Huber loss with a threshold of `0.1 * unit_`. It approximates the conditional median.
    quantiles : sequence of float, optional
        Quantile levels between 0 and 1. If set, a smoothed pinball loss replaces `loss`, and `predict` returns one
        column per level, sorted in ascending order within each row.
    random_state : int, RandomState or None, default=0
        Seed for the initial weights, the batches, the noise and the dropout.

    Attributes
    ----------
    layers_ : list of list of ndarray
        For each network, its three layers, of shape (n_inputs + 1, n_outputs). The last row holds the biases.
    shift_ : ndarray of shape (n_features_in_,)
        Mean of each input column.
    scale_ : ndarray of shape (n_features_in_,)
        Standard deviation of each input column, or 1 for a constant column.
    level_ : float
        Median of the target.
    unit_ : float
        Mean absolute deviation of the target from `level_`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Rumelhart, Hinton and Williams (1986), "Learning representations by back-propagating errors", Nature 323.

    Vyas et al. (2024), "SOAP: Improving and stabilizing Shampoo using Adam", arXiv:2409.11321.
    """

    stored_as = "mlp"
    releases_gil = True
    search_space: ClassVar[Space] = {
        "weight_decay": Float(0.01, 4.0, log=True),
        "noise": Float(0.0, 0.6),
        "dropout": Float(0.0, 0.25),
    }

    def __init__(
        self,
        width: int = 96,
        *,
        epochs: float = 6.0,
        learning_rate: float = 8e-3,
        weight_decay: float = 0.1,
        noise: float = 0.0,
        dropout: float = 0.0,
        networks: int = 1,
        gated: bool = False,
        loss: str = "squared",
        quantiles: Sequence[float] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.noise = noise
        self.dropout = dropout
        self.networks = networks
        self.gated = gated
        self.loss = loss
        self.quantiles = quantiles
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the networks.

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
        X, y, weights = self._validate_fit_inputs(X, y, sample_weight, [np.float32, np.float64])
        self.shift_ = X.mean(axis=0, dtype=float)
        column_std = X.std(axis=0, dtype=float)
        self.scale_ = np.where(column_std > MIN_RELATIVE_STD * np.abs(self.shift_), column_std, 1)
        self.level_ = float(np.median(y))
        self.unit_ = float(np.abs(y - self.level_).mean())

        inputs = standardize_mlp_inputs(self, X).astype(np.float32, copy=False)
        target = ((y - self.level_) / (self.unit_ or 1)).astype(np.float32)
        relative_weights = (weights / weights.mean()).astype(np.float32)
        loss_gradient = self._make_loss_gradient(target[:, None], relative_weights[:, None])
        if self.gated:
            initial_output = np.zeros(1 + X.shape[1])
            loss_gradient = _make_gate_gradient(loss_gradient)
        elif self.quantiles:
            initial_output = np.quantile(target, self.quantiles)
        else:
            initial_output = np.zeros(1)

        options = TrainingOptions(
            step_count=max(MIN_STEPS, round(self.epochs * len(X) / BATCH_SIZE)),
            learning_rate=float(self.learning_rate),
            weight_decay=float(self.weight_decay),
            noise=self.noise,
            dropout=self.dropout,
        )
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.layers_ = [
            train_network(
                inputs,
                hidden_widths=(self.width, max(1, self.width // 2)),
                initial_output=initial_output,
                loss_gradient=loss_gradient,
                options=options,
                rng=rng,
            )
            for _ in range(self.networks)
        ]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs with the columns that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_quantiles) if `quantiles` is set
            Predictions in the target's units.
        """
        return predict_mlp(self, self._validate_predict_inputs(X, [np.float64, np.float32]))

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        self._check_choice("loss", LOSSES)
        for name in ("width", "epochs", "learning_rate", "networks"):
            self._check_number(name, "above zero", lambda value: value > 0)
        self._check_number("dropout", "at least 0 and below 1", lambda dropout: 0 <= dropout < 1)
        if self.gated and self.quantiles:
            raise InputError(
                f"MLP parameter quantiles={self.quantiles!r} requires gated=False: a gated network predicts one value."
            )

    def _make_loss_gradient(self, target: np.ndarray, weights: np.ndarray) -> LossGradient:
        """Return the gradient function of the loss. `target` and `weights` have shape (n_rows, 1)."""
        pinball_offsets = 1 - 2 * np.array(self.quantiles or [0.5], np.float32)

        def compute_loss_gradient(rows: np.ndarray, _inputs: np.ndarray, output: np.ndarray) -> np.ndarray:
            gradient = output - target[rows]
            if self.loss == "absolute" or self.quantiles:
                gradient = np.clip(gradient / HUBER_DELTA, -1, 1) + pinball_offsets
            return gradient * weights[rows]

        return compute_loss_gradient


def _make_gate_gradient(loss_gradient: LossGradient) -> LossGradient:
    """Chain `loss_gradient` through `apply_gates`. The returned function overwrites the gates with their gradient."""

    def compute_gate_gradient(rows: np.ndarray, inputs: np.ndarray, gates: np.ndarray) -> np.ndarray:
        prediction_gradient = loss_gradient(rows, inputs, apply_gates(gates, inputs))
        gates[:, :1] = prediction_gradient
        np.multiply(inputs, GATE_SLOPE_SCALE * prediction_gradient, out=gates[:, 1:])
        return gates

    return compute_gate_gradient
