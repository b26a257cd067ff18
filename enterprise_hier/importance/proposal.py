"""A density fitted to weighted draws, from which to draw better ones.

It works in coordinates where a broad reference prior is a standard normal. Each coordinate is first
warped so that its marginal is normal, which absorbs plateaus, cliffs and skew in any number of
dimensions. Curved pairs are then sheared straight, and a Gaussian mixture follows what is left.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array
from .gaussians import GaussianMixture
from .shears import Shears
from .warps import Warps
from .weights import resample

# Fits take time in proportion to their draws, and gain little beyond this many.
MAX_FITTED_DRAWS = 8000


@dataclass(frozen=True, eq=False)
class Proposal:
    """The density of z for which shears(warps(z)) follows a Gaussian mixture.

    The first `leading` coordinates of `from_unit`'s draws depend only on the first `leading` quantiles.
    """

    warps: Warps
    shears: Shears
    mixture: GaussianMixture
    leading: int

    @classmethod
    def fit(
        cls, z: Array, weights: Array, rng: np.random.Generator, effective: float = np.inf, leading: int = 0
    ) -> "Proposal":
        """Fit draws of shape (n, dims). The detail is limited by their effective number, or by `effective`."""
        if not z.shape[1]:
            return cls._of_nothing()
        effective = min(effective, weights.sum() ** 2 / (weights**2).sum(), MAX_FITTED_DRAWS)
        # Resampling drops the many draws that have next to no weight.
        resampled = resample(weights, int(min(4 * effective, MAX_FITTED_DRAWS)) + 8, rng)
        kept, copies = np.unique(resampled, return_counts=True)
        z, weights = z[kept], copies / copies.sum()

        warps = Warps.fit(z, weights, effective)
        warped = warps.forward(z)[0]
        shears = Shears.fit(warped, weights, effective, leading)
        straightened = shears.forward(warped)[0]
        return cls(warps, shears, GaussianMixture.fit(straightened, weights, effective, rng), leading)

    @classmethod
    def _of_nothing(cls) -> "Proposal":
        no_pairs, no_knots = np.empty(0, dtype=np.intp), np.empty((0, 2))
        mixture = GaussianMixture(np.ones(1), np.empty((1, 0)), np.empty((1, 0, 0)))
        return cls(Warps(no_knots, no_knots), Shears(no_pairs, no_pairs, no_knots, no_knots), mixture, 0)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.warps.inverse(self.shears.inverse(self.mixture.sample(n, rng)))

    def from_unit(self, u: Array) -> Array:
        """Draws from quantiles, one coordinate after another: smooth, so quasi-random points stay evenly spread."""
        return self.warps.inverse(self.shears.inverse(self.mixture.from_unit(u)))

    def log_prob(self, z: Array) -> Array:
        warped, log_slope = self.warps.forward(z)
        straightened, log_jacobian = self.shears.forward(warped)
        return self.mixture.log_prob(straightened) + (log_slope + log_jacobian)
