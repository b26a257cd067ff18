"""A pulsar's data, weighted by its whole covariance P and projected on some common columns F."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index, chunks, positions
from ..support.compiling import compiled
from .spectra import Block, LogLinearSpectrum, Process, Spectrum
from .terms import CHUNK_VALUES, Term

# Points side by side in the innermost loops, which the compiler turns into vector instructions.
LANES = 32


@dataclass(frozen=True, eq=False)
class SomeColumns:
    """The `chosen` variances of a diagonal spectrum."""

    whole: Spectrum
    chosen: Index

    @property
    def names(self) -> tuple[str, ...]:
        return self.whole.names

    def __call__(self, x: Array) -> Array:
        return self.whole(x)[:, self.chosen]


class Filter:
    """For the residuals r of `term`, the columns F of its common processes `labels`, and a scale s for each,

        u = s Fᵀ P⁻¹ r        shape (batch, columns)
        z = s Fᵀ P⁻¹ F s      shape (batch, columns, columns), which is the covariance of u.

    A remainder would give the same. But where own noise shares the common columns, as red noise does, it
    integrates them out twice, and takes twice as long.
    """

    def __init__(self, term: Term, labels: Sequence[str]) -> None:
        parts = [part for process in term.processes for part in _split(process, term.common.columns)]
        self._own = Block([part for part in parts if not part.common], term.names)
        self._shared = Block([part for part in parts if part.common], term.names)
        self._gram = term._gram.select(np.concatenate([self._own.columns, self._shared.columns]))
        self._gram_inputs = positions(self._gram.names, term.names)
        # Whatever calls Enterprise changes its caches, so only one thread may do so.
        closed_form = all(isinstance(process.spectrum, LogLinearSpectrum) for process in term.processes)
        self.is_stateless = closed_form and not self._gram.names
        wanted = {process.label: process.columns for process in term.processes if process.common}
        order = self._shared.columns.tolist()
        self._places = np.array([order.index(column) for label in labels for column in wanted[label]], np.uintp)

    def fill(self, x: Array, scale: Array, u: Array, z: Array) -> None:
        """Write `u` and `z` at points of shape (batch, the term's names): NaN where a factorisation fails."""
        columns = len(self._own.columns) + len(self._shared.columns) + 1
        for part in chunks(len(x), CHUNK_VALUES // columns**2 if self._gram.names else len(x)):
            matrices = self._gram(x[part, self._gram_inputs])[1]
            rows = np.arange(part.stop - part.start) % len(matrices)
            rest = self._own.eliminate(matrices, rows, x[part], "cpu")[1]
            _filter(rest, self._shared.variances(x[part]), self._places, scale[part], u[part], z[part])


def _split(process: Process, common_columns: Index) -> list[Process]:
    """An own process as its part on other columns, and its part on `common_columns`, marked as common."""
    shared = np.isin(process.columns, common_columns)
    if process.common or process.dense or not shared.any():
        return [process]
    parts = {False: np.flatnonzero(~shared), True: np.flatnonzero(shared)}
    return [
        Process(SomeColumns(process.spectrum, chosen), process.columns[chosen], common)
        for common, chosen in parts.items()
        if len(chosen)
    ]


@compiled(error_model="numpy", fastmath={"contract", "reassoc"})
def _filter(remainders: Array, variances: Array, places: Index, scale: Array, u: Array, z: Array) -> None:
    """With remainders [[A, b], [bᵀ, c]] and D = 1/φ for all that is left:  Fᵀ P⁻¹ [F r] = D (A + D)⁻¹ [A b].

    Off its diagonal, D (A + D)⁻¹ A = -D (A + D)⁻¹ D. On it, D would be added, and cancel for a quiet process.
    """
    size = variances.shape[1]
    work, factors = np.empty((size, size, LANES)), np.empty(len(places))
    inverse, diagonal, solved = np.empty((size, size)), np.empty(size), np.empty(size)
    for first in range(0, len(remainders), LANES):
        for lane in range(LANES):
            b = min(first + lane, len(remainders) - 1)
            for i in range(np.uintp(size)):
                for j in range(i + np.uintp(1)):
                    work[i, j, lane] = remainders[b, i, j]
                work[i, i, lane] += 1 / variances[b, i]
        _invert_negated(work)
        for b in range(first, min(first + LANES, len(remainders))):
            own = np.uintp(b - first)
            for i in range(np.uintp(size)):
                for j in range(i + np.uintp(1)):
                    inverse[i, j] = inverse[j, i] = work[i, j, own]
            for i in range(np.uintp(size)):
                with_a = with_b = 0.0
                for j in range(np.uintp(size)):
                    with_a -= inverse[i, j] * remainders[b, i, j]
                    with_b -= inverse[i, j] * remainders[b, size, j]
                diagonal[i], solved[i] = with_a * variances[b, i], with_b
            for i in range(size):
                inverse[i, i] = diagonal[i]
            for m, i in enumerate(places):
                factors[m] = scale[b, m] / variances[b, i]
                u[b, m] = factors[m] * solved[i]
            for m in range(np.uintp(len(places))):
                for n in range(np.uintp(len(places))):
                    z[b, m, n] = factors[m] * factors[n] * inverse[places[m], places[n]]


@compiled(error_model="numpy", fastmath={"contract"})
def _invert_negated(work: Array) -> None:
    """Replace each lower triangle of (size, size, LANES) by that of minus its inverse, sweeping pivot by pivot."""
    # The lanes are counted at run time, since a loop of known length is unrolled instead of vectorised.
    size, lanes = len(work), np.uintp(work.shape[2])
    column, scaled, inverse = np.empty((size, work.shape[2])), np.empty((size, work.shape[2])), np.empty(work.shape[2])
    for k in range(np.uintp(size)):
        for lane in range(lanes):
            inverse[lane] = 1 / work[k, k, lane] if work[k, k, lane] > 0 else np.nan
        for i in range(np.uintp(size)):
            for lane in range(lanes):
                column[i, lane] = work[max(i, k), min(i, k), lane]
                scaled[i, lane] = column[i, lane] * inverse[lane]
        for i in range(np.uintp(size)):
            for j in range(i + np.uintp(1)):
                for lane in range(lanes):
                    work[i, j, lane] -= scaled[i, lane] * column[j, lane]
        for i in range(np.uintp(size)):
            for lane in range(lanes):
                work[max(i, k), min(i, k), lane] = -inverse[lane] if i == k else scaled[i, lane]
