"""Reads one pulsar's signals into a likelihood term."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from enterprise.signals import signal_base

from ...errors import InputError
from ...likelihood.grams import FixedGram, Gram, WhiteGram
from ...likelihood.spectra import LogLinearSpectrum, Process, Spectrum
from ...likelihood.terms import Term
from ...support.arrays import Array
from .evaluation import Arguments, CollectionGram, SignalSpectrum
from .white import marginalised_basis, read_white_noise, stock_name

# Enterprise's spectra whose logarithm is linear in their parameters.
LOG_LINEAR = {"powerlaw", "powerlaw_genmodes", "free_spectrum", "ecorr_basis_prior"}
TIMING_VARIANCE = 1e40

Points = Mapping[str, Array]


def values_at(points: Points, names: Sequence[str]) -> Array:
    """The trial points as an array of shape (points, names)."""
    count = len(next(iter(points.values())))
    return np.array([points[name] for name in names]).reshape(len(names), count).T


def read_term(
    collection: Any, constants: Mapping[str, Any], shared: Collection[str], correlated: Collection[Any], points: Points
) -> tuple[Term, dict[Any, Process], dict[str, str]]:
    """A pulsar's term, the process of each of its signals, and the path that the term takes."""
    processes = {}
    for signal, columns in collection._idx.items():
        spectrum = read_spectrum(signal, constants, points)
        dense = spectrum(values_at(points, spectrum.names)[:1]).ndim == 3
        common = signal in correlated or bool(spectrum.names and all(name in shared for name in spectrum.names))
        processes[signal] = Process(
            spectrum, columns.astype(np.intp), common and not dense, dense, signal.signal_id, _frequencies(signal)
        )
    gram, extra, path = _read_gram(collection, constants)
    offset, matrix = gram(values_at(points, gram.names))
    if not (np.isfinite(offset) & np.isfinite(matrix).all(axis=(1, 2))).any():
        raise InputError(
            f"{collection.psrname}: the likelihood is not finite. Check for TOA errors or EFACs of zero, "
            "non-finite TOAs, errors or radio frequencies, TOAs in no white-noise group, and a singular timing model."
        )
    return Term(collection.psrname, gram, [*extra, *processes.values()]), processes, path


def read_spectrum(signal: Any, constants: Mapping[str, Any], points: Points) -> Spectrum:
    """A signal's variances: in closed form for a stock log-linear spectrum, or else by calling it."""
    general = SignalSpectrum(signal, Arguments(signal.params, constants))
    x = values_at(points, general.names)
    prior = getattr(signal, "_prior", None)
    functions = list(prior.values()) if isinstance(prior, dict) else [prior]
    stock = all(stock_name(function) in LOG_LINEAR for function in functions)
    if general.names and (not stock or getattr(getattr(signal, "_orf", None), "params", None)):
        return general
    variances = general(x)
    if variances.ndim == 3 or not (variances > 0).all():
        return general
    # The slopes are measured rather than derived, so that no convention of Enterprise's is restated here.
    in_basis = set(signal.basis_params)
    free = [i for i, name in enumerate(general.names) if name not in in_basis]
    log_base = np.log(variances[0])
    slopes = np.log(general(x[0] + np.eye(x.shape[1])[free])) - log_base if free else np.empty((0, len(log_base)))
    names = tuple(general.names[i] for i in free)
    spectrum = LogLinearSpectrum(names, log_base - x[0, free] @ slopes, slopes)
    return spectrum if np.allclose(spectrum(x[:, free]), variances, rtol=1e-10, atol=0) else general


def timing_basis(collection: Any) -> Array:
    """The timing model's columns, shape (TOAs, k), in whichever form it is marginalised."""
    parts = [marginalised_basis(collection)]
    parts += [
        s.get_basis() for s in collection._signals if s.signal_type == "basis" and "timing model" in s.signal_name
    ]
    return np.hstack([part for part in parts if part is not None])


def _read_gram(collection: Any, constants: Mapping[str, Any]) -> tuple[Gram, list[Process], dict[str, str]]:
    size = 0 if collection._Fmat is None else collection._Fmat.shape[1]
    varying = {*collection.white_params, *collection.basis_params, *collection.delay_params}
    signal_prior = [
        signal
        for signal in collection._signals
        if type(signal).get_logsignalprior is not signal_base.Signal.get_logsignalprior
        or signal.signal_type not in ("white noise", "basis", "common basis", "deterministic")
    ]
    free = [p for s in collection._signals for p in s.params if p.name in varying or s in signal_prior]
    general = CollectionGram(collection, Arguments(free, constants), np.arange(size))
    if not free:
        offset, matrix = general(np.empty((1, 0)))
        return FixedGram(float(offset[0]), matrix[0]), [], {"path": "direct", "reason": "fixed white noise and bases"}
    causes = {
        "a free basis": collection.basis_params,
        "a deterministic signal": collection.delay_params,
        "a signal with a likelihood term of its own": [signal.signal_id for signal in signal_prior],
    }
    reason = " and ".join(f"{cause} ({names[0]})" for cause, names in causes.items() if names)
    noise = None if reason else read_white_noise(collection)
    if noise is None:
        return general, [], {"path": "enterprise", "reason": reason or "free white noise of a custom form"}
    timing = marginalised_basis(collection)
    basis = collection.get_basis(dict(constants)) if size else np.empty((len(timing), 0))
    columns = np.column_stack([basis, timing, collection.get_detres(dict(constants))])
    count = timing.shape[1]
    flat = LogLinearSpectrum((), np.full(count, np.log(TIMING_VARIANCE)), np.empty((0, count)))
    extra = [Process(flat, size + np.arange(count))] if count else []
    return (
        WhiteGram(noise, columns),
        extra,
        {"path": "direct", "reason": "free white noise of stock forms, fixed bases"},
    )


def _frequencies(signal: Any) -> Array | None:
    labels = getattr(signal, "_labels", None)
    labels = next(iter(labels.values())) if isinstance(labels, dict) and len(labels) == 1 else labels
    if not isinstance(labels, np.ndarray) or labels.dtype != float or labels.ndim != 1:
        return None
    paired = np.array_equal(labels[::2], labels[1::2]) and (np.diff(labels[::2]) > 0).all()
    return labels.copy() if paired and 0 < labels.max(initial=0) < 1e-3 else None
