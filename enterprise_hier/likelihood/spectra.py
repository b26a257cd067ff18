"""Prior variances of Gaussian processes, and their place among a pulsar's basis columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..support.arrays import Array, Index, positions
from .kernels import eliminate

# Keeps 1/φ and the determinant finite; both limits are far beyond any effect on the likelihood.
VARIANCE_LIMITS = (1e-100, 1e100)


class Spectrum(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, x: Array) -> Array:
        """Variances (batch, k) or covariances (batch, k, k) at points of shape (batch, names)."""


@dataclass(frozen=True, eq=False)
class LogLinearSpectrum:
    """ln φ = intercept + x @ slopes: a power law, a free spectrum, ECORR or a constant."""

    names: tuple[str, ...]
    intercept: Array
    slopes: Array

    def __call__(self, x: Array) -> Array:
        return np.exp(np.minimum(self.intercept + x @ self.slopes, 500.0))


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process on some of a pulsar's columns.

    A `common` one is diagonal and depends only on parameters that other pulsars share.
    """

    spectrum: Spectrum
    columns: Index
    common: bool = False
    dense: bool = False
    label: str = ""
    #: Each column's frequency in Hz, for a Fourier basis.
    frequencies: Array | None = None

    def moved(self, new_place: Index) -> "Process":
        return replace(self, columns=new_place[self.columns])


def columns_of(processes: Sequence[Process]) -> Index:
    """The columns that any of `processes` uses, in order of first use."""
    return np.array(list(dict.fromkeys(c for process in processes for c in process.columns.tolist())), dtype=np.intp)


class Block:
    """Processes that are integrated out together. Where they share a column, their variances add."""

    def __init__(self, processes: Sequence[Process], names: Sequence[str]) -> None:
        self.columns = columns_of(processes)
        place = np.zeros(self.columns.max(initial=-1) + 1, dtype=np.intp)
        place[self.columns] = np.arange(len(self.columns))
        parts = [(process.moved(place), positions(process.spectrum.names, names)) for process in processes]
        self._diagonal = [(p.spectrum, _as_slice(p.columns), inputs) for p, inputs in parts if not p.dense]
        self._dense = [(p, inputs) for p, inputs in parts if p.dense]

    def variances(self, x: Array) -> Array:
        """Summed variances of the diagonal processes, shape (batch, columns)."""
        total = np.full((len(x), len(self.columns)), VARIANCE_LIMITS[0])
        for spectrum, columns, inputs in self._diagonal:
            if isinstance(columns, slice):
                total[:, columns] += spectrum(x[:, inputs])
            else:
                np.add.at(total.T, columns, spectrum(x[:, inputs]).T)
        return np.minimum(total, VARIANCE_LIMITS[1], out=total)

    def eliminate(self, matrices: Array, rows: Index, x: Array, device: str) -> tuple[Array, Array]:
        """`kernels.eliminate` on matrices whose first columns are this block's, at the points `x`."""
        variances, each = self.variances(x), np.arange(len(x))
        if not self._dense:
            return eliminate(matrices, rows, variances, each, device)
        parts = [eliminate(*self._whitened(matrices[row], x[[i]], variances[i]), device) for i, row in enumerate(rows)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _whitened(self, matrix: Array, x: Array, variances: Array) -> tuple[Array, Index, Array, Index]:
        """Rotate the dense processes' columns so that their covariance is diagonal."""
        covariance = np.diag(variances)
        for process, inputs in self._dense:
            covariance[np.ix_(process.columns, process.columns)] += process.spectrum(x[:, inputs])[0]
        dense = columns_of([process for process, _ in self._dense])
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance[np.ix_(dense, dense)]))
        matrix, variances = matrix.copy(), variances.copy()
        matrix[:, dense] = matrix[:, dense] @ vectors
        matrix[dense] = vectors.T @ matrix[dense]
        variances[dense] = np.clip(values, *VARIANCE_LIMITS)
        first = np.zeros(1, dtype=np.intp)
        return matrix[None], first, variances[None], first


def _as_slice(columns: Index) -> Index | slice:
    """Consecutive columns as a slice, which is much faster to add into."""
    return slice(columns[0], columns[-1] + 1) if len(columns) and (np.diff(columns) == 1).all() else columns
