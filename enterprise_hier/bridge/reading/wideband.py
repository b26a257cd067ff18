"""Reads Enterprise's wideband timing model."""

from typing import Any, NamedTuple

import numpy as np
from enterprise.signals.parameter import ConstantParameter

from ...likelihood.wideband import Setting, WidebandDelay, WidebandDMs, WidebandOffset, WidebandSpectrum
from .stock import is_stock
from .timing import TIMING_VARIANCE

# Enterprise's constant of dispersion: a delay is DM / (this × MHz²) seconds.
DISPERSION = 2.41e-4
# With fixed DM noise, the rounding is one constant in ln L. Below this it is left as Enterprise has it.
HARMLESS_CONSTANT = 0.01


class Wideband(NamedTuple):
    delay: WidebandDelay
    spectrum: WidebandSpectrum
    offset: WidebandOffset


def centre_dms(collection: Any) -> None:
    """Count the DMs of a copy that was never evaluated from the par file's DM and DMX.

    The likelihood is the same. But Enterprise takes the difference of two sums of (DM / error)²,
    which for DMs counted from zero loses whole units of ln L.
    """
    for signal in collection._signals:
        if not is_stock(signal, "WidebandTimingModel"):
            continue
        rounding = np.finfo(float).eps * np.sum((signal._dm / signal._dmerr) ** 2)
        if signal.params or rounding > HARMLESS_CONSTANT:
            signal._dm = signal._dm - signal._dmpar - np.array(signal._dmx) @ np.array(signal._dmwhich)
            signal._dmpar, signal._dmx = 0.0, [0.0] * len(signal._dmx)


def read_wideband(signal: Any) -> Wideband | None:
    """A stock wideband timing model with free parameters, after `centre_dms`; None for any other signal."""
    if not is_stock(signal, "WidebandTimingModel") or not signal.params or any(p.size for p in signal.params):
        return None
    names = sorted(parameter.name for parameter in signal.params)
    fixed = {p.name: p.value for p in signal._params.values() if isinstance(p, ConstantParameter)}
    place = {name: i for i, name in enumerate([*names, *fixed])}

    def setting(parameters: list[Any], masks: list[Any]) -> Setting:
        places = np.array([place[parameter.name] for parameter in parameters], dtype=np.intp)
        return Setting(places, np.array(masks, dtype=float)[: len(places)])

    members = np.array(signal._dmwhich, dtype=float)
    dms = WidebandDMs(
        names=tuple(names),
        constants=np.array(list(fixed.values()), dtype=float),
        measured=signal._dm,
        errors=signal._dmerr,
        members=members.T,
        efac=setting(signal._dmefacs, signal._dm_masks),
        log10_equad=setting(signal._log10_dmequads, signal._dm_masks),
        jump=setting(signal._dmjumps, signal._dmjump_masks),
    )
    delay = WidebandDelay(dms, members / (DISPERSION * signal._freqs**2))
    spectrum = WidebandSpectrum(dms, np.full(signal._npars, TIMING_VARIANCE), np.array(signal._dmindex))
    return Wideband(delay, spectrum, WidebandOffset(dms))
