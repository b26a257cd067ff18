"""Quantiles as the roots of a cumulative distribution function."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..support.arrays import Array

LARGEST = 1e100
# How far a quantile at the very end of a stretch of support is moved into it.
NUDGE = 1e-10


def invert(cdf: Callable[..., Array], u: Array, low: Any, high: Any, *args: Any) -> Array:
    """Solve `cdf(x, *args) = u` elementwise between limits that may be infinite.

    The search is in t = arcsinh(x), so that a few steps cover any scale.
    """
    from scipy.optimize.elementwise import find_root

    def gap(t: Array, u: Array, *args: Any) -> Array:
        level = cdf(np.sinh(t), *args)
        # Far out, a formula may overflow where its value is 0 or 1.
        return np.where(np.isnan(level), t > 0, level) - u

    start, stop = np.arcsinh(np.maximum(low, -LARGEST)), np.arcsinh(np.minimum(high, LARGEST))
    with np.errstate(all="ignore"):
        found = find_root(gap, (start, stop), args=(u, *args), tolerances={"xrtol": 1e-13, "xatol": 1e-14})
    # Rounding can leave a root on the bracket's edge just outside it. The gap then has one sign at both
    # ends: positive if the root is below them.
    edge = np.where(found.f_bracket[0] > 0, start, stop)
    return np.clip(np.sinh(np.where(found.status == -1, edge, found.x)), low, high)


def quantiles_from_cdf(population: Any, u: Array, low: Any, high: Any, hyper: Mapping[str, Any]) -> Array:
    """A population's quantiles `u`, which lie between `low` and `high`, and where its density is not zero."""

    def cdf(x: Array, *values: Any) -> Array:
        return population.cdf(x, **dict(zip(hyper, values, strict=True)))

    x = invert(cdf, u, low, high, *hyper.values())
    # Where the CDF is flat at the level u, in a gap or beyond the support, any point there is a root.
    with np.errstate(all="ignore"):
        stray = ~(population.log_prob(x, **hyper) > -np.inf)
    if not stray.any():
        return x
    nudged = np.where(u > 2 * NUDGE, u - NUDGE, u + NUDGE)
    return np.where(stray, invert(cdf, nudged, -np.inf, np.inf, *hyper.values()), x)
