"""XᵀN⁻¹X for fixed columns X and ever new white noise, where there are many columns and short sessions.

A session is a set of TOAs that ECORR ties together, so N has one block for each. Within a session,
all the columns of DM noise are combinations of two vectors: their dependence on radio frequency,
and that times the time. Those of the solar wind need one more. So the columns are sorted into such
levels, and a session's rows are written once as X = VR, where R is a staircase: all but its first
few rows are zero in the first levels. At each point,

    XᵀN⁻¹X = Σ (UR)ᵀ(UR),    UᵀU = VᵀN⁻¹V,

and since U is upper triangular, the rows of UR are as short as those of R. Likewise the `narrow`
columns of band and system noise, which go last, are zero in most sessions.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..support.arrays import Array, Index
from ..support.compiling import compiled
from .precision import Epochs, Precision
from .triangles import add_block, add_squares, permute

# Weaker directions than this are the rounding error that sines of large phases carry anyway.
RANK_TOLERANCE = 3e-12
# A column's level is how closely it fits the two vectors of the best of several short runs of columns.
LEVEL_MISFITS, TRIAL_RUNS, RUN_LENGTH = (1e-11, 1e-4), 8, 8
# A session of m TOAs takes as long to factorise as this many times m³ operations of a matrix product.
SESSION_COST = 70


class BySessions:
    """The products of `columns` (TOAs, n), given each TOA's error and the `sessions` that `find_sessions` found."""

    def __init__(self, columns: Array, errors: Array, sessions: list[Index]) -> None:
        whitened, size = columns / errors[:, None], columns.shape[1]
        unit = whitened / np.linalg.norm(whitened, axis=0).clip(min=1e-300)
        narrow = np.count_nonzero(columns, axis=0) < len(columns) / 2
        level = np.where(narrow, len(LEVEL_MISFITS) + 1, _levels(unit, sessions))
        order = np.argsort(level, kind="stable")
        level_starts = np.searchsorted(level[order], np.arange(len(LEVEL_MISFITS) + 1))
        self._place = np.argsort(order)
        self._toas = np.concatenate([toas.ravel() for toas in sessions])
        self._edges = np.cumsum([0, *(toas.shape[1] for toas in sessions for _ in toas)])
        # Row k holds the k-th column of every session's V, side by side.
        self._vectors = np.zeros((1, sessions[-1].shape[1], len(columns)))
        rows, starts, stops = [], [], []
        for toas in sessions:
            rotations, first_level = _staircase(unit[toas], level)
            self._vectors[0, : toas.shape[1], toas] = rotations * errors[toas, None]
            rows.append((rotations.swapaxes(1, 2) @ whitened[toas][..., order]).reshape(-1, size))
            starts.append(level_starts[first_level].ravel())
            reached = columns[toas][..., narrow].any(axis=(1, 2))
            stops.append(np.repeat(np.where(reached, size, size - narrow.sum()), toas.shape[1]))
        self._rows, self._starts, self._stops = np.vstack(rows), np.hstack(starts), np.hstack(stops)
        self._offsets, self._kinds = _layout(self._starts, self._stops)
        self._cost = factorising_cost(sessions) + float(((self._stops - self._starts) ** 2).sum())

    def cost(self, batch: int) -> float:
        """Operations for each point of a batch."""
        return self._cost

    def fill(self, matrices: Array, precision: Precision) -> None:
        """Write the batch's products into the upper triangles of `matrices`, shape (batch, n, n)."""
        size = len(self._place)
        packed, total, scratch = np.empty(self._kinds[-1][2].stop), np.empty((size, size)), np.empty(size**2)
        for b, matrix in enumerate(matrices):
            vectors, solved = self._vectors[0], precision.at(b).solve(self._vectors)[0]
            _whiten(
                self._edges, self._toas, vectors, solved, self._rows, self._starts, self._stops, self._offsets, packed
            )
            if self._kinds[0][1] < size:
                total.fill(0.0)
            for start, width, span in self._kinds:
                block = total if width == size else scratch[: width**2].reshape(width, width)
                add_squares(block, packed[span].reshape(-1, width), keep=0.0)
                if width < size:
                    add_block(total, block, start)
            permute(total, self._place, matrix)


