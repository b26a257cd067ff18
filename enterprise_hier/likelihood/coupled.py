"""The likelihood of the pulsars between which a signal is correlated."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, chunks, positions
from .common import CommonValues
from .coupling import Coupling
from .joined import Covariance, Joined
from .remainders import Remainders
from .spectra import VARIANCE_LIMITS
from .terms import Term

# Values of remainders held at once. Points of a batch often share their slow stage, so many are cheaper than few.
CHUNK_VALUES = 2**24
# Correlations lean on the pulsars' own noise if they need more than this many times the common variances.
LEANING = 1.5


class CoupledPulsars:
    """The `coupling`'s members. Methods take points x of shape (batch, `names`).

    Attributes
    ----------
    terms
        The members' terms, with their own noise on the coupled columns deferred. A correlation need
        only make a covariance together with that noise.
    """

    def __init__(self, names: Sequence[str], terms: Sequence[Term], coupling: Coupling) -> None:
        self.coupling = coupling
        self.terms = [term.deferring(places) for term, places in zip(terms, coupling.places, strict=True)]
        self._common_only = [(term.common, positions(term.common_names, names)) for term in terms]
        self._own_inputs = [positions(term.own_names, names) for term in self.terms]
        self._common_inputs = [positions(term.common_names, names) for term in self.terms]
        self._spectrum_inputs = [positions(each.spectrum.names, names) for each in coupling.correlations]
        self._overlap_inputs = [
            positions(each.free.names if each.free else (), names) for each in coupling.correlations
        ]

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        """Their joint ln L."""
        values = np.full(len(x), -np.inf)
        rows = np.arange(len(x)) if self.coupling.is_positive else np.flatnonzero(~self.impossible(x))
        for part, joined in self.batches(x[rows], device):
            values[rows[part]] = self.coupling.log_likelihood(joined, device)
        return values

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        """Where a correlated process has a negative variance, or all processes together make no covariance."""
        found = np.zeros(len(x), dtype=bool)
        for spectrum in self._spectra(x):
            found |= np.isnan(spectrum).any(axis=1)
        for part in () if self.coupling.is_positive else self._chunks(len(x)):
            found[part] |= self.coupling.is_indefinite(self._covariance(self._on_slots(self._values(x[part])), x[part]))
        return found

    def leans_on_own_noise(self, x: Array) -> NDArray[np.bool_]:
        """Where the common processes alone are far from making a covariance."""
        found = np.empty(len(x), dtype=bool)
        for part in self._chunks(len(x)):
            pairs = zip(self._common_only, self.coupling.places, strict=True)
            variances = [common.at(x[part, inputs]).variances[:, places] for (common, inputs), places in pairs]
            covariance = self._covariance([LEANING * own for own in variances], x[part])
            found[part] = self.coupling.is_indefinite(covariance)
        return found

    def batches(self, x: Array, device: str) -> Iterator[tuple[slice, Joined]]:
        """The members at as many of the points at a time as there is room for."""
        for part in self._chunks(len(x)):
            yield part, self.joined(self.remainders(x[part], device), x[part], device)

    def remainders(self, x: Array, device: str) -> Iterator[Remainders]:
        return (term.reduce(x[:, own], device) for term, own in zip(self.terms, self._own_inputs, strict=True))

    def joined(self, remainders: Iterable[Remainders], x: Array, device: str = "cpu") -> Joined:
        """From the remainders of `terms` at each point."""
        values, (members, slots) = self._values(x), self.coupling.places.shape
        offset, matrices = np.zeros(len(x)), np.empty((len(x), members, slots + 1, slots + 1))
        for p, remainder in enumerate(remainders):
            reduced = self.terms[p].common.reduced(remainder, values[p], self.coupling.places[p], device)
            offset += reduced.offset
            matrices[:, p] = reduced.matrices
        return Joined(offset, matrices, self._covariance(self._on_slots(values), x))

    def _chunks(self, count: int) -> Iterator[slice]:
        members, slots = self.coupling.places.shape
        free = sum(each.between.size for each in self.coupling.correlations if each.free)
        return chunks(count, CHUNK_VALUES // (members * (slots + 1) ** 2 + free))

    def _values(self, x: Array) -> list[CommonValues]:
        return [term.common.at(x[:, inputs]) for term, inputs in zip(self.terms, self._common_inputs, strict=True)]

    def _spectra(self, x: Array) -> tuple[Array, ...]:
        """Each correlation's φ; NaN where it is negative."""
        pairs = zip(self.coupling.correlations, self._spectrum_inputs, strict=True)
        spectra = (correlation.spectrum(x[:, inputs]) for correlation, inputs in pairs)
        return tuple(np.where(phi < 0, np.nan, np.minimum(phi, VARIANCE_LIMITS[1])) for phi in spectra)

    def _on_slots(self, values: Sequence[CommonValues]) -> list[Array]:
        return [own.variances[:, places] for own, places in zip(values, self.coupling.places, strict=True)]

    def _covariance(self, variances: Sequence[Array], x: Array) -> Covariance:
        correlations, members = self.coupling.correlations, len(self.terms)
        overlaps = tuple(
            each.free(x[:, inputs]) if each.free else each.between.reshape(1, -1, members, members)
            for each, inputs in zip(correlations, self._overlap_inputs, strict=True)
        )
        slots = tuple(each.slots for each in correlations)
        return Covariance(np.stack(variances, axis=1), self._spectra(x), overlaps, slots)
