"""A pulsar's data as the likelihood sees them: the Gram matrix [T r]ᵀ N⁻¹ [T r].

The residuals r are its last column. With every other column integrated out, what is left is χ², and
ln L = offset - (χ² + ln det(1 + φ TᵀN⁻¹T)) / 2, where offset = -ln det(2πN) / 2.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..support.arrays import Array, Index

# Relative error allowed in each TOA's weight when the weights are expanded in a few shapes.
WEIGHT_TOLERANCE = 3e-11
# Values stored for those expansions; beyond this, each matrix is summed over the TOAs.
MAX_EXPANSION_VALUES = 2**26
# For a lone point, reading one shape's matrix takes as long as summing over this many TOAs.
TOAS_PER_SHAPE = 6


class Gram(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Offsets (batch,) and matrices (batch, n, n); batch is 1 where nothing varies."""

    def select(self, columns: Index) -> "Gram":
        """The Gram matrix of these columns, which may repeat, followed by the residuals."""


@dataclass(frozen=True, eq=False)
class FixedGram:
    offset: float
    matrix: Array
    names: tuple[str, ...] = ()

    def __call__(self, x: Array) -> tuple[Array, Array]:
        return np.array([self.offset]), self.matrix[None]

    def select(self, columns: Index) -> "FixedGram":
        kept = np.append(columns, -1)
        return FixedGram(self.offset, self.matrix[np.ix_(kept, kept)])


