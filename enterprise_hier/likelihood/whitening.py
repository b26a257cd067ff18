"""Square roots of covariances, and the matrix W that whitens a pulsar's white noise: WNWᵀ = 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..support.arrays import Array

# Correlations whose eigenvalues are negative by less than this are positive but for rounding.
ROUNDING = 1e-8


def matrix_function(matrix: sparse.sparray, function: Callable[[Array], Array]) -> sparse.csr_array:
    """A `function` of the eigenvalues of a symmetric matrix that can be permuted into small diagonal blocks."""
    matrix = sparse.csr_array(matrix)
    _, block = connected_components(matrix != 0, directed=False)
    order, sizes = np.argsort(block, kind="stable"), np.bincount(block)
    parts = []
    for size in np.unique(sizes):
        members = order[sizes[block[order]] == size].reshape(-1, size)
        rows, columns = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        values, vectors = np.linalg.eigh(matrix[rows, columns].reshape(-1, size, size))
        parts.append((((vectors * function(values)[:, None]) @ vectors.mT).ravel(), rows, columns))
    entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((entries, (rows, columns)), shape=matrix.shape)


def covariance_root(covariance: sparse.sparray) -> sparse.csr_array:
    """L with LLᵀ = `covariance`, which may be singular. Raises `LinAlgError` if it is no covariance."""
    variances = covariance.diagonal()
    if not np.isfinite(covariance.data).all() or (variances < 0).any():
        raise np.linalg.LinAlgError
    # Variances span many decades, so the eigenvalues are those of the correlations.
    widths = np.sqrt(variances + 1e-100)
    if covariance.count_nonzero() == np.count_nonzero(variances):
        return sparse.csr_array(sparse.diags_array(widths))
    shrink = sparse.diags_array(1 / widths)
    return sparse.diags_array(widths) @ matrix_function(shrink @ covariance @ shrink, _checked_root)


def _checked_root(eigenvalues: Array) -> Array:
    if (eigenvalues < -ROUNDING * eigenvalues.shape[-1]).any():
        raise np.linalg.LinAlgError
    return np.sqrt(eigenvalues.clip(min=0))


@dataclass(frozen=True, eq=False)
class Whitening:
    """White noise N = SSᵀ + JJᵀ, where `jitter` J has a column for each epoch of ECORR.

    `scale` is S⁻¹, a diagonal of 1/σ unless the noise is of a user's own form. With V = S⁻¹J,

        W = (1 + VVᵀ)^-½ S⁻¹ = (1 - V f(VᵀV) Vᵀ) S⁻¹,    f(λ) = 1 / (1 + λ + √(1 + λ)).

    Of all roots, this symmetric one keeps each whitened residual closest to its own TOA's.
    """

    scale: sparse.sparray | Array
    jitter: sparse.sparray

    @cached_property
    def _factors(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """V, and V f(VᵀV)."""
        v = sparse.csr_array(self.scale @ self.jitter)
        return v, v @ matrix_function(v.T @ v, lambda values: 1 / (1 + values + np.sqrt(1 + values)))

    def __call__(self, vectors: Array) -> Array:
        """W times `vectors`, of shape (TOAs,) or (TOAs, k)."""
        return self._without_jitter(self.scale @ vectors)

    def solve(self, vector: Array) -> Array:
        """N⁻¹ = WᵀW times a vector."""
        return self.scale.T @ self._without_jitter(self(vector))

    def drawn_epochs(self, noise: Array, rng: np.random.Generator) -> Array:
        """A draw of the standard normal e in `noise` = Je + Sn: one from its prior, corrected by the data."""
        epochs = rng.standard_normal(self.jitter.shape[1])
        if not len(epochs):
            return epochs
        missed = self.scale @ (noise - self.jitter @ epochs) - rng.standard_normal(len(noise))
        return epochs + self._factors[0].T @ self._without_jitter(self._without_jitter(missed))

    def _without_jitter(self, scaled: Array) -> Array:
        """(1 + VVᵀ)^-½ times `scaled`."""
        if not self.jitter.shape[1]:
            return scaled
        v, weighted = self._factors
        return scaled - weighted @ (v.T @ scaled)
