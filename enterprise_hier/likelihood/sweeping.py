"""Weights many small remainders by the inverse of their whole covariance, side by side on a CPU."""

import numpy as np

from ..support.arrays import Array, Index
from ..support.compiling import compiled

# Points side by side in the innermost loops, which the compiler turns into vector instructions.
LANES = 32


@compiled(error_model="numpy", fastmath={"contract", "reassoc"})
def sweep(remainders: Array, variances: Array, places: Index, scale: Array, u: Array, z: Array) -> None:
    """With remainders [[A, b], [bᵀ, c]] and D = 1/φ for all that is left:  Fᵀ P⁻¹ [F r] = D (A + D)⁻¹ [A b].

    Off its diagonal, D (A + D)⁻¹ A = -D (A + D)⁻¹ D. On it, D would be added, and cancel for a quiet process.
    """
    size = variances.shape[1]
    work, factors = np.empty((size, size, LANES)), np.empty(len(places))
    inverse, diagonal, solved = np.empty((size, size)), np.empty(size), np.empty(size)
    for first in range(0, len(remainders), LANES):
        for lane in range(LANES):
            b = min(first + lane, len(remainders) - 1)
            for i in range(np.uintp(size)):
                for j in range(i + np.uintp(1)):
                    work[i, j, lane] = remainders[b, i, j]
                work[i, i, lane] += 1 / variances[b, i]
        _invert_negated(work)
        for b in range(first, min(first + LANES, len(remainders))):
            own = np.uintp(b - first)
            for i in range(np.uintp(size)):
                for j in range(i + np.uintp(1)):
                    inverse[i, j] = inverse[j, i] = work[i, j, own]
            for i in range(np.uintp(size)):
                with_a = with_b = 0.0
                for j in range(np.uintp(size)):
                    with_a -= inverse[i, j] * remainders[b, i, j]
                    with_b -= inverse[i, j] * remainders[b, size, j]
                diagonal[i], solved[i] = with_a * variances[b, i], with_b
            for i in range(size):
                inverse[i, i] = diagonal[i]
            for m, i in enumerate(places):
                factors[m] = scale[b, m] / variances[b, i]
                u[b, m] = factors[m] * solved[i]
            for m in range(np.uintp(len(places))):
                for n in range(np.uintp(len(places))):
                    z[b, m, n] = factors[m] * factors[n] * inverse[places[m], places[n]]


@compiled(error_model="numpy", fastmath={"contract"})
def _invert_negated(work: Array) -> None:
    """Replace each lower triangle of (size, size, LANES) by that of minus its inverse, sweeping pivot by pivot."""
    # The lanes are counted at run time, since a loop of known length is unrolled instead of vectorised.
    size, lanes = len(work), np.uintp(work.shape[2])
    column, scaled, inverse = np.empty((size, work.shape[2])), np.empty((size, work.shape[2])), np.empty(work.shape[2])
    for k in range(np.uintp(size)):
        for lane in range(lanes):
            inverse[lane] = 1 / work[k, k, lane] if work[k, k, lane] > 0 else np.nan
        for i in range(np.uintp(size)):
            for lane in range(lanes):
                column[i, lane] = work[max(i, k), min(i, k), lane]
                scaled[i, lane] = column[i, lane] * inverse[lane]
        for i in range(np.uintp(size)):
            for j in range(i + np.uintp(1)):
                for lane in range(lanes):
                    work[i, j, lane] -= scaled[i, lane] * column[j, lane]
        for i in range(np.uintp(size)):
            for lane in range(lanes):
                work[max(i, k), min(i, k), lane] = -inverse[lane] if i == k else scaled[i, lane]
