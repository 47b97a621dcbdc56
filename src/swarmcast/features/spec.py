"""The specification of a forecaster's features."""

from dataclasses import dataclass, field
from typing import Literal

from swarmcast.features.calendar import Cycle
from swarmcast.features.covariates import Covariate
from swarmcast.features.schedule import Schedule
from swarmcast.features.standardizer import Standardizer
from swarmcast.features.weather.variables import WeatherSpec

FEATURE_SET_VERSION = 2
PROFILE_DAYS = 56  # More days give closer analogues, and need a longer history.
RESIDUAL_CYCLES = 3  # Cycles in the long-term mean residual of a profile. More are less noisy, and adapt later.


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """The choices that determine which features exist, and their order."""

    target: str
    standardizer: Standardizer
    covariates: list[Covariate]
    kind: Literal["rich", "window", "residual", "same-time"]
    window: int
    """The number of target lags."""
    max_lead: int
    """The longest lead, in steps. Future covariates are read no further."""
    cycle: Cycle | None = None
    seasonal: bool = False
    """Whether the cycle is strong enough for profile features."""
    yearly: bool = False
    """Whether the training rows are long enough for time-of-year features."""
    recursive: bool = False
    """Whether features are restricted to those that can be updated by feeding forecasts into the lag window."""
    circular: bool = False
    """Whether the target is a direction in degrees."""
    weather: WeatherSpec | None = None
    schedule: Schedule | None = None
    soft_scaling: bool = False
    """Whether same-time features are scaled and tuned as rich features are."""
    series_one_hot: list[float] = field(default_factory=list)
    """In a global model, the one-hot id of this series. It is all NaN for a series that was not in training."""
    error_scale: float | None = None
    """In a global model, this series' typical error in standardized units, which makes the series comparable."""
    version: int = 1
    """The version of the feature set. A stored model keeps the version on which it was trained."""

    @property
    def has_adjusted_profiles(self) -> bool:
        """Whether origin-adjusted profiles are included. Recursive forecasts cannot update them."""
        return self.version > 1 and self.seasonal and not self.recursive

    @property
    def intervals_use_all_features(self) -> bool:
        """Whether prediction intervals use every feature. A seasonal series has too many for its validation days."""
        return self.version > 1 and self.kind == "rich" and not self.seasonal

    @property
    def score_unit(self) -> float:
        """The divisor of errors: in a global model the series' typical error, so that large series do not dominate."""
        return self.standardizer.std * self.error_scale if self.error_scale else 1.0

    @property
    def is_rich(self) -> bool:
        """Whether the features are scaled and tuned as rich features."""
        return self.kind == "rich" or self.soft_scaling

    @property
    def trailing_steps(self) -> int:
        """The rows in a trailing statistic: one cycle or, without a cycle, two lag windows and at least 7."""
        return self.cycle.steps if self.cycle and self.cycle.steps > 1 else max(7, 2 * self.window)

    @property
    def covariate_lags(self) -> int:
        """The number of lags of each covariate, unless `kind` is "rich"."""
        return {"window": self.window, "residual": 3}.get(self.kind, 1)

    @property
    def profile_cycle_count(self) -> int:
        """The number of earlier cycles in a profile."""
        return PROFILE_DAYS if self.cycle and self.cycle.daily else 14

    @property
    def lookback_rows(self) -> int:
        """The number of rows before an origin on which its features can depend."""
        if self.kind == "same-time":
            return 0
        max_delay = max((covariate.delay for covariate in self.covariates), default=0)
        lag_rows = self.window + self.max_lead + max_delay
        if not self.seasonal or self.cycle is None:
            return lag_rows + 16 * self.trailing_steps
        return lag_rows + self.profile_cycle_count * self.cycle.steps + (RESIDUAL_CYCLES + 5) * self.trailing_steps
