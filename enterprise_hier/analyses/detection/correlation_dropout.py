"""Each pulsar's support for the correlations.

Whiten each pulsar's filtered data, so that they are independent standard normals y if nothing is correlated.
The correlations give y a covariance K whose diagonal blocks stay the identity. One inverse of K then gives
every pulsar's density given all the others (Rasmussen & Williams 2006, section 5.4.2), and

    Z without / Z with = posterior mean of  p(y_a) / p(y_a | the other pulsars).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...errors import InputError, SamplingError
from ...support.arrays import Array, Index, chunks
from .common_process import ArrayFilter, CommonProcess
from .ratios import Ratio
from .threads import in_threads

# Directions of a pulsar's data in which the correlated processes hold less of the variance are left out.
LEAST_SHARE = 1e-5
MAX_COLUMNS = 12_000
# By default, as many draws are used as this many floating-point operations pay for, within DRAWS_RANGE.
OPERATIONS, DRAWS_RANGE = 6e12, (300, 8192)
FIRST_DRAWS, CHUNK_DRAWS = 300, 16
# While a factor is in doubt, up to this many times as many draws are used.
PATIENCE = 8

Correlated = Sequence[tuple[CommonProcess, Array]]


class Gains(NamedTuple):
    """What the correlations add to ln L at each point: all of them, and those of each pulsar (batch, pulsars)."""

    total: Array
    each: Array


def correlation_ratios(
    correlated: Correlated, x: Array, sampled_with: bool, ess: float, total: int, draws: int | None, workers: int | None
) -> list[Ratio]:
    """Each pulsar's ratio, from a result's first draws `x`, which were `sampled_with` the correlations or not."""
    columns = sum(len(process.members) * len(process.first.columns) for process, _ in correlated)
    if columns > MAX_COLUMNS:
        raise InputError(f"The correlated processes have {columns:,} coefficients; dropout takes {MAX_COLUMNS:,}.")
    enough = draws or int(np.clip(OPERATIONS / columns**3, *DRAWS_RANGE))
    most = min(draws or PATIENCE * enough, len(x))
    array_filter = ArrayFilter([process for process, _ in correlated])
    found: list[Gains] = []
    start, stop = 0, min(FIRST_DRAWS, most)
    while True:
        batches = [x[start:stop][part] for part in chunks(stop - start, CHUNK_DRAWS)]
        found += in_threads(partial(gains_at, correlated, array_filter), batches, array_filter.threads(workers))
        gains = Gains(*map(np.concatenate, zip(*found, strict=True)))
        log_with = np.zeros(stop) if sampled_with else gains.total
        ratios = [Ratio.of(log_with, log_with - own, ess, total) for own in gains.each.T]
        goal = most if any(ratio.doubt for ratio in ratios) else min(enough, most)
        if stop >= goal or all(ratio.is_precise for ratio in ratios):
            return ratios
        start, stop = stop, min(3 * stop // 2, goal)


def gains_at(correlated: Correlated, array_filter: ArrayFilter, x: Array) -> Gains:
    """At points of shape (batch, physical_names)."""
    u, z = array_filter(x, np.sqrt(np.hstack([process.variances(x) for process, _ in correlated])))
    shares, directions = np.linalg.eigh(z)
    kept = shares > LEAST_SHARE
    roots = np.sqrt(np.maximum(shares, LEAST_SHARE))
    whitened = np.einsum("bpi,bpik->bpk", u, directions) / roots
    loadings = (directions * roots[:, :, None]).mT
    each = [_gains(whitened[b][kept[b]], loadings[b][kept[b]], kept[b].sum(axis=1), correlated) for b in range(len(x))]
    return Gains(*map(np.array, zip(*each, strict=True)))


def _gains(y: Array, loadings: Array, sizes: Index, correlated: Correlated) -> tuple[float, Array]:
    """At one point. Each pulsar in turn has `sizes` of the n values `y`, and as many rows of `loadings`."""
    if not len(y):
        return 0.0, np.zeros(len(sizes))
    covariance, start = np.eye(len(y)), 0
    ends = np.cumsum(sizes)
    spans = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
    for process, between in correlated:
        own = loadings[:, start : start + len(process.first.columns)]
        start += own.shape[1]
        for span, row in zip(spans, np.repeat(between, sizes, axis=1), strict=True):
            covariance[span, span.stop :] += (own[span] @ own[span.stop :].T) * row[span.stop :]

    # Transposed, the filled triangle is the lower one of a Fortran array, which LAPACK takes without a copy.
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        raise SamplingError("At one of the draws, the correlations between the pulsars are not positive definite.")
    log_det = 2 * np.log(np.diag(factor)).sum()
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    scores = inverse @ y
    pulls = scores @ inverse

    each = np.zeros(len(sizes))
    for a, span in enumerate(spans):
        columns = inverse[span.start :, span]
        precision = columns.T @ columns
        misfit = pulls[span] @ np.linalg.solve(precision, pulls[span])
        each[a] = 0.5 * (np.linalg.slogdet(precision)[1] - misfit + y[span] @ y[span])
    return -0.5 * (log_det + scores @ scores - y @ y), each
