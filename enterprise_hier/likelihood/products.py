"""XᵀN⁻¹X for fixed columns X and ever new white noise, with far fewer sums than there are TOAs.

    XᵀN⁻¹X = Σᵢ wᵢ xᵢxᵢᵀ - Σₑ (Xᵀzₑ)(Xᵀzₑ)ᵀ

In a group of TOAs the weights w = 1 / (scale σ² + floor) span only a dozen or two shapes, to
rounding, whatever scale and floor are. Each shape's matrix is stored, so that a batch of the first
sum is one matrix product whose cost does not grow with the number of TOAs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg.blas import dsyrk

from ..support.arrays import Array, Index
from ..support.compiling import compiled
from .precision import Epochs, Precision

# Relative error allowed in each TOA's weight when the weights are expanded in shapes.
WEIGHT_TOLERANCE = 3e-11
# Values stored for those shapes; the groups that would gain least are summed over their TOAs instead.
MAX_STORED_VALUES = 3 * 2**24
# Reading one shape's matrix from memory, once for a batch, takes as long as summing over this many TOAs.
TOAS_PER_SHAPE = 6
# Band and system noise leave columns zero at most TOAs. Skipping them pays from this many such columns.
LEAST_NARROW_COLUMNS = 32


class Products:
    """XᵀN⁻¹X for the `columns` X (TOAs, n), given each TOA's error and white-noise group."""

    def __init__(self, columns: Array, errors: Array, group: Index, epochs: Epochs) -> None:
        narrow = np.count_nonzero(columns, axis=0) < len(columns) / 2
        narrow &= narrow.sum() >= LEAST_NARROW_COLUMNS
        # With the narrow columns last, the TOAs that none of them reaches have short rows.
        order = np.argsort(narrow, kind="stable")
        self._place, ordered, size = np.argsort(order), columns.take(order, axis=1), columns.shape[1]
        short = ~columns[:, narrow].any(axis=1) & narrow.any()
        short_epoch = np.logical_and.reduceat(short[epochs.toas], epochs.edges[:-1])
        sets = [(~short, ~short_epoch, size), (short, short_epoch, size - int(narrow.sum()))]
        self._parts = [
            _Part(ordered, width, errors, np.where(toas, group, -1), own_epochs)
            for toas, own_epochs, width in (sets if short.any() else sets[:1])
        ]

    def fill(self, matrices: Array, precision: Precision) -> None:
        """Write the batch's products into the upper triangles of `matrices`, shape (batch, n, n)."""
        sums = [np.empty((part.width, part.width)) for part in self._parts]
        stored = [part.stored_sums(precision.weights) for part in self._parts]
        for b, matrix in enumerate(matrices):
            for part, total, (triangles, other_toas) in zip(self._parts, sums, stored, strict=True):
                _unpack(triangles[b], total)
                part.add_rows(total, other_toas, precision, b)
            _gather(sums[0], sums[-1] if len(sums) > 1 else sums[0][:0], self._place, matrix)


class _Group(NamedTuple):
    toas: Index
    shapes: Array

    @property
    def gain(self) -> float:
        return len(self.toas) / len(self.shapes)


