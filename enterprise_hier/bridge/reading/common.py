"""Reads the correlations between pulsars."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...likelihood.coupling import Correlation, Coupling
from ...likelihood.spectra import Process
from ...likelihood.terms import Term
from ...support.arrays import Array
from .covariance import overlap_matrix
from .evaluation import NotDirect
from .limits import check_joint_columns

MAX_CONDITION = 1e9


def read_coupling(
    pta: Any, terms: Sequence[Term], processes: Mapping[Any, Process], constants: Mapping[str, Any]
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
        between = _between(signals, processes[signals[0]], constants)
        places = [_common_places(terms[p], processes[signal]) for p, signal in zip(members, signals, strict=True)]
        own = [slots.setdefault(column, len(slots)) for column in zip(*places, strict=True)]
        correlations.append(Correlation(processes[signals[0]].spectrum, between, np.array(own, dtype=np.intp)))
    coupled = np.array(list(slots), dtype=np.intp).T
    if any(len(set(row)) < len(row) for row in coupled.tolist()):
        raise NotDirect("correlated processes that share columns in some pulsars and not in others")
    sizes = [len(terms[p].common.columns) for p in members]
    check_joint_columns(sum(sizes), "The correlated likelihood")
    return Coupling(correlations, members, coupled, sizes)


def _between(signals: list[Any], first: Process, constants: Mapping[str, Any]) -> Array:
    """A process's correlations between pulsars, in units of the `first` pulsar's own variance."""
    label = signals[0].signal_id
    if not hasattr(signals[0], "_orf") or signals[0]._orf.params:
        raise NotDirect(f"free or custom correlations ({label})")
    if first.dense or not all(np.array_equal(signal._labels, signals[0]._labels) for signal in signals):
        raise NotDirect(f"a correlated process with a dense covariance or unequal frequencies ({label})")
    overlap = overlap_matrix(signals, constants)
    spread = np.linalg.eigvalsh(overlap) if np.isfinite(overlap).all() else np.zeros(1)
    if (spread[..., 0] <= spread[..., -1] / MAX_CONDITION).any():
        raise NotDirect(f"correlations that are not positive definite ({label})")
    return overlap * (1 - np.eye(len(signals))) / overlap[..., :1, :1]


def _common_places(term: Term, process: Process) -> list[int]:
    """Where a process's columns stand among the term's common columns."""
    (renumbered,) = (p for p in term.processes if p.spectrum is process.spectrum)
    order = term.common.columns.tolist()
    return [order.index(column) for column in renumbered.columns.tolist()]
