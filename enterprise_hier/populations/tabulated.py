"""Distributions known only by their density, and pairs of hyperpriors conditioned on their order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import exprel, ndtr

from ..errors import InputError
from ..support.arrays import Array, open_unit
from .base import Distribution, Population

LOG_TOLERANCE = 1e-6
# Intervals with less than this share of the mass are not refined, and tails beyond it are not followed.
NEGLIGIBLE = 1e-15
MAX_KNOTS = 200_000


@dataclass(frozen=True, eq=False)
class Tabulated(Distribution):
    """A normalised density whose logarithm is linear between knots."""

    knots: Array
    log_density: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], seeds: Array) -> "Tabulated":
        """Tabulate an unnormalised density, refining outwards from `seeds` wherever it has mass."""

        def evaluate(x: Array) -> Array:
            with np.errstate(all="ignore"):
                values = log_density(x)
            return np.where(np.isfinite(values), values, -np.inf)

        seeds = np.unique(seeds)
        reach = max(np.ptp(seeds), 1e-9 * np.abs(seeds).max(), 1e-300) * 2.0 ** np.arange(-4, 60)
        knots = np.unique(np.concatenate([seeds[0] - reach, seeds, seeds[-1] + reach]))
        values = evaluate(knots)
        if not np.isfinite(values).any():
            raise InputError("its density is zero wherever it was tried; give it a sampler or a ppf")
        knots, values = _refined(evaluate, knots, values)
        masses = _masses(knots, values - values.max())
        if masses[[0, -1]].sum() > 1e-6 * masses.sum() or not masses.sum() > 0:
            raise InputError("its density cannot be normalised, so the model has no evidence; give it limits")
        first, last = np.flatnonzero(masses > 0)[[0, -1]]
        return cls(knots[first : last + 2], values[first : last + 2] - values.max() - np.log(masses.sum()))

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.knots[0]), float(self.knots[-1])

    def log_prob(self, x: Array) -> Array:
        values = np.interp(x, self.knots, self.log_density, left=-np.inf, right=-np.inf)
        return np.where(np.isnan(values), -np.inf, values)

    def cdf(self, x: Array) -> Array:
        levels, slopes = self._pieces
        i = np.clip(np.searchsorted(self.knots, x) - 1, 0, len(slopes) - 1)
        width = self.knots[i + 1] - self.knots[i]
        part = np.clip((x - self.knots[i]) / width, 0, 1)
        return levels[i] + (levels[i + 1] - levels[i]) * part * exprel(slopes[i] * part) / exprel(slopes[i])

    def icdf(self, u: Array) -> Array:
        levels, slopes = self._pieces
        i = np.clip(np.searchsorted(levels, u) - 1, 0, len(slopes) - 1)
        share = np.clip((u - levels[i]) / np.maximum(levels[i + 1] - levels[i], 1e-300), 0, 1)
        part = np.log1p(share * np.expm1(slopes[i])) / slopes[i]
        return self.knots[i] + np.clip(part, 0, 1) * (self.knots[i + 1] - self.knots[i])

    @property
    def is_described_whole(self) -> bool:
        return False

    def describe(self) -> str:
        low, median, high = self.icdf(np.array([0.05, 0.5, 0.95]))
        return f"Tabulated(median={median:.6g}, 90% in [{low:.6g}, {high:.6g}])"

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """The CDF at each knot, and the rise of the log density over each interval."""
        levels = np.concatenate([[0], np.cumsum(_masses(self.knots, self.log_density))])
        with np.errstate(invalid="ignore"):
            slopes = np.clip(np.nan_to_num(np.diff(self.log_density)), -30, 30)
        return levels / levels[-1], np.where(slopes == 0, 1e-100, slopes)


def _refined(evaluate: Callable[[Array], Array], knots: Array, values: Array) -> tuple[Array, Array]:
    """Halve each interval that may hold mass, until the log density at its middle lies on the line between its ends."""
    active = np.ones(len(knots) - 1, dtype=bool)
    while active.any():
        total = _masses(knots, values - values.max()).sum()
        ceiling = np.exp(np.maximum(values[:-1], values[1:]) - values.max()) * np.diff(knots)
        middles = 0.5 * (knots[:-1] + knots[1:])
        can_be_halved = (middles > knots[:-1]) & (middles < knots[1:])
        active &= (ceiling > NEGLIGIBLE * total) & can_be_halved

        split = np.flatnonzero(active)
        found = evaluate(middles[split])
        with np.errstate(invalid="ignore"):
            off_the_line = np.abs(found - 0.5 * (values[split] + values[split + 1]))
        active[split] = ~(off_the_line < LOG_TOLERANCE)
        knots = np.insert(knots, split + 1, middles[split])
        values = np.insert(values, split + 1, found)
        active = np.insert(active, split + 1, active[split])
        if len(knots) > MAX_KNOTS:
            raise InputError("its density is too rough to integrate")
    return knots, values


def _masses(knots: Array, log_density: Array) -> Array:
    """∫ exp(ln p) over each interval, where ln p is linear: width · e^top · (1 - e^-drop) / drop."""
    top, bottom = np.maximum(log_density[:-1], log_density[1:]), np.minimum(log_density[:-1], log_density[1:])
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.exp(top) * exprel(bottom - top) * np.diff(knots))


@dataclass(frozen=True, eq=False)
class OrderedPair(Population):
    """Two hyperpriors conditioned on lower < upper."""

    lower: Distribution
    upper: Distribution

    dim = 2

    def support(self, ranges: Any) -> Array:
        (a, b), (c, d) = self.lower.bounds, self.upper.bounds
        return np.array([[a, min(b, d)], [max(a, c), d]])

    def log_prob(self, x: Array) -> Array:
        lower, upper = x[..., 0], x[..., 1]
        log_density = self.lower.log_prob(lower) + self.upper.log_prob(upper) - self._quantiles[1]
        return np.where(lower < upper, log_density, -np.inf)

    def icdf(self, u: Array) -> Array:
        upper = self.upper.icdf(open_unit(self._quantiles[0].icdf(u[..., 1])))
        lower = self.lower.icdf(open_unit(u[..., 0] * self.lower.cdf(upper)))
        return np.stack([np.minimum(lower, np.nextafter(upper, -np.inf)), upper], axis=-1)

    @cached_property
    def _quantiles(self) -> tuple[Tabulated, float]:
        """The distribution of the upper edge's own quantile once conditioned, and ln P(lower < upper)."""

        def log_chance(t: Array) -> Array:
            return np.where((t >= 0) & (t <= 1), np.log(self.lower.cdf(self.upper.icdf(open_unit(t)))), -np.inf)

        table = Tabulated.of(log_chance, ndtr(np.linspace(-7, 7, 57)))
        peak = np.argmax(table.log_density)
        return table, float(log_chance(table.knots[peak]) - table.log_density[peak])
