"""A clear-sky model, fitted to a radiation column so that no coordinates are needed."""

from dataclasses import dataclass

import numpy as np

from swarmcast.features.calendar import DAY, YEAR, get_hour

DARKNESS_FRACTION = 0.002  # Of the maximum radiation. A higher value counts more twilight as night.
AXIAL_TILT = np.radians(23.44)
AIR_MASS_EXPONENT = 1.15  # Clear-sky radiation falls slightly faster than the sine of the solar elevation.
MAX_SAMPLE_ROWS = 4000  # A larger sample gives a more stable fit, and is slower.


@dataclass(frozen=True)
class Sun:
    """The solar geometry of a site."""

    latitude: float
    """In degrees north."""
    noon: float
    """Mean solar noon, in seconds after midnight on the series' time scale."""
    peak: float = 1.0
    """The clear-sky radiation with the sun at the zenith."""

    def compute_clear_sky(self, seconds: np.ndarray) -> np.ndarray:
        """Return the clear-sky radiation at `seconds`, as a fraction of `peak`."""
        year_angle = 2 * np.pi * (seconds % YEAR) / YEAR
        declination = -AXIAL_TILT * np.cos(year_angle + 0.17)
        latitude = np.radians(self.latitude)
        equation_of_time = 592 * np.sin(2 * year_angle + 3.59) - 460 * np.sin(year_angle - 0.04)
        hour_angle = 2 * np.pi * (seconds % DAY + equation_of_time - self.noon) / DAY
        cos_zenith = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(
            hour_angle
        )
        return np.maximum(cos_zenith, 0) ** AIR_MASS_EXPONENT

    def compute_clear_sky_index(self, radiation: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Return `radiation` divided by its clear-sky value, regularized so that it is 0.7 at night."""
        return (radiation / self.peak + 0.035) / (self.compute_clear_sky(seconds) + 0.05)


def is_solar_radiation(values: np.ndarray, seconds: np.ndarray) -> bool:
    """Return whether `values` are near zero at some hours of nearly every day, and nonzero at other hours."""
    valid_mask = ~np.isnan(values)
    if valid_mask.sum() < 48 or not (high_value := np.quantile(values[valid_mask], 0.99)) > 0:
        return False
    hours = get_hour(seconds[valid_mask])
    daylight_mask = np.abs(values[valid_mask]) > DARKNESS_FRACTION * high_value
    daylight_fractions = (np.bincount(hours, daylight_mask) / np.maximum(np.bincount(hours), 1))[np.unique(hours)]
    has_night = np.mean(daylight_fractions < 0.1) >= 0.15
    has_day = np.mean(daylight_fractions > 0.7) >= 0.15
    return bool(has_night and has_day and len(np.unique(values[:2000])) > 10)


def fit_sun(radiation: np.ndarray, seconds: np.ndarray) -> Sun:
    """Fit latitude and solar noon to `radiation` by grid search, and then the peak."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(radiation)))[:MAX_SAMPLE_ROWS]
    radiation = np.maximum(radiation[rows], 0)
    seconds = seconds[rows]
    noon = np.angle(radiation @ np.exp(2j * np.pi * (seconds % DAY) / DAY)) * DAY / (2 * np.pi)
    candidates = [Sun(latitude, float(noon + shift)) for latitude in range(-70, 71, 4) for shift in (-900, 0, 900)]
    # Square roots emphasize dawn and dusk, which reveal the latitude regardless of clouds.
    best = max(candidates, key=lambda sun: _project_onto(np.sqrt(sun.compute_clear_sky(seconds)), np.sqrt(radiation)))
    clear_sky = best.compute_clear_sky(seconds)
    midday_mask = clear_sky >= 0.5 * clear_sky.max()
    peak = float(np.quantile(radiation[midday_mask] / clear_sky[midday_mask], 0.9))
    return Sun(best.latitude, best.noon, peak or 1.0)


def _project_onto(direction: np.ndarray, vector: np.ndarray) -> float:
    return float(direction @ vector / (np.linalg.norm(direction) or 1))
