"""The loss of weather forecast skill with the lead, which widens the intervals of old runs towards climatology."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import isotonic_regression

from swarmcast.features.calendar import get_hour
from swarmcast.features.weather.table import WeatherTable

LEAD_BIN_COUNT = 12  # More bins follow the curve more closely, with fewer errors each.
SKILL_DECAY_HOURS = 96  # The assumed e-folding time of the skill, beyond the longest lead in training.
RUN_INTERVAL_QUANTILE = 0.9  # Of the gaps between runs in training. The longer gaps are outages.
CLIMATOLOGY_LEVELS = np.array([0, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 1])
MIN_SKILL = 0.01


@dataclass(frozen=True, kw_only=True)
class LeadSkill:
    """The skill of the conversion curve by weather lead, and the climatology that remains without skill."""

    leads: np.ndarray
    """In steps, ascending."""
    skills: np.ndarray
    """At each of `leads`, 1 minus the ratio of the squared error to that of climatology. Never increasing."""
    run_interval: int
    """The steps between runs, which is the greatest age of the newest run in normal operation."""
    climatology: np.ndarray
    """The standardized target's quantiles at `CLIMATOLOGY_LEVELS`, for each hour of the day."""

    def compute_skill_loss(self, table: WeatherTable, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the weight of climatology, 0 to 1, in the error variance of each of `rows`, given its run's age."""
        leads = table.get_leads(table.find_entries(rows, origins))
        decay_steps = SKILL_DECAY_HOURS * 3600 / (table.clock.step_seconds or 3600)

        def interpolate_skill(steps: np.ndarray) -> np.ndarray:
            decay = np.exp(-np.maximum(steps - self.leads[-1], 0) / decay_steps)
            return np.maximum(np.interp(steps, self.leads, self.skills) * decay, MIN_SKILL)

        # The model weights an old run like a new one, so its added error variance is 2 (1 - r), not 1 - r ** 2.
        correlations = np.sqrt(interpolate_skill(leads) / interpolate_skill(rows - origins + self.run_interval / 2))
        loss = np.minimum(2 * (1 - correlations), 1)
        return np.where(leads > rows - origins + self.run_interval, loss, 0)

    def widen_offsets(
        self,
        offsets: np.ndarray,
        *,
        point: np.ndarray,
        table: WeatherTable,
        origins: np.ndarray,
        leads: np.ndarray,
        quantiles: list[float],
    ) -> np.ndarray:
        """Return `offsets`, shape (n_origins, n_leads, n_quantiles), moved towards climatology by the skill loss.

        `offsets` and `point` are standardized. No offset becomes smaller.
        """
        rows = origins[:, None] + leads
        loss = self.compute_skill_loss(table, rows, origins[:, None])
        is_old = loss > 0
        if not is_old.any():
            return offsets
        signs = np.sign(np.subtract(quantiles, 0.5))
        climatology = np.array([np.interp(quantiles, CLIMATOLOGY_LEVELS, values) for values in self.climatology])
        hours = get_hour(table.clock.get_local_seconds(rows[is_old]))
        distances = np.maximum(signs * offsets[is_old], 0)
        limits = np.maximum(signs * (climatology[hours] - point[is_old, None]), distances)
        widened = np.sqrt(distances**2 + loss[is_old, None] * (limits**2 - distances**2))
        offsets = offsets.copy()
        offsets[is_old] = np.sort(offsets[is_old] + signs * (widened - distances))
        return offsets


def fit_lead_skill(table: WeatherTable, entries: np.ndarray, target: np.ndarray, residuals: np.ndarray) -> LeadSkill:
    """Fit the skill to the conversion's `residuals` at the training `entries`, whose labels are `target`."""
    weather = table.weather
    hours = get_hour(table.clock.get_local_seconds(weather.steps[entries] - table.clock.first_step))
    hourly_targets = [target[hours == hour] if (hours == hour).any() else target for hour in range(24)]
    variances = np.array([values.var() for values in hourly_targets])[hours] + 1e-9

    leads = table.get_leads(entries)
    edges = np.quantile(leads, np.arange(1, LEAD_BIN_COUNT) / LEAD_BIN_COUNT)
    bins = np.unique(edges.searchsorted(leads), return_inverse=True)[1]
    bin_variances = np.bincount(bins, variances)
    skills = 1 - np.bincount(bins, residuals**2) / bin_variances
    gaps = np.diff(np.unique(weather.available_steps[weather.run_indices[entries]]))
    return LeadSkill(
        leads=np.bincount(bins, leads) / np.bincount(bins),
        skills=isotonic_regression(skills, weights=bin_variances, increasing=False).x,
        run_interval=int(np.quantile(gaps, RUN_INTERVAL_QUANTILE) if len(gaps) else leads.max()),
        climatology=np.array([np.quantile(values, CLIMATOLOGY_LEVELS) for values in hourly_targets]),
    )
