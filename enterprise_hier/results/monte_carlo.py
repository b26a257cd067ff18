"""How far a parameter's figures would scatter between runs with other seeds.

Each figure is, to first order, a mean of some g(x) over the n draws. Copies of one draw move together,
so with c_u copies of each distinct value, its variance is  Σ_u (c_u / n)² (g(x_u) - mean g)².
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array

# A quantile's error is read off between this many errors of its level on either side, which steadies it.
BRACKET = 2.0


class MonteCarloErrors(NamedTuple):
    """Standard errors of the mean, of the sd, and of the quantile at each level asked for."""

    mean: float
    sd: float
    quantiles: dict[float, float]


def monte_carlo_errors(draws: Array, levels: Sequence[float], inflation: float) -> MonteCarloErrors:
    """`inflation` multiplies every variance; see `hidden_inflation`."""
    values, shares = _distinct(draws)

    def error(g: Array) -> float:
        return float(np.sqrt(inflation * shares**2 @ (g - shares @ g) ** 2))

    sd = draws.std()
    of_sd = error((values - draws.mean()) ** 2) / (2 * sd) if sd else 0.0
    of_quantiles = {}
    for level in levels:
        of_level = max(error(1.0 * (values <= np.quantile(draws, level))), 1 / len(draws))
        below, above = np.clip([level - BRACKET * of_level, level + BRACKET * of_level], 0, 1)
        of_quantiles[level] = float(np.ptp(np.quantile(draws, [below, above])) / (above - below) * of_level)
    return MonteCarloErrors(error(values), of_sd, of_quantiles)


def hidden_inflation(columns: Iterable[Array], ess: float) -> float:
    """The factor by which the least certain mean's variance exceeds what its copies show.

    The result's `ess` also counts what distinct draws share: a pool's error, or a chain's memory.
    """
    least = np.inf
    for draws in columns:
        values, shares = _distinct(draws)
        if len(values) > 1:
            least = min(least, draws.var() / (shares**2 @ (values - draws.mean()) ** 2))
    return max(least / ess, 1.0) if least < np.inf else 1.0


def _distinct(draws: Array) -> tuple[Array, Array]:
    values, copies = np.unique(draws, return_counts=True)
    return values, copies / len(draws)
