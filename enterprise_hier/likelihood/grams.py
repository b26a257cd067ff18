"""A pulsar's data as the likelihood sees them: the Gram matrix [T r]ᵀ N⁻¹ [T r].

The residuals r are its last column. With every other column integrated out, what is left is χ², and
ln L = offset - (χ² + ln det(1 + φ TᵀN⁻¹T)) / 2, where offset = -ln det(2πN) / 2.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array, Index
from .spectra import Block, Process

NO_PARAMETERS = np.empty((1, 0))


class Ridge(NamedTuple):
    """A free EFAC and a free log10 EQUAD of the same TOAs, whose errors have the geometric mean `error`."""

    efac: str
    equad: str
    error: float
    is_tempo2: bool


class Gram(ABC):
    """The Gram matrix as a function of the parameters `names`."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Offsets (batch,) and matrices (batch, n, n); batch is 1 where nothing varies.

        Only the upper triangles need be filled. The caller may write to a batch of several matrices.
        """

    @abstractmethod
    def select(self, columns: Index) -> "Gram":
        """The Gram matrix of these columns, which may repeat, followed by the residuals."""

    @property
    def ridges(self) -> list[Ridge]:
        return []

    def within(self, tolerance: float) -> "Gram":
        """One that may be quicker, for erring by this share in the TOAs' weights."""
        return self

    @property
    def shift_names(self) -> tuple[str, ...]:
        """Those of `names` that are the sizes of shared delays of fixed shape."""
        return ()

    @property
    def unshifted(self) -> "Gram":
        """This matrix with no such delay subtracted, and a column for each before the residuals."""
        return self

    def can_absorb(self, process: Process) -> bool:
        """Whether a process of constant variance can be integrated out once, for all points."""
        return False

    def absorb(self, constant: Block, kept: Index) -> "Gram":
        """The Gram matrix of the columns `kept`, with the `constant` processes counted as part of N."""
        return self.select(kept)


@dataclass(frozen=True, eq=False)
class FixedGram(Gram):
    offset: float
    matrix: Array

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    def __call__(self, x: Array) -> tuple[Array, Array]:
        return np.array([self.offset]), self.matrix[None]

    def select(self, columns: Index) -> "FixedGram":
        kept = np.append(columns, -1)
        return FixedGram(self.offset, self.matrix[np.ix_(kept, kept)])

    def can_absorb(self, process: Process) -> bool:
        return True

    def absorb(self, constant: Block, kept: Index) -> "FixedGram":
        return self.select(np.concatenate([constant.columns, kept])).without_first(constant)

    def without_first(self, constant: Block) -> "FixedGram":
        """This matrix with its first columns, which are those of the `constant` processes, integrated out."""
        log_det, rest = constant.eliminate(self.matrix[None], np.zeros(1, dtype=np.intp), NO_PARAMETERS, "cpu")
        return FixedGram(float(self.offset - 0.5 * log_det[0]), rest[0])


def distinct_rows(x: Array) -> tuple[Index, Index]:
    """The first of each distinct row, and which of those each row is."""
    if len(x) == 1 or x.shape[1] == 0:
        return np.zeros(1, dtype=np.intp), np.zeros(len(x), dtype=np.intp)
    packed = np.ascontiguousarray(x).view(np.dtype((np.void, x.itemsize * x.shape[1])))[:, 0]
    return np.unique(packed, return_index=True, return_inverse=True)[1:]
