"""Populations that hold a value for each member, such as a mean that follows each pulsar's spin-down.

Samplers take one pulsar at a time. So such a population is split into one for each member, which keeps
that member's entry of each setting, and all of them share the hyperparameters.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import InputError
from ..support.arrays import Array
from .base import Composite, Population
from .trend import Trended

MAX_SETTINGS = 8
# Values at which members are compared, over the range of a PTA's parameters.
GRID = np.linspace(-20, 10, 31) + 0.123


def for_each_member(population: Population, count: int, hyper: Mapping[str, Any]) -> list[Population]:
    """A population for each of `count` members, or just the one if it treats them alike.

    `hyper` holds typical values of the hyperparameters: numbers, or arrays (rows, 1).
    """
    if isinstance(population, Trended):
        inner = for_each_member(population.population, count, population.for_members([0]).at_members(hyper))
        if len(inner) == 1:
            return [population]
        return [population.for_members([i]).with_settings(population=each) for i, each in enumerate(inner)]
    if isinstance(population, Composite) and population.is_stock:
        parts = [for_each_member(part, count, own) for part, own in population.split(hyper)]
        return [population.made_of([each[i % len(each)] for each in parts]) for i in range(max(map(len, parts)))]
    if population.is_stock or count == 1:
        return [population]
    whole = _probe(population, count, hyper)
    if whole is None:
        return [population]
    takes_any_count = _probe(population, count + 1, hyper) is not None
    if takes_any_count and np.allclose(whole, whole[..., :1], equal_nan=True):
        return [population]

    lists = [name for name, value in vars(population).items() if _has_length(value, count) and name != "bounds"]
    for size in range(min(len(lists), MAX_SETTINGS), 0, -1):
        for names in combinations(lists[:MAX_SETTINGS], size):
            singles = [
                population.with_settings(**{name: getattr(population, name)[i : i + 1] for name in names})
                for i in range(count)
            ]
            if all(_agree(_probe(single, 1, hyper), whole[..., i : i + 1]) for i, single in enumerate(singles)):
                return singles
    raise InputError(
        f"{type(population).__name__} treats its {count} members differently, but not through its fields. Keep each "
        f"value in a field that is an array of length {count}, and compute nothing across its entries in the methods."
    )


def _probe(population: Population, count: int, hyper: Mapping[str, Any]) -> Array | None:
    """What each member gets for the same arguments, shape (probes, rows, count); None if that fails."""
    rows = max(map(np.size, hyper.values()), default=1)
    shape = (rows, count) if population.dim == 1 else (rows, count, population.dim)
    try:
        with np.errstate(all="ignore"):
            grid = [np.full(shape, value) for value in GRID]
            found = [population.log_prob(x, **hyper) for x in grid]
            if type(population).icdf is Population.icdf:
                found += [population.cdf(x, **hyper) for x in grid]
            else:
                x = population.icdf(np.full(shape, 0.3), **hyper)
                found += [population.log_prob(x, **hyper), x.reshape(rows, count, -1).sum(axis=-1)]
            return np.array([np.broadcast_to(values, (rows, count)) for values in found], dtype=float)
    except Exception:  # `check_population` reports what is wrong with a user's code.
        return None


def _agree(single: Array | None, column: Array) -> bool:
    return single is not None and np.allclose(single, column, equal_nan=True)


def _has_length(value: Any, count: int) -> bool:
    return (isinstance(value, tuple | list) or np.ndim(value) > 0) and len(value) == count
