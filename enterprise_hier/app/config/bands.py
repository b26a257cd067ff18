"""Named sets of a pulsar's TOAs, on which an ECORR, a process or a delay acts."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from enterprise.signals.selections import Selection
from numpy.typing import NDArray

from .fields import Range, Table, Texts

Mask = NDArray[np.bool_]


class Band(Table):
    """The TOAs that meet every condition given. Backends and flags are matched by glob patterns."""

    mhz: Range | None = None
    backends: Texts | None = None
    flags: dict[str, Texts] = {}
    without: "Band | None" = None

    def mask(self, psr: Any) -> Mask:
        inside = np.ones(len(psr.toas), dtype=bool)
        if self.mhz:
            low, high = self.mhz
            inside &= (low < psr.freqs) & (psr.freqs <= high)
        if self.backends is not None:
            inside &= _matching(psr.backend_flags, self.backends)
        for flag, patterns in self.flags.items():
            inside &= _matching(psr.flags[flag], patterns) if flag in psr.flags else False
        if self.without:
            inside &= ~self.without.mask(psr)
        return inside

    def flag_names(self) -> set[str]:
        return set(self.flags) | (self.without.flag_names() if self.without else set())


def _matching(values: Any, patterns: Iterable[str]) -> Mask:
    chosen = [value for value in np.unique(values) if any(fnmatchcase(str(value), p) for p in patterns)]
    return np.isin(values, chosen)


def by_value(values: Any) -> dict[str, Mask]:
    """The TOAs that share each value of a flag."""
    values = np.asarray(values)
    return {str(value): values == value for value in np.unique(values)}


def selection(masks: Mapping[str, Mask]) -> Any:
    """These sets of TOAs as Enterprise takes them. It puts each key into the names of its parameters."""
    return Selection(lambda: dict(masks))
