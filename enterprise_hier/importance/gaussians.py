"""A mixture of Gaussians, with tails wide enough for importance sampling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..support.arrays import LOG_SQRT_2PI, Array, log_sum_exp, open_unit
from ..support.compiling import compiled
from .weights import resample

# Shares of the fitted Gaussians, of wider copies, and of two broad ones that cover the gaps between them.
CORE_SHARE, COPY_SHARE, BROAD_SHARES = 0.59, 0.28, (0.09, 0.04)
# How much wider those are, in units of 1 / √(dims + 2): that costs the same efficiency in any dimension.
COPY_WIDENING, BROAD_WIDENINGS = 1.1, (0.7, 2.4)
MAX_COMPONENTS = 12
# Effective draws needed for each number that is fitted.
DRAWS_PER_NUMBER = 3
EM_STEPS = 20


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """`shares` (k,), `means` (k, dims) and the lower Cholesky factors of the covariances (k, dims, dims)."""

    shares: Array
    means: Array
    choleskys: Array

    @classmethod
    def fit(cls, y: Array, weights: Array, effective: float, rng: np.random.Generator) -> "GaussianMixture":
        """To draws of shape (n, dims) with normalised `weights`, worth `effective` independent ones."""
        dims = y.shape[1]
        centre = weights @ y
        overall = _shrunk(((y - centre).T * weights) @ (y - centre), effective)
        numbers_each = (dims + 1) * (dims + 2) / 2
        count = int(np.clip(effective / (DRAWS_PER_NUMBER * numbers_each), 1, min(MAX_COMPONENTS, 2 * dims + 1)))
        if count > 1:
            starts = y[resample(weights, count, rng)]
            shares, means, covariances = _expectation_maximisation(y, weights, starts, overall, effective)
        else:
            shares, means, covariances = np.ones(1), centre[None], overall[None]

        step = 1 / math.sqrt(dims + 2)
        copies = (1 + COPY_WIDENING * step) ** 2 * covariances
        # A rare mode lies in the tails of several coordinates at once, and off the main ridge.
        independent = np.diag(np.diag(overall))
        near, far = ((1 + widening * step) ** 2 for widening in BROAD_WIDENINGS)
        broad = [near * (overall + independent) / 2, far * independent]
        fitted_shares = np.outer([CORE_SHARE, COPY_SHARE], shares / shares.sum()).ravel()
        return cls(
            np.concatenate([fitted_shares, BROAD_SHARES]),
            np.vstack([means, means, centre, centre]),
            np.linalg.cholesky(np.concatenate([covariances, copies, broad])),
        )

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        component = resample(self.shares, n, rng)
        y = rng.standard_normal((n, self.means.shape[1]))
        for k, (mean, cholesky) in enumerate(zip(self.means, self.choleskys, strict=True)):
            y[component == k] = mean + y[component == k] @ cholesky.T
        return y

    def from_unit(self, u: Array) -> Array:
        """Each coordinate is its quantile `u` given the ones before it."""
        u = np.clip(open_unit(u), 1e-15, None)
        return _mixture_quantiles(u, ndtri(u), np.log(self.shares), self.means, self.choleskys)

    def log_prob(self, y: Array) -> Array:
        return log_sum_exp(self.log_components(y), axis=0)

    def log_components(self, y: Array) -> Array:
        """ln(share × density) of each Gaussian, shape (k, n)."""
        inverses = np.linalg.inv(self.choleskys)
        scores = inverses @ y.T - inverses @ self.means[..., None]
        log_widths = np.log(np.diagonal(self.choleskys, axis1=1, axis2=2))
        log_norms = log_widths.sum(axis=1) + y.shape[1] * LOG_SQRT_2PI
        return (np.log(self.shares) - log_norms)[:, None] - 0.5 * np.einsum("kdn,kdn->kn", scores, scores)


def _expectation_maximisation(
    y: Array, weights: Array, means: Array, overall: Array, effective: float
) -> tuple[Array, Array, Array]:
    """Shares, means and covariances, each of the last shrunk towards `overall` by the weight of dims + 2 draws."""
    count, dims = means.shape
    shares, covariances = np.full(count, 1 / count), np.tile(overall, (count, 1, 1))
    prior_weight = (dims + 2) / effective
    for _ in range(EM_STEPS):
        log_belonging = GaussianMixture(shares, means, np.linalg.cholesky(covariances)).log_components(y)
        belonging = np.exp(log_belonging - log_belonging.max(axis=0))
        belonging *= weights / belonging.sum(axis=0)
        shares = belonging.sum(axis=1) + 1e-9
        means = belonging @ y / shares[:, None]
        scatter = (y.T * belonging[:, None]) @ y - shares[:, None, None] * means[:, :, None] * means[:, None]
        covariances = (scatter + prior_weight * overall) / (shares + prior_weight)[:, None, None]
    return shares, means, covariances


def _shrunk(covariance: Array, effective: float) -> Array:
    """Damp the correlations r that sampling noise alone would explain (r² n < 6); in many dimensions most are."""
    widths = np.sqrt(np.diag(covariance) + 1e-6)
    correlation = covariance / np.outer(widths, widths)
    np.fill_diagonal(correlation, 1.0)
    significance = correlation**2 * effective / 6
    damped = correlation * (1 - np.exp(-(significance**2)))
    np.fill_diagonal(damped, 1.0)
    # Damping must not make any direction narrower than the narrowest one was.
    floor = max(np.linalg.eigvalsh(correlation)[0], 1e-6)
    values, vectors = np.linalg.eigh(damped)
    return (vectors * np.maximum(values, floor)) @ vectors.T * np.outer(widths, widths)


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
