"""Reads the correlations between pulsars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...likelihood.correlations import Correlation, LinearOverlap, Overlap
from ...likelihood.coupling import Coupling
from ...likelihood.spectra import Process
from ...likelihood.terms import Term
from ...support.arrays import Array, Index
from .caches import signal_copy
from .covariance import overlap_matrix
from .evaluation import Arguments, NotDirect, Points, values_at
from .limits import check_joint_columns
from .stock import LINEAR_OVERLAPS, stock_name

# Correlations nearer than this to singular are checked at every point, as indefinite ones are.
MAX_CONDITION = 1e9


@dataclass(frozen=True, eq=False)
class CalledOverlap:
    """Any free correlations of the `signals`, from a call of their function for each pair of pulsars."""

    signals: list[Any]
    arguments: Arguments

    @property
    def names(self) -> tuple[str, ...]:
        return self.arguments.names

    def __call__(self, x: Array) -> Array:
        return _between(self.whole(x))

    def whole(self, x: Array) -> Array:
        """With their diagonals, shape (batch, slots or 1, pulsars, pulsars)."""
        with np.errstate(all="ignore"):
            overlaps = np.array([overlap_matrix(self.signals, self.arguments(row)) for row in x])
        return overlaps if overlaps.ndim == 4 else overlaps[:, None]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"signals": list(map(signal_copy, self.signals))}


def read_coupling(
    pta: Any, terms: Sequence[Term], processes: Mapping[Any, Process], constants: Mapping[str, Any], points: Points
) -> Coupling | None:
    """The coupling of `terms`, which are in the order of the PTA's pulsars."""
    groups = list(pta._commonsignals.values())
    if not groups:
        return None
    collections = list(groups[0].values())
    members = np.array([pta._signalcollections.index(collection) for collection in collections], dtype=np.intp)
    slots: dict[tuple[int, ...], int] = {}
    correlations = []
    for group in groups:
        signals = list(group)
        if list(group.values()) != collections:
            raise NotDirect("correlated processes that cover different pulsars")
        _check_stock(signals, processes[signals[0]])
        places = [_common_places(terms[p], processes[signal]) for p, signal in zip(members, signals, strict=True)]
        own = np.array([slots.setdefault(column, len(slots)) for column in zip(*places, strict=True)], dtype=np.intp)
        correlations.append(_read_correlation(signals, processes[signals[0]], own, constants, points))
    coupled = np.array(list(slots), dtype=np.intp).T
    if any(len(set(row)) < len(row) for row in coupled.tolist()):
        raise NotDirect("correlated processes that share columns in some pulsars and not in others")
    check_joint_columns(coupled.size, "The correlated likelihood")
    coupling = Coupling(correlations, members, coupled)
    if not coupling.is_positive and any(map(_has_dense_process_on, (terms[p] for p in members), coupled)):
        raise NotDirect("free or indefinite correlations on the columns of a dense process")
    return coupling


def _check_stock(signals: list[Any], first: Process) -> None:
    label = signals[0].signal_id
    if not hasattr(signals[0], "_orf"):
        raise NotDirect(f"correlations of a custom kind of signal ({label})")
    if first.dense or not all(np.array_equal(signal._labels, signals[0]._labels) for signal in signals):
        raise NotDirect(f"a correlated process with a dense covariance or unequal frequencies ({label})")


def _read_correlation(
    signals: list[Any], first: Process, slots: Index, constants: Mapping[str, Any], points: Points
) -> Correlation:
    called = CalledOverlap(signals, Arguments(signals[0]._orf.params, constants))
    x = values_at(points, called.names)[:1]
    (overlap,) = called.whole(x)
    if not np.isfinite(overlap).all() or (overlap[:, 0, 0] <= 0).any():
        raise NotDirect(f"correlations that are not finite, or no variance in the first pulsar ({first.label})")
    between = _between(overlap[0] if len(overlap) == 1 else overlap)
    if called.names:
        is_linear = stock_name(signals[0]._orf) in LINEAR_OVERLAPS
        return Correlation(first.spectrum, between, slots, False, _linear(called, x, overlap) if is_linear else called)
    spread = np.linalg.eigvalsh(overlap)
    return Correlation(first.spectrum, between, slots, bool((spread[:, 0] > spread[:, -1] / MAX_CONDITION).all()))


def _linear(called: CalledOverlap, x: Array, at_x: Array) -> Overlap:
    """The closed form of stock correlations, if it gives the matrix `at_x` and leaves the variances fixed."""
    # The slopes are measured rather than derived, so that no convention of Enterprise's is restated here.
    measured = called.whole(np.vstack([np.zeros(x.shape[1]), np.eye(x.shape[1])]))
    intercept, slopes = measured[0], measured[1:] - measured[0]
    fits = np.allclose(intercept + np.tensordot(x[0], slopes, axes=1), at_x, rtol=0, atol=1e-12)
    if not fits or np.einsum("...pp->...p", slopes).any():
        return called
    return LinearOverlap(called.names, _between(intercept), slopes / intercept[:, :1, :1])


def _between(overlaps: Array) -> Array:
    """Correlations between pulsars, in units of the first pulsar's own variance."""
    return overlaps * (1 - np.eye(overlaps.shape[-1])) / overlaps[..., :1, :1]


def _has_dense_process_on(term: Term, places: Index) -> bool:
    return any(own.dense and np.isin(own.columns, term.common.columns[places]).any() for own in term.processes)


def _common_places(term: Term, process: Process) -> list[int]:
    """Where a process's columns stand among the term's common columns."""
    (renumbered,) = (p for p in term.processes if p.spectrum is process.spectrum)
    order = term.common.columns.tolist()
    return [order.index(column) for column in renumbered.columns.tolist()]
