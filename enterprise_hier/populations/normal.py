"""The truncated normal population."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ..support.arrays import LOG_SQRT_2PI, Array
from .base import Population, checked_bounds


@dataclass(frozen=True)
class NormalPopulation(Population):
    r"""Normal population, :math:`\pi(x) = N(x; \mu, \sigma) / [\Phi(b) - \Phi(a)]` inside `bounds`.

    Parameters
    ----------
    mu, sigma
        Hyperpriors of the mean and width before truncation: each an Enterprise parameter, a frozen
        SciPy distribution or a fixed number.
    bounds
        Lower and upper limit, which may be infinite.
    """

    mu: Any
    sigma: Any
    bounds: tuple[float, float]

    hyperparameters = ("mu", "sigma")
    positive = ("sigma",)
    fills_support = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", checked_bounds(self.bounds))

    def log_prob(self, x: Array, mu: Any, sigma: Any) -> Array:
        inside = (x >= self.bounds[0]) & (x <= self.bounds[1])
        return np.where(inside, -0.5 * ((x - mu) / sigma) ** 2 - self.log_norm(mu, sigma), -np.inf)

    def log_table(self, x: Array, mu: Any, sigma: Any) -> tuple[Array, Array]:  # type: ignore[override]
        centre = np.median(x)
        offset, precision = mu - centre, sigma**-2.0
        constant = -0.5 * offset**2 * precision - self.log_norm(mu, sigma)
        natural = np.hstack(np.broadcast_arrays(constant, offset * precision, -0.5 * precision))
        return natural, np.vander(x - centre, 3, increasing=True)

    def cdf(self, x: Array, mu: Any, sigma: Any) -> Array:
        a, b = self._edges(mu, sigma)
        with np.errstate(divide="ignore"):
            return np.exp(log_normal_mass(a, np.clip((x - mu) / sigma, a, b)) - log_normal_mass(a, b))

    def icdf(self, u: Array, mu: Any, sigma: Any) -> Array:
        return np.clip(mu + sigma * truncated_normal_icdf(u, *self._edges(mu, sigma)), *self.bounds)

    def _edges(self, mu: Any, sigma: Any) -> tuple[Array, Array]:
        return (self.bounds[0] - mu) / sigma, (self.bounds[1] - mu) / sigma

    def log_norm(self, mu: Any, sigma: Any) -> Array:
        return np.log(sigma) + LOG_SQRT_2PI + log_normal_mass(*self._edges(mu, sigma))


def log_normal_mass(a: Array, b: Array) -> Array:
    """ln[Φ(b) - Φ(a)], mirrored into the lower tail, where it keeps its digits."""
    low, high = log_ndtr(np.minimum(a, -b)), log_ndtr(np.minimum(b, -a))
    return high + np.log(-np.expm1(low - high))


def truncated_normal_icdf(u: Array, a: Array, b: Array) -> Array:
    """Quantiles of a standard normal cut to [a, b], however far out that lies."""
    sign = np.where(a > -b, -1.0, 1.0)
    with np.errstate(divide="ignore"):
        log_level = np.logaddexp(log_ndtr(sign * a) + np.log1p(-u), log_ndtr(sign * b) + np.log(u))
    return sign * ndtri_exp(np.minimum(log_level, -1e-300))
