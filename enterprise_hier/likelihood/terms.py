"""One pulsar's share of the likelihood, and its reduction to the columns of the common processes."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, Index, chunks, positions
from .common import PulsarCommon
from .grams import Gram, distinct_rows
from .remainders import Remainders, finished
from .spectra import Block, Process, SwitchedSpectrum, columns_of, places_of

# Values held at once, where a batch of matrices has to be formed.
# Beyond 32 MB the allocator asks the system for fresh pages every time, which costs more than filling them.
CHUNK_VALUES = 4_000_000
# A second stage pays when it is at least this many times cheaper than the first.
STAGE_GAIN = 4
# The second stage runs for every point, so it takes at most this many columns.
MAX_FAST_COLUMNS = 200


class Term:
    """A pulsar's likelihood, as a function of the parameters `names`.

    Its own processes are split in two. The large, `slow` ones (usually DM) go first, so that
    points which differ only in the `fast` ones (usually red noise) share most of the work.

    Attributes
    ----------
    slow_names, fast_names, common_names
        The parameters of each stage. Those of the Gram matrix count as slow.
    """

    def __init__(self, pulsar: str, gram: Gram, processes: Sequence[Process]) -> None:
        gram, processes = _without_constants(gram, processes)
        switched = _switched(processes)
        late = [process for process in processes if process.is_late]
        common = [*late, *(replace(p, spectrum=spectrum.base, common=True) for p, spectrum in switched.items())]
        own = [process for process in processes if not process.is_late and process not in switched]
        slow, fast = _stages(own, common, gram.unshifted.names)
        self.pulsar = pulsar
        self.slow_names = _names(slow, gram.unshifted.names)
        switches = [spectrum.switch for spectrum in switched.values() if spectrum.switch not in self.slow_names]
        self.fast_names = tuple(dict.fromkeys([*_names(fast), *switches]))
        self.common_names = _names(common, gram.shift_names)
        self.own_names = self.slow_names + self.fast_names
        self.names = tuple(dict.fromkeys(self.own_names + self.common_names))
        self.processes, self.ridges = tuple(processes), gram.ridges
        self.common = PulsarCommon(common, self.common_names, gram.shift_names)
        self._gram = gram
        self._slow, self._fast = Block(slow, self.own_names), Block(fast, self.own_names)
        self._whole = Block([*slow, *fast, *late, *switched], self.names)
        self._switches = [(spectrum, places_of(self.common.columns)[p.columns]) for p, spectrum in switched.items()]

    @property
    def whole(self) -> tuple[Gram, Block]:
        """The Gram matrix of every process's columns, and those processes as a block over `names`."""
        return self._whole_gram, self._whole

    def within(self, tolerance: float) -> "Term":
        """This term with `Gram.within`."""
        quicker = copy.copy(self)
        quicker._gram = self._gram.within(tolerance)
        return quicker

    def release(self) -> None:
        """Free the matrices that make calls quick. The next call makes them again."""
        self.__dict__ = self.__getstate__()

    def log_likelihood(self, x: Array, device: str = "cpu") -> Array:
        """ln L at points of shape (batch, names)."""
        offset, log_det, rest = self._first_stage(self._whole_gram, self._whole, x, device)
        return finished(offset, log_det, rest)

    def reduce(self, x: Array, device: str = "cpu") -> Remainders:
        """Remainders at points of shape (batch, own_names).

        The slow stage runs once for each distinct value of `slow_names`, and leaves a matrix of the
        fast and common columns and the residuals. The fast stage runs at every point.
        """
        first, rows = distinct_rows(x[:, : len(self.slow_names)])
        offset, log_det, rest = self._first_stage(self._staged_gram, self._slow, x[first], device)
        # A column that a fast and a common process share was carried once, and is needed twice.
        expand = self._layout[1]
        expanded = rest.take(expand, axis=1).take(expand, axis=2)
        fast_log_det, matrices = self._fast.eliminate(expanded, rows, x, device)
        for spectrum, places in self._switches:
            # To scale a process's variances is to scale its columns, which leaves the spectrum a common one.
            widths = np.sqrt(spectrum.factor(x[:, self.own_names.index(spectrum.switch)]))[:, None, None]
            matrices[:, places] *= widths
            matrices[:, :, places] *= widths
        slow_offset = offset - 0.5 * log_det
        return Remainders(slow_offset[rows] - 0.5 * fast_log_det, matrices)

    def deferring(self, places: Index) -> "Term":
        """The same likelihood, with the pulsar's own noise on these of its common columns left to the common stage.

        The common columns keep their order. Each is then integrated out once and not twice, under its total variance.
        """
        parts = [part for process in self.processes for part in process.deferred_on(self.common.columns[places])]
        return Term(self.pulsar, self._gram, sorted(parts, key=lambda part: part.deferred))

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        """Where the processes' covariance is not positive, at points of shape (batch, names)."""
        return self._whole.impossible(x)

    def _first_stage(self, gram: Gram, block: Block, x: Array, device: str) -> tuple[Array, Array, Array]:
        """The offsets, and the log determinants and matrices that are left once `block` is integrated out."""
        if not gram.names:
            offset, matrix = gram(x)
            return offset, *block.eliminate(matrix, np.zeros(len(x), dtype=np.intp), x, device)
        parts, inputs = [], positions(gram.names, self.names)
        for part in chunks(len(x), CHUNK_VALUES // (len(self._whole.columns) + 1) ** 2):
            offset, matrices = gram(x[part][:, inputs])
            parts.append((offset, *block.eliminate(matrices, np.arange(len(offset)), x[part], device)))
        offset, log_det, rest = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return offset, log_det, rest

    @cached_property
    def _whole_gram(self) -> Gram:
        return self._gram.select(self._whole.columns)

    @cached_property
    def _staged_gram(self) -> Gram:
        columns = np.concatenate([self._slow.columns, self._layout[0]])
        gram = self._whole_gram if np.array_equal(columns, self._whole.columns) else self._gram.select(columns)
        return gram.unshifted

    @cached_property
    def _layout(self) -> tuple[Index, Index]:
        """The columns that outlive the slow stage, and where the later stages find theirs among them."""
        needed = [*self._fast.columns.tolist(), *self.common.columns.tolist()]
        carried = list(dict.fromkeys(needed))
        places = [*map(carried.index, needed), *range(len(carried), len(carried) + len(self._gram.shift_names) + 1)]
        return np.array(carried, dtype=np.intp), np.array(places)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_whole_gram", "_staged_gram")}


def _names(processes: Sequence[Process], first: Sequence[str] = ()) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *(name for process in processes for name in process.spectrum.names)]))


