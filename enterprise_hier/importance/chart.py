"""Coordinates in which a broad version of the prior is a standard normal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..populations import Distribution
from ..populations.fixed import Cauchy, Normal
from ..populations.optional import OrAbsent
from ..priors.hierarchy import Factor, Hierarchy, Prior
from ..support.arrays import LOG_SQRT_2PI, Array, positions

# Beyond this many standard deviations, quantiles no longer resolve distinct values.
EDGE = 8.0


@dataclass(frozen=True, eq=False)
class Chart:
    """x is the `reference` distribution's quantile at Φ(z)."""

    reference: Hierarchy

    @classmethod
    def of(cls, prior: Prior, draws: Array, names: Sequence[str] | None = None) -> "Chart":
        """A chart for `names` (by default all), scaled to `draws` from the prior."""
        names = prior.names if names is None else names
        roots = prior.hierarchy.roots() if prior.is_hierarchy else {}
        references: dict[Distribution, list[tuple[str]]] = {}
        optional = set(prior.hierarchy.optional)
        bounds, draws = prior.hierarchy.present_ranges(draws)
        for name, column in zip(names, positions(names, prior.names), strict=True):
            if name in optional:
                reference: Distribution = OrAbsent(_reference(None, bounds[column], draws[:, column]))
            else:
                reference = _reference(roots.get(name), prior.bounds[column], draws[:, column])
            references.setdefault(reference, []).append((name,))
        factors = [Factor(reference, tuple(members)) for reference, members in references.items()]
        return cls(Hierarchy(factors, names))

    def encode(self, x: Array) -> Array:
        return np.clip(ndtri(np.nan_to_num(self.reference.to_unit(x), nan=0.5).clip(0, 1)), -EDGE, EDGE)

    def decode(self, z: Array) -> tuple[Array, Array]:
        """The points, and ln |dx/dz|; -inf beyond the chart's edge."""
        with np.errstate(all="ignore"):
            x = self.reference.from_unit(ndtr(np.clip(z, -EDGE, EDGE)))
            log_jacobian = -(0.5 * z**2 + LOG_SQRT_2PI).sum(axis=1) - self.reference.log_prob(x)
        usable = (np.abs(z) <= EDGE).all(axis=1) & np.isfinite(log_jacobian)
        return np.nan_to_num(x), np.where(usable, log_jacobian, -np.inf)


def _reference(root: Distribution | None, bounds: Array, draws: Array) -> Distribution:
    """A fixed prior itself, unless its tails are light enough for the data to pull far into them."""
    if root is not None and np.isfinite(bounds).all() and not isinstance(root, Normal):
        return root
    low, centre, high = np.quantile(draws, [0.1, 0.5, 0.9])
    return Cauchy(float(bounds[0]), float(bounds[1]), float(centre), float(high - low) or 1.0)
