"""Which of a likelihood's parameters belong together."""

from collections.abc import Sequence
from typing import NamedTuple


class SignalGroup(NamedTuple):
    """One signal's parameters. It `may_be_fine` unless ln L is known to be smooth in them, as for a power law."""

    names: tuple[str, ...]
    may_be_fine: bool


def optional_processes(amplitudes: Sequence[str], groups: Sequence[SignalGroup]) -> dict[str, list[str]]:
    """Each optional amplitude, with the parameters that nothing else depends on, such as its index."""
    found = {}
    for amplitude in amplitudes:
        # A free spectrum's bins are one signal, but each is a process of its own.
        own = [g.names for g in groups if amplitude in g.names and not amplitude.rpartition("_")[2].isdigit()]
        elsewhere = {name for group in groups if group.names not in own for name in group.names}
        found[amplitude] = sorted({name for names in own for name in names} - elsewhere - set(amplitudes))
    return found
