"""Builds a PTA from a config's signals, with enterprise_extensions' blocks."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

from enterprise.signals import gp_signals, parameter, selections, signal_base, white_signals
from enterprise_extensions import blocks, chromatic

from ...errors import InputError, nearest
from .noise import WhiteValues, white_values
from .schema import Dip, Process, PulsarSignals, Signals

# The blocks' names for each kind of amplitude prior.
AMPLITUDE_PRIORS = {"uniform": "log-uniform", "linear_exp": "uniform", "normal": "gaussian"}
# Where EPTA's noise dictionaries keep each process's number of frequencies.
STORED_COMPONENTS = {"red_noise": "red_components", "dm_gp": "dm_gp_components", "chrom_gp": "chrom_components"}
STORED_DIP = r"_expd-([\d.]+)_(\d+)_(\d+)_t0"


def build_pta(psrs: Sequence[Any], signals: Signals, noise: Mapping[str, Any] | None, equad: str | None) -> Any:
    """The PTA. White noise comes from `noise`, or with None from each pulsar's own dictionary."""
    names = [psr.name for psr in psrs]
    for name in signals.pulsars:
        if name not in names:
            raise InputError(
                f"signals.pulsars names {name!r}, which is not among the pulsars. "
                f"The nearest are {nearest(name, names)}."
            )
    span = _span(psrs)
    common = []
    if gw := signals.gw:
        if gw.components == "stored":
            raise InputError("signals.gw needs a number of components.")
        orf = None if gw.correlation == "none" else gw.correlation
        common.append(blocks.common_red_noise_block(Tspan=span, components=gw.components, orf=orf, **_priors("gw", gw)))
    collections = []
    constants: dict[str, float] = {}
    for psr in psrs:
        changes = signals.pulsars.get(psr.name, PulsarSignals())
        own = signals.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})
        stored = getattr(psr, "noisedict", None) or {}
        entries = stored if noise is None else noise
        white = white_values(psr, entries, equad) if own.white_noise == "fixed" else None
        parts = [gp_signals.MarginalizingTimingModel(use_svd=True), *_white_noise(psr, white, entries, equad)]
        parts += _processes(psr, own, span, {**stored, **entries})
        collections.append(reduce(add, parts + common)(psr))
        constants |= white.constants if white else {}
    pta = signal_base.PTA(collections)
    pta.set_default_params(constants)
    return pta


def _span(psrs: Sequence[Any]) -> float:
    return max(psr.toas.max() for psr in psrs) - min(psr.toas.min() for psr in psrs)


def _white_noise(psr: Any, white: WhiteValues | None, entries: Mapping[str, Any], equad: str | None) -> list[Any]:
    if white:
        temponest, ecorr = {None: None, "tempo2": False, "temponest": True}[white.equad], white.ecorr_backends
    else:
        temponest = equad == "temponest"
        ecorr = sorted(backend for backend in set(psr.backend_flags) if f"{psr.name}_{backend}_log10_ecorr" in entries)
    parts = [blocks.white_noise_block(vary=white is None, tnequad=temponest)]
    if ecorr:
        # The block can only pick ECORR's backends by parts of their names.
        selection = selections.Selection(lambda backend_flags: {backend: backend_flags == backend for backend in ecorr})
        prior = parameter.Constant() if white else parameter.Uniform(-9, -5)
        parts.append(white_signals.EcorrKernelNoise(prior, selection, method="sherman-morrison"))
    return parts


def _processes(psr: Any, signals: Signals, array_span: float, entries: Mapping[str, Any]) -> list[Any]:
    parts = []
    for name, stored_key in STORED_COMPONENTS.items():
        if (process := getattr(signals, name)) is None:
            continue
        components = process.components
        if components == "stored":
            if f"{psr.name}_{stored_key}" not in entries:
                raise InputError(
                    f'{name} has components = "stored", but there is no {psr.name}_{stored_key} among the noise values.'
                )
            components = entries[f"{psr.name}_{stored_key}"]
        if not components:
            continue
        span = array_span if process.span == "array" else _span([psr])
        options = {"Tspan": span, "components": int(components), **_priors(name, process)}
        if name == "red_noise":
            parts.append(blocks.red_noise_block(**options))
        elif name == "dm_gp":
            parts.append(blocks.dm_noise_block(tndm=process.convention == "temponest", **options))
        else:
            parts.append(blocks.chromatic_noise_block(gp_kernel="diag", idx=process.index, **options))
    windows = _dips(psr, signals.dip, entries) if signals.dip else []
    for i, (index, first, last) in enumerate(windows):
        parts.append(
            chromatic.dm_exponential_dip(first, last, idx=index, name=f"dip{i + 1}" if len(windows) > 1 else "dip")
        )
    return parts


def _dips(psr: Any, dip: Dip, entries: Mapping[str, Any]) -> list[tuple[float, ...]]:
    """The chromatic index and the window of start times of each dip."""
    if dip.t0:
        return [(dip.index, *dip.t0)]
    matches = (re.fullmatch(re.escape(psr.name) + STORED_DIP, key) for key in sorted(entries))
    return [tuple(map(float, match.groups())) for match in matches if match]


def _priors(name: str, process: Process) -> dict[str, Any]:
    """A block's arguments for a process's spectrum. What the config leaves out keeps the block's default."""
    free = process.spectrum == "free"
    options: dict[str, Any] = {"psd": "spectrum" if free else "powerlaw"}
    if amplitude := process.log10_rho if free else process.log10_A:
        kind, numbers = amplitude
        if kind == "fixed" and name == "gw" and not free:
            options["log10_A_val"] = numbers[0]
        elif kind in AMPLITUDE_PRIORS and not (free and kind == "normal"):
            options |= {"prior": AMPLITUDE_PRIORS[kind], "logmin": numbers[0], "logmax": numbers[1]}
        else:
            raise InputError(
                f"The amplitude of {name} cannot have a {kind} prior here; use uniform or linear_exp, or a population."
            )
    if process.gamma:
        kind, numbers = process.gamma
        if kind == "fixed":
            options["gamma_val"] = numbers[0]
        elif kind in ("uniform", "normal"):
            options |= {
                "gamma_prior": "uniform" if kind == "uniform" else "gaussian",
                "gammamin": numbers[0],
                "gammamax": numbers[1],
            }
        else:
            raise InputError(f"The index of {name} cannot have a {kind} prior here; use uniform, normal or a number.")
    return options
