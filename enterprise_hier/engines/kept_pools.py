"""Pools in a result's tables, so that another prior can use them again.

A kept pool is an array whose rows are points θ of one pulsar, each followed by ln g(θ) and ln[g(θ) / (N q(θ))].
No prior enters these. g is the likelihood, or its average over a common process if there is one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..likelihood.terms import Term
from ..populations.optional import ABSENT
from ..priors.hierarchy import Prior
from ..results.tables import Tables
from ..support.arrays import Array, positions

MAX_VALUES = 1_500_000
MAX_BATCHES = 8
# A pool serves a prior whose draws, but for this share at either end, lie in the range that was searched.
UNSEARCHED_SHARE = 0.01
LEAST_POINTS = 100


@dataclass(frozen=True, eq=False)
class Earlier:
    """What an earlier result on the same data offers; by default, nothing.

    Attributes
    ----------
    pools
        For each pulsar whose likelihood is unchanged, its kept pools.
    ranges
        For each parameter: its prior's lower bound, the least and greatest values tried, and its upper bound.
    samples
        The earlier posterior.
    """

    pools: Mapping[str, Sequence[Array]] = field(default_factory=dict)
    ranges: Mapping[str, Array] = field(default_factory=dict)
    samples: Mapping[str, Array] = field(default_factory=dict)

    def pools_for(self, term: Term, prior: Prior, draws: Array) -> tuple[Array, ...]:
        """The pulsar's pools within the prior's bounds, if they reach wherever its `draws` do."""
        names = term.own_names
        if not names or term.pulsar not in self.pools:
            return ()
        columns = positions(names, prior.names)
        if any(_absent_row(name) not in self.ranges for name in prior.hierarchy.optional if name in names):
            return ()
        bounds, draws = prior.hierarchy.present_ranges(draws)
        lower, upper = bounds[columns].T
        low, high = np.quantile(draws[:, columns], [UNSEARCHED_SHARE, 1 - UNSEARCHED_SHARE], axis=0)
        old_lower, old_low, old_high, old_upper = np.array([self.ranges[name] for name in names]).T
        if ((lower < old_lower) | (low < old_low) | (high > old_high) | (upper > old_upper)).any():
            return ()
        pools, (lower, upper) = [], prior.bounds[columns].T
        for pool in self.pools[term.pulsar]:
            theta, log_values = pool[:, :-2], pool[:, -1]
            inside = ((theta > lower) & (theta < upper)).all(axis=1)
            pools.append(pool[inside & (log_values > -np.inf)])
        return tuple(pools) if min(map(len, pools)) >= LEAST_POINTS else ()


def pool_tables(
    pools: Mapping[str, tuple[Sequence[str], Sequence[Array]]], prior: Prior, draws: Array, rng: np.random.Generator
) -> Tables:
    """Tables of as much as there is room for: from each pulsar's parameters and pools, and the prior's `draws`."""
    first_pools = [batches[0] for _, batches in pools.values()]
    width = sum(pool.shape[1] for pool in first_pools)
    points = min(int(np.median([len(pool) for pool in first_pools])), MAX_VALUES // width)
    count = min(MAX_VALUES // (width * points), MAX_BATCHES)
    rows: dict[str, Array] = {}
    for pulsar, (names, batches) in pools.items():
        for b, pool in enumerate(batches[:count]):
            rows.update(zip(_row_names(b, pulsar, names), _fitted_to(points, pool, rng), strict=True))
    bounds, draws = prior.hierarchy.present_ranges(draws)
    ranges = np.column_stack([bounds[:, 0], draws.min(axis=0), draws.max(axis=0), bounds[:, 1]])
    absent = {_absent_row(name): np.repeat(ABSENT.bounds, 2) for name in prior.hierarchy.optional}
    return Tables(pools=rows, pool_ranges=dict(zip(prior.names, ranges, strict=True)) | absent)


def _absent_row(name: str) -> str:
    """An optional amplitude has two ranges, and no pool has been between them."""
    return f"{name} absent"


def _fitted_to(points: int, pool: Array, rng: np.random.Generator) -> Array:
    """The pool's columns as rows of `points` values, padded with NaN or cut to a random part.

    With its weights scaled up, a random part is as unbiased as the whole.
    """
    part = pool[np.sort(rng.permutation(len(pool))[:points])]
    part[:, -1] += np.log(len(pool) / len(part))
    padded = np.full((pool.shape[1], points), np.nan)
    padded[:, : len(part)] = part.T
    return padded


def stored_pools(tables: Tables, term: Term) -> list[Array]:
    """The pools in `tables` that have this term's parameters."""
    wanted = (_row_names(b, term.pulsar, term.own_names) for b in range(MAX_BATCHES))
    stored = [rows for rows in wanted if all(row in tables.pools for row in rows)]
    return [np.column_stack([tables.pools[row] for row in rows]) for rows in stored]


def _row_names(batch: int, pulsar: str, names: Sequence[str]) -> list[str]:
    return [f"{batch} {name}" for name in (*names, f"{pulsar} log guide", f"{pulsar} log value")]