def find_sessions(epochs: Epochs, count: int) -> list[Index]:
    """The TOAs of all sessions of each size in turn, as arrays of shape (sessions, size), from the smallest up."""
    shape = (len(epochs.edges) - 1, count)
    reach = sparse.csr_array((np.ones(len(epochs.toas)), epochs.toas, epochs.edges), shape=shape)
    _, session = connected_components(reach.T @ reach, directed=False)
    toas = np.argsort(session, kind="stable")
    sizes = np.bincount(session)[session[toas]]
    return [toas[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def factorising_cost(sessions: list[Index]) -> float:
    """The part of the cost that does not depend on the columns."""
    return float(sum(SESSION_COST * len(toas) * toas.shape[1] ** 3 for toas in sessions))


def _levels(unit: Array, sessions: list[Index]) -> Index:
    """The level of each column, which has unit length. Only speed depends on it."""
    starts = np.linspace(0, max(unit.shape[1] - RUN_LENGTH, 0), TRIAL_RUNS).astype(int)
    misfits = np.zeros((TRIAL_RUNS, unit.shape[1]))
    for block in (unit[toas] for toas in sessions if toas.shape[1] > 2):
        for misfit, start in zip(misfits, starts, strict=True):
            others = np.linalg.svd(block[..., start : start + RUN_LENGTH])[0][..., 2:]
            misfit += ((others.swapaxes(1, 2) @ block) ** 2).sum(axis=(0, 1))
    levels = np.searchsorted(LEVEL_MISFITS, np.sqrt(misfits))
    return levels[levels.sum(axis=1).argmin()]


def _staircase(blocks: Array, level: Index) -> tuple[Array, Index]:
    """For blocks (sessions, m, n): rotations (sessions, m, m), and the first level that each rotated row reaches."""
    count, size, _ = blocks.shape
    rotations, first_level = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size), dtype=np.intp)
    for own in range(len(LEVEL_MISFITS)):
        rotated = rotations.swapaxes(1, 2) @ blocks[..., level == own]
        rotated /= np.linalg.norm(rotated, axis=(1, 2), keepdims=True).clip(min=1e-300)
        # Rows that an earlier level took keep their places, by being stronger than any other.
        taken = (first_level < own)[..., None]
        markers = taken * np.diag(2 - np.arange(size) / size)
        further, strengths, _ = np.linalg.svd(np.concatenate([rotated * ~taken, markers], axis=2), full_matrices=False)
        rotations = rotations @ further
        first_level += strengths <= RANK_TOLERANCE
    return rotations, first_level


def _layout(starts: Index, stops: Index) -> tuple[Index, list[tuple[int, int, slice]]]:
    """Pack rows of one extent together, the widest first: each row's offset, and each kind's start, width and span."""
    offsets, kinds, end = np.empty_like(starts), [], 0
    for start, stop in sorted(set(zip(starts.tolist(), stops.tolist(), strict=True)), key=lambda p: (p[0] - p[1], p)):
        own, width = np.flatnonzero((starts == start) & (stops == stop)), stop - start
        offsets[own] = end + width * np.arange(len(own))
        if width:
            kinds.append((start, width, slice(end, end + width * len(own))))
        end += width * len(own)
    return offsets, kinds


@compiled(error_model="numpy", fastmath={"contract"})
def _whiten(
    edges: Index,
    toas: Index,
    vectors: Array,
    solved: Array,
    rows: Array,
    starts: Index,
    stops: Index,
    offsets: Index,
    packed: Array,
) -> None:
    """Write the rows of UR into `packed`, from V (`vectors`), N⁻¹V (`solved`) and R (`rows`)."""
    factor = np.empty((len(vectors), len(vectors)))
    for s in range(len(edges) - 1):
        first, size = edges[s], edges[s + 1] - edges[s]
        for k in range(size):
            for m in range(k, size):
                entry = 0.0
                for i in range(first, first + size):
                    entry += vectors[k, toas[i]] * solved[m, toas[i]]
                for i in range(k):
                    entry -= factor[i, k] * factor[i, m]
                factor[k, m] = math.sqrt(entry) if m == k else entry / factor[k, k]
            start, stop = starts[first + k], stops[first + k]
            own = packed[offsets[first + k] : offsets[first + k] + stop - start]
            own[:] = 0.0
            for m in range(k, size):
                row, source = own[starts[first + m] - start :], rows[first + m, starts[first + m] : stop]
                scale = factor[k, m]
                for j in range(len(source)):
                    row[j] += scale * source[j]