class _Part:
    """The share of some TOAs (those with `group` ≥ 0) and epochs, which reach only the first `width` columns."""

    def __init__(self, columns: Array, width: int, errors: Array, group: Index, epochs: NDArray[np.bool_]) -> None:
        self.width, self._columns, self._epochs = width, columns, np.flatnonzero(epochs)
        members = (np.flatnonzero(group == g) for g in np.unique(group[group >= 0]))
        groups = sorted((_Group(toas, _weight_shapes(errors[toas] ** 2)) for toas in members), key=lambda g: -g.gain)
        self._toas = np.concatenate([np.empty(0, dtype=np.intp), *(each.toas for each in groups)])
        self._toa_edges = np.cumsum([0, *(len(each.toas) for each in groups)])
        self._shape_edges = np.cumsum([0, *(len(each.shapes) for each in groups)])
        room = MAX_STORED_VALUES * len(self._toas) / len(columns) / (width * (width + 1) / 2)
        stored = [g for g, end in zip(groups, self._shape_edges[1:], strict=True) if end <= room and g.gain > 1]
        self._gains = np.array([each.gain for each in stored])
        self._analysis, self._triangles = _expansion(columns[:, :width], errors, stored)
        self._each_toa = np.arange(len(columns) + 1)

    def stored_sums(self, weights: Array) -> tuple[Array, Index]:
        """Σ wᵢ xᵢxᵢᵀ as packed triangles, over the groups for which shapes are faster; and the TOAs left out."""
        groups = np.count_nonzero(self._gains > 1 + TOAS_PER_SHAPE / len(weights))
        count = self._shape_edges[groups]
        amounts = (self._analysis @ weights.T)[:count].T if count else np.empty((len(weights), 0))
        return amounts @ self._triangles[:count], self._toas[self._toa_edges[groups] :]

    def add_rows(self, total: Array, toas: Index, precision: Precision, b: int) -> None:
        """Add the sums over `toas` and over the epochs, at point `b`, to the upper triangle of `total`."""
        if len(toas):
            self._add_squares(total, 1.0, toas, self._each_toa, self._each_toa, np.sqrt(precision.weights[b]))
        if len(self._epochs):
            self._add_squares(total, -1.0, self._epochs, precision.epochs.edges, precision.epochs.toas, precision.z[b])

    def _add_squares(self, total: Array, sign: float, chosen: Index, edges: Index, toas: Index, factors: Array) -> None:
        rows = np.empty((len(chosen), self.width))
        _combine(chosen, edges, toas, factors, self._columns, rows)
        dsyrk(sign, rows.T, beta=1.0, c=total.T, lower=True, overwrite_c=True)


def _expansion(columns: Array, errors: Array, groups: list[_Group]) -> tuple[sparse.csr_array, Array]:
    """The map from weights to amounts of each shape (shapes, TOAs), and each shape's packed matrix."""
    upper = np.triu(np.ones((columns.shape[1],) * 2, dtype=bool))
    count = sum(len(group.shapes) for group in groups)
    analysis, triangles, row = np.zeros((count, len(errors))), np.empty((count, upper.sum())), 0
    for toas, shapes in groups:
        whitened = columns[toas] / errors[toas, None]
        for shape in shapes:
            analysis[row, toas] = shape * errors[toas] ** 2
            triangles[row] = ((whitened.T * shape) @ whitened)[upper]
            row += 1
    return sparse.csr_array(analysis), triangles


def _weight_shapes(variances: Array) -> Array:
    """Orthonormal rows that span σ² / (σ² + q) for every q ≥ 0."""
    floors = np.geomspace(1e-3 * variances.min(), 1e3 * variances.max(), 160)
    family = np.vstack([np.ones_like(variances), variances, variances / (variances + floors[:, None])])
    _, values, shapes = np.linalg.svd(family / np.linalg.norm(family, axis=1, keepdims=True), full_matrices=False)
    return shapes[values > WEIGHT_TOLERANCE]


@compiled(fastmath={"contract"})
def _combine(chosen: Index, edges: Index, toas: Index, factors: Array, columns: Array, rows: Array) -> None:
    """rows[k] = Σ factors[i] columns[toas[i]], over i from edges[chosen[k]] to the next edge."""
    for k, e in enumerate(chosen):
        row, source, factor = rows[k], columns[toas[edges[e]]], factors[edges[e]]
        for j in range(len(row)):
            row[j] = factor * source[j]
        for i in range(edges[e] + 1, edges[e + 1]):
            source, factor = columns[toas[i]], factors[i]
            for j in range(len(row)):
                row[j] += factor * source[j]


@compiled()
def _unpack(triangle: Array, matrix: Array) -> None:
    """Write a packed upper triangle into `matrix`."""
    start = 0
    for i in range(len(matrix)):
        row, source = matrix[i, i:], triangle[start:]
        for j in range(len(row)):
            row[j] = source[j]
        start += len(row)


@compiled()
def _gather(total: Array, corner: Array, place: Index, matrix: Array) -> None:
    """Add `corner` to the top left of `total`, then set matrix[i, j] = total[place[i], place[j]]: upper triangles."""
    for i in range(len(corner)):
        row, source = total[i, i:], corner[i, i:]
        for j in range(len(source)):
            row[j] += source[j]
    for i in range(len(matrix)):
        row, own, others = matrix[i, i:], np.uintp(place[i]), place[i:]
        for j in range(len(row)):
            other = np.uintp(others[j])
            row[j] = total[own, other] if own <= other else total[other, own]
