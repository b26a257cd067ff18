"""A density fitted to weighted draws, from which to draw better ones.

It works in coordinates where a broad reference prior is a standard normal. Each coordinate is first
warped so that its marginal is normal, which absorbs plateaus, cliffs and skew in any number of
dimensions. Curved pairs are then sheared straight, and a Gaussian mixture follows what is left.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..support.arrays import LOG_SQRT_2PI, Array, log_sum_exp, open_unit, warp
from ..support.compiling import compiled
from .shears import Shears
from .weights import resample

# Shares of draws in which some coordinate comes from a wider normal, or from the reference prior.
# They cover the near and the far tails, of which the fitted draws show too little.
SHOULDER_SHARE, SHOULDER_WIDTH, REFERENCE_SHARE = 0.3, 2.0, 0.04
# Shares of the fitted Gaussians, of wider copies, and of two broad ones that cover the gaps between them.
CORE_SHARE, COPY_SHARE, BROAD_SHARES = 0.59, 0.28, (0.09, 0.04)
MAX_FITTED_DRAWS = 8000
MAX_COMPONENTS = 12


@dataclass(frozen=True, eq=False)
class Proposal:
    """Attributes: the warps' knots `z` and `y` (dims, knots), the shears, and the mixture.

    The first `leading` coordinates of `from_unit`'s draws depend only on the first `leading` quantiles.
    """

    z: Array
    y: Array
    shears: Shears
    shares: Array
    means: Array
    choleskys: Array
    leading: int

    @classmethod
    def fit(
        cls, z: Array, weights: Array, rng: np.random.Generator, effective: float | None = None, leading: int = 0
    ) -> "Proposal":
        """Fit draws of shape (n, dims). `effective` overrides their effective number, which limits the detail."""
        dims = z.shape[1]
        if not dims:
            none, empty = np.empty(0, dtype=np.intp), np.empty((0, 2))
            return cls(
                empty, empty, Shears(none, none, empty, empty), np.ones(1), np.empty((1, 0)), np.empty((1, 0, 0)), 0
            )
        effective = min(effective or np.inf, weights.sum() ** 2 / (weights**2).sum(), MAX_FITTED_DRAWS)
        kept, counts = np.unique(
            resample(weights, int(min(4 * effective, MAX_FITTED_DRAWS)) + 8, rng), return_counts=True
        )
        z, weights = z[kept], counts / counts.sum()
        knots = _fit_warps(z.T, weights, effective)
        y = warp(z, *knots)[0]
        shears = Shears.fit(y, weights, effective, leading)
        shears.forward(y)
        return cls(*knots, shears, *_fit_mixture(y, weights, effective, rng), leading)

    @property
    def dims(self) -> int:
        return len(self.z)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        component, y = resample(self.shares, n, rng), rng.standard_normal((n, self.dims))
        for k, (mean, cholesky) in enumerate(zip(self.means, self.choleskys, strict=True)):
            y[component == k] = mean + y[component == k] @ cholesky.T
        return self._unwarped(y)

    def from_unit(self, u: Array) -> Array:
        """Draws from quantiles, one coordinate after another: smooth, so quasi-random points stay evenly spread."""
        u = np.clip(open_unit(u), 1e-15, None)
        return self._unwarped(_mixture_quantiles(u, ndtri(u), np.log(self.shares), self.means, self.choleskys))

    def log_prob(self, z: Array) -> Array:
        y, log_slope = warp(z, self.z, self.y)
        log_slope += self.shears.forward(y)
        return log_sum_exp(_log_components(y, self.shares, self.means, self.choleskys), axis=0) + log_slope

    def _unwarped(self, y: Array) -> Array:
        self.shears.undo(y)
        return warp(y, self.y, self.z)[0]


def _fit_warps(z: Array, weights: Array, effective: float) -> tuple[Array, Array]:
    """Knots of piecewise-linear maps to a standard normal, from a small mixture for each row of `z`."""
    dims = len(z)
    count = int(np.clip(effective / (4 * dims), 1, 4))
    centre = z @ weights
    spread = np.sqrt(np.maximum((z - centre[:, None]) ** 2 @ weights, 1e-18))
    standard = ((z - centre[:, None]) / spread[:, None]).astype(np.float32)[:, None]
    shares = np.full((dims, count, 1), 1 / count, dtype=np.float32)
    means = shares * 0 + np.linspace(-1, 1, count, dtype=np.float32)[:, None] * (count > 1)
    variances, prior_count = shares * 0 + 1 / count, 0.5 / effective
    for _ in range(25 if count > 1 else 1):
        belonging = shares / np.sqrt(variances) * np.exp(-0.5 * np.minimum((standard - means) ** 2 / variances, 120))
        belonging *= weights.astype(np.float32) / belonging.sum(axis=1, keepdims=True)
        shares = belonging.sum(axis=2, keepdims=True) + 1e-6
        means = (belonging * standard).sum(axis=2, keepdims=True) / shares
        variances = ((belonging * (standard - means) ** 2).sum(axis=2, keepdims=True) + prior_count) / (
            shares + prior_count
        )

    guards = np.array([SHOULDER_SHARE, REFERENCE_SHARE]) / max(dims, 2)
    fitted = shares[..., 0].astype(float) / shares.sum(axis=1, dtype=float)
    shares = np.hstack([(1 - guards.sum()) * fitted, np.tile(guards, (dims, 1))])
    means = np.column_stack([centre[:, None] + spread[:, None] * means[..., 0], centre, np.zeros(dims)])
    widths = np.column_stack([spread[:, None] * np.sqrt(variances[..., 0]), SHOULDER_WIDTH * spread, np.ones(dims)])
    knots = np.sort((means[..., None] + widths[..., None] * np.linspace(-7, 7, 71)).reshape(dims, -1), axis=1)
    scores = (knots[:, None] - means[..., None]) / widths[..., None]
    below, above = (np.einsum("dk,dkn->dn", shares, ndtr(sign * scores)) for sign in (1, -1))
    images = np.where(below < above, 1, -1) * ndtri(np.clip(np.minimum(below, above), 1e-300, None))
    # Strictly increasing in both, and continued with unit slope so that the map covers the real line.
    nudge = 1e-12 * np.arange(knots.shape[1])
    knots, images = knots + nudge, np.maximum.accumulate(images, axis=1) + nudge
    return tuple(np.hstack([v[:, :1] - 1e3, v, v[:, -1:] + 1e3]) for v in (knots, images))  # type: ignore[return-value]


def _fit_mixture(y: Array, weights: Array, effective: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Weighted expectation-maximisation, each covariance shrunk towards the overall one."""
    dims = y.shape[1]
    centre = weights @ y
    overall = _shrunk(((y - centre).T * weights) @ (y - centre), effective)
    count = int(np.clip(effective / (1.5 * (dims + 1) * (dims + 2)), 1, min(MAX_COMPONENTS, 2 * dims + 1)))
    shares: Array
    means: Array
    shares, means, covariances = np.full(count, 1 / count), centre[None], np.tile(overall, (count, 1, 1))
    if count > 1:
        means, prior_count = y[resample(weights, count, rng)], (dims + 2) / effective
        for _ in range(20):
            log_belonging = _log_components(y, shares, means, np.linalg.cholesky(covariances))
            belonging = np.exp(log_belonging - log_belonging.max(axis=0))
            belonging *= weights / belonging.sum(axis=0)
            shares = belonging.sum(axis=1) + 1e-9
            means = belonging @ y / shares[:, None]
            scatter = (y.T * belonging[:, None]) @ y - shares[:, None, None] * means[:, :, None] * means[:, None]
            covariances = (scatter + prior_count * overall) / (shares + prior_count)[:, None, None]
    # A rare mode lies in the tails of several coordinates at once, and off the main ridge.
    step, independent = 1 / math.sqrt(dims + 2), np.diag(np.diag(overall))
    broad = [(1 + 0.7 * step) ** 2 * (overall + independent) / 2, (1 + 2.4 * step) ** 2 * independent]
    covariances = np.concatenate([covariances, (1 + 1.1 * step) ** 2 * covariances, broad])
    shares = np.concatenate([np.outer([CORE_SHARE, COPY_SHARE], shares / shares.sum()).ravel(), BROAD_SHARES])
    return shares, np.vstack([means, means, centre, centre]), np.linalg.cholesky(covariances)


