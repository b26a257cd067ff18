"""XᵀN⁻¹X for fixed columns X and ever new white noise, where there are many TOAs for each backend.

    XᵀN⁻¹X = Σᵢ wᵢ xᵢxᵢᵀ - Σₑ (Xᵀzₑ)(Xᵀzₑ)ᵀ

In a group of TOAs the weights w = 1 / (scale σ² + floor) span only a dozen or two shapes, to
rounding, whatever scale and floor are. Each shape's matrix is stored, so that a batch of the first
sum is one matrix product whose cost does not grow with the number of TOAs.
"""

import bisect
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..support.arrays import Array, Index
from ..support.compiling import compiled
from .precision import Epochs, Precision
from .triangles import add_squares, unpack

# Relative error allowed in each TOA's weight when the weights are expanded in shapes.
WEIGHT_TOLERANCE = 3e-11
# Values stored for those shapes; the groups that would gain least are summed over their TOAs instead.
MAX_STORED_VALUES = 2**26
# Reading one shape's matrix from memory, once for a batch, takes as long as summing over this many TOAs.
TOAS_PER_SHAPE = 7


class _Group(NamedTuple):
    toas: Index
    shapes: Array

    @property
    def gain(self) -> float:
        return len(self.toas) / len(self.shapes)


class ByShapes:
    """The products of `columns` (TOAs, n), given each TOA's error and white-noise group."""

    def __init__(
        self, columns: Array, errors: Array, group: Index, epochs: Epochs, tolerance: float = WEIGHT_TOLERANCE
    ) -> None:
        self._columns, self._errors = columns, errors
        members = (np.flatnonzero(group == g) for g in np.unique(group))
        groups = sorted(
            (_Group(toas, _weight_shapes(errors[toas] ** 2, tolerance)) for toas in members), key=lambda g: -g.gain
        )
        self._toas = np.concatenate([each.toas for each in groups])
        self._toa_edges = np.cumsum([0, *(len(each.toas) for each in groups)])
        self._shape_edges = np.cumsum([0, *(len(each.shapes) for each in groups)])
        fits = self._shape_edges[1:] * columns.shape[1] ** 2 / 2 <= MAX_STORED_VALUES
        self._stored = [each for each, fit in zip(groups, fits, strict=True) if fit and each.gain > 1]
        self._negative_gains = [-each.gain for each in self._stored]
        self._each_toa, self._each_epoch = np.arange(len(columns) + 1), np.arange(len(epochs.edges) - 1)

    def cost(self, batch: int) -> float:
        """Operations for each point of a batch."""
        shapes, toas = self._plan(batch)
        return (shapes * (1 + TOAS_PER_SHAPE / batch) + len(toas) + len(self._each_epoch)) * self._columns.shape[1] ** 2

    def fill(self, matrices: Array, precision: Precision) -> None:
        """Write the batch's products into the upper triangles of `matrices`, shape (batch, n, n)."""
        (shapes, toas), (analysis, triangles) = self._plan(len(matrices)), self._expansion
        sums = (analysis @ precision.weights.T)[:shapes].T @ triangles[:shapes]
        edges, reached = precision.epochs.edges, precision.epochs.toas
        for matrix, packed, weights, z in zip(matrices, sums, precision.weights, precision.z, strict=True):
            unpack(packed, matrix)
            if len(toas):
                add_squares(matrix, _rows(toas, self._each_toa, self._each_toa, np.sqrt(weights), self._columns))
            if len(z):
                add_squares(matrix, _rows(self._each_epoch, edges, reached, z, self._columns), sign=-1.0)

    def _plan(self, batch: int) -> tuple[int, Index]:
        """How many of the stored shapes pay for a batch of this size, and the TOAs that those leave out."""
        groups = bisect.bisect_left(self._negative_gains, -1 - TOAS_PER_SHAPE / batch)
        return self._shape_edges[groups], self._toas[self._toa_edges[groups] :]

    @cached_property
    def _expansion(self) -> tuple[sparse.csr_array, Array]:
        """The map from weights to amounts of each shape (shapes, TOAs), and each shape's packed matrix."""
        upper = np.triu(np.ones((self._columns.shape[1],) * 2, dtype=bool))
        count, errors = self._shape_edges[len(self._stored)], self._errors
        analysis, triangles, row = np.zeros((count, len(errors))), np.empty((count, upper.sum())), 0
        for toas, shapes in self._stored:
            whitened = self._columns[toas] / errors[toas, None]
            for shape in shapes:
                analysis[row, toas] = shape * errors[toas] ** 2
                triangles[row] = ((whitened.T * shape) @ whitened)[upper]
                row += 1
        return sparse.csr_array(analysis), triangles


def _weight_shapes(variances: Array, tolerance: float) -> Array:
    """Orthonormal rows that span σ² / (σ² + q) for every q ≥ 0."""
    floors = np.geomspace(1e-3 * variances.min(), 1e3 * variances.max(), 160)
    family = np.vstack([np.ones_like(variances), variances, variances / (variances + floors[:, None])])
    _, values, shapes = np.linalg.svd(family / np.linalg.norm(family, axis=1, keepdims=True), full_matrices=False)
    return shapes[values > tolerance]


@compiled(fastmath={"contract"})
def _rows(chosen: Index, edges: Index, toas: Index, factors: Array, columns: Array) -> Array:
    """rows[k] = Σ factors[i] columns[toas[i]], over i from edges[chosen[k]] to the next edge."""
    rows = np.empty((len(chosen), columns.shape[1]))
    for k, e in enumerate(chosen):
        row, source, factor = rows[k], columns[toas[edges[e]]], factors[edges[e]]
        for j in range(len(row)):
            row[j] = factor * source[j]
        for i in range(edges[e] + 1, edges[e + 1]):
            source, factor = columns[toas[i]], factors[i]
            for j in range(len(row)):
                row[j] += factor * source[j]
    return rows
