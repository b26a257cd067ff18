"""A chart in which the ridge between a backend's EFAC and its EQUAD is straight.

The data fix a backend's total noise far better than how EFAC and EQUAD share it. That leaves a thin,
curved arm of low EFAC and high EQUAD, which often holds a few percent and which no fitted density
follows. With a = ln EFAC and b = ln(EQUAD / typical TOA error), the chart's coordinates are

    the ratio  ρ = b (tempo2) or b - a (TempoNest),    the total  t = a + h(ρ),    h(ρ) = ln(1 + exp 2ρ) / 2.

The Jacobian of (a, b) → (t, ρ) is 1. Each runs over what the bounds allow: t first, then ρ given t.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..likelihood.grams import Ridge
from ..populations.fixed import Uniform
from ..priors.hierarchy import Factor, Hierarchy, Prior
from ..support.arrays import Array, Index, positions
from .chart import Chart

LN10 = np.log(10)


@dataclass(frozen=True, eq=False)
class RidgeChart(Chart):
    """The `reference` gives each ridge two quantiles, in place of its EFAC and its log10 EQUAD.

    Attributes
    ----------
    efacs, equads, log_errors, is_tempo2 : shape (ridges,)
        Their columns, ln of the typical TOA error, and the convention.
    a_bounds, b_bounds : shape (2, ridges)
    """

    efacs: Index
    equads: Index
    log_errors: Array
    is_tempo2: Array
    a_bounds: Array
    b_bounds: Array

    def encode(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            a, b = np.log(x[:, self.efacs]), LN10 * x[:, self.equads] - self.log_errors
            ratio = np.where(self.is_tempo2, b, b - a)
            total = a + _h(ratio)
            quantiles = x.copy()
            quantiles[:, self.efacs] = _share(total, *self._total_range())
            quantiles[:, self.equads] = _share(ratio, *self._ratio_range(total))
        return super().encode(quantiles)

    def decode(self, z: Array) -> tuple[Array, Array]:
        x, log_jacobian = super().decode(z)
        with np.errstate(all="ignore"):
            least_total, most_total = self._total_range()
            total = least_total + x[:, self.efacs] * (most_total - least_total)
            least_ratio, most_ratio = self._ratio_range(total)
            ratio = least_ratio + x[:, self.equads] * (most_ratio - least_ratio)
            a = total - _h(ratio)
            b = np.where(self.is_tempo2, ratio, ratio + a)
            slopes = (most_total - least_total) * (most_ratio - least_ratio) * np.exp(a) / LN10
            log_jacobian = log_jacobian + np.log(slopes).sum(axis=1)
        x[:, self.efacs], x[:, self.equads] = np.exp(a), (b + self.log_errors) / LN10
        return np.nan_to_num(x), np.where(np.isfinite(log_jacobian), log_jacobian, -np.inf)

    def _total_range(self) -> Array:
        a, b = self.a_bounds, self.b_bounds
        return a + _h(np.where(self.is_tempo2, b, b - a))

    def _ratio_range(self, total: Array) -> tuple[Array, Array]:
        """From a = t - h(ρ), and in TempoNest's convention b = t - h(-ρ)."""
        (a_low, a_high), (b_low, b_high) = self.a_bounds, self.b_bounds
        low = np.where(self.is_tempo2, b_low, -_inverse_h(total - b_low))
        high = np.where(self.is_tempo2, b_high, -_inverse_h(total - b_high))
        return np.maximum(low, _inverse_h(total - a_high)), np.minimum(high, _inverse_h(total - a_low))


def straightened(chart: Chart, ridges: Sequence[Ridge], prior: Prior) -> Chart:
    """`chart`, with those `ridges` straight whose priors are bounded, and keep EFAC above zero."""
    bounds = dict(zip(prior.names, prior.bounds, strict=True))
    plain = set(chart.reference.names) - set(prior.hierarchy.optional)
    ridges = [
        ridge
        for ridge in ridges
        if {ridge.efac, ridge.equad} <= plain
        and np.isfinite([bounds[ridge.efac], bounds[ridge.equad]]).all()
        and bounds[ridge.efac][0] > 0
    ]
    if not ridges:
        return chart
    names = chart.reference.names
    efacs, equads = [ridge.efac for ridge in ridges], [ridge.equad for ridge in ridges]
    others = chart.reference.restricted([name for name in names if name not in {*efacs, *equads}])
    quantiles = Factor(Uniform(0.0, 1.0), tuple((name,) for name in efacs + equads))
    log_errors = np.log([ridge.error for ridge in ridges])
    return RidgeChart(
        reference=Hierarchy([*others.factors, quantiles], names),
        efacs=positions(efacs, names),
        equads=positions(equads, names),
        log_errors=log_errors,
        is_tempo2=np.array([ridge.is_tempo2 for ridge in ridges]),
        a_bounds=np.log([bounds[name] for name in efacs]).T,
        b_bounds=LN10 * np.array([bounds[name] for name in equads]).T - log_errors,
    )


def _h(ratio: Array) -> Array:
    return np.logaddexp(0, 2 * ratio) / 2


def _inverse_h(rise: Array) -> Array:
    """-inf where no ratio is low enough."""
    return np.log(np.expm1(2 * np.maximum(rise, 0))) / 2


def _share(value: Array, low: Array, high: Array) -> Array:
    return (value - low) / (high - low)
