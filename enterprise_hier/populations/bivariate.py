"""The truncated bivariate normal population, for an amplitude and an index that go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, owens_t

from ..errors import InputError
from ..support.arrays import Array
from .base import Population, checked_bounds
from .normal import truncated_normal_icdf
from .roots import invert

# Standard deviations beyond which a normal has no mass in double precision.
FAR = 38.0


@dataclass(frozen=True)
class BivariateNormalPopulation(Population):
    """Two correlated parameters of each pulsar, normal inside a box and normalised there.

    Parameters
    ----------
    mu, sigma
        Two hyperpriors each, in the order of the key's patterns. A mean's must stay within its bounds.
    rho
        Hyperprior of the correlation before truncation, within [-1, 1].
    bounds
        Two pairs of limits, which may be infinite.
    """

    mu: Any
    sigma: Any
    rho: Any
    bounds: tuple[tuple[float, float], tuple[float, float]]

    hyperparameters = ("mu_0", "mu_1", "sigma_0", "sigma_1", "rho")
    positive = ("sigma_0", "sigma_1")
    fills_support = True
    dim = 2

    def __post_init__(self) -> None:
        for name in ("mu", "sigma", "bounds"):
            value = getattr(self, name)
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
                raise InputError(f"A bivariate population needs two values for `{name}`, one for each parameter.")
        object.__setattr__(self, "bounds", tuple(map(checked_bounds, self.bounds)))

    def hyperpriors(self) -> dict[str, Any]:
        return dict(zip(self.hyperparameters, (*self.mu, *self.sigma, self.rho), strict=True))

    def hyper_name(self, slot: str, stems: Sequence[str]) -> str:
        kind, _, axis = slot.partition("_")
        return f"{stems[int(axis)]}_{kind}" if axis else super().hyper_name(slot, stems)

    def without_hyperpriors(self) -> Self:
        return self.with_settings(mu=None, sigma=None, rho=None)

    def check(self, ranges: Mapping[str, Array]) -> None:
        super().check(ranges)
        low, high = ranges["rho"]
        if low < -1 or high > 1 or (low == high and abs(low) == 1):
            raise InputError(f"`rho` must lie between -1 and 1, but its hyperprior spans [{low:g}, {high:g}].")
        for axis, (lower, upper) in enumerate(self.bounds):
            low, high = ranges[f"mu_{axis}"]
            # Far outside the box, its mass is a difference of nearly equal numbers.
            if low < lower or high > upper:
                raise InputError(
                    f"The hyperprior of `mu[{axis}]` spans [{low:g}, {high:g}], beyond the bounds "
                    f"[{lower:g}, {upper:g}]. Truncate it to them (parameter.TruncNormal, for example)."
                )

    def log_prob(self, x: Array, **hyper: Any) -> Array:
        first, second = ((x[..., i] - hyper[f"mu_{i}"]) / hyper[f"sigma_{i}"] for i in (0, 1))
        rho, limits = hyper["rho"], np.array(self.bounds)
        distance = (first**2 - 2 * rho * first * second + second**2) / (1 - rho**2)
        inside = ((x >= limits[:, 0]) & (x <= limits[:, 1])).all(axis=-1)
        return np.where(inside, -0.5 * distance - self._log_norm(hyper), -np.inf)

    def log_table(self, x: Array, **hyper: Any) -> tuple[Array, Array]:
        """ln π = -(a δp² + 2 b δp δq + c δq²) / 2 - ln N, expanded in 1, p, q, p², pq and q².

        (p, q) are the values and (m, n) the means, both less the values' median, which keeps the digits.
        δp = p - m, δq = q - n, and [[a, b], [b, c]] is the precision matrix.
        """
        centre = np.median(x, axis=0)
        p, q = (x - centre).T
        m, n = hyper["mu_0"] - centre[0], hyper["mu_1"] - centre[1]
        s, t, rho = hyper["sigma_0"], hyper["sigma_1"], hyper["rho"]
        a, b, c = (value / (1 - rho**2) for value in (s**-2.0, -rho / (s * t), t**-2.0))
        constant = -0.5 * (a * m**2 + 2 * b * m * n + c * n**2) - self._log_norm(hyper)
        natural = np.broadcast_arrays(constant, a * m + b * n, b * m + c * n, -0.5 * a, -b, -0.5 * c)
        return np.hstack(natural), np.column_stack([np.ones_like(p), p, q, p**2, p * q, q**2])

    def icdf(self, u: Array, **hyper: Any) -> Array:
        """The first value from its marginal, and the second given it, in standard units on the box [a, b] by [c, d]."""
        a, b, c, d = self._edges(hyper)
        rho = hyper["rho"]

        def marginal_cdf(z: Array, c: Array, d: Array, rho: Array, below: Array, mass: Array) -> Array:
            return (_strip(z, c, d, rho) - below) / mass

        below = _strip(a, c, d, rho)
        mass = _strip(b, c, d, rho) - below
        first = invert(marginal_cdf, u[..., 0], a, b, c, d, rho, below, mass)
        centre, width = rho * first, np.sqrt(1 - rho**2)
        second = centre + width * truncated_normal_icdf(u[..., 1], (c - centre) / width, (d - centre) / width)
        values = [hyper[f"mu_{i}"] + hyper[f"sigma_{i}"] * z for i, z in enumerate((first, second))]
        return np.clip(np.stack(values, axis=-1), *np.array(self.bounds).T)

    def _edges(self, hyper: Mapping[str, Any]) -> list[Array]:
        return [
            np.clip((limit - hyper[f"mu_{axis}"]) / hyper[f"sigma_{axis}"], -FAR, FAR)
            for axis in (0, 1)
            for limit in self.bounds[axis]
        ]

    def _log_norm(self, hyper: Mapping[str, Any]) -> Array:
        a, b, c, d = self._edges(hyper)
        rho = hyper["rho"]
        mass = _strip(b, c, d, rho) - _strip(a, c, d, rho)
        return np.log(2 * np.pi * hyper["sigma_0"] * hyper["sigma_1"] * np.sqrt(1 - rho**2) * mass)


def _strip(h: Array, low: Array, high: Array, rho: Array) -> Array:
    """P(first < h, low < second < high) for a standard bivariate normal."""
    return _quadrant(h, high, rho) - _quadrant(h, low, rho)


def _quadrant(h: Array, k: Array, rho: Array) -> Array:
    """P(first < h, second < k), by Owen's (1956) formula."""
    h, k = np.where(np.abs(h) < 1e-100, 1e-100, h), np.where(np.abs(k) < 1e-100, 1e-100, k)
    width = np.sqrt(1 - rho**2)
    wedges = owens_t(h, (k / h - rho) / width) + owens_t(k, (h / k - rho) / width)
    return 0.5 * (ndtr(h) + ndtr(k)) - wedges - 0.5 * (h * k < 0)
