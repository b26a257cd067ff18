"""A pulsar's white noise, built so that each of its white-noise keys is used or refused by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from enterprise.signals import gp_signals, parameter, white_signals
from pydantic import PlainValidator

from ...errors import InputError, nearest
from .bands import Mask, by_value, selection
from .components import Part, Site, as_parameter
from .equads import KIND_OF, Convention, convention_of
from .fields import Prior, SignalPrior, Table, Texts, uniform
from .noise import EQUAD_KINDS, TO_IGNORE, Entry

# Enterprise puts TOAs that are closer than this into one epoch.
EPOCH_SECONDS = 1.0


class WhitePriors(Table):
    """The priors of free white noise; by default, those of enterprise_extensions."""

    efac: SignalPrior = uniform(0.01, 10.0)
    log10_equad: SignalPrior = uniform(-9, -5)
    log10_ecorr: SignalPrior = uniform(-9, -5)
    dmefac: SignalPrior = uniform(0.1, 10)
    log10_dmequad: SignalPrior = uniform(-7, 0)
    dmjump: SignalPrior = uniform(-0.005, 0.005)


class Ecorr(Table):
    """Which sets of TOAs have an ECORR: each backend, each value of a flag, and these bands or backends."""

    backends: bool = False
    flag: str | None = None
    bands: Texts = []


def _white_noise(value: Any) -> WhitePriors | Literal["fixed"]:
    if value == "fixed":
        return "fixed"
    if value != "free" and not isinstance(value, dict):
        raise ValueError('white_noise is "fixed", "free" or a table of priors')
    return WhitePriors.model_validate({} if value == "free" else value)


def _ecorr(value: Any) -> Ecorr | Literal["stored", False]:
    if value == "stored" or value is False:
        return value
    if not isinstance(value, dict):
        raise ValueError('ecorr is "stored", false, or a table with backends = true, flag = "NAME" or bands = [...]')
    return Ecorr.model_validate(value)


class WhiteSettings(Table):
    white_noise: Annotated[WhitePriors | Literal["fixed"], PlainValidator(_white_noise)] = "fixed"
    ecorr: Annotated[Ecorr | Literal["stored", False], PlainValidator(_ecorr)] = "stored"
    wideband: bool | None = None

    def parameter(self, kind: str) -> Any:
        """Enterprise's class for one of `WhitePriors`' keys: with its prior, or a constant that is yet to be set."""
        if self.white_noise == "fixed":
            return parameter.Constant()
        prior: Prior = getattr(self.white_noise, kind)
        return as_parameter(prior)

    @property
    def is_fixed(self) -> bool:
        return self.white_noise == "fixed"


@dataclass(frozen=True)
class White:
    """Signals, and the values of their constants under Enterprise's names."""

    parts: list[Part]
    constants: dict[str, float]


def toa_errors(psr: Any, settings: WhiteSettings, entries: Sequence[Entry], stated: str | None) -> White:
    """An EFAC for each backend, and an EQUAD unless the noise is fixed and has none."""
    backends = by_value(psr.backend_flags)
    efacs = by_label(psr.name, entries, ["efac"], backends)
    equads = by_label(psr.name, entries, EQUAD_KINDS, backends)
    constants: dict[str, float] = {}
    convention: Convention | None = None
    if settings.is_fixed:
        constants |= fixed_values(psr.name, "efac", efacs, backends)
        if equads:
            spelt = [entry for entry in entries if entry.kind in EQUAD_KINDS]
            convention = convention_of(psr.name, spelt, stated)
            constants |= fixed_values(psr.name, KIND_OF[convention.name], equads, backends)
    else:
        convention = Convention(stated or "tempo2", "the config says so" if stated else "that is the default")

    efac, equad, each = settings.parameter("efac"), settings.parameter("log10_equad"), selection(backends)
    if convention is None:
        signal = white_signals.MeasurementNoise(efac, selection=each)
    elif convention.name == "tempo2":
        signal = white_signals.MeasurementNoise(efac, log10_t2equad=equad, selection=each)
    else:
        signal = white_signals.MeasurementNoise(efac, selection=each) + white_signals.TNEquadNoise(equad, each)
    note = f"{'fixed' if settings.is_fixed else 'free'}, with {convention or 'EFACs alone'}"
    return White([Part("white noise", signal, note)], constants)


def epoch_noise(site: Site, settings: WhiteSettings, entries: Sequence[Entry]) -> White:
    """The ECORRs: those that the config lists or, by default, those that the noise values name."""
    psr = site.psr
    if settings.ecorr is False:
        return White([], {})
    if settings.ecorr == "stored":
        disjoint, bands = _stored_ecorrs(site, entries)
    else:
        disjoint, bands = _listed_ecorrs(site, settings.ecorr)
    given = by_label(psr.name, entries, ["log10_ecorr"], disjoint | bands, "ECORR in the config")
    parts = _ecorr_parts(psr, settings.parameter("log10_ecorr"), disjoint, bands)
    if not settings.is_fixed:
        return White(parts, {})
    constants = fixed_values(psr.name, "log10_ecorr", given, disjoint)
    return White(parts, constants | fixed_values(psr.name, "log10_ecorr", given, bands, "basis_ecorr"))


