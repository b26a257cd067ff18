"""Shared delays of fixed shape and free size, such as errors of the ephemeris or the solar wind.

Their shapes D are columns of the Gram matrix. So the residuals r - Ds can be formed at any stage,
and a pulsar's own stage need not know the sizes s.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index
from .grams import Gram, Ridge
from .kernels import mirrored
from .spectra import Block, Process


def subtracted(matrices: Array, shifts: Array) -> Array:
    """Symmetric Gram matrices of [F D r] as those of [F, r - Ds], for `shifts` s of shape (batch, delays)."""
    if not shifts.shape[1]:
        return matrices
    kept = matrices.shape[1] - shifts.shape[1] - 1
    mixture = np.column_stack([-shifts, np.ones(len(shifts))])
    border = (matrices[:, :, kept:] @ mixture[:, :, None])[:, :, 0]
    result = np.empty((len(shifts), kept + 1, kept + 1))
    result[:, :kept, :kept] = matrices[:, :kept, :kept]
    result[:, :kept, kept] = result[:, kept, :kept] = border[:, :kept]
    result[:, kept, kept] = np.einsum("bi,bi->b", border[:, kept:], mixture)
    return result


@dataclass(frozen=True, eq=False)
class ShiftedGram(Gram):
    """The Gram matrix `inner`, whose `size` columns are followed by one for each of `delay_names`."""

    inner: Gram
    size: int
    delay_names: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.inner.names, *self.delay_names)

    @property
    def shift_names(self) -> tuple[str, ...]:
        return self.delay_names

    @property
    def unshifted(self) -> Gram:
        return self.inner

    def __call__(self, x: Array) -> tuple[Array, Array]:
        count = len(self.inner.names)
        offsets, matrices = self.inner(x[:, :count])
        return offsets + np.zeros(len(x)), subtracted(mirrored(matrices.copy()), x[:, count:])

    def select(self, columns: Index) -> "ShiftedGram":
        return ShiftedGram(self.inner.select(self._with_delays(columns)), len(columns), self.delay_names)

    @property
    def ridges(self) -> list[Ridge]:
        return self.inner.ridges

    def within(self, tolerance: float) -> "ShiftedGram":
        return ShiftedGram(self.inner.within(tolerance), self.size, self.delay_names)

    def can_absorb(self, process: Process) -> bool:
        return self.inner.can_absorb(process)

    def absorb(self, constant: Block, kept: Index) -> "ShiftedGram":
        return ShiftedGram(self.inner.absorb(constant, self._with_delays(kept)), len(kept), self.delay_names)

    def _with_delays(self, columns: Index) -> Index:
        return np.concatenate([columns, self.size + np.arange(len(self.delay_names))])
