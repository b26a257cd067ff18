"""Finds one pulsar under two names, whose data would be counted twice or taken for two pulsars'."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError, nearest
from ...support.arrays import Array
from .caches import pulsar_of

ARCSECOND = np.pi / 648000
# Proper motion between two releases' epochs moves a pulsar by a few arcseconds at most.
SAME_PLACE = 10 * ARCSECOND
# In a globular cluster, neighbours can be closer than that.
SAME_PLACE_IN_CLUSTER = 1 * ARCSECOND
# But none are this close: even 47 Tucanae G and I are a tenth of an arcsecond apart.
SAME_POSITION = 0.05 * ARCSECOND
# Two TOAs this close, in seconds and in MHz, are one measurement.
SAME_TIME, SAME_FREQUENCY = 1e-3, 1.0
# Neighbours in one beam have TOAs within a spin period of each other, but hardly ever this close.
IDENTICAL_TIME, IDENTICAL_SHARE = 1e-5, 0.1
# Enterprise gives a pulsar with a B name and ecliptic coordinates its place at the equinox of 1950.
FROM_1950 = np.array(
    [
        [0.9999257080, -0.0111789381, -0.0048590038],
        [0.0111789381, 0.9999375133, -0.0000271626],
        [0.0048590038, -0.0000271579, 0.9999881946],
    ]
)
NAME = re.compile(r"(?:PSR[ _]?)?([BJ]?\d{4}[+-]\d{2,4})(.*)")
# Terzan 5 and 47 Tucanae have used up the capitals, and go on with aa, ab, ...
CROWDED_CLUSTERS = ("J1748-2446", "J0024-7204")


@dataclass(frozen=True, eq=False)
class _DataSet:
    """`root` is the name's coordinates and `member` its letter within a cluster. `places` has shape (0 to 2, 3)."""

    name: str
    root: str
    suffix: str
    member: str
    places: Array
    psr: Any
    residuals: Array


def checked_groups(same_pulsar: Any, names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """The groups of names that the user declared to be one pulsar's different data sets."""

    def listed(value: Any) -> bool:
        return isinstance(value, Collection) and not isinstance(value, str)

    if not listed(same_pulsar) or not all(listed(group) and len(group) > 1 for group in same_pulsar):
        raise InputError(
            f'same_pulsar takes groups of names, such as [("B1855+09", "J1857+0943")], not {same_pulsar!r}.'
        )
    for name in (name for group in same_pulsar for name in group):
        if name not in names:
            raise InputError(
                f"same_pulsar names {name!r}, which is not in the PTA. The nearest are {nearest(str(name), names)}."
            )
    return tuple(tuple(group) for group in same_pulsar)


def refuse_duplicates(pta: Any, same_pulsar: Sequence[Sequence[str]]) -> None:
    """Refuse two data sets of one pulsar, unless they are declared as such and share no TOA."""
    sets = [_read(collection) for collection in pta._signalcollections]
    for i, first in enumerate(sets):
        for second in sets[i + 1 :]:
            declared = any(first.name in group and second.name in group for group in same_pulsar)
            evidence = _evidence(first, second)
            if not (declared or evidence):
                continue
            if shared := _shared_toas(first.psr, second.psr):
                raise InputError(
                    f"{first.name} and {second.name} are one pulsar and share {shared} TOAs, "
                    "which would be counted twice. Keep one of them."
                )
            if not declared:
                raise InputError(
                    f"{first.name} and {second.name} are one pulsar: {evidence}. Keep one of them or, if they "
                    f'are different data sets, say so with same_pulsar=[["{first.name}", "{second.name}"]].'
                )


def _read(collection: Any) -> _DataSet:
    name, psr = collection.psrname, pulsar_of(collection)
    parts = NAME.fullmatch(name)
    root, suffix = parts.groups() if parts else (name, "")
    letters = "[A-Z]|[a-c][a-z]" if root in CROWDED_CLUSTERS else "[A-Z]"
    # The first letter of a word, such as Arecibo, names no member.
    member = re.match(f"({letters})(?![A-Za-z])", suffix)
    place = np.asarray(getattr(psr, "pos", ()), dtype=float)
    known = place.shape == (3,) and np.isfinite(place).all() and place.any()
    places = np.array([place, FROM_1950 @ place] if known and "B" in name else [place] if known else [])
    return _DataSet(name, root.lstrip("BJ"), suffix, member[0] if member else "", places, psr, collection._residuals)


def _evidence(first: _DataSet, second: _DataSet) -> str:
    """Why two data sets are of one pulsar; empty if they are not."""
    if not (len(first.places) and len(second.places)):
        same_name = (first.root, first.member) == (second.root, second.member)
        if same_name or (first.root == second.root and _have_identical_toas(first.psr, second.psr)):
            return "their names have the same coordinates"
        return ""
    separation = np.sqrt(((first.places[:, None] - second.places) ** 2).sum(axis=-1).min())
    if separation > SAME_PLACE:
        return ""
    if np.array_equal(first.residuals, second.residuals):
        return "they have the same place and residuals"
    if _are_neighbours(first, second, separation):
        return ""
    return f"they are {separation / ARCSECOND:.2g} arcseconds apart"


def _are_neighbours(first: _DataSet, second: _DataSet, separation: float) -> bool:
    """Whether two data sets this close together are of different members of a globular cluster."""
    if first.member and second.member:
        apart = first.member != second.member and separation > SAME_POSITION
    else:
        # J1824-2452Agbt has no letter of its own, but is a data set of J1824-2452A.
        one_letter = bool(first.member or second.member) and first.suffix[:1] != second.suffix[:1]
        apart = one_letter and separation > SAME_PLACE_IN_CLUSTER
    return apart and not _have_identical_toas(first.psr, second.psr)


def _have_identical_toas(first: Any, second: Any) -> bool:
    identical = _shared_toas(first, second, IDENTICAL_TIME)
    return identical > 0 and identical > IDENTICAL_SHARE * min(len(first.toas), len(second.toas))


def _shared_toas(first: Any, second: Any, within: float = SAME_TIME) -> int:
    if first is None or second is None:
        return 0
    order = np.argsort(second.toas)
    times, frequencies = second.toas[order], second.freqs[order]
    starts, stops = np.searchsorted(times, [first.toas - within, first.toas + within])
    candidates = np.flatnonzero(stops > starts)
    return sum(np.abs(frequencies[starts[i] : stops[i]] - first.freqs[i]).min() < SAME_FREQUENCY for i in candidates)
