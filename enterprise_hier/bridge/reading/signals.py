"""Reads one pulsar's signals into a likelihood term."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...likelihood.array import LikelihoodPath
from ...likelihood.spectra import LogLinearSpectrum, Process, Spectrum, SwitchedSpectrum
from ...likelihood.terms import Term
from ...support.arrays import Array
from .evaluation import Arguments, NotDirect, Points, SignalCall, flat_names, values_at
from .grams import not_finite, read_gram
from .stock import LINEAR_OVERLAPS, by_key, free_keywords, stock_name
from .wideband import read_wideband

# Enterprise's spectra whose logarithm is linear in their parameters.
LOG_LINEAR = {"powerlaw", "powerlaw_genmodes", "free_spectrum", "ecorr_basis_prior"}
# A power law with a dropout switch.
SWITCHED = "dropout_powerlaw"
# Overlap reduction functions whose parameters leave a pulsar's own variance alone, or else change it linearly.
FIXED_DIAGONALS = {*LINEAR_OVERLAPS, "chebyshev_orf"}


def read_term(
    collection: Any, constants: Mapping[str, Any], shared: Collection[str], correlated: Collection[Any], points: Points
) -> tuple[Term, dict[Any, Process], LikelihoodPath]:
    """A pulsar's term, the process of each of its signals, and the path that the term takes."""
    reading, processes = read_gram(collection, constants, shared, points), {}
    for signal, columns in reading.columns.items():
        spectrum = read_spectrum(signal, constants, shared, points)
        variances = spectrum(values_at(points, spectrum.names))
        dense = variances.ndim == 3
        if not dense and (variances < 0).any():
            raise NotDirect(f"a spectrum with negative variances ({signal.signal_id})")
        all_shared = bool(spectrum.names) and all(name in shared for name in spectrum.names)
        common = (signal in correlated or all_shared) and not dense
        label, frequencies = signal.signal_id, _frequencies(signal)
        processes[signal] = Process(spectrum, columns.astype(np.intp), common, dense, label, frequencies)
    try:
        term = Term(collection.psrname, reading.gram, [*reading.extra, *processes.values()])
    except np.linalg.LinAlgError:
        raise not_finite(collection.psrname) from None
    return term, processes, reading.path


def read_spectrum(signal: Any, constants: Mapping[str, Any], shared: Collection[str], points: Points) -> Spectrum:
    """A signal's variances: in closed form for a stock log-linear, switched or wideband one, or else by calling it."""
    if wideband := read_wideband(signal):
        return wideband.spectrum
    general = SignalCall(signal, "get_phi", Arguments(signal.params, constants))
    x, functions = values_at(points, general.names), list(by_key(getattr(signal, "_prior", None)).values())
    if list(map(stock_name, functions)) == [SWITCHED]:
        return _switched(general, x, functions[0], shared) or general
    orf = getattr(signal, "_orf", None)
    in_orf = {name for parameter in getattr(orf, "params", ()) for name in flat_names(parameter)}
    stock = all(stock_name(function) in LOG_LINEAR for function in functions)
    if general.names and (not stock or (in_orf and stock_name(orf) not in FIXED_DIAGONALS)):
        return general
    return _log_linear(general, x, {*signal.basis_params, *in_orf}) or general


def _log_linear(general: SignalCall, x: Array, idle: Collection[str]) -> LogLinearSpectrum | None:
    """The closed form, if it holds at the points `x` with no part for the `idle` parameters."""
    variances = general(x)
    if variances.ndim == 3 or not (variances > 0).all():
        return None
    # The slopes are measured rather than derived, so that no convention of Enterprise's is restated here.
    free = [i for i, name in enumerate(general.names) if name not in idle]
    log_base, unit_steps = np.log(variances[0]), x[0] + np.eye(x.shape[1])[free]
    slopes = np.log(general(unit_steps)) - log_base if free else np.empty((0, len(log_base)))
    spectrum = LogLinearSpectrum(tuple(general.names[i] for i in free), log_base - x[0, free] @ slopes, slopes)
    return spectrum if np.allclose(spectrum(x[:, free]), variances, rtol=1e-10, atol=0) else None


def _switched(general: SignalCall, x: Array, function: Any, shared: Collection[str]) -> SwitchedSpectrum | None:
    """A shared power law with a pulsar's own dropout switch; None for any other use of that function."""
    keywords, own = set(free_keywords(function)), [name for name in general.names if name not in shared]
    if "k_drop" not in keywords or not keywords <= {"k_drop", "log10_A", "gamma"} or "k_threshold" in function._params:
        return None
    if own != [function._params["k_drop"].name] or len(general.names) == 1:
        return None
    threshold, is_switch = float(function._defaults.get("k_threshold", 0.5)), np.array(general.names) == own[0]
    on, off = (np.where(is_switch, value, x) for value in (threshold, np.nextafter(threshold, -np.inf)))
    base, ratios = _log_linear(general, on, own), general(off) / general(on)
    if base is None or not np.allclose(ratios, ratios[0, 0], rtol=1e-10, atol=0):
        return None
    return SwitchedSpectrum(base, own[0], threshold, float(ratios[0, 0]))


def _frequencies(signal: Any) -> Array | None:
    labels = getattr(signal, "_labels", None)
    labels = next(iter(labels.values())) if isinstance(labels, dict) and len(labels) == 1 else labels
    if not isinstance(labels, np.ndarray) or labels.dtype != float or labels.ndim != 1:
        return None
    paired = np.array_equal(labels[::2], labels[1::2]) and (np.diff(labels[::2]) > 0).all()
    return labels.copy() if paired and 0 < labels.max(initial=0) < 1e-3 else None
