"""Reads one pulsar's data, white noise and bases into the fastest Gram matrix that is exact for them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...likelihood.array import LikelihoodPath
from ...likelihood.grams import NO_PARAMETERS, FixedGram, Gram
from ...likelihood.interpolation import interpolated
from ...likelihood.moving import ChromaticBasis, FixedNoise, Motion, MovingGram, Noise
from ...likelihood.shifts import ShiftedGram
from ...likelihood.spectra import LogLinearSpectrum, Process, places_of
from ...likelihood.white import WhiteGram, WhiteNoise
from ...support.arrays import Array, Index
from .evaluation import Arguments, CollectionGram, Points, values_at
from .motion import has_own_term, read_motion
from .shared_delays import SharedDelays, read_shared_delays
from .stock import is_stock
from .timing import TIMING_VARIANCE, marginalised_basis
from .white import is_basis_ecorr, read_fixed_noise, read_white_noise

KNOWN_TYPES = ("white noise", "basis", "common basis", "deterministic")


class Reading(NamedTuple):
    """A Gram matrix, the columns in it of each signal that is not part of N, further processes, and the path."""

    gram: Gram
    columns: Mapping[Any, Index]
    extra: list[Process]
    path: LikelihoodPath


def not_finite(pulsar: str) -> InputError:
    return InputError(
        f"{pulsar}: the likelihood is not finite. Check for TOA errors or EFACs of zero, non-finite TOAs, "
        "errors or radio frequencies, TOAs in no white-noise group, and a singular timing model."
    )


def read_gram(collection: Any, constants: Mapping[str, Any], shared: Collection[str], points: Points) -> Reading:
    """A pulsar's Gram matrix. `shared` are the parameters that other pulsars use too."""
    varying = {*collection.white_params, *collection.basis_params, *collection.delay_params}
    unusual = [s for s in collection._signals if has_own_term(s) or s.signal_type not in KNOWN_TYPES]
    free = [p for s in collection._signals for p in s.params if p.name in varying or s in unusual]
    ecorrs = [s for s in collection._idx if is_basis_ecorr(s) and not any(p.name in shared for p in s.params)]
    known = is_stock(collection) and all(signal.signal_type in KNOWN_TYPES for signal in collection._signals)
    if known and (free or any(signal.params for signal in ecorrs)):
        if white := read_white_noise(collection, ecorrs):
            return _read_direct(collection, constants, white, ecorrs, shared, points)
        if free and (fixed := read_fixed_noise(collection, constants)):
            return _read_direct(collection, constants, fixed, [], shared, points)
    size = 0 if collection._Fmat is None else collection._Fmat.shape[1]
    gram: Gram = CollectionGram(collection, Arguments(free, constants), np.arange(size))
    offsets, matrices = gram(values_at(points, gram.names) if free else NO_PARAMETERS)
    if not (np.isfinite(offsets) & np.isfinite(matrices).all(axis=(1, 2))).any():
        raise not_finite(collection.psrname)
    if free:
        reason = "white noise of a custom form" if known else "a custom kind of signal"
        return Reading(gram, collection._idx, [], {"path": "enterprise", "reason": reason})
    path: LikelihoodPath = {"path": "direct", "reason": "fixed white noise and bases"}
    return Reading(FixedGram(float(offsets[0]), matrices[0]), collection._idx, [], path)


def _read_direct(
    collection: Any,
    constants: Mapping[str, Any],
    noise: Noise,
    in_noise: Collection[Any],
    shared: Collection[str],
    points: Points,
) -> Reading:
    """The columns are those of the fixed bases, of a marginalised timing model, and of the free bases, in turn."""
    signals = [signal for signal in collection._idx if signal not in in_noise]
    free_bases = [signal for signal in signals if signal.basis_params]
    basis, columns = _fixed_bases(collection, [signal for signal in signals if not signal.basis_params], constants)
    timing = marginalised_basis(collection)
    delays = read_shared_delays(collection, constants, shared, points)
    fixed, motion = np.hstack([basis, timing]), read_motion(collection, constants, free_bases, delays)
    start = fixed.shape[1]
    for signal in free_bases:
        columns[signal] = start + np.arange(len(collection._idx[signal]))
        start += len(columns[signal])
    log_dets = noise(values_at(points, noise.names)).log_det
    if not (np.isfinite(fixed).all() and np.isfinite(motion.residuals).all() and np.isfinite(log_dets).any()):
        raise not_finite(collection.psrname)
    count = timing.shape[1]
    flat = LogLinearSpectrum((), np.full(count, np.log(TIMING_VARIANCE)), np.empty((0, count)))
    extra = [Process(flat, basis.shape[1] + np.arange(count))] if count else []
    path: LikelihoodPath = {"path": "direct", "reason": _in_words(noise, motion, delays)}
    gram = _shifted(noise, fixed, motion, delays) if delays.names else _assembled(noise, fixed, motion)
    return Reading(gram, {signal: columns[signal] for signal in signals}, extra, path)


def _shifted(noise: Noise, fixed: Array, motion: Motion, delays: SharedDelays) -> Gram:
    """The shared delays' shapes are fixed columns, which are then moved behind those of the free bases."""
    edges = np.cumsum([fixed.shape[1], len(delays.names)])
    before, shapes, after = np.split(np.arange(edges[-1] + motion.width), edges)
    gram = _assembled(noise, np.hstack([fixed, delays.slopes.T]), motion)
    return ShiftedGram(gram.select(np.concatenate([before, after, shapes])), len(before) + len(after), delays.names)


def _fixed_bases(collection: Any, signals: list[Any], constants: Mapping[str, Any]) -> tuple[Array, dict[Any, Index]]:
    """The distinct columns of `signals`, shape (TOAs, k), and each signal's among them."""
    used = np.unique([column for signal in signals for column in collection._idx[signal]]).astype(np.intp)
    columns = {signal: places_of(used)[collection._idx[signal].astype(np.intp)] for signal in signals}
    basis = np.empty((len(collection._residuals), len(used)))
    for signal, own in columns.items():
        basis[:, own] = signal.get_basis(dict(constants))
    return basis, columns


def _assembled(noise: Noise, fixed: Array, motion: Motion) -> Gram:
    columns = np.column_stack([fixed, motion.residuals])
    core: Gram
    if isinstance(noise, WhiteNoise) and noise.names:
        core = WhiteGram(noise, columns)
    else:
        precision = noise(NO_PARAMETERS)
        products = precision.solve(columns.T[None])[0] @ columns
        core, noise = FixedGram(-0.5 * float(precision.log_det[0]), products), FixedNoise(precision)
    if not motion.parts:
        return core
    size = fixed.shape[1] + motion.width
    gram = MovingGram(core, noise, fixed, np.empty((len(fixed), 0)), motion, np.arange(size))
    chromatic = [part for part in motion.parts if isinstance(part, ChromaticBasis)]
    if len(gram.names) == 1 and len(chromatic) == len(motion.parts) and not noise.names:
        return interpolated(gram, 2 * max(np.abs(basis.log_ratios).max() for basis in chromatic), size)
    return gram


def _in_words(noise: Noise, motion: Motion, shared: SharedDelays) -> str:
    parts = ["free white noise of stock forms" if noise.names else "fixed white noise"]
    parts += [f"a free basis ({motion.bases[0].names[0]})" if motion.bases else "fixed bases"]
    parts += [f"a deterministic signal ({delay.names[0]})" for delay in motion.delays[:1]]
    parts += [f"a shared linear delay ({name})" for name in shared.names[:1]]
    return ", ".join(parts)
