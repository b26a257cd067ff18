"""The likelihood of a whole array."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..support.arrays import Array, chunks, positions
from .coupling import Coupling
from .terms import Remainders, Term

# Values of remainders held at once.
CHUNK_VALUES = 2**24


class Likelihood(ABC):
    """ln L as a function of the physical parameters `names`.

    Attributes
    ----------
    paths
        For each pulsar, how its share is computed ("direct" or "enterprise") and why.
    """

    names: tuple[str, ...]
    paths: Mapping[str, Mapping[str, str]]

    @abstractmethod
    def __call__(self, x: Array, device: str = "cpu") -> Array:
        """ln L at points of shape (batch, names); -inf where a factorisation fails."""


class ArrayLikelihood(Likelihood):
    """One term for each pulsar, and the `coupling` between them if a common process is correlated."""

    def __init__(
        self,
        names: Sequence[str],
        terms: Sequence[Term],
        coupling: Coupling | None,
        paths: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.names, self.terms, self.coupling, self.paths = tuple(names), tuple(terms), coupling, paths
        self.inputs = [positions(term.names, names) for term in terms]
        self.own_inputs = [positions(term.own_names, names) for term in terms]
        self.common_inputs = [positions(term.common_names, names) for term in terms]
        self._correlated = [positions(c.spectrum.names, names) for c in coupling.correlations] if coupling else []

    @property
    def shared_names(self) -> set[str]:
        """Parameters that more than one pulsar depends on."""
        uses = Counter(name for term in self.terms for name in term.names)
        return {name for name, count in uses.items() if count > 1}

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        total = np.zeros(len(x))
        coupled = set(self.coupling.members.tolist()) if self.coupling else set()
        for p, (term, inputs) in enumerate(zip(self.terms, self.inputs, strict=True)):
            if p not in coupled:
                for part in chunks(len(x), 8192):
                    total[part] += term.log_likelihood(x[part, inputs], device)
        if self.coupling:
            for part, remainders in self.coupled_remainders(x, device):
                total[part] += self.coupling.log_likelihood(remainders, *self.common_spectra(x[part]), device)
        return total

    def coupled_remainders(self, x: Array, device: str) -> Iterator[tuple[slice, list[Remainders]]]:
        """The coupled pulsars' remainders, for as many of the points at a time as there is room for."""
        assert self.coupling is not None
        values = sum((len(self.terms[p].common.columns) + 1) ** 2 for p in self.coupling.members)
        for part in chunks(len(x), CHUNK_VALUES // values):
            yield part, [self.reduce(p, x[part], device) for p in self.coupling.members]

    def uncorrelated(self) -> "ArrayLikelihood":
        """The same pulsars and spectra, with no correlation between them."""
        return ArrayLikelihood(self.names, self.terms, None, self.paths)

    def reduce(self, p: int, x: Array, device: str = "cpu") -> Remainders:
        """Term `p`'s remainders at points of shape (batch, names)."""
        return self.terms[p].reduce(x[:, self.own_inputs[p]], device)

    def common_spectra(self, x: Array) -> tuple[list[Array], list[Array]]:
        """The coupled pulsars' common variances, and each correlation's spectrum."""
        assert self.coupling is not None
        variances = [self.terms[p].common.variances(x[:, self.common_inputs[p]]) for p in self.coupling.members]
        pairs = zip(self.coupling.correlations, self._correlated, strict=True)
        return variances, [correlation.spectrum(x[:, inputs]) for correlation, inputs in pairs]


class CorrelationGain(Likelihood):
    """What the correlations add to ln L, from one set of remainders."""

    def __init__(self, likelihood: ArrayLikelihood) -> None:
        self._likelihood, self.names, self.paths = likelihood, likelihood.names, likelihood.paths

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        likelihood, gains = self._likelihood, np.empty(len(x))
        assert likelihood.coupling is not None
        for part, remainders in likelihood.coupled_remainders(x, device):
            variances, spectra = likelihood.common_spectra(x[part])
            gains[part] = likelihood.coupling.log_likelihood(remainders, variances, spectra, device)
            each = np.arange(part.stop - part.start)
            for remainder, own in zip(remainders, variances, strict=True):
                gains[part] -= remainder.log_likelihood(each, own, each, device)
        return gains
