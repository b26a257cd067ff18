"""Columns that move with the parameters: the residuals less deterministic signals, and free bases.

Only their rows of the Gram matrix are computed afresh. For the fixed columns X and the moving ones V,

    [X V]ᵀ N⁻¹ [X V] = [[core, XᵀN⁻¹V], [VᵀN⁻¹X, VᵀN⁻¹V]].
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..support.arrays import Array, Index, chunks, positions
from .grams import NO_PARAMETERS, FixedGram, Gram, Ridge
from .kernels import mirrored
from .precision import Precision
from .spectra import Block, Process

# Values of moving columns held at once: few enough for the cache, but enough rows for a fast product.
CHUNK_VALUES, LEAST_ROWS = 2**16, 32


class Varying(Protocol):
    """Anything that is a function of the parameters `names`."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, x: Array) -> Array: ...


class Noise(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, x: Array) -> Precision: ...


@dataclass(frozen=True, eq=False)
class FixedNoise:
    precision: Precision
    names: tuple[str, ...] = ()

    def __call__(self, x: Array) -> Precision:
        return self.precision


@dataclass(frozen=True, eq=False)
class LinearDelay:
    """x @ slopes, with slopes of shape (names, TOAs): the solar wind, for one."""

    names: tuple[str, ...]
    slopes: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.slopes


@dataclass(frozen=True, eq=False)
class ChromaticBasis:
    """`rows` (k, TOAs) times exp(index × `log_ratios`), with ln(reference / radio frequency) for each TOA."""

    names: tuple[str, ...]
    rows: Array
    log_ratios: Array

    def __call__(self, x: Array) -> Array:
        return self.rows * np.exp(x * self.log_ratios)[:, None]


@dataclass(frozen=True, eq=False)
class Motion:
    """All that moves in one pulsar. At a batch of points:

    Attributes
    ----------
    bases
        Each gives its columns, shape (batch, k, TOAs); together they have `width` of them.
    delays
        Each gives what it subtracts from the `residuals`, shape (batch, TOAs).
    offsets
        Each gives what it adds to ln L, shape (batch,): the likelihood of wideband DMs, for one.
    """

    residuals: Array
    bases: tuple[Varying, ...]
    width: int
    delays: tuple[Varying, ...]
    offsets: tuple[Varying, ...]

    @property
    def parts(self) -> tuple[Varying, ...]:
        return (*self.bases, *self.delays, *self.offsets)


@dataclass(frozen=True, eq=False)
class MovingGram(Gram):
    """A Gram matrix with some moving columns.

    Attributes
    ----------
    core
        The Gram matrix of the fixed `columns` (TOAs, n) under the `noise`. Its residuals are not used.
    absorbed : shape (TOAs, a)
        Constant processes, which take (VᵀN⁻¹A)(VᵀN⁻¹A)ᵀ from VᵀN⁻¹V.
    order
        Where each of this matrix's columns stands among the fixed ones followed by the bases'.
    """

    core: Gram
    noise: Noise
    columns: Array
    absorbed: Array
    motion: Motion
    order: Index

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self._name_groups for name in names))

    @property
    def ridges(self) -> list[Ridge]:
        return self.core.ridges

    def __call__(self, x: Array) -> tuple[Array, Array]:
        fixed = self.columns.shape[1]
        moving = self.motion.width + 1
        offsets, core = self.core(x[:, self._inputs[self.noise.names]])
        if len(core) > 1 and moving == 1:
            matrices = core
        else:
            matrices = np.empty((len(x), fixed + moving, fixed + moving))
            matrices[:, :fixed, :fixed] = core[:, :fixed, :fixed]
        with np.errstate(all="ignore"):
            for part in chunks(len(x), max(CHUNK_VALUES // len(self.columns), LEAST_ROWS) // moving):
                self._fill_border(matrices[part], x[part])
            offsets = offsets + np.zeros(len(x))
            for offset in self.motion.offsets:
                offsets += self._at(offset, x)
        if self.motion.bases:
            order = np.append(self.order, -1)
            matrices = mirrored(matrices).take(order, axis=1).take(order, axis=2)
        return offsets, matrices

    def select(self, columns: Index) -> "MovingGram":
        kept, order = self._split(columns)
        return replace(self, core=self.core.select(kept), columns=self.columns.take(kept, axis=1), order=order)

    def within(self, tolerance: float) -> "MovingGram":
        return replace(self, core=self.core.within(tolerance))

    def can_absorb(self, process: Process) -> bool:
        is_fixed = (self.order[process.columns] < self.columns.shape[1]).all()
        return bool(is_fixed) and not (self.noise.names or process.dense)

    def absorb(self, constant: Block, kept: Index) -> "MovingGram":
        """For their columns C, with LLᵀ = CᵀN⁻¹C + 1/φ: A = CL⁻ᵀ, and each fixed column X becomes X - AAᵀN⁻¹X."""
        gone, (stay, order) = self.order[constant.columns], self._split(kept)
        if not len(gone):
            return self.select(kept)
        assert isinstance(self.core, FixedGram)
        products = self.core.matrix
        factor = cholesky(products[np.ix_(gone, gone)] + np.diag(1 / constant.variances(NO_PARAMETERS)[0]), lower=True)
        absorbed = solve_triangular(factor, self.columns[:, gone].T, lower=True).T
        overlaps = solve_triangular(factor, products[np.ix_(gone, stay)], lower=True)
        return replace(
            self,
            core=self.core.select(np.concatenate([gone, stay])).without_first(constant),
            columns=self.columns[:, stay] - absorbed @ overlaps,
            absorbed=np.hstack([self.absorbed, absorbed]),
            order=order,
        )

    def _split(self, columns: Index) -> tuple[Index, Index]:
        """The fixed columns among `columns`, and the `order` of a Gram matrix that keeps only those."""
        places, fixed = self.order[columns], self.columns.shape[1]
        is_fixed = places < fixed
        order = np.where(is_fixed, np.cumsum(is_fixed) - 1, places - fixed + is_fixed.sum())
        return places[is_fixed], order

    @property
    def _name_groups(self) -> list[tuple[str, ...]]:
        return [self.noise.names, *(part.names for part in self.motion.parts)]

    @cached_property
    def _inputs(self) -> dict[tuple[str, ...], Index]:
        return {names: positions(names, self.names) for names in self._name_groups}

    def _at(self, part: Varying, x: Array) -> Array:
        return part(x[:, self._inputs[part.names]])

    def _fill_border(self, matrices: Array, x: Array) -> None:
        """Fill the columns of V."""
        toas, fixed = self.columns.shape
        residuals = np.repeat(self.motion.residuals[None], len(x), axis=0)
        for delay in self.motion.delays:
            residuals -= self._at(delay, x)
        vectors = residuals[:, None]
        if self.motion.bases:
            vectors = np.concatenate([*(self._at(basis, x) for basis in self.motion.bases), vectors], axis=1)
        solved = self.noise(x[:, self._inputs[self.noise.names]]).solve(vectors)
        rows, shape = solved.reshape(-1, toas), solved.shape[:2]
        cross = (rows @ self.columns).reshape(*shape, fixed)
        matrices[:, :fixed, fixed:] = cross.swapaxes(1, 2)
        matrices[:, fixed:, fixed:] = solved @ vectors.swapaxes(1, 2)
        if self.absorbed.size:
            taken = (rows @ self.absorbed).reshape(*shape, -1)
            matrices[:, fixed:, fixed:] -= taken @ taken.swapaxes(1, 2)
