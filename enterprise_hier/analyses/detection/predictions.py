"""What the other pulsars' data predict of each pulsar's correlated processes.

Whiten each pulsar's filtered data, so that they are independent standard normals y if nothing is correlated.
The correlations give y a covariance K whose diagonal blocks stay the identity. One inverse of K then gives
every pulsar's density given all the others, as in leave-one-out cross-validation of a Gaussian process.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...errors import SamplingError
from ...support.arrays import Array, Index
from .common_process import ArrayFilter, CommonProcess

# Directions of a pulsar's data in which the correlated processes hold less of the variance are left out.
LEAST_SHARE = 1e-5

Correlated = Sequence[tuple[CommonProcess, Array]]


class Predictions(NamedTuple):
    """At a batch of points, for coefficients in units of their prior's `scale`, shape (batch, columns).

    Attributes
    ----------
    total : shape (batch,)
        What all the correlations add to ln L.
    means, explained : shapes (batch, pulsars, columns) and (batch, pulsars, columns, columns)
        Given the others, a pulsar's coefficients have this mean μ, and a covariance smaller by this Δ.
    """

    scale: Array
    total: Array
    means: Array
    explained: Array

    def gains(self, a: int, u: Array, z: Array) -> Array:
        """What pulsar `a`'s correlations add to ln L, for its `u` and `z` of shape (batch, tries, columns[, columns]).

        With v = u - z μ, that is  μᵀu - ½ μᵀz μ - ½ ln det(1 - Δz) - ½ vᵀ(1 - Δz)⁻¹Δ v.
        """
        mean, explained = self.means[:, a, None, :, None], self.explained[:, a, None]
        left = u[..., None] - z @ mean
        shrunk = np.eye(u.shape[-1]) - explained @ z
        misfit = left * np.linalg.solve(shrunk, explained @ left) - mean * (u[..., None] + left)
        return -0.5 * (np.linalg.slogdet(shrunk)[1] + misfit.sum(axis=(-2, -1)))


def predictions_at(correlated: Correlated, array_filter: ArrayFilter, x: Array) -> Predictions:
    """At points of shape (batch, physical_names)."""
    scale = np.sqrt(np.hstack([process.variances(x) for process, _ in correlated]))
    u, z = array_filter(x, scale)
    shares, directions = np.linalg.eigh(z)
    kept, roots = shares > LEAST_SHARE, np.sqrt(np.maximum(shares, LEAST_SHARE))[..., None]
    # y = whitening u, and y responds to the coefficients through the loadings.
    whitening, loadings = directions.mT / roots, directions.mT * roots
    y = (whitening @ u[..., None])[..., 0]
    each = [
        _predict(y[b][own], loadings[b][own], whitening[b][own], own.sum(axis=1), correlated)
        for b, own in enumerate(kept)
    ]
    return Predictions(scale, *map(np.array, zip(*each, strict=True)))


def _predict(
    y: Array, loadings: Array, whitening: Array, sizes: Index, correlated: Correlated
) -> tuple[float, Array, Array]:
    """At one point. Each pulsar in turn has `sizes` of the values `y`, and as many rows of the two matrices."""
    columns = loadings.shape[1]
    means, explained = np.zeros((len(sizes), columns)), np.zeros((len(sizes), columns, columns))
    if not len(y):
        return 0.0, means, explained
    spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    covariance, start = np.eye(len(y)), 0
    for process, between in correlated:
        own = loadings[:, start : start + len(process.first.columns)]
        start += own.shape[1]
        # Each pulsar's correlation with the owner of each value: for all columns alike, or for each.
        rows = np.repeat(between.reshape(-1, len(sizes), len(sizes)), sizes, axis=2).swapaxes(0, 1)
        for span, row in zip(spans, rows, strict=True):
            covariance[span, span.stop :] += own[span] @ (own[span.stop :].T * row[:, span.stop :])

    # Transposed, the filled triangle is the lower one of a Fortran array, which LAPACK takes without a copy.
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        raise SamplingError("At one of the draws, the correlations between the pulsars are not positive definite.")
    log_det = 2 * np.log(np.diag(factor)).sum()
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    scores = inverse @ y
    pulls = scores @ inverse
    for a, span in enumerate(spans):
        # Given the others, y_a has the covariance 1 / (K⁻¹)_aa, and is off its mean by that times (K⁻¹ y)_a.
        part = inverse[span.start :, span]
        given_others = np.linalg.inv(part.T @ part)
        means[a] = (y[span] - given_others @ pulls[span]) @ whitening[span]
        explained[a] = whitening[span].T @ (np.eye(len(given_others)) - given_others) @ whitening[span]
    return -0.5 * (log_det + scores @ scores - y @ y), means, explained
