"""Maps of each coordinate on its own that make its marginal a standard normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..support.arrays import Array, warp

# Shares of draws in which some coordinate comes from a normal this much wider, or from the reference prior.
# They cover the near and the far tails, of which the fitted draws show too little.
SHOULDER_SHARE, SHOULDER_WIDTH, REFERENCE_SHARE = 0.3, 2.0, 0.04
# A plateau with a peak and a cliff needs four normals, and each needs this many effective draws a dimension.
MAX_NORMALS, DRAWS_PER_NORMAL = 4, 4
EM_STEPS = 25
# Where each normal has knots, in its standard deviations.
KNOT_SCORES = np.linspace(-7, 7, 71)


@dataclass(frozen=True, eq=False)
class Warps:
    """Piecewise-linear maps from `knots` to `images`, both of shape (dims, knots).

    A coordinate's image is Φ⁻¹(F(z)), where F is the CDF of a small mixture of normals fitted to it.
    """

    knots: Array
    images: Array

    @classmethod
    def fit(cls, z: Array, weights: Array, effective: float) -> "Warps":
        """To draws of shape (n, dims) with normalised `weights`, worth `effective` independent ones."""
        dims = z.shape[1]
        centre = z.T @ weights
        deviations = z.T - centre[:, None]
        spread = np.sqrt(np.maximum(deviations**2 @ weights, 1e-18))
        count = int(np.clip(effective / (DRAWS_PER_NORMAL * dims), 1, MAX_NORMALS))
        shares, means, widths = _fit_normals(deviations / spread[:, None], weights, count, effective)

        guards = np.array([SHOULDER_SHARE, REFERENCE_SHARE]) / max(dims, 2)
        shares = np.hstack([(1 - guards.sum()) * shares, np.tile(guards, (dims, 1))])
        means = np.column_stack([centre[:, None] + spread[:, None] * means, centre, np.zeros(dims)])
        widths = np.column_stack([spread[:, None] * widths, SHOULDER_WIDTH * spread, np.ones(dims)])
        return cls(*_tabulated(shares, means, widths))

    def forward(self, z: Array) -> tuple[Array, Array]:
        """The images of `z`, and ln of the map's Jacobian."""
        return warp(z, self.knots, self.images)

    def inverse(self, y: Array) -> Array:
        return warp(y, self.images, self.knots)[0]


def _fit_normals(standard: Array, weights: Array, count: int, effective: float) -> tuple[Array, Array, Array]:
    """Shares, means and widths (dims, count) of a mixture for each row of `standard`, by expectation-maximisation.

    Single precision is ample for a proposal. Half a draw of unit variance keeps a width from collapsing.
    """
    x = standard.astype(np.float32)[:, None]
    shape = (len(standard), count, 1)
    shares = variances = np.full(shape, 1 / count, dtype=np.float32)
    means = np.broadcast_to(np.linspace(-1, 1, count, dtype=np.float32)[:, None] * (count > 1), shape)
    prior_weight = 0.5 / effective
    for _ in range(EM_STEPS if count > 1 else 1):
        squared_scores = np.minimum((x - means) ** 2 / variances, 120)
        belonging = shares / np.sqrt(variances) * np.exp(-0.5 * squared_scores)
        belonging *= weights.astype(np.float32) / belonging.sum(axis=1, keepdims=True)
        shares = belonging.sum(axis=2, keepdims=True) + 1e-6
        means = (belonging * x).sum(axis=2, keepdims=True) / shares
        scatter = (belonging * (x - means) ** 2).sum(axis=2, keepdims=True)
        variances = (scatter + prior_weight) / (shares + prior_weight)
    return shares[..., 0].astype(float) / shares.sum(axis=1, dtype=float), means[..., 0], np.sqrt(variances[..., 0])


def _tabulated(shares: Array, means: Array, widths: Array) -> tuple[Array, Array]:
    """Knots z and images Φ⁻¹(F(z)) for the mixture in each row."""
    around_each = means[..., None] + widths[..., None] * KNOT_SCORES
    knots = np.sort(around_each.reshape(len(means), -1), axis=1)
    scores = (knots[:, None] - means[..., None]) / widths[..., None]
    # Whichever tail is the smaller keeps its digits.
    below = np.einsum("dk,dkn->dn", shares, ndtr(scores))
    above = np.einsum("dk,dkn->dn", shares, ndtr(-scores))
    images = np.where(below < above, 1, -1) * ndtri(np.clip(np.minimum(below, above), 1e-300, None))
    return _extended(knots), _extended(np.maximum.accumulate(images, axis=1))


def _extended(rising: Array) -> Array:
    """Rows made strictly increasing, and continued far out, so that the map has unit slope in both tails."""
    strict = rising + 1e-12 * np.arange(rising.shape[1])
    return np.hstack([strict[:, :1] - 1e3, strict, strict[:, -1:] + 1e3])
