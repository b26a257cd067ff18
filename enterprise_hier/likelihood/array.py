"""The likelihood of a whole array."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, chunks, positions
from .common import CommonStage
from .coupled import CoupledPulsars
from .coupling import Coupling
from .remainders import Remainders
from .terms import Term

# Points of one term held at once.
CHUNK_POINTS = 8192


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

    @cached_property
    def coupled(self) -> CoupledPulsars:
        """The pulsars between which a signal is correlated, if there is one."""
        assert self.common.coupling is not None
        return CoupledPulsars(self.names, [self.terms[p] for p in self.common.coupled], self.common.coupling)

    @property
    def shared_names(self) -> set[str]:
        """Parameters that more than one pulsar depends on."""
        uses = Counter(name for term in self.terms for name in term.names)
        return {name for name, count in uses.items() if count > 1}

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        total = self.uncoupled(x, device)
        return total + self.coupled(x, device) if self.common.coupled else total

    def uncoupled(self, x: Array, device: str = "cpu") -> Array:
        """ln L of the pulsars that are correlated with no other."""
        total = np.zeros(len(x))
        coupled = set(self.common.coupled)
        for p, (term, inputs) in enumerate(zip(self.terms, self.inputs, strict=True)):
            if p not in coupled:
                for part in chunks(len(x), CHUNK_POINTS):
                    total[part] += term.log_likelihood(x[part, inputs], device)
        return total

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        found = self.coupled.impossible(x) if self.common.coupled else np.zeros(len(x), dtype=bool)
        for term, inputs in zip(self.terms, self.inputs, strict=True):
            found |= term.impossible(x[:, inputs])
        return found

    def with_coupling(self, coupling: Coupling | None) -> "ArrayLikelihood":
        return ArrayLikelihood(self.names, self.terms, coupling, self.paths)

    def uncorrelated(self) -> "ArrayLikelihood":
        """The same pulsars and spectra, with no correlation between them."""
        return self.with_coupling(None)

    def reduce(self, p: int, x: Array, device: str = "cpu") -> Remainders:
        """Term `p`'s remainders at points of shape (batch, names)."""
        return self.terms[p].reduce(x[:, self.own_inputs[p]], device)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "coupled"}


class CorrelationGain(Likelihood):
    """What the correlations add to ln L, from one set of remainders."""

    def __init__(self, likelihood: ArrayLikelihood) -> None:
        self._likelihood, self.names, self.paths = likelihood, likelihood.names, likelihood.paths

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        coupled, gains = self._likelihood.coupled, np.empty(len(x))
        for part, joined in coupled.batches(x, device):
            gains[part] = coupled.coupling.log_likelihood(joined, device) - joined.apart(joined.variances, device)
        return gains

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        return self._likelihood.impossible(x)
