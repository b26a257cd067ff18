"""A proposal for many dimensions, fitted to the target's values instead of to weighted draws.

A weight tells one number about a draw, and in many dimensions few draws have any. Regression on
ln p learns from every draw, so it needs tens of times fewer. In warped coordinates y it gives

    p(y) ≈ N(y) exp[Σ_i f_i(y_i) + Σ_(i,j) f_ij(y_i, y_j)],

which is tabulated on cells. Coordinates are then drawn one after another, each given the earlier ones,
with the later ones summed out by belief propagation (Yedidia, Freeman and Weiss 2005). That sum is
approximate where pairs form loops, but the density of the draws is known exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..support.arrays import LOG_SQRT_2PI, Array, Index, log_sum_exp, open_unit
from .pairwise import Pairwise
from .warps import Warps

# The cells' centres, a fifth of a standard deviation apart. The first and the last cell reach to infinity.
CENTRES = np.linspace(-3.7, 3.7, 38)
EDGES = np.concatenate([[-np.inf], (CENTRES[1:] + CENTRES[:-1]) / 2, [np.inf]])
CELL_MASSES = np.diff(ndtr(EDGES))
# In this share of the draws, some coordinate ignores the fit and follows its warp, which has wide tails.
UNFITTED_SHARE = 0.2
PROPAGATION_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Field:
    """Tables for drawing each coordinate's cell, in the `order` given.

    Attributes
    ----------
    odds : shape (dims, cells)
        What each coordinate's cells are worth before any is drawn.
    links, factors : shapes (links, 2) and (links, cells, cells)
        An earlier and a later coordinate, and what each cell of the first does to the odds of the second.
    """

    warps: Warps
    order: Index
    odds: Array
    links: Index
    factors: Array

    @classmethod
    def of(cls, warps: Warps, fit: Pairwise, power: float, leading: int) -> "Field":
        """For p^power × reference^(1 - power). The first `leading` coordinates are drawn before the others."""
        singles, tables = fit.on_grid(CENTRES)
        log_odds = power * (singles + np.log(CELL_MASSES)) + (1 - power) * _log_reference_masses(warps)
        tables = power * tables
        # Each pair counts in both directions: from `links[k, 0]` to `links[k, 1]`.
        links, tables = np.vstack([fit.pairs, fit.pairs[:, ::-1]]), np.concatenate([tables, tables.swapaxes(1, 2)])
        messages, beliefs = _propagated(log_odds, links, tables)
        order = _strongest_first(links, _strengths(beliefs, links, tables), len(singles), leading)
        place = np.argsort(order)
        forward = place[links[:, 0]] < place[links[:, 1]]
        np.add.at(log_odds, links[~forward, 1], messages[~forward])
        # An earlier coordinate's own table takes the place of its message.
        np.add.at(log_odds, links[forward, 1], messages[forward])
        factors = tables[forward] - messages[forward, None]
        return cls(warps, order, _scaled(log_odds), links[forward], _scaled(factors))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.from_unit(rng.random((n, len(self.order))))

    def from_unit(self, u: Array) -> Array:
        """Each coordinate is its quantile `u` given those drawn before it."""
        y, cells, rows = np.empty_like(u), np.empty(u.shape, dtype=np.intp), np.arange(len(u))
        for i, chances in self._chances(cells):
            sums = np.cumsum(chances, axis=1)
            cell = cells[:, i] = (sums[:, :-1] < u[:, i, None]).sum(axis=1)
            left_in_cell = ((sums[rows, cell] - u[:, i]) / chances[rows, cell]).clip(0, 1)
            y[:, i] = ndtri(open_unit(ndtr(EDGES[cell + 1]) - left_in_cell * CELL_MASSES[cell]))
        return self.warps.inverse(y)

    def log_prob(self, z: Array) -> Array:
        y, total = warped(self.warps, z)
        cells, rows = np.searchsorted(EDGES[1:-1], y), np.arange(len(z))
        for i, chances in self._chances(cells):
            total += np.log(chances[rows, cells[:, i]] / CELL_MASSES[cells[:, i]])
        return total

    def _chances(self, cells: Index) -> Iterator[tuple[int, Array]]:
        """Each coordinate in turn, with its cells' probabilities (n, cells) given the `cells` of earlier ones."""
        unfitted = UNFITTED_SHARE / len(self.order)
        for i in self.order:
            odds = np.tile(self.odds[i], (len(cells), 1))
            for k in np.flatnonzero(self.links[:, 1] == i):
                odds *= self.factors[k, cells[:, self.links[k, 0]]]
            odds += 1e-300
            yield i, (1 - unfitted) / odds.sum(axis=1, keepdims=True) * odds + unfitted * CELL_MASSES


def warped(warps: Warps, z: Array) -> tuple[Array, Array]:
    """y, and ln of the density in z under which y is a standard normal."""
    y, log_slope = warps.forward(z)
    return y, log_slope - (0.5 * y**2 + LOG_SQRT_2PI).sum(axis=1)


def _log_reference_masses(warps: Warps) -> Array:
    """ln of what the chart's reference, a standard normal in z, puts in each cell; shape (dims, cells).

    The two outer cells count as narrow as the others, since no fit is known beyond them.
    """
    half = (CENTRES[1] - CENTRES[0]) / 2
    low, high = (warps.inverse(np.tile(CENTRES[:, None] + side, len(warps.knots))).T for side in (-half, half))
    return np.log(high - low + 1e-300) - ((low + high) / 2) ** 2 / 2


def _scaled(logs: Array) -> Array:
    return np.exp(logs - logs.max(axis=-1, keepdims=True))


def _propagated(log_odds: Array, links: Index, tables: Array) -> tuple[Array, Array]:
    """ln of the message along each link, and of each coordinate's marginal; both have a column for each cell.

    m_(i→j)(y_j) ∝ Σ_(y_i) exp f_ij(y_i, y_j) × belief_i(y_i) / m_(j→i)(y_i)
    """
    messages, beliefs = np.zeros(tables.shape[:2]), log_odds
    for _ in range(PROPAGATION_ROUNDS):
        without_reply = beliefs[links[:, 0]] - np.roll(messages, len(links) // 2, axis=0)
        sent = log_sum_exp(without_reply[:, :, None] + tables, axis=1)
        # Half steps keep rivals from taking turns.
        messages = (messages + sent - sent.max(axis=1, keepdims=True)) / 2
        beliefs = log_odds.copy()
        np.add.at(beliefs, links[:, 1], messages)
    return messages, beliefs - log_sum_exp(beliefs)[:, None]


def _strengths(beliefs: Array, links: Index, tables: Array) -> Array:
    """The variance, under the marginals, of the part of each table that is no sum of one-sided terms."""
    first, second = np.exp(beliefs[links[:, 0]])[:, :, None], np.exp(beliefs[links[:, 1]])[:, None, :]
    tables = tables - (first * tables).sum(axis=1, keepdims=True)
    tables = tables - (second * tables).sum(axis=2, keepdims=True)
    return (first * second * tables**2).sum(axis=(1, 2))


def _strongest_first(links: Index, strengths: Array, dims: int, leading: int) -> Index:
    """An order in which each coordinate is the one most tied to those before it. On a tree, that is exact."""
    ties = np.zeros((dims, dims))
    ties[*links.T] = strengths
    order: list[int] = []
    for group in (range(leading), range(leading, dims)):
        waiting = list(group)
        while waiting:
            pull = ties[order].sum(axis=0) + 1e-3 * ties.sum(axis=0)
            order.append(waiting.pop(int(np.argmax(pull[waiting]))))
    return np.array(order, dtype=np.intp)
