"""The inverse of the white noise N = diag(σ²) + Σₑ jₑ uₑuₑᵀ, where uₑ marks the TOAs of ECORR epoch e.

Epochs may share TOAs. Adding them one at a time by the Sherman-Morrison formula gives

    N⁻¹ = diag(w) - Σₑ zₑzₑᵀ,    zₑ = Nₑ⁻¹uₑ √(jₑ / (1 + jₑ uₑᵀNₑ⁻¹uₑ)),

with the weights w = 1 / σ², and Nₑ the noise before epoch e is added. Each zₑ reaches few TOAs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, Index
from ..support.compiling import compiled


class Epochs(NamedTuple):
    """Which TOAs each zₑ reaches.

    Attributes
    ----------
    edges, toas, inside
        Epoch e reaches `toas[edges[e]:edges[e + 1]]`; `inside` says which of them are its own.
    link_edges, links
        Likewise the earlier epochs whose z reaches any of its own TOAs.
    """

    edges: Index
    toas: Index
    inside: NDArray[np.bool_]
    link_edges: Index
    links: Index


def distinct_epochs(members: Sequence[Index]) -> tuple[Epochs, Index]:
    """The distinct epochs among `members` (each one's TOAs), and which of those each member is."""
    sets = [frozenset(toas.tolist()) for toas in members]
    # Smallest first: where epochs nest, none then reaches beyond its own TOAs.
    place = {own: e for e, own in enumerate(sorted(dict.fromkeys(sets), key=len))}
    reaching: dict[int, list[int]] = defaultdict(list)
    reaches: list[list[int]] = []
    links: list[list[int]] = []
    for e, own in enumerate(place):
        links.append(sorted({earlier for toa in own for earlier in reaching[toa]}))
        reaches.append(sorted(own.union(*(reaches[earlier] for earlier in links[e]))))
        for toa in reaches[e]:
            reaching[toa].append(e)
    inside = np.array([toa in own for own, reach in zip(place, reaches, strict=True) for toa in reach], dtype=bool)
    epochs = Epochs(*_packed(reaches), inside, *_packed(links))
    return epochs, np.array([place[own] for own in sets], dtype=np.intp)


def _packed(lists: Sequence[Sequence[int]]) -> tuple[Index, Index]:
    edges = np.cumsum([0, *map(len, lists)], dtype=np.intp)
    return edges, np.array([entry for entries in lists for entry in entries], dtype=np.intp)


class Precision(NamedTuple):
    """N⁻¹ at a batch of points: w (batch, TOAs), the entries of every z (batch, epochs.toas) and ln det(2πN)."""

    epochs: Epochs
    weights: Array
    z: Array
    log_det: Array

    @classmethod
    def of(cls, variances: Array, epochs: Epochs, jitter: Array) -> "Precision":
        """From each TOA's variance σ², shape (batch, TOAs), and each epoch's j, shape (batch, epochs)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            weights, log_det = 1 / variances, np.log(2 * np.pi * variances).sum(axis=1)
        weights, z = np.ascontiguousarray(weights), np.empty((len(weights), len(epochs.toas)))
        if z.size:
            _add_epochs(*epochs, weights, np.ascontiguousarray(jitter), z, log_det)
        return cls(epochs, weights, z, log_det)

    def at(self, b: int) -> "Precision":
        """That of one point of the batch."""
        return Precision(self.epochs, self.weights[b : b + 1], self.z[b : b + 1], self.log_det[b : b + 1])

    def solve(self, vectors: Array) -> Array:
        """N⁻¹v for vectors of shape (batch, count, TOAs). A precision at one point serves the whole batch."""
        solved = np.multiply(vectors, self.weights[:, None], order="C")
        if self.z.size:
            _subtract_epochs(self.epochs.edges, self.epochs.toas, self.z, np.ascontiguousarray(vectors), solved)
        return solved


@compiled(error_model="numpy")
def _add_epochs(
    edges: Index,
    toas: Index,
    inside: NDArray[np.bool_],
    link_edges: Index,
    links: Index,
    weights: Array,
    jitter: Array,
    z: Array,
    log_det: Array,
) -> None:
    """Fill `z`, and add each epoch's share to `log_det`."""
    u, solved = np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
    for b in range(len(weights)):
        for e in range(len(edges) - 1):
            for i in range(edges[e], edges[e + 1]):
                u[toas[i]] = inside[i]
                solved[toas[i]] = inside[i] * weights[b, toas[i]]
            # The earlier epochs reach no TOA that this one does not, so no stale entry is read.
            for earlier in links[link_edges[e] : link_edges[e + 1]]:
                overlap = 0.0
                for i in range(edges[earlier], edges[earlier + 1]):
                    overlap += z[b, i] * u[toas[i]]
                for i in range(edges[earlier], edges[earlier + 1]):
                    solved[toas[i]] -= overlap * z[b, i]
            growth = 1.0
            for i in range(edges[e], edges[e + 1]):
                growth += jitter[b, e] * inside[i] * solved[toas[i]]
            scale = math.sqrt(jitter[b, e] / growth)
            for i in range(edges[e], edges[e + 1]):
                z[b, i] = scale * solved[toas[i]]
            log_det[b] += math.log(growth)


@compiled()
def _subtract_epochs(edges: Index, toas: Index, z: Array, vectors: Array, solved: Array) -> None:
    """solved -= Σₑ zₑ (zₑᵀ vectors)."""
    for b in range(len(vectors)):
        own = z[min(b, len(z) - 1)]
        for k in range(vectors.shape[1]):
            for e in range(len(edges) - 1):
                overlap = 0.0
                for i in range(edges[e], edges[e + 1]):
                    overlap += own[i] * vectors[b, k, toas[i]]
                for i in range(edges[e], edges[e + 1]):
                    solved[b, k, toas[i]] -= overlap * own[i]
