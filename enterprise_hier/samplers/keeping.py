"""Pools in a result's tables, so that another prior can use them again.

A kept pool is an array whose rows are points θ of one pulsar, each followed by ln g(θ) and ln[g(θ) / (N q(θ))].
No prior enters these. g is the likelihood, or its average over a common process if there is one.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Array, positions
from ..likelihood.terms import Term
from ..priors import Prior
from ..result import Result

MAX_VALUES = 1_500_000
MAX_BATCHES = 8
LOGS = ("log guide", "log value")
# A pool serves a prior whose draws, but for this share at either end, lie in the range that was searched.
UNSEARCHED_SHARE = 0.01
LEAST_POINTS = 100

Tables = dict[str, dict[str, Array]]


def pool_tables(
    pools: Mapping[str, tuple[Sequence[str], Sequence[Array]]], prior: Prior, draws: Array, rng: np.random.Generator
) -> Tables:
    """Tables of as much as there is room for: from each pulsar's parameters and pools, and the search's `draws`."""
    size = sum(batches[0].size for _, batches in pools.values())
    count, share = int(np.clip(MAX_VALUES // size, 1, MAX_BATCHES)), min(MAX_VALUES / size, 1.0)
    tables: Tables = {}
    for pulsar, (names, batches) in pools.items():
        points = max(int(share * min(map(len, batches[:count]))), 1)
        for b, pool in enumerate(batches[:count]):
            # A random part of a pool, with its weights scaled up, is as unbiased as the whole.
            part = pool[np.sort(rng.permutation(len(pool))[:points])].T.copy()
            part[-1] += np.log(len(pool) / points)
            rows = {f"{b} {name}": row for name, row in zip([*names, *LOGS], part, strict=True)}
            tables.setdefault(f"pools {pulsar}", {}).update(rows)
    ranges = np.column_stack([prior.bounds[:, 0], draws.min(axis=0), draws.max(axis=0), prior.bounds[:, 1]])
    return tables | {"pool_ranges": dict(zip(prior.names, ranges, strict=True))}


def tables_of_pools(result: Result) -> Tables:
    return {name: table for name, table in result.tables.items() if name.startswith(("pools ", "pool_ranges"))}


def kept_pools(result: Result, term: Term, prior: Prior, draws: Array) -> list[Array]:
    """The pulsar's pools, if they are of this same term and reach wherever the prior of `draws` does."""
    table, names = result.tables.get(f"pools {term.pulsar}", {}), term.own_names
    count = sum(key.endswith(LOGS[0]) for key in table)
    if not names or set(table) != {f"{b} {name}" for b in range(count) for name in [*names, *LOGS]}:
        return []
    if not count or not _is_unchanged(term, result):
        return []
    columns = positions(names, prior.names)
    lower, upper = prior.bounds[columns].T
    low, high = np.quantile(draws[:, columns], [UNSEARCHED_SHARE, 1 - UNSEARCHED_SHARE], axis=0)
    old = np.array([result.tables["pool_ranges"][name] for name in names]).T
    if ((lower < old[0]) | (low < old[1]) | (high > old[2]) | (upper > old[3])).any():
        return []
    pools = [np.column_stack([table[f"{b} {name}"] for name in [*names, *LOGS]]) for b in range(count)]
    pools = [
        pool[((pool[:, :-2] > lower) & (pool[:, :-2] < upper)).all(axis=1) & (pool[:, -1] > -np.inf)] for pool in pools
    ]
    return pools if min(map(len, pools)) >= LEAST_POINTS else []


def _is_unchanged(term: Term, result: Result) -> bool:
    stored = result.tables["term_check"][term.pulsar]
    if not set(term.names) <= result.samples.keys():
        return False
    x = np.column_stack([result.samples[name][: len(stored)] for name in term.names])
    return bool(np.allclose(term.log_likelihood(x), stored, rtol=0, atol=1e-5))
