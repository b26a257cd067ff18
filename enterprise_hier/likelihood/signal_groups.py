"""Which of a likelihood's parameters belong together."""

from typing import NamedTuple


class SignalGroup(NamedTuple):
    """One signal's parameters. It `may_be_fine` unless ln L is known to be smooth in them, as for a power law."""

    names: tuple[str, ...]
    may_be_fine: bool
