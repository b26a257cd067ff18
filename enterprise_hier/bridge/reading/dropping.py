"""A PTA in which one pulsar has dropped out of a common signal."""

import types
from typing import Any

from .caches import common_groups, private_copy, subset
from .source import Source, Uncorrelated


def without_signal(source: Source, pulsar: str, label: str) -> Source:
    """`source`, with the signal named `label` taken from one pulsar."""
    pta = private_copy(source.pta)
    collection = _collection(pta, pulsar)
    collection._signals = [signal for signal in collection._signals if signal.signal_id != label]
    collection._set_cache_parameters()
    return Source(subset(pta, pta._signalcollections), source.same_pulsar)


def without_correlations(source: Source, pulsar: str) -> Source:
    """`source`, with one pulsar uncorrelated from the others. It keeps its share of every common process."""
    pta = private_copy(source.pta)
    collection = _collection(pta, pulsar)
    correlated = [signal for group in common_groups(pta) for signal in group]
    for signal in collection._signals:
        if signal in correlated:
            # Enterprise correlates the signals that are of one class.
            signal.__class__ = types.new_class(type(signal).__name__, (type(signal), Uncorrelated))
    return Source(pta, source.same_pulsar)


def _collection(pta: Any, pulsar: str) -> Any:
    return pta._signalcollections[list(pta.pulsars).index(pulsar)]
