"""Prior variances of Gaussian processes, and their place among a pulsar's basis columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf

from ..support.arrays import Array, Index, positions
from .kernels import eliminate, mirrored

# Keeps 1/φ and the determinant finite; both limits are far beyond any effect on the likelihood.
VARIANCE_LIMITS = (1e-100, 1e100)
# A matrix of correlations whose eigenvalues are negative by less than this is positive but for rounding.
ROUNDING = 1e-10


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
class SwitchedSpectrum:
    """A shared spectrum `base`, times `off` in a pulsar whose own parameter `switch` is under the `threshold`."""

    base: LogLinearSpectrum
    switch: str
    threshold: float
    off: float

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.base.names, self.switch)

    def factor(self, switch: Array) -> Array:
        return np.where(switch < self.threshold, self.off, 1.0)

    def __call__(self, x: Array) -> Array:
        return self.base(x[:, :-1]) * self.factor(x[:, -1:])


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
    #: Whether a pulsar's own process waits to be integrated out with the common ones, whose columns it shares.
    deferred: bool = False

    @property
    def is_late(self) -> bool:
        """Whether it is integrated out in the common stage."""
        return self.common or self.deferred

    def deferred_on(self, columns: Index) -> list["Process"]:
        """An own process as its part on other columns, and a deferred part on `columns`."""
        shared = np.isin(self.columns, columns)
        if self.common or self.dense or not shared.any():
            return [self]
        parts = {False: np.flatnonzero(~shared), True: np.flatnonzero(shared)}
        return [
            Process(_some_columns(self.spectrum, chosen), self.columns[chosen], deferred=deferred)
            for deferred, chosen in parts.items()
            if len(chosen)
        ]

    def moved(self, new_place: Index) -> "Process":
        return replace(self, columns=new_place[self.columns])


def _some_columns(spectrum: Spectrum, chosen: Index) -> Spectrum:
    if isinstance(spectrum, LogLinearSpectrum):
        return LogLinearSpectrum(spectrum.names, spectrum.intercept[chosen], spectrum.slopes[:, chosen])
    return SomeColumns(spectrum, chosen)


def columns_of(processes: Sequence[Process]) -> Index:
    """The columns that any of `processes` uses, in order of first use."""
    return np.array(list(dict.fromkeys(c for process in processes for c in process.columns.tolist())), dtype=np.intp)


def places_of(columns: Index) -> Index:
    """For each column, where it stands in `columns`."""
    place = np.zeros(columns.max(initial=-1) + 1, dtype=np.intp)
    place[columns] = np.arange(len(columns))
    return place


class Block:
    """Processes that are integrated out together. Where they share a column, their variances add."""

    def __init__(self, processes: Sequence[Process], names: Sequence[str]) -> None:
        self.columns = columns_of(processes)
        place = places_of(self.columns)
        parts = [(process.moved(place), positions(process.spectrum.names, names)) for process in processes]
        self._diagonal = [(p.spectrum, _as_slice(p.columns), inputs) for p, inputs in parts if not p.dense]
        self._dense_columns = columns_of([p for p, _ in parts if p.dense])
        among_dense = places_of(self._dense_columns)
        self._dense = [(p.spectrum, _as_square(among_dense[p.columns]), inputs) for p, inputs in parts if p.dense]
        self._signed = not all(isinstance(process.spectrum, LogLinearSpectrum) for process in processes)
        # Own and common processes can be integrated out apart, so each sum must be a variance by itself.
        sides = [[process for process in processes if process.common == side] for side in (False, True)]
        self._sides = [Block(side, names) for side in sides] if self._signed and all(sides) else []
        self._side_columns = [place[side.columns] for side in self._sides]

    def variances(self, x: Array) -> Array:
        """Summed variances of the diagonal processes, shape (batch, columns); NaN where they are negative."""
        total = np.full((len(x), len(self.columns)), 0.0 if self._sides else VARIANCE_LIMITS[0])
        for side, columns in zip(self._sides, self._side_columns, strict=True):
            total[:, columns] += side.variances(x)
        for spectrum, places, inputs in [] if self._sides else self._diagonal:
            if isinstance(places, slice):
                total[:, places] += spectrum(x[:, inputs])
            else:
                np.add.at(total.T, places, spectrum(x[:, inputs]).T)
        if self._signed:
            total[total < 0] = np.nan
        return np.minimum(total, VARIANCE_LIMITS[1], out=total)

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        """Where the processes' covariance is not positive."""
        if not self._signed:
            return np.zeros(len(x), dtype=bool)
        variances = self.variances(x)
        found = np.isnan(variances.sum(axis=1))
        for i in np.flatnonzero(~found) if self._dense else ():
            found[i] = not is_positive(self._dense_covariance(x[[i]], variances[i]))
        return found

    def eliminate(self, matrices: Array, rows: Index, x: Array, device: str) -> tuple[Array, Array]:
        """`kernels.eliminate` on matrices whose first columns are this block's, at the points `x`."""
        variances, each = self.variances(x), np.arange(len(x))
        if not self._dense:
            return eliminate(matrices, rows, variances, each, device)
        parts = [eliminate(*self._whitened(matrices[row], x[[i]], variances[i]), device) for i, row in enumerate(rows)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _dense_covariance(self, x: Array, variances: Array) -> Array:
        """The covariance of the dense processes' columns at one point."""
        covariance = np.diag(variances[self._dense_columns])
        for spectrum, places, inputs in self._dense:
            covariance[places] += spectrum(x[:, inputs])[0]
        return covariance

    def _whitened(self, matrix: Array, x: Array, variances: Array) -> tuple[Array, Index, Array, Index]:
        """Replace the dense processes' columns T by TL, of unit variance, where LLᵀ is their covariance."""
        root, dense = _square_root(self._dense_covariance(x, variances)), _as_slice(self._dense_columns)
        matrix, variances = mirrored(matrix[None].copy())[0], variances.copy()
        rows = dtrmm(1.0, root, matrix[dense].T, side=1, lower=True).T
        rows[:, dense] = dtrmm(1.0, root, rows[:, dense].T, lower=True, trans_a=True).T
        matrix[:, dense], matrix[dense] = rows.T, rows
        variances[dense] = 1.0
        first = np.zeros(1, dtype=np.intp)
        return matrix[None], first, variances[None], first


def is_positive(covariance: Array) -> bool:
    """Whether a symmetric matrix is a covariance, to rounding."""
    variances = covariance.diagonal()
    if not (np.isfinite(covariance).all() and (variances >= 0).all()):
        return False
    widths = np.sqrt(variances + VARIANCE_LIMITS[0])
    correlations = covariance / np.outer(widths, widths)
    np.fill_diagonal(correlations, 1 + ROUNDING)
    return dpotrf(correlations)[1] == 0


def _square_root(covariance: Array) -> Array:
    """A lower triangular L with LLᵀ = `covariance`, which may be singular; NaN if it is no covariance."""
    factor, failed = dpotrf(covariance, lower=True)
    if not failed:
        return factor
    if not is_positive(covariance):
        return np.full_like(covariance, np.nan)
    values, vectors = np.linalg.eigh(covariance)
    (upper,) = qr((vectors * np.sqrt(values.clip(min=0))).T, mode="r")
    return upper.T


def _as_square(columns: Index) -> tuple[Any, ...]:
    span = _as_slice(columns)
    return (span, span) if isinstance(span, slice) else np.ix_(columns, columns)


def _as_slice(columns: Index) -> Index | slice:
    """Consecutive columns as a slice, which is much faster to add into."""
    return slice(columns[0], columns[-1] + 1) if len(columns) and (np.diff(columns) == 1).all() else columns
