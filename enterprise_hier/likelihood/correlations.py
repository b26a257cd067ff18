"""How one process is correlated between pulsars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ..support.arrays import Array, Index
from .spectra import Spectrum


class Overlap(Protocol):
    """Correlations that depend on the parameters `names`."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, x: Array) -> Array:
        """Γ with a zero diagonal, shape (batch, slots or 1, members, members), at points of shape (batch, names)."""


@dataclass(frozen=True, eq=False)
class LinearOverlap:
    """Γ = intercept + x @ slopes: bins, splines, Legendre series and their like."""

    names: tuple[str, ...]
    intercept: Array
    slopes: Array

    def __call__(self, x: Array) -> Array:
        return self.intercept + np.tensordot(x, self.slopes, axes=1)


@dataclass(frozen=True, eq=False)
class Correlation:
    """The covariance φ(x) Γ between pulsars of one process, where φ is its variance in the first of them.

    Each pulsar's own variance is in its term, so Γ has a zero diagonal.

    Attributes
    ----------
    between : shape (members, members), or (slots, members, members) if it depends on frequency
        Γ; only an example of it, if it is `free`.
    slots
        The process's places among the coupled columns.
    is_positive
        Whether Γ is fixed, and is a covariance once the process's own variances are put on its diagonal.
    """

    spectrum: Spectrum
    between: Array
    slots: Index
    is_positive: bool = True
    free: Overlap | None = None

    @cached_property
    def patterns(self) -> list[tuple[Array, Index]]:
        """The distinct matrices of a fixed Γ, each with the places in the spectrum at which it holds."""
        if self.between.ndim == 2:
            return [(self.between, np.arange(len(self.slots)))]
        distinct, which = np.unique(self.between, axis=0, return_inverse=True)
        return [(matrix, np.flatnonzero(which.ravel() == i)) for i, matrix in enumerate(distinct)]
