"""A Gram matrix that depends on one chromatic index alone, at a cost that does not grow with the TOAs.

Each entry is a sum of terms exp(λ × index), with |λ| ≤ `rate`. On a piece of half-width h, Chebyshev
interpolation at n nodes is then off by about 2 (λh/2)ⁿ / n!, which is kept below rounding.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ..support.arrays import Array, Index
from .grams import Gram
from .spectra import Block, Process

# With λh = 2 and 18 nodes the error is 3e-16.
NODES, REACH = 18, 2.0
# The indices that are interpolated, and the values that may be stored for all their pieces.
INDEX_RANGE, MAX_STORED_VALUES = (-1.0, 9.0), 2**25


@dataclass(frozen=True, eq=False)
class InterpolatedGram(Gram):
    """The `exact` Gram matrix, whose offset is constant. Each piece is tabulated when a point first falls in it."""

    exact: Gram
    rate: float
    _pieces: dict[int, tuple[float, Array, Index]] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.exact.names

    def __call__(self, x: Array) -> tuple[Array, Array]:
        low, high = INDEX_RANGE
        position = (x[:, 0] - low) / _piece_width(self.rate)
        pieces = np.where((x[:, 0] >= low) & (x[:, 0] < high), np.floor(position), -1).astype(int)
        parts = []
        for piece in np.unique(pieces).tolist():
            own = pieces == piece
            parts.append(self.exact(x[own]) if piece < 0 else self._interpolate(piece, position[own] - piece))
        if len(parts) == 1:
            return parts[0]
        place = np.argsort(np.argsort(pieces, kind="stable"))
        offsets, matrices = (np.concatenate(each)[place] for each in zip(*parts, strict=True))
        return offsets, matrices

    def select(self, columns: Index) -> Gram:
        return replace(self, exact=self.exact.select(columns))

    def can_absorb(self, process: Process) -> bool:
        return self.exact.can_absorb(process)

    def absorb(self, constant: Block, kept: Index) -> Gram:
        return replace(self, exact=self.exact.absorb(constant, kept))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pieces": {}}

    def _interpolate(self, piece: int, fractions: Array) -> tuple[Array, Array]:
        if piece not in self._pieces:
            self._pieces[piece] = self._tabulate(piece)
        offset, coefficients, unpack = self._pieces[piece]
        polynomials = np.cos(np.arccos(2 * fractions - 1)[:, None] * np.arange(NODES))
        return np.full(len(fractions), offset), (polynomials @ coefficients).take(unpack, axis=1)

    def _tabulate(self, piece: int) -> tuple[float, Array, Index]:
        """The offset, the coefficients of the packed triangle (NODES, entries), and each entry's place in it."""
        nodes = chebyshev.chebpts1(NODES)
        indices = INDEX_RANGE[0] + (piece + (nodes + 1) / 2) * _piece_width(self.rate)
        offsets, matrices = self.exact(indices[:, None])
        upper = np.triu_indices(matrices.shape[1])
        unpack = np.empty(matrices.shape[1:], dtype=np.intp)
        unpack[upper] = unpack[upper[::-1]] = np.arange(len(upper[0]))
        analysis = np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1))
        return float(offsets[0]), analysis @ matrices[:, upper[0], upper[1]], unpack


def interpolated(exact: Gram, rate: float, size: int) -> Gram:
    """`exact`, of `size` columns, by interpolation if there is room for its tables."""
    pieces = np.ceil(np.ptp(INDEX_RANGE) / _piece_width(rate))
    return InterpolatedGram(exact, rate) if pieces * NODES * size**2 / 2 <= MAX_STORED_VALUES else exact


def _piece_width(rate: float) -> float:
    return 2 * REACH / max(rate, 0.1)
