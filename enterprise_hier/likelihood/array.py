"""The likelihood of a whole array."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, chunks, positions
from .common import CommonStage
from .coupling import Coupling
from .remainders import Remainders
from .terms import Term

# Values of remainders, and points of one term, held at once.
CHUNK_VALUES, CHUNK_POINTS = 2**24, 8192


class LikelihoodPath(TypedDict):
    """How one pulsar's likelihood is computed, and why. Users see it as a dictionary."""

    path: Literal["direct", "enterprise"]
    reason: str


class Likelihood(ABC):
    """ln L as a function of the physical parameters `names`.

    Attributes
    ----------
    paths
        For each pulsar, how its share is computed ("direct" or "enterprise") and why.
    """

    names: tuple[str, ...]
    paths: Mapping[str, LikelihoodPath]

    @abstractmethod
    def __call__(self, x: Array, device: str = "cpu") -> Array:
        """ln L at points of shape (batch, names); -inf where a factorisation fails."""

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        """Where the prior covariance of the processes is not positive definite, so that ln L is -inf by right."""
        return np.zeros(len(x), dtype=bool)

    @property
    def by_pulsar(self) -> "ArrayLikelihood | None":
        """This likelihood as a stage for each pulsar and a common one, if it splits so."""
        return None


class ArrayLikelihood(Likelihood):
    """Each pulsar's own stage (`terms`), and the `common` stage that joins their remainders."""

    def __init__(
        self,
        names: Sequence[str],
        terms: Sequence[Term],
        coupling: Coupling | None,
        paths: Mapping[str, LikelihoodPath],
    ) -> None:
        self.names, self.terms, self.paths = tuple(names), tuple(terms), paths
        self.common = CommonStage(names, [term.common for term in terms], coupling)
        self.inputs = [positions(term.names, names) for term in terms]
        self.own_inputs = [positions(term.own_names, names) for term in terms]

    @property
    def by_pulsar(self) -> "ArrayLikelihood":
        return self

    @property
    def shared_names(self) -> set[str]:
        """Parameters that more than one pulsar depends on."""
        uses = Counter(name for term in self.terms for name in term.names)
        return {name for name, count in uses.items() if count > 1}

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        total = np.zeros(len(x))
        coupled = set(self.common.coupled)
        for p, (term, inputs) in enumerate(zip(self.terms, self.inputs, strict=True)):
            if p not in coupled:
                for part in chunks(len(x), CHUNK_POINTS):
                    total[part] += term.log_likelihood(x[part, inputs], device)
        if coupled:
            for part, remainders in self.coupled_remainders(x, device):
                total[part] += self.common.coupled_log_likelihood(remainders, x[part], device)
        return total

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        found = self.common.impossible(x)
        for term, inputs in zip(self.terms, self.inputs, strict=True):
            found |= term.impossible(x[:, inputs])
        return found

    def coupled_remainders(self, x: Array, device: str) -> Iterator[tuple[slice, list[Remainders]]]:
        """The coupled pulsars' remainders, for as many of the points at a time as there is room for."""
        coupled = self.common.coupled
        values = sum((len(self.terms[p].common.columns) + 1) ** 2 for p in coupled)
        for part in chunks(len(x), CHUNK_VALUES // values):
            yield part, [self.reduce(p, x[part], device) for p in coupled]

    def uncorrelated(self) -> "ArrayLikelihood":
        """The same pulsars and spectra, with no correlation between them."""
        return ArrayLikelihood(self.names, self.terms, None, self.paths)

    def reduce(self, p: int, x: Array, device: str = "cpu") -> Remainders:
        """Term `p`'s remainders at points of shape (batch, names)."""
        return self.terms[p].reduce(x[:, self.own_inputs[p]], device)


class CorrelationGain(Likelihood):
    """What the correlations add to ln L, from one set of remainders."""

    def __init__(self, likelihood: ArrayLikelihood) -> None:
        self._likelihood, self.names, self.paths = likelihood, likelihood.names, likelihood.paths

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        common, gains = self._likelihood.common, np.empty(len(x))
        for part, remainders in self._likelihood.coupled_remainders(x, device):
            gains[part] = common.coupled_log_likelihood(remainders, x[part], device)
            for p, own in zip(common.coupled, remainders, strict=True):
                gains[part] -= common.pulsar_log_likelihood(p, own, x[part], device)
        return gains

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        return self._likelihood.impossible(x)
