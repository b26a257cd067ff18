"""A smooth function of many coordinates, as a sum over each one and over a few pairs, fitted by regression.

    f(y) = Σ_i f_i(y_i) + Σ_(i,j) f_ij(y_i, y_j)

Every term is a quadratic spline. A pulsar's log posterior is nearly of this form: a backend's EFAC
trades against its EQUAD, and an amplitude against its index or a rival, but little else is tied.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..support.arrays import Array, Index

# The splines span ± this many standard deviations, and are constant beyond.
REACH = 3.6
# Splines for a coordinate alone, and along each side of a pair.
SINGLE_SPLINES, PAIR_SPLINES = 14, 7
# Prior precisions of a coordinate's coefficients, and of their second differences.
SINGLE_RIDGE, SINGLE_SMOOTHING = 0.01, 0.05
# A pair's mixed differences get the precision that their own size suggests, within these limits. Its coefficients
# get the last figure times that.
PAIR_SMOOTHING, PAIR_RIDGE = (0.03, 30.0), 0.02
# A pair is added if its χ² for each degree of freedom is above this. A needless pair is smoothed away.
PAIR_SIGNIFICANCE = 2.0
# Passes of a fit. Each but the last may add this many pairs for each coordinate.
PASSES, NEW_PAIRS = 4, 0.5
# Points further below the best ones than this many times their spread say only that f is low there.
FLOOR, LEAST_SPREAD = 3.0, 2.0
# Too low a fit gives a heavy weight, and too high a fit only wastes a draw. So a point that lies e above the last
# pass counts exp(CAUTION × e) times, within these limits.
CAUTION, CAUTION_LIMITS = 0.7, (0.3, 10.0)
# Each pass starts from the last, and a proposal needs no more digits.
SOLVER_STEPS, SOLVER_TOLERANCE = 25, 1e-3


@dataclass(frozen=True, eq=False)
class Pairwise:
    """Spline coefficients: `singles` (dims, k), and `tables` (pairs, m, m) for the coordinates `pairs` (pairs, 2)."""

    singles: Array
    pairs: Index
    tables: Array

    @classmethod
    def fit(cls, y: Array, values: Array) -> "Pairwise":
        """Fitted to `values` at points `y` (n, dims), up to a constant. The high values count most."""
        top, middle = np.quantile(values, [0.9, 0.6], method="lower")
        spread = max(top - middle, LEAST_SPREAD)
        floor = -FLOOR * spread
        values = predicted = np.maximum(values - top, 2 * floor)
        no_pairs, no_tables = np.empty((0, 2), dtype=np.intp), np.empty((0, PAIR_SPLINES, PAIR_SPLINES))
        fit = cls(np.zeros((y.shape[1], SINGLE_SPLINES)), no_pairs, no_tables)
        design = _single_design(y)
        for turn in range(PASSES):
            # A false peak must be pulled down as firmly as a true one is followed.
            depths = np.maximum(-np.maximum(values, predicted), 0) / spread
            weights = np.clip(np.exp(CAUTION * (values - predicted).clip(max=20)), *CAUTION_LIMITS) / (1 + depths**2)
            wanted = np.where(values < floor, np.minimum(predicted, floor), values)
            fit, predicted = fit._solved(design, wanted, weights)
            if turn < PASSES - 1:
                added = _telling_pairs(y, weights * (wanted - predicted), fit.pairs)
                fit, design = fit._with_pairs(added), sparse.hstack([design, _pair_design(y, added)], format="csr")
        return fit

    def on_grid(self, grid: Array) -> tuple[Array, Array]:
        """Each f_i, shape (dims, grid), and each f_ij, shape (pairs, grid, grid)."""
        single, pair = (_blocks(*_splines(grid[:, None], k), k).toarray() for k in (SINGLE_SPLINES, PAIR_SPLINES))
        return self.singles @ single.T, pair @ self.tables @ pair.T

    def _with_pairs(self, added: Index) -> "Pairwise":
        tables = np.concatenate([self.tables, np.zeros((len(added), PAIR_SPLINES, PAIR_SPLINES))])
        return Pairwise(self.singles, np.vstack([self.pairs, added]), tables)

    def _solved(self, design: sparse.csr_array, values: Array, weights: Array) -> tuple["Pairwise", Array]:
        """The c that minimises Σ w (values - Xc - constant)² + cᵀPc, by conjugate gradients; and its predictions."""
        penalty, share = self._penalty(), weights / weights.sum()

        def centred(column: Array) -> Array:
            return column - share @ column

        def predicted(c: Array) -> Array:
            return centred(design @ c.astype(np.float32))

        def summed(column: Array) -> Array:
            return design.T @ (weights * column).astype(np.float32)

        scales = design.power(2).T @ weights.astype(np.float32) + penalty.diagonal()
        start = np.concatenate([self.singles.ravel(), self.tables.ravel()])
        c, _ = cg(
            LinearOperator(penalty.shape, lambda c: summed(predicted(c)) + penalty @ c, dtype=float),
            summed(centred(values)).astype(float),
            start,
            rtol=SOLVER_TOLERANCE,
            maxiter=SOLVER_STEPS,
            M=sparse.diags_array(1 / scales),
        )
        singles, tables = np.split(c, [self.singles.size])
        fit = Pairwise(singles.reshape(self.singles.shape), self.pairs, tables.reshape(self.tables.shape))
        return fit, predicted(c) + share @ values

    def _penalty(self) -> sparse.csr_array:
        bends = np.diff(np.eye(SINGLE_SPLINES), 2, axis=0)
        single = SINGLE_SMOOTHING * bends.T @ bends + SINGLE_RIDGE * np.eye(SINGLE_SPLINES)
        steps = np.diff(np.eye(PAIR_SPLINES), axis=0)
        twists = np.kron(steps, steps)
        sizes = ((self.tables.reshape(len(self.pairs), twists.shape[1]) @ twists.T) ** 2).mean(axis=1)
        smoothings = np.where(sizes > 0, np.clip(0.5 / (sizes + 1e-9), *PAIR_SMOOTHING), 1.0)
        pairs = [each * (twists.T @ twists + PAIR_RIDGE * np.eye(PAIR_SPLINES**2)) for each in smoothings]
        return sparse.block_diag([single] * len(self.singles) + pairs, format="csr")


def _splines(y: Array, count: int) -> tuple[Array, Index]:
    """The heights and places of the three evenly spaced quadratic B-splines that reach each y; shape (..., 3)."""
    position = (np.clip(y / REACH, -1, 1 - 1e-9) + 1) / 2 * (count - 2)
    # Single precision is ample for a proposal, and halves the time that a fit waits for memory.
    first, t = position.astype(np.int32), (position % 1).astype(np.float32)
    heights = np.stack([(1 - t) ** 2 / 2, 0.5 + t - t**2, t**2 / 2], axis=-1)
    return heights, first[..., None] + np.arange(3, dtype=np.int32)


def _blocks(heights: Array, places: Index, width: int) -> sparse.csr_array:
    """A matrix with a block of `width` columns for each term, from arrays of shape (n, terms, entries)."""
    n, terms, entries = heights.shape
    columns = places + width * np.arange(terms, dtype=np.int32)[:, None]
    starts = terms * entries * np.arange(n + 1, dtype=np.int32)
    return sparse.csr_array((heights.ravel(), columns.ravel(), starts), shape=(n, terms * width))


def _single_design(y: Array) -> sparse.csr_array:
    return _blocks(*_splines(y, SINGLE_SPLINES), SINGLE_SPLINES)


def _pair_design(y: Array, pairs: Index) -> sparse.csr_array:
    """The products of the two coordinates' splines, for each pair."""
    (first, first_places), (second, second_places) = (_splines(y[:, side], PAIR_SPLINES) for side in pairs.T)
    heights = first[..., None] * second[..., None, :]
    places = PAIR_SPLINES * first_places[..., None] + second_places[..., None, :]
    shape = (len(y), len(pairs), 9)
    return _blocks(heights.reshape(shape), places.reshape(shape), PAIR_SPLINES**2)


def _telling_pairs(y: Array, weighted_misfits: Array, present: Index) -> Index:
    """The pairs, beside those `present`, with which the misfits are most surely correlated."""
    dims, inside = y.shape[1], np.clip(y, -2.5, 2.5)
    shapes = np.stack([inside, inside**2, inside**3 - 2.5 * inside], axis=2).reshape(len(y), -1).astype(np.float32)
    shapes -= shapes.mean(axis=0)
    misfits = weighted_misfits.astype(np.float32)[:, None]
    scores = ((shapes * misfits).T @ shapes) ** 2 / (((shapes * misfits) ** 2).T @ shapes**2 + 1e-20)
    significance = np.triu(scores.reshape(dims, 3, dims, 3).mean(axis=(1, 3)), 1)
    significance[*present.T] = 0
    best = np.argsort(-significance, axis=None, kind="stable")[: int(NEW_PAIRS * dims)]
    return np.column_stack(np.unravel_index(best[significance.flat[best] > PAIR_SIGNIFICANCE], significance.shape))
