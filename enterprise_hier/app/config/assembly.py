"""From pulsars and a config's signals to an Enterprise PTA."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import reduce
from operator import add
from typing import Any

from enterprise.signals import signal_base

from ...errors import InputError, nearest
from .bands import by_value
from .components import Part, Signal, Site, span_of
from .noise import Entry, entries_of, white_values
from .pulsars import Data
from .schema import Signals
from .signals import SIGNALS
from .white import White, epoch_noise, toa_errors
from .wideband import timing_model

#: For each pulsar, and each of its signals by name, what was built and why.
Notes = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Assembly:
    pta: Any
    notes: Notes


def assemble(
    psrs: Sequence[Any],
    signals: Signals,
    data: Data,
    noise: Mapping[str, Any] | None = None,
    array_span: float | None = None,
) -> Assembly:
    """The PTA. Noise values come from `noise`, or with None from each pulsar's own dictionary.

    With an `array_span`, the pulsars are part of a larger array, against which the names have been checked.
    """
    if array_span is None:
        check_names(psrs, signals)
        array_span = span_of([psr.toas for psr in psrs])
    sharing = None if noise is None else {*(psr.name for psr in psrs), *data.exclude}
    # Enterprise correlates only those pulsars that were given the very same class of signal.
    common = _parts(Site(psrs[0], psrs, array_span, signals.bands, noise={}), signals, common=True)
    collections, notes, constants = [], {}, {}
    for psr in psrs:
        stored = getattr(psr, "noisedict", None) or {}
        values = not_ignored(stored if noise is None else noise, data.ignore_noise)
        site = Site(psr, psrs, array_span, signals.bands, noise={**stored, **values})
        white = _white(site, signals, _white_entries(psr, signals, values, sharing), data.equad)
        parts = [*white.parts, *_parts(site, signals, common=False), *common]
        notes[psr.name] = _notes(psr.name, parts)
        collections.append(reduce(add, (part.signal for part in parts))(psr))
        constants.update(white.constants)
    pta = signal_base.PTA(collections)
    pta.set_default_params(constants)
    return Assembly(pta, notes)


def check_names(psrs: Sequence[Any], signals: Signals) -> None:
    names = [psr.name for psr in psrs]
    for name in signals.pulsars:
        if name not in names:
            raise InputError(
                f"signals.pulsars names {name!r}, which is not among the pulsars. "
                f"The nearest are {nearest(name, names)}."
            )
    flags = {flag for psr in psrs for flag in psr.flags}
    for name, band in signals.bands.items():
        for flag in sorted(band.flag_names() - flags):
            raise InputError(
                f"The band {name!r} names the flag {flag!r}, which no pulsar has. The nearest: {nearest(flag, flags)}."
            )


def not_ignored(values: Mapping[str, Any], patterns: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not any(fnmatchcase(key, p) for p in patterns)}


def _white_entries(psr: Any, signals: Signals, values: Mapping[str, Any], names: set[str] | None) -> list[Entry]:
    """The pulsar's white-noise entries. `names` are the pulsars that share the `values`; None if they are its own."""
    white = white_values(values)
    entries = entries_of(psr.name, [*by_value(psr.backend_flags), *signals.bands], white, names or {psr.name})
    if names is None and white and not entries:
        raise InputError(
            f"{psr.name}'s file stores its white noise under another name, as in {next(iter(white))}, so it would "
            'be lost. Rename the keys, or set data.noise, or set data.ignore_noise = "*".'
        )
    return entries


def _white(site: Site, signals: Signals, entries: Sequence[Entry], equad: str | None) -> White:
    """The three steps share out the kinds of entry, and each refuses those of its own that it cannot use."""
    settings = signals.white_settings(site.psr.name)
    timing = timing_model(site.psr, settings, entries)
    errors = toa_errors(site.psr, settings, entries, equad)
    epochs = epoch_noise(among_peers(site, signals, "ecorr"), settings, entries)
    return White(timing.parts + errors.parts + epochs.parts, timing.constants | errors.constants | epochs.constants)


def _parts(site: Site, signals: Signals, common: bool) -> list[Part]:
    """The signals that all pulsars share, or this pulsar's others."""
    keys = [key for key, kind in SIGNALS.items() if kind.common == common]
    return [part for key in keys for part in _parts_under(key, site, signals)]


def _parts_under(key: str, site: Site, signals: Signals) -> Iterator[Part]:
    tables: Sequence[Signal] = signals.of(site.psr.name, key)
    for number, table in enumerate(tables, start=1):
        name = table.name or (f"{key}{number}" if len(tables) > 1 else key)
        yield from parts_of(key, table, among_peers(site, signals, key), name)


def parts_of(key: str, table: Signal, site: Site, name: str) -> list[Part]:
    try:
        return list(table.build(site, name))
    except InputError as error:
        raise InputError(f"In {key}, for {site.psr.name}: {error}.") from None


def among_peers(site: Site, signals: Signals, key: str) -> Site:
    """The site with only those peers that share its pulsar's setting for `key`."""
    if signals.is_own(site.psr.name, key):
        return replace(site, peers=[site.psr])
    return replace(site, peers=[psr for psr in site.peers if not signals.is_own(psr.name, key)])


def _notes(pulsar: str, parts: Sequence[Part]) -> dict[str, str]:
    notes = {}
    for part in parts:
        if part.name in notes:
            raise InputError(f"{pulsar} has two signals named {part.name!r}. Give one of them another name.")
        notes[part.name] = part.note
    return notes