def _ecorr_parts(psr: Any, prior: Any, disjoint: Mapping[str, Mask], bands: Mapping[str, Mask]) -> list[Part]:
    """Bands may share TOAs, which Enterprise gets right only if each ECORR is a basis and a signal of its own."""
    kernel, parts = dict(disjoint), []
    for label, mask in bands.items():
        name = joined("basis_ecorr", label)
        if _has_epochs(psr, mask):
            signal = gp_signals.EcorrBasisModel(prior, selection=selection({"": mask}), name=name)
            parts.append(Part(name, signal, f"ECORR on {mask.sum()} TOAs"))
        else:
            # Enterprise cannot build a basis with no columns.
            kernel[name] = mask
    if not kernel:
        return parts
    idle = " (to no effect: no two of its TOAs share an epoch)"
    labels = [(label or "all TOAs") + ("" if _has_epochs(psr, mask) else idle) for label, mask in kernel.items()]
    signal = white_signals.EcorrKernelNoise(prior, selection(kernel), method="sherman-morrison")
    return [Part("ECORR", signal, "for " + ", ".join(labels)), *parts]


def _has_epochs(psr: Any, mask: Mask) -> bool:
    return bool((np.diff(np.sort(psr.toas[mask])) < EPOCH_SECONDS).any())


def _stored_ecorrs(site: Site, entries: Sequence[Entry]) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """The backends, and the bands, for which there is an entry."""
    psr = site.psr
    backends = by_value(psr.backend_flags)
    bands = {name: mask for name, band in site.bands.items() if (mask := band.mask(psr)).any()}
    if "" not in backends:
        # A key with no label is an ECORR of all TOAs.
        bands[""] = site.toas_in(None)
    remedy = "If that is a band, declare it under [signals.bands]. "
    given = by_label(psr.name, entries, ["log10_ecorr"], backends | bands, "backend or band", remedy)
    return (
        {label: mask for label, mask in backends.items() if label in given and label not in bands},
        {label: mask for label, mask in bands.items() if label in given},
    )


def _listed_ecorrs(site: Site, ecorr: Ecorr) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """The sets of TOAs that cannot overlap, and the bands, which can."""
    psr = site.psr
    disjoint = by_value(psr.backend_flags) if ecorr.backends else {}
    try:
        bands = {band: mask for band in ecorr.bands if (mask := site.toas_in(band)).any()}
    except InputError as error:
        raise InputError(f"In ecorr, for {psr.name}: {error}.") from None
    by_flag: dict[str, Mask] = {}
    if ecorr.flag is not None:
        if ecorr.flag not in psr.flags:
            raise InputError(f"{psr.name} has no flag {ecorr.flag!r} for ecorr. It has {', '.join(psr.flags)}.")
        by_flag = {value: mask for value, mask in by_value(psr.flags[ecorr.flag]).items() if value}
    labels = [*disjoint, *by_flag, *bands]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"ecorr gives {psr.name} two ECORRs named {label!r}.")
    return (disjoint, by_flag | bands) if disjoint else (by_flag, bands)


def by_label(
    pulsar: str,
    entries: Sequence[Entry],
    kinds: Collection[str],
    labels: Collection[str],
    what: str = "backend",
    remedy: str = "",
) -> dict[str, Entry]:
    """The entries of these `kinds`, each of which must have one of the `labels`. Two spellings must agree."""
    found: dict[str, Entry] = {}
    for entry in (entry for entry in entries if entry.kind in kinds):
        if entry.label not in labels:
            similar = nearest(entry.label, filter(None, labels)) or "none"
            raise InputError(
                f"The noise key {entry.key} would be lost: {pulsar} has no {what} named {entry.label!r} "
                f"(the nearest: {similar}). {remedy}{TO_IGNORE}"
            )
        first = found.setdefault(entry.label, entry)
        if first is not entry and first.number() != entry.number():
            raise InputError(f"{first.key} and {entry.key} give one parameter two values. Keep one. {TO_IGNORE}")
    return found


def fixed_values(
    pulsar: str, kind: str, given: Mapping[str, Entry], labels: Collection[str], signal: str = ""
) -> dict[str, float]:
    """The value for each of the `labels`, under the name that Enterprise gives that constant."""
    if missing := [label for label in labels if label not in given]:
        what = f"EQUAD ({kind})" if kind in EQUAD_KINDS else kind
        where = "band" if signal else "frontend" if kind == "dmjump" else "backend"
        raise InputError(
            f"{pulsar} has no {what} for the {where}{'s' * (len(missing) > 1)} {', '.join(map(repr, missing))}. "
            'Add the values to a file under data.noise, or set white_noise = "free".'
        )
    return {joined(pulsar, signal, label, kind): given[label].number() for label in labels}


def joined(*words: str) -> str:
    return "_".join(word for word in words if word)
