"""A pulsar's data, weighted by its whole covariance P and projected on some common columns F."""

from collections.abc import Sequence

import numpy as np

from ..support.arrays import Array, chunks, positions
from .spectra import Block, LogLinearSpectrum
from .sweeping import sweep
from .terms import CHUNK_VALUES, Term


class Filter:
    """For the residuals r of `term`, the columns F of its common processes `labels`, and a scale s for each,

        u = s Fᵀ P⁻¹ r        shape (batch, columns)
        z = s Fᵀ P⁻¹ F s      shape (batch, columns, columns), which is the covariance of u.

    A remainder would give the same. But where own noise shares the common columns, as red noise does, it
    integrates them out twice, and takes twice as long.
    """

    def __init__(self, term: Term, labels: Sequence[str]) -> None:
        parts = [part for process in term.processes for part in process.deferred_on(term.common.columns)]
        self._own = Block([part for part in parts if not part.is_late], term.names)
        self._shared = Block([part for part in parts if part.is_late], term.names)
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
            sweep(rest, self._shared.variances(x[part]), self._places, scale[part], u[part], z[part])
