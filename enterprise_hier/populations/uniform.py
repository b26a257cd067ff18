"""The uniform population."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.arrays import Array
from .base import Population


@dataclass(frozen=True)
class UniformPopulation(Population):
    r"""Uniform population, :math:`\pi(x) = 1 / (u - l)` between its edges.

    Parameters
    ----------
    lower, upper
        Hyperpriors of the edges: each an Enterprise parameter, a frozen SciPy distribution or a
        fixed number. Where they overlap, they are conditioned on lower < upper and renormalised.
    """

    lower: Any
    upper: Any

    hyperparameters = ("lower", "upper")
    ordered = (("lower", "upper"),)

    def log_prob(self, x: Array, lower: Any, upper: Any) -> Array:
        return np.where((x >= lower) & (x <= upper), -np.log(upper - lower), -np.inf)

    def cdf(self, x: Array, lower: Any, upper: Any) -> Array:
        return np.clip((x - lower) / (upper - lower), 0, 1)

    def icdf(self, u: Array, lower: Any, upper: Any) -> Array:
        return np.minimum(lower + u * (upper - lower), upper)

    def support(self, ranges: Mapping[str, Array]) -> Array:
        return np.array([[ranges["lower"][0], ranges["upper"][1]]])
