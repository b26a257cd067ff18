"""The common stage: all that pulsars share, as a function of the common parameters c.

It turns remainders into ln L. Engines hand `CommonValues` back to it without looking inside, so a
new kind of shared signal is added here and where the PTA is read, and in no engine.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, Index, positions
from .coupling import Coupling
from .kernels import eliminate
from .remainders import Remainders, finished
from .spectra import VARIANCE_LIMITS, Block, Process


@dataclass(frozen=True, eq=False)
class CommonValues:
    """The shared signals in one pulsar at a batch of points c: `variances` of shape (batch, columns)."""

    variances: Array

    def __len__(self) -> int:
        return len(self.variances)

    def ladder(self, steps: int) -> "CommonValues":
        """No signal at all, then `steps` of these points, from the quietest to the loudest."""
        loudness = np.log(self.variances).sum(axis=1)
        ranks = np.linspace(0, len(self) - 1, steps).round().astype(int)
        chosen = np.argsort(loudness, kind="stable")[ranks]
        silent = np.full_like(self.variances[:1], VARIANCE_LIMITS[0])
        return CommonValues(np.vstack([silent, self.variances[chosen]]))


class PulsarCommon:
    """The shared signals as one pulsar sees them alone.

    Attributes
    ----------
    names
        The common parameters that they depend on.
    columns
        The pulsar's basis columns that they use, which are those of its remainders.
    """

    def __init__(self, processes: Sequence[Process], names: Sequence[str]) -> None:
        self._block = Block(processes, names)
        self.names, self.columns = tuple(names), self._block.columns

    @property
    def is_empty(self) -> bool:
        return not len(self.columns)

    def at(self, c: Array) -> CommonValues:
        """The signals at points of shape (batch, names)."""
        return CommonValues(self._block.variances(c))

    def log_likelihood(
        self, remainders: Remainders, rows: Index, values: CommonValues, value_rows: Index, device: str = "cpu"
    ) -> Array:
        """The pulsar's ln L for each pair of a remainder `rows[b]` and a point `value_rows[b]` of `values`."""
        log_det, rest = eliminate(remainders.matrices, rows, values.variances, value_rows, device)
        return finished(remainders.offset[rows], log_det, rest)


class CommonStage:
    """The shared signals of a whole array. Its methods take points x of shape (batch, `names`).

    Attributes
    ----------
    pulsars
        The signals in each pulsar.
    coupled
        The places of the pulsars between which a signal is correlated.
    """

    def __init__(self, names: Sequence[str], pulsars: Sequence[PulsarCommon], coupling: Coupling | None) -> None:
        self.pulsars, self.coupling = tuple(pulsars), coupling
        self.coupled: list[int] = coupling.members.tolist() if coupling else []
        self._inputs = [positions(pulsar.names, names) for pulsar in pulsars]
        correlations = coupling.correlations if coupling else ()
        self._spectra = [(each.spectrum, positions(each.spectrum.names, names)) for each in correlations]

    def at(self, p: int, x: Array) -> CommonValues:
        """The signals in pulsar `p`."""
        return self.pulsars[p].at(x[:, self._inputs[p]])

    def pulsar_log_likelihood(self, p: int, remainders: Remainders, x: Array, device: str = "cpu") -> Array:
        """ln L of pulsar `p` alone, from its remainder at each point."""
        each = np.arange(len(x))
        return self.pulsars[p].log_likelihood(remainders, each, self.at(p, x), each, device)

    def coupled_log_likelihood(self, remainders: Sequence[Remainders], x: Array, device: str = "cpu") -> Array:
        """The joint ln L of the `coupled` pulsars, from their remainders at each point."""
        assert self.coupling is not None
        return self.coupling.log_likelihood(remainders, *self._covariance(x), device)

    def messages(self, remainders: Sequence[Remainders], x: Array) -> list[Array]:
        """What the others say to each `coupled` pulsar, averaged over the points; see `Coupling.messages`."""
        assert self.coupling is not None
        return self.coupling.messages(remainders, *self._covariance(x))

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        """Where a correlated process has a negative variance. The correlations themselves are positive definite."""
        found = np.zeros(len(x), dtype=bool)
        for spectrum, inputs in self._spectra:
            found |= (spectrum(x[:, inputs]) < 0).any(axis=1)
        return found

    def _covariance(self, x: Array) -> tuple[list[Array], list[Array]]:
        """The coupled pulsars' own variances, and the spectrum of each correlation."""
        variances = [self.at(p, x).variances for p in self.coupled]
        return variances, [spectrum(x[:, inputs]) for spectrum, inputs in self._spectra]