@dataclass(frozen=True, eq=False)
class WhiteNoise:
    """N = diag(scale σ² + floor) + ECORR, from EFACs and EQUADs that are free or fixed.

    Attributes
    ----------
    constants
        Fixed values. The indices below point into the free values (`names`) followed by these.
    terms
        For each white-noise term (rows), where its EFAC, its tempo2 EQUAD and its TempoNest EQUAD
        stand. It adds efac² (σ² + t2equad²) + tnequad² to the TOAs that it covers.
    covers, group
        Whether each term covers each group of TOAs, shape (terms, groups); each TOA's group.
    epochs, ecorr
        The TOAs in each ECORR epoch, a sparse (epochs, TOAs) matrix; where each epoch's ECORR stands.
    """

    names: tuple[str, ...]
    constants: Array
    errors: Array
    terms: Index
    covers: Array
    group: Index
    epochs: Any
    ecorr: Index

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Each TOA's variance, shape (batch, TOAs), and each epoch's, shape (batch, epochs)."""
        values = np.hstack([x, np.broadcast_to(self.constants, (len(x), len(self.constants)))])
        efac, t2equad, tnequad = (values[:, column] for column in self.terms.T)
        scale = efac**2 @ self.covers
        floor = (efac**2 * _variance(t2equad) + _variance(tnequad)) @ self.covers
        return scale[:, self.group] * self.errors**2 + floor[:, self.group], _variance(values[:, self.ecorr])


def _variance(log10_amplitude: Array) -> Array:
    return 100.0 ** np.minimum(log10_amplitude, 50)


@dataclass(frozen=True, eq=False)
class WhiteGram:
    """The Gram matrix of `columns` (TOAs, n), the residuals last, under free white noise.

    In a group of TOAs the weights 1 / (scale σ² + floor) span only a dozen or two shapes, to
    rounding, whatever scale and floor are. Each shape's Gram matrix is stored, so that a batch of
    matrices is one matrix product whose cost does not grow with the number of TOAs.
    """

    noise: WhiteNoise
    columns: Array

    @property
    def names(self) -> tuple[str, ...]:
        return self.noise.names

    def __call__(self, x: Array) -> tuple[Array, Array]:
        return self._remembered(x.tobytes()) if len(x) == 1 else self._evaluate(x)

    @cached_property
    def _remembered(self) -> Any:
        """For MCMC, whose moves often leave the white noise as it was."""
        return lru_cache(4)(lambda values: self._evaluate(np.frombuffer(values)[None]))

    def _evaluate(self, x: Array) -> tuple[Array, Array]:
        variances, ecorr = self.noise(x)
        with np.errstate(divide="ignore", invalid="ignore"):
            weights, log_det = 1 / variances, np.log(2 * np.pi * variances).sum(axis=1)
            matrices = self._weighted(weights)
            if ecorr.size:
                log_det += self._subtract_ecorr(matrices, weights, ecorr)
        return -0.5 * log_det, matrices

    def select(self, columns: Index) -> "WhiteGram":
        return replace(self, columns=np.ascontiguousarray(self.columns[:, np.append(columns, -1)]))

    def __getstate__(self) -> dict[str, Any]:
        return {"noise": self.noise, "columns": self.columns}

    def _weighted(self, weights: Array) -> Array:
        expansion = self._expansion
        if expansion is None:
            return _summed(self.columns, weights)
        amounts = (expansion.analysis @ weights.T).T
        if len(weights) > 2:
            return np.take(amounts @ expansion.triangles, expansion.unpack, axis=1)
        matrices = _summed(expansion.few_columns, weights[:, expansion.few])
        if count := expansion.of_many:
            matrices += np.take(amounts[:, :count] @ expansion.triangles[:count], expansion.unpack, axis=1)
        return matrices

    def _subtract_ecorr(self, matrices: Array, weights: Array, ecorr: Array) -> Array:
        """Sherman-Morrison for each epoch, in place. Returns what ECORR adds to ln det N."""
        epochs = self.noise.epochs
        growth = 1 + ecorr * (epochs @ weights.T).T
        for matrix, weight, shrink in zip(matrices, weights, np.sqrt(ecorr / growth), strict=True):
            weighted = sparse.csr_array((weight[epochs.indices], epochs.indices, epochs.indptr), shape=epochs.shape)
            sums = (weighted @ self.columns) * shrink[:, None]
            matrix -= sums.T @ sums
        return np.log(growth).sum(axis=1)

    @cached_property
    def _expansion(self) -> "_Expansion | None":
        size, variances = self.columns.shape[1], self.noise.errors**2
        members = (np.flatnonzero(self.noise.group == g) for g in range(self.noise.covers.shape[1]))
        groups = [(toas, _weight_shapes(variances[toas])) for toas in members]
        count = sum(len(shapes) for _, shapes in groups)
        if count * size**2 / 2 > MAX_EXPANSION_VALUES:
            return None
        upper = np.triu_indices(size)
        analysis, triangles = np.zeros((count, len(variances))), np.empty((count, len(upper[0])))
        few, of_many, row = np.ones(len(variances), dtype=bool), 0, 0
        for toas, shapes in sorted(groups, key=lambda group: len(group[1]) / len(group[0])):
            whitened = self.columns[toas] / self.noise.errors[toas, None]
            for shape in shapes:
                analysis[row, toas] = shape * variances[toas]
                triangles[row] = ((whitened.T * shape) @ whitened)[upper]
                row += 1
            if len(toas) > TOAS_PER_SHAPE * len(shapes):
                few[toas], of_many = False, row
        unpack = np.empty((size, size), dtype=np.intp)
        unpack[upper] = unpack[upper[::-1]] = np.arange(len(upper[0]))
        return _Expansion(sparse.csr_array(analysis), triangles, unpack, of_many, few, self.columns[few])


class _Expansion(NamedTuple):
    """The map from weights to amounts of each shape, the shapes' packed matrices, and how to unpack those.

    The first `of_many` shapes belong to groups of many TOAs; `few` marks the TOAs of the other groups.
    """

    analysis: Any
    triangles: Array
    unpack: Index
    of_many: int
    few: NDArray[np.bool_]
    few_columns: Array


def _summed(columns: Array, weights: Array) -> Array:
    return np.array([scaled.T @ scaled for scaled in (columns * np.sqrt(row)[:, None] for row in weights)])


def _weight_shapes(variances: Array) -> Array:
    """Orthonormal rows that span σ² / (σ² + q) for every q ≥ 0."""
    floors = np.geomspace(1e-3 * variances.min(), 1e3 * variances.max(), 160)
    family = np.vstack([np.ones_like(variances), variances, variances / (variances + floors[:, None])])
    _, values, shapes = np.linalg.svd(family / np.linalg.norm(family, axis=1, keepdims=True), full_matrices=False)
    return shapes[values > WEIGHT_TOLERANCE]