def _shrunk(covariance: Array, effective: float) -> Array:
    """Damp the correlations that sampling noise alone would explain; in many dimensions most are."""
    widths = np.sqrt(np.diag(covariance) + 1e-6)
    correlation = covariance / np.outer(widths, widths)
    np.fill_diagonal(correlation, 1.0)
    damped = correlation * (1 - np.exp(-((correlation**2 * effective / 6) ** 2)))
    np.fill_diagonal(damped, 1.0)
    floor = max(np.linalg.eigvalsh(correlation)[0], 1e-6)
    values, vectors = np.linalg.eigh(damped)
    return (vectors * np.maximum(values, floor)) @ vectors.T * np.outer(widths, widths)


def _log_components(y: Array, shares: Array, means: Array, choleskys: Array) -> Array:
    """ln(share × density) of each Gaussian, shape (components, n)."""
    inverses = np.linalg.inv(choleskys)
    scores = inverses @ y.T - inverses @ means[..., None]
    log_norms = np.log(np.diagonal(choleskys, axis1=1, axis2=2)).sum(axis=1) + y.shape[1] * LOG_SQRT_2PI
    return (np.log(shares) - log_norms)[:, None] - 0.5 * np.einsum("kdn,kdn->kn", scores, scores)


@compiled(error_model="numpy")
def _mixture_quantiles(u: Array, normal: Array, log_shares: Array, means: Array, choleskys: Array) -> Array:
    """The mixture's conditional quantiles, by Newton's method inside a shrinking bracket."""
    count, dims = means.shape
    y, scores = np.empty((len(u), dims)), np.empty((count, dims))
    centres, levels, shares = np.empty(count), np.empty(count), np.empty(count)
    for n in range(len(u)):
        for k in range(count):
            levels[k] = log_shares[k]
        for i in range(dims):
            top, total, low, high, value = -math.inf, 0.0, math.inf, -math.inf, 0.0
            for k in range(count):
                top = max(top, levels[k])
            for k in range(count):
                shares[k], centres[k] = math.exp(levels[k] - top), means[k, i]
                for j in range(i):
                    centres[k] += choleskys[k, i, j] * scores[k, j]
                own = centres[k] + choleskys[k, i, i] * normal[n, i]
                total, low, high, value = total + shares[k], min(low, own), max(high, own), value + shares[k] * own
            value /= total
            for _ in range(100):
                gap, slope = -u[n, i] * total, 0.0
                for k in range(count):
                    score = (value - centres[k]) / choleskys[k, i, i]
                    gap += shares[k] * 0.5 * math.erfc(-score / math.sqrt(2))
                    slope += shares[k] * math.exp(-0.5 * score**2 - LOG_SQRT_2PI) / choleskys[k, i, i]
                low, high = (low, value) if gap > 0 else (value, high)
                newton = value - gap / slope
                if abs(newton - value) < 1e-5:
                    value = newton
                    break
                value = newton if low < newton < high else 0.5 * (low + high)
            y[n, i] = value
            for k in range(count):
                scores[k, i] = (value - centres[k]) / choleskys[k, i, i]
                levels[k] -= 0.5 * scores[k, i] ** 2 + math.log(choleskys[k, i, i])
    return y
