"""The candidate models that a config's `optional` signals and lists of `components` give each pulsar.

Signals stay as the plain tables of the TOML file here, so that a choice can be written out as a config again.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...analyses.selection.choosing import Choices
from ...errors import InputError
from .assembly import among_peers, check_names, parts_of
from .components import Site, span_of
from .schema import Signals
from .signals import SIGNALS
from .white import Ecorr, WhiteSettings

#: Each is a fit of some seconds, and keeps its model in memory until the pulsar is done.
MAX_CANDIDATES = 64
OWN_KEYS = [key for key, kind in SIGNALS.items() if not kind.common]
PRESENT = "yes"

Plain = dict[str, Any]


@dataclass(frozen=True)
class Slot:
    """One signal of one pulsar: its `key` in [signals], the `label` that starts its parameters, and its `table`.

    `ways` are the values that a candidate's choices may hold for it.
    """

    key: str
    label: str
    table: Plain
    ways: tuple[int | str | None, ...]

    def table_for(self, way: int | str) -> Plain:
        return self.table if way == PRESENT else self.table | {"components": way}


@dataclass(frozen=True)
class Menu:
    """A pulsar's signals, and the keys of [signals] that all its candidates have alike (`settings`)."""

    slots: tuple[Slot, ...]
    settings: Plain

    @property
    def open(self) -> list[Slot]:
        return [slot for slot in self.slots if len(slot.ways) > 1]

    @property
    def candidates(self) -> list[Choices]:
        labels = [slot.label for slot in self.open]
        return [dict(zip(labels, ways, strict=True)) for ways in itertools.product(*(s.ways for s in self.open))]

    def tables(self, choices: Choices) -> dict[str, list[Plain]]:
        """Under each key, the signals that this candidate has."""
        found: dict[str, list[Plain]] = {}
        for slot in self.slots:
            if (way := choices.get(slot.label, slot.ways[0])) is not None:
                found.setdefault(slot.key, []).append(slot.table_for(way))
        return found


def menus(psrs: Sequence[Any], signals: Signals, plain: Plain, noise: Mapping[str, Any] | None) -> dict[str, Menu]:
    """Each pulsar's menu. `plain` is [signals] as the file has it, and `signals` the same once checked."""
    check_names(psrs, signals)
    array_span, found = span_of([psr.toas for psr in psrs]), {}
    for psr in psrs:
        site = Site(psr, psrs, array_span, signals.bands, {**(getattr(psr, "noisedict", None) or {}), **(noise or {})})
        own = plain | plain.get("pulsars", {}).get(psr.name, {})
        slots = [slot for key in OWN_KEYS for slot in _slots(key, own.get(key, False), among_peers(site, signals, key))]
        found[psr.name] = Menu(tuple(slots), _settings(own, among_peers(site, signals, "ecorr"), signals))
        _check_menu(psr.name, found[psr.name])
    return found


def _slots(key: str, value: Any, site: Site) -> Iterator[Slot]:
    """The signals under one key that this pulsar can have. Each band's noise is a signal of its own."""
    tables = [] if value is False else [{}] if value is True else value if isinstance(value, list) else [value]
    for number, given in enumerate(tables, start=1):
        checked = SIGNALS[key].model_validate(given)
        name = checked.name or (f"{key}{number}" if len(tables) > 1 else key)
        table = {setting: each for setting, each in given.items() if setting != "optional"} | {"name": name}
        counts = getattr(checked, "components", None)
        present: tuple[int | str, ...] = counts if isinstance(counts, tuple) else (PRESENT,)
        by_label = {f"{name}_{band}": table | {"bands": band} for band in getattr(checked, "bands", ())}
        for label, own in (by_label or {name: table}).items():
            slot = Slot(key, label, own, (None, *present) if checked.optional else present)
            if parts_of(key, SIGNALS[key].model_validate(slot.table_for(present[-1])), site, name):
                yield slot


def _settings(own: Plain, site: Site, signals: Signals) -> Plain:
    """The white noise and the bands. A pulsar that stands alone may not name a band that only its peers have."""
    settings = {key: own[key] for key in (*WhiteSettings.model_fields, "bands") if key in own}
    if isinstance(ecorr := signals.of(site.psr.name, "ecorr"), Ecorr):
        try:
            settings["ecorr"] = own["ecorr"] | {"bands": [band for band in ecorr.bands if site.toas_in(band).any()]}
        except InputError as error:
            raise InputError(f"In ecorr, for {site.psr.name}: {error}.") from None
    return settings


def _check_menu(pulsar: str, menu: Menu) -> None:
    labels = [slot.label for slot in menu.slots]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"{pulsar} has two signals named {label!r}. Give one of them another name.")
    if (count := math.prod(len(slot.ways) for slot in menu.slots)) > MAX_CANDIDATES:
        factors = " × ".join(f"{len(slot.ways)} for {slot.label}" for slot in menu.open)
        raise InputError(
            f"{pulsar} has {count:,} candidate models ({factors}), and the limit is {MAX_CANDIDATES}. "
            "Settle some choices in a first run, and the rest in a second."
        )