def _switched(processes: Sequence[Process]) -> dict[Process, SwitchedSpectrum]:
    """The shared processes that the pulsar can switch off, if no other shared one is on their columns."""
    found = {p: p.spectrum for p in processes if isinstance(p.spectrum, SwitchedSpectrum)}
    shared = [process for process in processes if process.is_late or process in found]
    return {
        process: spectrum
        for process, spectrum in found.items()
        if not np.isin(process.columns, columns_of([other for other in shared if other is not process])).any()
    }


def _without_constants(gram: Gram, processes: Sequence[Process]) -> tuple[Gram, Sequence[Process]]:
    """Integrate out, once, the processes that never change and share no column with one that does."""
    if not any(map(gram.can_absorb, processes)):
        return gram, processes
    varying = [p for p in processes if p.spectrum.names or p.is_late or not gram.can_absorb(p)]
    kept = _linked(varying, processes)
    constant = Block([process for process in processes if process not in kept], ())
    columns = columns_of(kept)
    return gram.absorb(constant, columns), [process.moved(places_of(columns)) for process in kept]


def _linked(start: Sequence[Process], processes: Sequence[Process]) -> list[Process]:
    """`start`, and all that a chain of shared columns or parameters ties to it."""
    columns, names = columns_of(start), set(_names(start))

    def is_tied(process: Process) -> bool:
        shares_column = np.isin(process.columns, columns).any()
        return process in start or bool(shares_column or names.intersection(process.spectrum.names))

    linked = list(filter(is_tied, processes))
    return linked if len(linked) == len(start) else _linked(linked, processes)


def _stages(
    own: Sequence[Process], common: Sequence[Process], gram_names: Collection[str]
) -> tuple[list[Process], list[Process]]:
    """Split a pulsar's own processes into slow and fast, those that compete with a common one first."""
    common_columns = columns_of(common)
    total = len(columns_of([*own, *common]))

    def priority(process: Process) -> tuple[bool, int]:
        return not np.isin(process.columns, common_columns).any(), len(process.columns)

    fast: list[Process] = []
    for process in sorted(own, key=priority):
        trial = _linked(list(dict.fromkeys([*fast, process])), own)
        size = len(columns_of(trial)) + len(common_columns)
        independent = process.spectrum.names and not set(_names(trial)) & set(gram_names)
        # Forming a Gram matrix costs more than any second stage.
        pays = gram_names or STAGE_GAIN * size**3 <= total**3
        if independent and pays and size <= MAX_FAST_COLUMNS:
            fast = trial
    return [process for process in own if process not in fast], fast
