"""Signals with a fine scale, such as a line's frequency or an event's epoch.

No gradient leads to such a peak, so the signal's prior has to be tried at the resolution that the
TOAs set. That resolution is measured on the likelihood itself, by counting its turns along a scan.
"""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from ..support.arrays import Array, Index, chunks, open_unit
from . import tuning
from .climbing import climb
from .elites import Elites
from .layout import Target

# Points held at once.
CHUNK = 2**14


def needles(target: Target, base: Array, signal: Index, rng: np.random.Generator) -> Elites:
    """The highest peaks in the coordinates `signal`, with the others as at `base`; none if those are smooth."""
    turns = [_resolved_turns(target, base, signal, coordinate, rng) for coordinate in signal]
    counts = np.array([len(each) for each in turns])
    fine = counts >= tuning.LEAST_TURNS
    best = Elites(np.empty((0, len(base))), np.empty(0))
    if not fine.any():
        return best
    # Two fine parameters, such as an epoch and a frequency, have a peak for each pair of turns.
    wanted = min(tuning.DRAWS_PER_TURN * np.prod(counts[fine] / 2.0) * 2, tuning.MAX_SIGNAL_DRAWS)
    # Draws crowd where the turns do: at the top of a logarithmic prior, for one.
    landmarks = [each if is_fine else np.empty(0) for each, is_fine in zip(turns, fine, strict=True)]
    for _ in range(2):
        quantiles = qmc.Sobol(len(signal), rng=rng).random_base2(int(np.ceil(np.log2(wanted))))
        for part in chunks(len(quantiles), CHUNK):
            crowded = [_crowded(column, each) for column, each in zip(quantiles[part].T, landmarks, strict=True)]
            z = _placed(base, signal, ndtri(open_unit(np.column_stack(crowded))))
            # The chart's own density would handicap the ends of a prior, where it only makes a peak wider.
            best = best.joined(z, target(z) + (z[:, signal[fine]] ** 2).sum(axis=1) / 2, signal[fine], counts.max())
        # A faint peak shows only near one amplitude. So do those of the noise, and the second pass follows them.
        for i in np.flatnonzero(~fine):
            landmarks[i] = ndtr(best.z[: tuning.GUIDING_NEEDLES, signal[i]])
    top = best.z[: tuning.NEEDLES]
    strides = np.where(fine, 1 / np.maximum(counts, 1), 1) * tuning.FIRST_STRIDE
    return climb(target, Elites(top, target(top)), signal, strides, tuning.NEEDLE_ROUNDS)


def _crowded(uniform: Array, landmarks: Array) -> Array:
    """Quantiles of the prior, as many between any two neighbouring `landmarks`, and an even share everywhere."""
    knots = np.concatenate([[0], np.sort(landmarks), [1]])
    levels = tuning.EVEN_SHARE * knots + (1 - tuning.EVEN_SHARE) * np.linspace(0, 1, len(knots))
    return np.interp(uniform, levels, knots)


def _resolved_turns(target: Target, base: Array, signal: Index, coordinate: int, rng: np.random.Generator) -> Array:
    """The quantiles of a coordinate's prior at which ln p turns, at the signal's setting where it does so most."""
    bases = _placed(base, signal, ndtri(qmc.LatinHypercube(len(signal), rng=rng).random(tuning.SCAN_BASES)))
    size = tuning.FIRST_SCAN
    scans = [_turns(target, each, coordinate, size, rng) for each in bases]
    busiest, turns = bases[np.argmax([len(each) for each in scans])], max(scans, key=len)
    while len(turns) * tuning.POINTS_PER_TURN > size and size < tuning.MAX_SCAN:
        size *= tuning.POINTS_PER_TURN
        turns = _turns(target, busiest, coordinate, size, rng)
    return turns


def _turns(target: Target, base: Array, coordinate: int, size: int, rng: np.random.Generator) -> Array:
    # Jitter keeps a regular grid from aliasing with regular TOAs.
    scan = ndtri(open_unit((np.arange(size) + rng.random(size)) / size))
    values = target(_placed(base, np.array([coordinate]), scan[:, None]))
    finite = np.isfinite(values)
    # The reference prior's own slope would hide the turns of a faint signal.
    changes = np.diff((values + scan**2 / 2)[finite])
    clear = np.abs(changes) > tuning.ROUNDING
    signs, starts = np.sign(changes[clear]), scan[finite][:-1][clear]
    return ndtr(starts[1:][signs[1:] != signs[:-1]])


def _placed(base: Array, coordinates: Index, values: Array) -> Array:
    z = np.tile(base, (len(values), 1))
    z[:, coordinates] = values
    return z
