"""Whether the total prior covariance of a PTA's processes is positive.

Enterprise does not ask, and where it is not, returns values that can be finite and huge.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...likelihood.spectra import is_positive
from ...support.arrays import Array, Index
from .stock import functions_of, is_stock, is_wholly_stock

STOCK_COMMON = ("BasisCommonGP", "FourierBasisCommonGP")

Entries = tuple[Index, Index, Array]


def overlap_matrix(signals: list[Any], values: Mapping[str, Any]) -> Array:
    """The overlap reduction function of one common process, shape (pulsars, pulsars).

    If it depends on frequency, the shape is (columns, pulsars, pulsars).
    """
    orf, values = type(signals[0])._orf, dict(values)
    first, second = np.triu_indices(len(signals))
    pairs = [orf(signals[p]._psrpos, signals[q]._psrpos, params=values) for p, q in zip(first, second, strict=True)]
    entries = np.array(pairs if len(set(map(np.shape, pairs))) == 1 else np.broadcast_arrays(*pairs), dtype=float).T
    matrix = np.empty((*entries.shape[:-1], len(signals), len(signals)))
    matrix[..., first, second] = matrix[..., second, first] = entries
    return matrix


class TotalCovariance:
    """The covariance of all pulsars' coefficients, which falls into small blocks: one for each frequency, mostly."""

    def __init__(self, pta: Any) -> None:
        self._pta = pta
        self._fixed_overlaps: dict[type, Array] = {}

    def is_positive(self, values: Mapping[str, Any]) -> bool:
        """Whether it is a covariance at the point `values`."""
        collections = [c for c in self._pta._signalcollections if c._Fmat is not None]
        if not collections:
            return True
        edges = np.cumsum([0, *(collection._Fmat.shape[1] for collection in collections)])
        starts = dict(zip(collections, edges, strict=False))
        with np.errstate(all="ignore"):
            entries = [_own_entries(collection, starts[collection], values) for collection in collections]
            for group in self._pta._commonsignals.values():
                columns = [starts[collection] + collection._idx[signal] for signal, collection in group.items()]
                entries += self.cross_entries(list(group), columns, values)
        left, right, covariances = (np.concatenate(parts) for parts in zip(*entries, strict=True))
        if np.array_equal(left, right):
            return bool((covariances >= 0).all())
        matrix = sparse.csr_array((covariances, (left, right)), shape=(edges[-1], edges[-1]))
        return bool((matrix.diagonal() >= 0).all()) and all(map(is_positive, _blocks(matrix)))

    def cross_entries(self, signals: list[Any], columns: list[Index], values: Mapping[str, Any]) -> list[Entries]:
        first, second = np.triu_indices(len(signals), 1)
        cross = self._cross(signals, first, second, values)
        left, right = np.array(columns)[first], np.array(columns)[second]
        if cross.ndim == 3:
            left, right = np.broadcast_arrays(left[:, :, None], right[:, None, :])
        return [(left.ravel(), right.ravel(), cross.ravel()), (right.ravel(), left.ravel(), cross.ravel())]

    def _cross(self, signals: list[Any], first: Index, second: Index, values: Mapping[str, Any]) -> Array:
        """The covariance of each pair of pulsars, shape (pairs, columns) or (pairs, columns, columns)."""
        kind = type(signals[0])
        if not is_stock(signals[0], *STOCK_COMMON):
            pairs = zip(first, second, strict=True)
            return np.array([kind.get_phicross(signals[p], signals[q], values) for p, q in pairs])
        if kind._orf.params or kind not in self._fixed_overlaps:
            self._fixed_overlaps[kind] = overlap_matrix(signals, values)
        spectra = np.array([signal._construct_prior(values) for signal in signals])[first]
        overlaps = self._fixed_overlaps[kind][..., first, second].T
        return spectra * overlaps.reshape(len(first), *[1] * (spectra.ndim - 2), -1)


class GuardedLikelihood:
    """A PTA's own likelihood, but -inf where its total covariance is not positive."""

    def __init__(self, pta: Any) -> None:
        self._pta = pta

    def __call__(self, xs: Any, **options: Any) -> Any:
        if self._may_fail:
            values = xs if isinstance(xs, dict) else self._pta.map_params(xs)
            if not TotalCovariance(self._pta).is_positive(values):
                return -np.inf
        return self._own(xs, **options)

    @cached_property
    def _own(self) -> Any:
        return self._pta.lnlikelihood(self._pta)

    @cached_property
    def _may_fail(self) -> bool:
        """Stock spectra under fixed, positive definite correlations never do, and are spared the cost of asking."""
        processes = [signal for collection in self._pta._signalcollections for signal in collection._idx]
        if not all(is_stock(signal) and all(map(is_wholly_stock, functions_of(signal))) for signal in processes):
            return True
        groups = [list(group) for group in self._pta._commonsignals.values()]
        return not all(map(_is_fixed_and_positive, groups))


def _is_fixed_and_positive(signals: list[Any]) -> bool:
    if not is_stock(signals[0], *STOCK_COMMON) or signals[0]._orf._params:
        return False
    overlap = overlap_matrix(signals, {})
    return bool(np.isfinite(overlap).all() and (np.linalg.eigvalsh(overlap) > 0).all())


def _own_entries(collection: Any, start: int, values: Mapping[str, Any]) -> Entries:
    phi = np.asarray(collection.get_phi(values))
    rows, columns = np.nonzero(phi) if phi.ndim == 2 else (np.arange(len(phi)),) * 2
    return start + rows, start + columns, phi[rows, columns] if phi.ndim == 2 else phi


def _blocks(matrix: sparse.csr_array) -> Iterator[Array]:
    """The diagonal blocks, of more than one row, that a symmetric matrix can be permuted into."""
    _, block = connected_components(matrix, directed=False)
    sizes, entries = np.bincount(block), matrix.tocoo()
    place = np.empty_like(block)
    place[np.argsort(block, kind="stable")] = np.arange(len(block)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    edges, owner = np.cumsum([0, *sizes**2]), block[entries.row]
    packed = np.zeros(edges[-1])
    packed[edges[owner] + place[entries.row] * sizes[owner] + place[entries.col]] = entries.data
    for b in np.flatnonzero(sizes > 1):
        yield packed[edges[b] : edges[b + 1]].reshape(sizes[b], sizes[b])
