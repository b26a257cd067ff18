"""Fingerprints of a PTA's likelihood, from its structure and data, and from what users' own functions return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from enterprise.signals import signal_base

from ...likelihood.fingerprint import Fingerprint
from .behaviour import correlation_behaviour, signal_behaviour
from .caches import common_groups, lasting
from .contents import Contents, closed_over
from .pinning import PinnedBasis
from .stock import is_stock

# Stock processes, which are no more than their bases and spectra.
PLAIN_PROCESSES = {f"{kind}Basis{scope}GP" for kind in ("", "Fourier", "FFT") for scope in ("", "Common")}
FFT_OPTIONS = ("oversample", "cutbins", "fmax_factor")
# What Enterprise's signals overwrite whenever they are evaluated, by an attribute that marks those that do.
SCRATCH = {"_delay": "_wf", "_Ns": "_idxs", "basis_combine": "_params"}


def term_fingerprints(pta: Any, constants: Mapping[str, Any]) -> dict[str, Fingerprint]:
    """For each pulsar, all that its likelihood depends on once correlations with other pulsars are dropped."""
    contents, found = Contents(), {}
    for collection in pta._signalcollections:
        signals = [Fingerprint.of(_signal(signal, contents, constants)) for signal in collection._signals]
        signals.sort(key=lambda signal: signal.structure)
        residuals = np.asarray(collection._residuals, dtype=float)
        found[collection.psrname] = Fingerprint.of([residuals, signals, contents(type(collection))])
    return found


def correlation_fingerprint(pta: Any, constants: Mapping[str, Any]) -> Fingerprint:
    """What joins the pulsars: who shares which process, where they are, the correlations, and a custom likelihood."""
    contents, groups = Contents(), []
    for signals in common_groups(pta):
        first = min(signals, key=lambda signal: signal.psrname)
        places = {signal.psrname: contents(getattr(signal, "_psrpos", None)) for signal in signals}
        returned = correlation_behaviour(signals, constants)
        overlap = contents(getattr(first, "_orf", None))
        groups.append(Fingerprint.of([_signal(first, contents, constants), overlap, returned, places]))
    groups.sort(key=lambda group: group.structure)
    stock = type(pta) is signal_base.PTA
    return Fingerprint.of([groups, contents(pta.lnlikelihood), None if stock else contents(type(pta))])


def _signal(signal: Any, contents: Contents, constants: Mapping[str, Any]) -> list[Any]:
    # Evaluated first, since a function may fill a global with its table on its first call.
    returned = signal_behaviour(signal, constants)
    return [*_structure(signal, contents, constants), *returned]


def _structure(signal: Any, contents: Contents, constants: Mapping[str, Any]) -> list[Any]:
    kind, state = type(signal), lasting(signal)
    if is_stock(signal, *PLAIN_PROCESSES) and not signal._coefficients:
        return _process(signal, contents, constants)
    kept = {name: value for name, value in state.items() if SCRATCH.get(name) not in state}
    return [contents(kind), contents(kept)]


def _process(signal: Any, contents: Contents, constants: Mapping[str, Any]) -> list[Any]:
    """A stock process as one pulsar sees it, in the same words whether or not it is correlated with others."""
    options: dict[str, Any] = {}
    if type(signal).__name__.startswith("FFT"):
        for method in (signal._construct_basis, signal._construct_prior):
            options |= closed_over(closed_over(method)["func"])
    if isinstance(signal, signal_base.CommonSignal):
        parts: list[tuple[Any, Any, Any]] = [(None, signal._bases, signal._prior)]
        own_share = _own_share(signal, contents, constants)
    else:
        masks = [None if np.all(mask) else np.asarray(mask) for mask in signal._masks]
        parts = [(mask, signal._bases[key], signal._prior[key]) for key, mask in zip(signal._keys, masks, strict=True)]
        own_share = 1.0
    described = []
    for mask, basis, spectrum in parts:
        described.append([mask, _basis(signal, basis, contents), contents(spectrum)])
    return [described, own_share, contents([options.get(name) for name in FFT_OPTIONS])]


def _basis(signal: Any, basis: Any, contents: Contents) -> Any:
    if isinstance(basis, PinnedBasis):
        return contents([basis.columns, basis.labels])
    arguments = contents.arguments(basis)
    return contents([basis._func.__wrapped__, arguments | _array_span(signal, arguments)])


def _own_share(signal: Any, contents: Contents, constants: Mapping[str, Any]) -> Any:
    """The correlation of a pulsar with itself."""
    if signal._orf.params:
        return contents([signal._orf, signal._psrpos])
    share = np.asarray(signal._orf(signal._psrpos, signal._psrpos, params=dict(constants)), dtype=float)
    return 1.0 if (share == 1).all() else share


def _array_span(signal: Any, arguments: Mapping[str, Any]) -> dict[str, float]:
    """The start and span that a common basis takes from all its pulsars, where it was given none."""
    starts, ends = getattr(signal, "_Tmin", ()), getattr(signal, "_Tmax", ())
    span = {"start_time": min(starts)} if starts and "start_time" in arguments else {}
    if ends:
        span["Tspan"] = max(ends) - (min(starts) if starts else arguments["start_time"])
    return span
