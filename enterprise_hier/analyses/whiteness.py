"""Tests of whether numbers are independent standard normals.

The tests read parts of the sample that are independent if they are: its largest value; the size of the others; their
shape; and its order in time. So the least of their p-values has a known distribution.
"""

from collections.abc import Iterable

import numpy as np
from scipy import stats
from scipy.special import log_ndtr, ndtri_exp

from ..support.arrays import Array, Index

# The distributions of shape and of serial correlation are known only for samples of about this size and more.
LEAST_COUNT = 10
# Each scale has this many times as many spans of time as the one before. Radio bands are half an octave wide.
SCALE_STEP, SCALES, BAND_EDGE = 4, 8, 960.0
# With fewer TOAs in a cell, it says little of correlations.
LEAST_IN_CELL = 3


def p_values(
    whitened: Array, toas: Array, frequencies: Array, weights: Array, rng: np.random.Generator
) -> dict[str, float]:
    """The p-value of each test. `weights` are the whitened values of a delay of 1 at every TOA."""
    log_tails = np.log(2) + log_ndtr(-np.abs(whitened))
    found = {"outliers": _least_of(np.exp(log_tails.min()), len(whitened))}
    if len(whitened) >= LEAST_COUNT:
        others = _without_largest(whitened, log_tails)
        chi_squared = stats.chi2(len(others))
        found["variance"] = float(2 * min(chi_squared.cdf(others @ others), chi_squared.sf(others @ others)))
        found["normality"] = _anderson_darling(others)
        found["whiteness"] = _whiteness(whitened, toas, frequencies, weights, rng)
    return found


def combined(independent: Iterable[float]) -> float:
    """The chance that the least of independent p-values is as small as it is."""
    values = list(independent)
    return _least_of(min(values), len(values))


def _least_of(least: float, count: int) -> float:
    """1 - (1 - least)^count."""
    return float(stats.beta.cdf(least, 1, count))


def _without_largest(values: Array, log_tails: Array) -> Array:
    """Given the largest, the others are truncated normals. This stretches them back to whole ones."""
    largest = log_tails.argmin()
    rest, least = np.delete(log_tails, largest), log_tails[largest]
    stretched = rest + np.log(-np.expm1(np.minimum(least - rest, -1e-16))) - np.log(-np.expm1(min(least, -1e-16)))
    return -np.sign(np.delete(values, largest)) * ndtri_exp(stretched - np.log(2))


def _anderson_darling(values: Array) -> float:
    """For a normal of any mean and variance, by D'Agostino and Stephens's formulae."""
    count = len(values)
    z = np.sort(values - values.mean()) / max(values.std(ddof=1), 1e-300)
    a = -count - np.mean(np.arange(1, 2 * count, 2) * (log_ndtr(z) + log_ndtr(-z[::-1])))
    # Beyond 150, where p is 1e-190, the last formula would rise again.
    a = min(a * (1 + 0.75 / count + 2.25 / count**2), 150)
    if a < 0.2:
        return float(-np.expm1(-13.436 + 101.14 * a - 223.73 * a**2))
    if a < 0.34:
        return float(-np.expm1(-8.318 + 42.796 * a - 59.938 * a**2))
    if a < 0.6:
        return float(np.exp(0.9177 - 4.279 * a - 1.38 * a**2))
    return float(np.exp(1.2937 - 5.709 * a + 0.0186 * a**2))


def _whiteness(whitened: Array, toas: Array, frequencies: Array, weights: Array, rng: np.random.Generator) -> float:
    """Excess power on any scale of time, in any radio band; or a correlation between neighbours.

    Each scale cuts the cells of the last into smaller ones. The power that this adds to the cells' weighted means is
    χ², with as many degrees of freedom as there are new cells, and independent of the other scales'.
    """
    count = len(whitened)
    # Fresh normals in the same order keep nothing of the values, which the other tests read.
    z = np.sort(rng.standard_normal(count))[np.argsort(np.argsort(whitened))]
    bands = np.floor(2 * np.log2(np.nan_to_num(frequencies).clip(1, 1e6) / BAND_EDGE))
    phases = (toas - toas.min()) / (np.ptp(toas) + 1)
    found, power, known, finest = [], 0.0, 0, None
    for scale in range(1, SCALES + 1):
        distinct, cells = np.unique(np.floor(phases * SCALE_STEP**scale) + 1j * bands, return_inverse=True)
        if known < len(distinct) <= count / LEAST_IN_CELL:
            finer = float(np.sum(_cell_means(z, cells, weights) ** 2))
            found.append(float(stats.chi2.sf(finer - power, len(distinct) - known)))
            power, known, finest = finer, len(distinct), cells
    if finest is not None:
        # What has been tested is drawn afresh, which makes the last test independent too.
        z = z + _cell_means(rng.standard_normal(count) - z, finest, weights)
    z = z[np.argsort(toas, kind="stable")]
    correlation = z[1:] @ z[:-1] / (z @ z)
    found.append(float(2 * stats.norm.sf(abs(correlation) * np.sqrt(count * (count + 2) / (count - 1)))))
    return combined(found)


def _cell_means(z: Array, cells: Index, weights: Array) -> Array:
    """The projection of `z` on delays that are constant in each cell."""
    return weights * (np.bincount(cells, weights * z) / np.bincount(cells, weights**2))[cells]
