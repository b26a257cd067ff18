"""What the search knows of a target's parameters."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..likelihood.signal_groups import SignalGroup
from ..support.arrays import Array, Index, positions

#: ln of an unnormalised density at points of shape (n, dims); never NaN.
Target = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Layout:
    """Sets of coordinates.

    Attributes
    ----------
    signals
        Those of each signal, which move together. Every coordinate is in at least one.
    fine
        The signals whose likelihood may have structure on a fine scale.
    common
        The signals that pulsars share.
    kinds
        Each holds one parameter, such as the red noise's amplitude, of all the pulsars that have it.
    explored
        The coordinates along which the search keeps elites, and climbs.
    """

    dims: int
    signals: tuple[Index, ...]
    fine: tuple[Index, ...]
    common: tuple[Index, ...]
    kinds: tuple[Index, ...]
    explored: Index

    @classmethod
    def of(cls, names: Sequence[str], groups: Sequence[SignalGroup], owners: Mapping[str, str | None]) -> "Layout":
        """For a target whose coordinates are `names`."""
        present = set(names)
        signals, fine = [], []
        for group in groups:
            if own := [name for name in group.names if name in present]:
                signals.append(positions(own, names))
                fine += signals[-1:] * group.may_be_fine
        grouped = {name for group in groups for name in group.names}
        signals += [np.array([i]) for i, name in enumerate(names) if name not in grouped]
        common = [signal for signal in signals if all(owners.get(names[i]) is None for i in signal)]

        by_kind = defaultdict(list)
        for i, name in enumerate(names):
            if pulsar := owners.get(name):
                by_kind[name.removeprefix(pulsar)].append(i)
        kinds = [np.array(members) for members in by_kind.values() if len(members) > 1]
        return cls(len(names), tuple(signals), tuple(fine), tuple(common), tuple(kinds), np.arange(len(names)))
