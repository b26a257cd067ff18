"""The exact likelihood of pulsars whose common processes are correlated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.linalg.lapack import dpotrf

from ..support.arrays import Array, Index, chunks
from .correlations import Correlation
from .joined import Covariance, Joined
from .kernels import MAX_TILED_SIZE, eliminate
from .remainders import finished
from .spectra import VARIANCE_LIMITS

# Values of the joint matrices held at once.
CHUNK_VALUES = 2**20
# Correlations are tight if their least eigenvalue is under this. Hellings and Downs's is at least a half.
TIGHT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class SharedPart:
    """The posterior of the part y of each member's coefficients that it shares with the others, at one point.

    Attributes
    ----------
    mean, covariance : shapes (members, slots[, slots])
    variances : shape (members, slots)
        The prior's, of y. The rest of a member's variance is independent of the others'.
    u, z
        The members' data, filtered with that rest.
    pull : shape (members, slots)
        What any correlations that y leaves out add to the mean that the others predict.
    """

    mean: Array
    covariance: Array
    variances: Array
    u: Array
    z: Array
    pull: Array


class Coupling:
    """Joins pulsars' remainders through the correlations of their common processes.

    Attributes
    ----------
    members
        The terms that are coupled.
    places : shape (members, slots)
        Where each coupled column, or slot, stands among a member's common columns.
    """

    def __init__(self, correlations: Sequence[Correlation], members: Index, places: Index) -> None:
        self.correlations, self.members, self.places = tuple(correlations), members, places

    @property
    def size(self) -> int:
        """The side of the matrix that is factorised at each point."""
        return self.places.size

    @property
    def is_positive(self) -> bool:
        """Whether the correlations make a covariance whatever the parameters."""
        return all(correlation.is_positive for correlation in self.correlations)

    @property
    def is_tight(self) -> bool:
        """Whether the others could all but fix a pulsar's coefficients, as under a monopole or a dipole."""
        patterns = [between for each in self.correlations if not each.free for between, _ in each.patterns]
        return self.is_positive and any(np.linalg.eigvalsh(between)[0] < TIGHT_SHARE - 1 for between in patterns)

    def is_indefinite(self, covariance: Covariance) -> NDArray[np.bool_]:
        """Where the total covariance of all processes on the slots is not positive definite."""
        found = np.empty(len(covariance.variances), dtype=bool)
        for part in chunks(len(found), CHUNK_VALUES // (self.places.size * len(self.members))):
            distinct, which = covariance[part].correlations()
            found[part] = np.isnan(_eliminate_unit(distinct, len(self.members), "cpu")[0])[which].any(axis=1)
        return found

    def log_likelihood(self, joined: Joined, device: str = "cpu") -> Array:
        """The members' joint ln L.

        With their widths W and correlations R, each slot has the prior covariance W R W. For the
        remainders [[G, g], [gᵀ, χ²]] and M = R⁻¹ + W G W,

            ln L = offset - (ln det R + ln det M + χ² - gᵀW M⁻¹ W g) / 2.
        """
        values, size = np.empty(len(joined)), self.places.size
        for part in chunks(len(joined), CHUNK_VALUES // size**2):
            matrices, prior_log_det = _assembled(joined[part], device)
            if size > MAX_TILED_SIZE and device == "cpu":
                log_det, rest = map(np.array, zip(*map(_eliminate_in_place, matrices), strict=True))
            else:
                log_det, rest = _eliminate_unit(matrices, size, device)
            values[part] = finished(joined.offset[part], prior_log_det + log_det, rest)
        return values

    def shared_part(self, joined: Joined) -> SharedPart:
        """At a batch of one point. Formally, y has the covariance C between pulsars, and no variance in any.

        Its posterior covariance is then (1 + C z)⁻¹ C, which needs no inverse of C.
        """
        members, slots = self.places.shape
        (u,), (z,) = joined.filtered(joined.variances)
        (between,) = joined.covariance.between()
        # Pivoting needs entries of one scale.
        scale = np.sqrt(np.abs(between).max(axis=(1, 2)) + VARIANCE_LIMITS[0])
        unit, outer = between / scale[:, None, None] ** 2, np.outer(scale, scale)
        left = np.einsum("kpq,qkl->pkql", unit, z * outer).reshape(self.places.size, -1)
        left.flat[:: len(left) + 1] += 1.0
        right = np.zeros((members, slots, members, slots))
        np.einsum("pkqk->kpq", right)[...] = unit
        covariance = solve(left, right.reshape(left.shape), overwrite_a=True, check_finite=False, assume_a="gen")
        mean = (covariance @ (u * scale).ravel()).reshape(members, slots) * scale
        blocks = np.einsum("pkpl->pkl", np.ascontiguousarray(covariance).reshape(right.shape)) * outer
        return SharedPart(mean, blocks, np.zeros_like(mean), u, z, np.zeros_like(mean))


def _assembled(joined: Joined, device: str) -> tuple[Array, Array]:
    """The upper triangles of [[M - 1, W g], [·, χ²]], and ln det R; NaN where R is not positive definite."""
    batch, members, slots = joined.variances.shape
    size, widths = members * slots, np.sqrt(joined.variances)
    distinct, which = joined.covariance.correlations()
    inverses, log_dets = _inverted(distinct, device)
    matrices = np.zeros((batch, size + 1, size + 1))
    by_pulsar = matrices[:, :size, :size].reshape(batch, members, slots, members, slots)
    np.einsum("bpkqk->bkpq", by_pulsar)[...] = (inverses - np.eye(members))[which]
    own = np.einsum("bpkpl->bpkl", by_pulsar)
    own += joined.matrices[..., :slots, :slots] * widths[..., :, None] * widths[..., None, :]
    matrices[:, :size, size] = (joined.matrices[..., :slots, slots] * widths).reshape(batch, size)
    matrices[:, size, size] = joined.matrices[..., slots, slots].sum(axis=1)
    return matrices, log_dets[which].sum(axis=1)


def _inverted(off_diagonals: Array, device: str) -> tuple[Array, Array]:
    """R⁻¹ and ln det R, from R - 1. Eliminating R from [[R, 1], [1, 0]] leaves -R⁻¹."""
    count, size, _ = off_diagonals.shape
    bordered = np.zeros((count, 2 * size, 2 * size))
    bordered[:, :size, :size], bordered[:, :size, size:] = off_diagonals, np.eye(size)
    log_det, rest = _eliminate_unit(bordered, size, device)
    return -rest, log_det


def _eliminate_unit(matrices: Array, count: int, device: str) -> tuple[Array, Array]:
    """`eliminate` on the first `count` columns of each matrix, with variances of one."""
    each = np.arange(len(matrices))
    return eliminate(matrices, each, np.ones((1, count)), np.zeros_like(each), device)


def _eliminate_in_place(matrix: Array) -> tuple[float, Array]:
    """The same on all but the last column of a large matrix, which is lost. A copy would cost a tenth of the time."""
    # The last pivot is χ², which is raised so that rounding cannot make it negative.
    raised = abs(matrix[-1, -1]) + 1.0
    matrix.flat[:: len(matrix) + 1] += np.append(np.ones(len(matrix) - 1), raised)
    # LAPACK's order is the transpose of ours, so its lower triangle is our upper.
    factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        return np.nan, np.full((1, 1), np.nan)
    return 2 * np.log(factor.diagonal()[:-1]).sum(), factor[-1:, -1:] ** 2 - raised
