"""A pulsar's timing model, which for wideband TOAs also takes in their measured DMs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from enterprise.signals import gp_signals

from ...errors import InputError
from .bands import by_value, selection
from .components import Part
from .noise import DM_KINDS, TO_IGNORE, Entry
from .white import White, WhiteSettings, by_label, fixed_values

# The flags that hold each TOA's DM and its error.
DM_FLAGS = ("pp_dm", "pp_dme")
TOAS_ALONE = "To fit its TOAs without those DMs, set wideband = false under [signals]."


def timing_model(psr: Any, settings: WhiteSettings, entries: Sequence[Entry]) -> White:
    has_dms = any(np.any(np.asarray(psr.flags.get(flag, "")) != "") for flag in DM_FLAGS)
    if has_dms and settings.wideband is not False:
        try:
            return _wideband(psr, settings, entries)
        except InputError as error:
            raise InputError(f"{psr.name} has wideband DMs, which cannot be used. {error} {TOAS_ALONE}") from None
    if settings.wideband:
        raise InputError(f"wideband = true, but {psr.name}'s TOAs have no DMs (the flags {' and '.join(DM_FLAGS)}).")
    for entry in entries:
        if entry.kind in DM_KINDS and not has_dms:
            raise InputError(f"The noise key {entry.key} would be lost: {psr.name} has no wideband DMs. {TO_IGNORE}")
    note = "marginalised; the wideband DMs are left out, because the config says so" if has_dms else "marginalised"
    return White([Part("timing model", gp_signals.MarginalizingTimingModel(use_svd=True), note)], {})


def _wideband(psr: Any, settings: WhiteSettings, entries: Sequence[Entry]) -> White:
    """A DMEFAC and a DMEQUAD for each backend and a DMJUMP for each frontend. Fixed noise may lack the last two."""
    _check_dms(psr)
    backends = by_value(psr.backend_flags)
    frontends = by_value(psr.flags["fe"]) if "fe" in psr.flags else {}
    efacs = by_label(psr.name, entries, ["dmefac"], backends)
    equads = by_label(psr.name, entries, ["log10_dmequad"], backends)
    jumps = by_label(psr.name, entries, ["dmjump"], frontends, "frontend (flag fe)")
    # Enterprise does not read the par file's DMJUMPs, so the noise values must repeat them.
    par_has_jumps = any(name.startswith("DMJUMP") for name in [*psr.fitpars, *getattr(psr, "setpars", ())])
    has_equads = bool(equads) or not settings.is_fixed
    has_jumps = bool(jumps) or par_has_jumps or (len(frontends) > 1 and not settings.is_fixed)
    if has_jumps and not frontends:
        raise InputError("Its par file has DMJUMPs, but its TOAs do not name their frontends (flag fe).")

    constants: dict[str, float] = {}
    if settings.is_fixed:
        constants |= fixed_values(psr.name, "dmefac", efacs, backends)
        constants |= fixed_values(psr.name, "log10_dmequad", equads, backends if has_equads else ())
        constants |= fixed_values(psr.name, "dmjump", jumps, frontends if has_jumps else ())
    signal = gp_signals.WidebandTimingModel(
        dmefac=settings.parameter("dmefac"),
        log10_dmequad=settings.parameter("log10_dmequad") if has_equads else None,
        dmjump=settings.parameter("dmjump") if has_jumps else None,
        selection=selection(backends),
        dmjump_selection=selection(frontends),
    )
    try:
        signal(psr)
    except ValueError as error:
        raise InputError(f"Enterprise says: {error}") from None
    used = ", ".join(["DMEFAC", *["DMEQUAD"] * has_equads, *["DMJUMP"] * has_jumps])
    return White([Part("timing model", signal, f"marginalised, with the wideband DMs ({used})")], constants)


def _check_dms(psr: Any) -> None:
    try:
        dms, errors = (np.array(psr.flags[flag], dtype=float) for flag in DM_FLAGS)
        complete = np.isfinite(dms).all() and np.isfinite(errors).all() and (errors > 0).all()
    except (KeyError, ValueError):
        complete = False
    if not complete:
        raise InputError(f"Not every TOA has a DM and a positive error (the flags {' and '.join(DM_FLAGS)}).")
    if not getattr(psr, "dmx", None):
        raise InputError("Its timing model has no DMX bins for them to constrain.")
