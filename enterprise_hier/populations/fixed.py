"""Fixed distributions: hyperpriors, and the priors of parameters that no population governs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from ..errors import InputError
from ..support.arrays import LOG_SQRT_2PI, Array
from .base import Distribution, Population, checked_bounds
from .normal import NormalPopulation

LN10 = np.log(10)


@dataclass(frozen=True)
class Bounded(Distribution):
    low: float
    high: float

    def __post_init__(self) -> None:
        checked_bounds(self.bounds)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def _inside(self, x: Array, log_density: Any) -> Array:
        return np.where((x >= self.low) & (x <= self.high), log_density, -np.inf)


@dataclass(frozen=True)
class Uniform(Bounded):
    def __post_init__(self) -> None:
        if not np.isfinite(checked_bounds(self.bounds)).all():
            raise InputError(f"A uniform prior needs finite limits, not {self.bounds}.")

    def log_prob(self, x: Array) -> Array:
        return self._inside(x, -np.log(self.high - self.low))

    def cdf(self, x: Array) -> Array:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def icdf(self, u: Array) -> Array:
        return np.minimum(self.low + u * (self.high - self.low), self.high)


@dataclass(frozen=True)
class LinearExp(Bounded):
    """The logarithm x of a quantity 10^x that is uniform, as in upper-limit runs."""

    def log_prob(self, x: Array) -> Array:
        return self._inside(x, (x - self.high) * LN10 + np.log(LN10 / (1 - self._floor)))

    def cdf(self, x: Array) -> Array:
        return (10 ** (np.clip(x, *self.bounds) - self.high) - self._floor) / (1 - self._floor)

    def icdf(self, u: Array) -> Array:
        return np.clip(self.high + np.log10(self._floor + u * (1 - self._floor)), *self.bounds)

    @property
    def _floor(self) -> float:
        return 10.0 ** (self.low - self.high)


@dataclass(frozen=True)
class Normal(Distribution):
    """A normal distribution, truncated if `limits` are given."""

    mu: float
    sigma: float
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        if not (np.isfinite(self.mu) and 0 < self.sigma < np.inf):
            raise InputError(f"A normal prior needs a finite mean and a positive width, not {self.mu}, {self.sigma}.")
        checked_bounds(self.limits)

    @cached_property
    def _family(self) -> NormalPopulation:
        return NormalPopulation(None, None, self.limits)

    @cached_property
    def _log_norm(self) -> Array:
        return self._family.log_norm(self.mu, self.sigma)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.limits

    def log_prob(self, x: Array) -> Array:
        inside = (x >= self.limits[0]) & (x <= self.limits[1])
        return np.where(inside, -0.5 * ((x - self.mu) / self.sigma) ** 2 - self._log_norm, -np.inf)

    def cdf(self, x: Array) -> Array:
        return self._family.cdf(x, self.mu, self.sigma)

    def icdf(self, u: Array) -> Array:
        return self._family.icdf(u, self.mu, self.sigma)

    def describe(self) -> str:
        cut = " on [{:.12g}, {:.12g}]".format(*self.limits) if np.isfinite(self.limits).any() else ""
        return f"Normal(mu={self.mu:.12g}, sigma={self.sigma:.12g}){cut}"


@dataclass(frozen=True)
class Cauchy(Bounded):
    """A truncated Cauchy distribution: a reference with tails heavier than any prior's."""

    centre: float
    scale: float

    def log_prob(self, x: Array) -> Array:
        start, stop = self._angle(np.array(self.bounds))
        return self._inside(x, -np.log1p(((x - self.centre) / self.scale) ** 2) - np.log(self.scale * (stop - start)))

    def cdf(self, x: Array) -> Array:
        start, stop = self._angle(np.array(self.bounds))
        return np.clip((self._angle(x) - start) / (stop - start), 0, 1)

    def icdf(self, u: Array) -> Array:
        start, stop = self._angle(np.array(self.bounds))
        return np.clip(self.centre + self.scale * np.tan(start + u * (stop - start)), *self.bounds)

    def _angle(self, x: Array) -> Array:
        return np.arctan((x - self.centre) / self.scale)


@dataclass(frozen=True)
class Truncated(Bounded):
    base: Distribution

    def log_prob(self, x: Array) -> Array:
        start, stop = self.base.cdf(np.array(self.bounds))
        return self._inside(x, self.base.log_prob(x) - np.log(stop - start))

    def cdf(self, x: Array) -> Array:
        start, stop = self.base.cdf(np.array(self.bounds))
        return np.clip((self.base.cdf(x) - start) / (stop - start), 0, 1)

    def icdf(self, u: Array) -> Array:
        start, stop = self.base.cdf(np.array(self.bounds))
        return np.clip(self.base.icdf(start + u * (stop - start)), *self.bounds)


@dataclass(frozen=True)
class SciPy(Distribution):
    """A frozen continuous distribution of `scipy.stats`."""

    frozen: Any

    def __post_init__(self) -> None:
        if np.ndim(self.frozen.support()[0]) or np.isnan(self.bounds).any():
            raise InputError(f"{self.describe()} is not a valid distribution of one number.")

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.frozen.support()
        return float(low), float(high)

    def log_prob(self, x: Array) -> Array:
        return self.frozen.logpdf(x)

    def cdf(self, x: Array) -> Array:
        return self.frozen.cdf(x)

    def icdf(self, u: Array) -> Array:
        return self.frozen.ppf(u)

    @property
    def is_described_whole(self) -> bool:
        # A histogram, or a class of the user's, has a name that says nothing.
        kind = type(self.frozen.dist)
        return kind.__module__.startswith("scipy.") and kind.__name__ == f"{self.frozen.dist.name}_gen"

    def describe(self) -> str:
        settings = [*map(str, self.frozen.args), *(f"{key}={value}" for key, value in self.frozen.kwds.items())]
        return f"scipy.stats.{self.frozen.dist.name}({', '.join(settings)})"


@dataclass(frozen=True, eq=False)
class MultivariateNormal(Population):
    """The prior of a vector parameter that was given a covariance matrix."""

    mean: Array
    cholesky: Array

    fills_support = True

    @property
    def dim(self) -> int:  # type: ignore[override]
        return len(self.mean)

    def log_prob(self, x: Array) -> Array:
        z = (x - self.mean) @ solve_triangular(self.cholesky, np.eye(self.dim), lower=True).T
        return -0.5 * (z**2).sum(axis=-1) - np.log(np.diag(self.cholesky)).sum() - self.dim * LOG_SQRT_2PI

    def icdf(self, u: Array) -> Array:
        return self.mean + ndtri(u) @ self.cholesky.T
