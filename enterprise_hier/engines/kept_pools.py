"""Pools in a result's tables, so that another prior can use them again.

A kept pool is an array whose rows are points θ of one pulsar, each followed by ln g(θ) and ln[g(θ) / (N q(θ))].
No prior enters these. g is the likelihood, or its average over a common process if there is one.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..likelihood.terms import Term
from ..priors.hierarchy import Prior
from ..results.result import Result
from ..results.tables import Groups as Tables
from ..support.arrays import Array, positions

MAX_VALUES = 1_500_000
MAX_BATCHES = 8
# A pool serves a prior whose draws, but for this share at either end, lie in the range that was searched.
UNSEARCHED_SHARE = 0.01
LEAST_POINTS = 100
# A likelihood counts as unchanged if it agrees at this many posterior draws, of which some will be loud.
CHECKED_DRAWS, CHECK_TOLERANCE = 16, 1e-5


def pool_tables(
    pools: Mapping[str, tuple[Sequence[str], Sequence[Array]]], prior: Prior, draws: Array, rng: np.random.Generator
) -> Tables:
    """Tables of as much as there is room for: from each pulsar's parameters and pools, and the search's `draws`."""
    width = sum(batches[0].shape[1] for _, batches in pools.values())
    points = min(int(np.median([len(batches[0]) for _, batches in pools.values()])), MAX_VALUES // width)
    rows: dict[str, Array] = {}
    for pulsar, (names, batches) in pools.items():
        for b, pool in enumerate(batches[: min(MAX_VALUES // (width * points), MAX_BATCHES)]):
            # A random part of a pool, with its weights scaled up, is as unbiased as the whole.
            part, padded = pool[np.sort(rng.permutation(len(pool))[:points])], np.full((pool.shape[1], points), np.nan)
            part[:, -1] += np.log(len(pool) / len(part))
            padded[:, : len(part)] = part.T
            rows.update(zip(_row_names(b, pulsar, names), padded, strict=True))
    ranges = np.column_stack([prior.bounds[:, 0], draws.min(axis=0), draws.max(axis=0), prior.bounds[:, 1]])
    return {"pools": rows, "pool_ranges": dict(zip(prior.names, ranges, strict=True))}


def tables_of_pools(result: Result) -> Tables:
    return {name: table for name, table in result.tables.items() if name in ("pools", "pool_ranges")}


def kept_pools(result: Result, term: Term, prior: Prior, draws: Array) -> list[Array]:
    """The pulsar's pools, if they are of this same term and reach wherever the prior of `draws` does."""
    table, names = result.tables.get("pools", {}), term.own_names
    wanted = (_row_names(b, term.pulsar, names) for b in range(MAX_BATCHES))
    stored = [rows for rows in wanted if all(row in table for row in rows)]
    if not names or not stored or not _is_unchanged(term, result):
        return []
    columns = positions(names, prior.names)
    lower, upper = prior.bounds[columns].T
    low, high = np.quantile(draws[:, columns], [UNSEARCHED_SHARE, 1 - UNSEARCHED_SHARE], axis=0)
    old = np.array([result.tables["pool_ranges"][name] for name in names]).T
    if ((lower < old[0]) | (low < old[1]) | (high > old[2]) | (upper > old[3])).any():
        return []
    pools = [np.column_stack([table[row] for row in rows]) for rows in stored]
    pools = [
        pool[((pool[:, :-2] > lower) & (pool[:, :-2] < upper)).all(axis=1) & (pool[:, -1] > -np.inf)] for pool in pools
    ]
    return pools if min(map(len, pools)) >= LEAST_POINTS else []


def _row_names(batch: int, pulsar: str, names: Sequence[str]) -> list[str]:
    return [f"{batch} {name}" for name in (*names, f"{pulsar} log guide", f"{pulsar} log value")]


def term_check(term: Term, samples: Mapping[str, Array]) -> Array:
    """What identifies a term: how many parameters and common columns it has, and ln L at the first draws."""
    x = np.array([samples[name][:CHECKED_DRAWS] for name in term.names]).reshape(len(term.names), CHECKED_DRAWS)
    return np.append([len(term.names), len(term.common.columns)], term.log_likelihood(x.T))


def _is_unchanged(term: Term, result: Result) -> bool:
    stored = result.tables.get("term_check", {}).get(term.pulsar)
    if stored is None or not set(term.names) <= result.samples.keys():
        return False
    return bool(np.allclose(term_check(term, result.samples), stored, rtol=0, atol=CHECK_TOLERANCE))
