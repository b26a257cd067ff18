"""Reads the correlations between pulsars."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...likelihood.coupling import Correlation, Coupling
from ...likelihood.spectra import Process
from ...likelihood.terms import Term
from ...support.arrays import Array

MAX_CONDITION = 1e9


class NotDirect(Exception):
    """The model needs Enterprise's own likelihood, for the reason given."""


def overlap_matrix(signals: Sequence[Any], constants: Mapping[str, Any]) -> Array:
    """The overlap reduction function of one common process, for each pair of its signals."""
    orf, values = type(signals[0])._orf, dict(constants)
    matrix = np.empty((len(signals), len(signals)))
    for i, first in enumerate(signals):
        for j, second in enumerate(signals[i:], start=i):
            matrix[i, j] = matrix[j, i] = orf(first._psrpos, second._psrpos, params=values)
    return matrix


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
        label, first = signals[0].signal_id, processes[signals[0]]
        if list(group.values()) != collections:
            raise NotDirect("correlated processes that cover different pulsars")
        if not hasattr(signals[0], "_orf") or signals[0]._orf.params:
            raise NotDirect(f"free or custom correlations ({label})")
        if first.dense or not all(np.array_equal(signal._labels, signals[0]._labels) for signal in signals):
            raise NotDirect(f"a correlated process with a dense covariance or unequal frequencies ({label})")
        overlap = overlap_matrix(signals, constants)
        spread = np.linalg.eigvalsh(overlap) if np.isfinite(overlap).all() else np.zeros(1)
        if spread[0] <= spread[-1] / MAX_CONDITION:
            raise NotDirect(f"correlations that are not positive definite ({label})")
        places = [_common_places(terms[p], processes[signal]) for p, signal in zip(members, signals, strict=True)]
        own = [slots.setdefault(column, len(slots)) for column in zip(*places, strict=True)]
        between = (overlap - np.diag(np.diag(overlap))) / overlap[0, 0]
        correlations.append(Correlation(first.spectrum, between, np.array(own, dtype=np.intp)))
    coupled = np.array(list(slots), dtype=np.intp).T
    if any(len(set(row)) < len(row) for row in coupled.tolist()):
        raise NotDirect("correlated processes that share columns in some pulsars and not in others")
    return Coupling(correlations, members, coupled, [len(terms[p].common.columns) for p in members])


def _common_places(term: Term, process: Process) -> list[int]:
    """Where a process's columns stand among the term's common columns."""
    (renumbered,) = (p for p in term.processes if p.spectrum is process.spectrum)
    order = term.common.columns.tolist()
    return [order.index(column) for column in renumbered.columns.tolist()]
