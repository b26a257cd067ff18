"""Gaussian processes with a prior of their own: one pulsar's signal, or a correlated signal of many pulsars."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...likelihood.whitening import covariance_root
from ...support.arrays import Array, Index
from .covariance import TotalCovariance
from .noise_terms import NoiseTerms, Values


class NoCovariance(Exception):
    """The bundle in `args` has no covariance of its own at some point."""


class Bundle:
    """Signals that are drawn as one process.

    It is usually one of the `groups` of signals that Enterprise correlates, or a lone signal. It is several if one
    of them is a covariance only together with others on its columns, as a correlation with a zero diagonal is.

    Attributes
    ----------
    spans
        Where each pulsar's coefficients stand among the bundle's.
    """

    def __init__(self, groups: Sequence[Sequence[Any]], owners: Mapping[Any, NoiseTerms]) -> None:
        self.groups, self._owners, self._correlations = groups, owners, TotalCovariance(None)
        self._signals: dict[NoiseTerms, list[Any]] = {}
        for signal in (signal for group in groups for signal in group):
            self._signals.setdefault(owners[signal], []).append(signal)
        self.spans: dict[NoiseTerms, slice] = {}
        self._places: dict[Any, Index] = {}
        self.size = 0
        for terms, signals in self._signals.items():
            columns = [self._columns(s) if len(signals) > 1 else terms.processes[s] for s in signals]
            distinct = np.unique(np.concatenate(columns))
            for signal, own in zip(signals, columns, strict=True):
                self._places[signal] = self.size + np.searchsorted(distinct, own)
            self.spans[terms] = slice(self.size, self.size + len(distinct))
            self.size += len(distinct)

    def signals(self, terms: NoiseTerms) -> list[Any]:
        return self._signals[terms]

    def basis(self, terms: NoiseTerms, values: Values) -> Array:
        """One pulsar's columns, shape (TOAs, its coefficients)."""
        span, signals = self.spans[terms], self._signals[terms]
        first = np.asarray(signals[0].get_basis(values))
        if len(signals) == 1 and first.shape[1] == span.stop - span.start:
            return first
        basis = np.empty((len(first), span.stop - span.start))
        for signal in signals:
            basis[:, self._places[signal] - span.start] = signal.get_basis(values)[:, terms.processes[signal]]
        return basis

    def root(self, values: Values) -> sparse.csr_array:
        """L, where LLᵀ is the prior covariance of the coefficients."""
        entries = []
        for signal, places in self._places.items():
            phi, used = np.asarray(signal.get_phi(values)), self._owners[signal].processes[signal]
            if phi.ndim == 1:
                entries.append((places, places, phi[used]))
            else:
                entries.append((np.repeat(places, len(places)), np.tile(places, len(places)), phi.flatten()))
        for group in self.groups:
            if len(group) > 1:
                entries += self._correlations.cross_entries(list(group), [self._places[s] for s in group], values)
        rows, columns, covariances = map(np.concatenate, zip(*entries, strict=True))
        try:
            return covariance_root(sparse.csr_array((covariances, (rows, columns)), shape=(self.size, self.size)))
        except np.linalg.LinAlgError:
            raise NoCovariance(self) from None

    def merged(self, bundles: Sequence["Bundle"]) -> list["Bundle"]:
        """`bundles`, with this one joined to those that share a column with it."""
        own = self._all_columns()
        joined = [other for other in bundles if own & other._all_columns()]
        if len(joined) == 1:
            signal = self.groups[0][0]
            raise InputError(
                f"The covariance of {signal.signal_id} of {signal.psrname} is not positive at one of the points."
            )
        whole = Bundle([group for bundle in joined for group in bundle.groups], self._owners)
        return [whole, *(other for other in bundles if other not in joined)]

    def _columns(self, signal: Any) -> Index:
        """A signal's places among its pulsar's distinct columns."""
        terms = self._owners[signal]
        return terms.collection._idx[signal][terms.processes[signal]]

    def _all_columns(self) -> set[tuple[str, int]]:
        return {(signal.psrname, column) for signal in self._places for column in self._columns(signal).tolist()}
