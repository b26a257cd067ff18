"""Products of pairs of pulsars, from which the optimal statistic and its null distributions are made."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TypeVar

import numpy as np

from ...errors import InputError
from ...likelihood.sweeping import LANES
from ...model import Model
from ...support.arrays import Array, chunks
from .common_process import ArrayFilter, CommonProcess, find_process
from .orfs import pair_cosines
from .threads import in_threads

Summary = TypeVar("Summary")

YEAR = 365.25 * 86400
BINARIES_INDEX = 13 / 3
MAX_DRAWS = 1_000_000
# Values of z, and points, that one thread holds at once.
CHUNK_VALUES, MAX_BATCH = 2**23, 64


@dataclass(frozen=True, eq=False)
class Products:
    """For a batch of points, with each pulsar's `u` and `z` (see `Filter`) scaled by the template's root:

        cross = u_a · u_b,    weight = tr(z_a z_b),    both of shape (batch, pairs).

    A background of amplitude A gives `cross` a mean of A² Γ_ab `weight`. Without one, its variance is `weight`.
    """

    u: Array
    z: Array
    cross: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class Search:
    """A common process in which to look for correlations, with its pairs' `cosines` and the template's `gamma`."""

    process: CommonProcess
    array_filter: ArrayFilter
    frequencies: Array
    cosines: Array
    gamma: float | None

    @classmethod
    def of(cls, model: Model, signal: str | None, gamma: float | None) -> "Search":
        if gamma is not None and not (isinstance(gamma, Real) and abs(gamma) <= 20):
            raise InputError(f"gamma must be a spectral index from -20 to 20, not {gamma!r}.")
        process = find_process(model, signal)
        frequencies, cosines = process.frequencies(), pair_cosines(process.pulsars, model.positions)
        return cls(process, ArrayFilter([process]), frequencies, cosines, gamma)

    def indices(self, x: Array) -> Array:
        """The template's index at each point: `gamma`; or that of the process, if it is a power law; or 13/3."""
        if self.gamma is not None:
            return np.full(len(x), float(self.gamma))
        log_frequencies = np.log(self.frequencies[::2] * YEAR)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_density = np.log(self.process.variances(x)[:, ::2] / bin_widths(self.frequencies)[::2])
            slopes = np.diff(log_density) / np.diff(log_frequencies)
        if len(log_frequencies) > 1 and (np.ptp(slopes, axis=1) < 1e-8).all():
            return -slopes.mean(axis=1)
        return np.full(len(x), BINARIES_INDEX)

    def products(self, x: Array, indices: Array) -> Products:
        u, z = self.array_filter(x, np.sqrt(unit_power_law(self.frequencies, indices)))
        first, second = np.triu_indices(u.shape[1], 1)
        flat = z.reshape(*u.shape[:2], -1)
        return Products(u, z, (u @ u.mT)[:, first, second], (flat @ flat.mT)[:, first, second])

    def each_batch(self, summary: Callable[[Products], Summary], x: Array, workers: int | None) -> list[Summary]:
        """A `summary` of the products at each batch of the points: all of them would not fit in memory."""
        indices, pulsars = self.indices(x), len(self.process.members)
        size = min(CHUNK_VALUES // (pulsars * max(len(self.frequencies) ** 2, pulsars)), MAX_BATCH)
        parts = chunks(len(x), size - size % LANES or size)
        threads = self.array_filter.threads(workers)
        return in_threads(lambda part: summary(self.products(x[part], indices[part])), parts, threads)


def bin_widths(frequencies: Array) -> Array:
    """The width in Hz that Enterprise gives the bin of each sine and cosine."""
    return np.repeat(np.diff(frequencies[::2], prepend=0), 2)


def unit_power_law(frequencies: Array, indices: Array) -> Array:
    """φ = (f yr)^-γ yr³ Δf / 12π², shape (indices, frequencies): a strain of 1 at one cycle a year."""
    return (frequencies * YEAR) ** -indices[:, None] * YEAR**3 * bin_widths(frequencies) / (12 * np.pi**2)
