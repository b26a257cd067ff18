"""The common stage: all that pulsars share, as a function of the common parameters c.

It turns remainders into ln L. Engines hand `CommonValues` back to it without looking inside, so a
new kind of shared signal is added here and where the PTA is read, and in no engine.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index, positions
from .coupling import Coupling
from .kernels import eliminate
from .remainders import Remainders, finished
from .shifts import subtracted
from .spectra import VARIANCE_LIMITS, Block, Process


@dataclass(frozen=True, eq=False)
class CommonValues:
    """The shared signals in one pulsar at a batch of points c.

    Attributes
    ----------
    variances : shape (batch, columns)
    shifts : shape (batch, delays)
        The sizes of the delays of fixed shape.
    """

    variances: Array
    shifts: Array

    def __len__(self) -> int:
        return len(self.variances)

    def ladder(self, steps: int) -> "CommonValues":
        """No process at all, then `steps` of these points, from the quietest to the loudest."""
        loudness = np.log(self.variances).sum(axis=1)
        ranks = np.linspace(0, len(self) - 1, steps).round().astype(int)
        chosen = np.argsort(loudness, kind="stable")[ranks]
        silent = np.full_like(self.variances[:1], VARIANCE_LIMITS[0])
        shifts = np.vstack([self.shifts.mean(axis=0), self.shifts[chosen]])
        return CommonValues(np.vstack([silent, self.variances[chosen]]), shifts)


class PulsarCommon:
    """The shared signals as one pulsar sees them alone.

    Attributes
    ----------
    names
        The parameters that they depend on.
    columns
        The pulsar's basis columns that the `processes` use, which are the first of its remainders.
    """

    def __init__(self, processes: Sequence[Process], names: Sequence[str], shift_names: Sequence[str] = ()) -> None:
        self._block, self._shift_inputs = Block(processes, names), positions(shift_names, names)
        self.processes, self.names, self.columns = tuple(processes), tuple(names), self._block.columns

    @property
    def size(self) -> int:
        """The side of a remainder."""
        return len(self.columns) + len(self._shift_inputs) + 1

    @property
    def is_empty(self) -> bool:
        return self.size == 1

    def at(self, c: Array) -> CommonValues:
        """The signals at points of shape (batch, names)."""
        return CommonValues(self._block.variances(c), c[:, self._shift_inputs])

    def log_likelihood(
        self, remainders: Remainders, rows: Index, values: CommonValues, value_rows: Index, device: str = "cpu"
    ) -> Array:
        """The pulsar's ln L for each pair of a remainder `rows[b]` and a point `value_rows[b]` of `values`."""
        log_det, rest = eliminate(remainders.matrices, rows, values.variances, value_rows, device)
        return finished(remainders.offset[rows], log_det, subtracted(rest, values.shifts[value_rows]))

    def reduced(self, remainders: Remainders, values: CommonValues, places: Index, device: str) -> Remainders:
        """Each remainder on the columns at `places` alone, with all else as its own row of `values` has it."""
        matrices, count = subtracted(remainders.matrices, values.shifts), len(self.columns)
        if len(places) == count and (np.diff(places) > 0).all():
            return Remainders(remainders.offset, matrices)
        others, each = np.setdiff1d(np.arange(count), places), np.arange(len(matrices))
        order = np.concatenate([others, places, [count]])
        ordered = matrices.take(order, axis=1).take(order, axis=2)
        log_det, rest = eliminate(ordered, each, values.variances[:, others], each, device)
        return Remainders(remainders.offset - 0.5 * log_det, rest)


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

    def at(self, p: int, x: Array) -> CommonValues:
        """The signals in pulsar `p`."""
        return self.pulsars[p].at(x[:, self._inputs[p]])

    def pulsar_log_likelihood(self, p: int, remainders: Remainders, x: Array, device: str = "cpu") -> Array:
        """ln L of pulsar `p` alone, from its remainder at each point."""
        each = np.arange(len(x))
        return self.pulsars[p].log_likelihood(remainders, each, self.at(p, x), each, device)
