"""Which parts of a result's likelihood a model still has."""

import numpy as np

from ...engines.kept_pools import Earlier, stored_pools
from ...likelihood.terms import Term
from ...model import Model
from ...results.result import Result
from ...support.arrays import Array, positions

# Without fingerprints, ln L is computed again at this many kept points, and at each parameter's extremes.
RECHECKED_POINTS = 512
# It must agree this well, unless both values lie so far below the best that rounding takes over.
TOLERANCE, NEGLIGIBLE = 1e-4, 30


def unchanged_pulsars(result: Result, model: Model) -> set[str]:
    """The pulsars whose likelihood, correlations aside, is known to be the one that was sampled."""
    description, _, tables = result.records
    if description.fingerprints is not None:
        return set(model.data) - set(model.fingerprints.changed_pulsars(description.fingerprints))
    # Format version 1 recorded no structure. Its pools hold ln L itself, unless there is a common process.
    return {term.pulsar for term in _terms(model) if _reproduces(term, stored_pools(tables, term))}


def has_same_correlations(result: Result, model: Model) -> bool:
    """For a model whose pulsars are all unchanged. In format version 1, that shows that there was no correlation."""
    old = result.records.description.fingerprints
    return model.fingerprints.independent if old is None else old.correlations.matches(model.fingerprints.correlations)


def was_uncorrelated(result: Result) -> bool:
    old = result.records.description.fingerprints
    return old is not None and old.independent


def earlier_work(result: Result, model: Model, unchanged: set[str]) -> Earlier:
    """What the result offers an engine. Under a common process pools only steer, so there any will do."""
    tables = result.records.tables
    offered = (term for term in _terms(model) if term.pulsar in unchanged or not term.common.is_empty)
    pools = {term.pulsar: own for term in offered if (own := stored_pools(tables, term))}
    return Earlier(pools, tables.pool_ranges, result.samples)


def _terms(model: Model) -> tuple[Term, ...]:
    return model.likelihood.by_pulsar.terms if model.likelihood.by_pulsar else ()


def _reproduces(term: Term, pools: list[Array]) -> bool:
    """Whether the term has the ln L that the pools recorded, across all that they drew."""
    if not pools or not term.own_names or not term.common.is_empty:
        return False
    points = np.vstack(pools)
    points = points[np.isfinite(points).all(axis=1)]
    spread = np.linspace(0, len(points) - 1, RECHECKED_POINTS).astype(int)
    points = points[np.concatenate([spread, points.argmin(axis=0), points.argmax(axis=0)])]
    theta, recorded = points[:, :-2], points[:, -2]
    found = term.log_likelihood(theta[:, positions(term.names, term.own_names)])
    negligible = np.maximum(found, recorded) < recorded.max() - NEGLIGIBLE
    return bool((negligible | (np.abs(found - recorded) < TOLERANCE)).all())
