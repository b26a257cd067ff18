"""Signals with a fine scale, such as a line's frequency or an event's epoch.

No gradient leads to such a peak, so the signal's prior has to be tried at the resolution that the
TOAs set. That resolution is measured on the likelihood itself, by counting its turns along a scan.
"""

import numpy as np
from scipy.special import ndtri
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
    turns = np.array([_resolved_turns(target, base, signal, coordinate, rng) for coordinate in signal])
    fine = turns >= tuning.LEAST_TURNS
    if not fine.any():
        return Elites(np.empty((0, len(base))), np.empty(0))
    # Two fine parameters, such as an epoch and a frequency, have a peak for each pair of turns.
    wanted = min(tuning.DRAWS_PER_TURN * np.prod(turns[fine] / 2.0) * 2, tuning.MAX_SIGNAL_DRAWS)
    quantiles = qmc.Sobol(len(signal), rng=rng).random_base2(int(np.ceil(np.log2(wanted))))
    best = Elites(np.empty((0, len(base))), np.empty(0))
    for part in chunks(len(quantiles), CHUNK):
        z = _placed(base, signal, ndtri(open_unit(quantiles[part])))
        best = best.joined(z, target(z), signal[fine], int(turns.max()))
    top = Elites(best.z[: tuning.NEEDLES], best.values[: tuning.NEEDLES])
    strides = np.where(fine, 1 / np.maximum(turns, 1), 1) * tuning.FIRST_STRIDE
    return climb(target, top, signal, strides, tuning.NEEDLE_ROUNDS)


def _resolved_turns(target: Target, base: Array, signal: Index, coordinate: int, rng: np.random.Generator) -> int:
    """How often ln p turns across a coordinate's prior, at the signal's setting where it does so most."""
    bases = _placed(base, signal, ndtri(qmc.LatinHypercube(len(signal), rng=rng).random(tuning.SCAN_BASES)))
    size = tuning.FIRST_SCAN
    counts = [_turns(target, each, coordinate, size, rng) for each in bases]
    busiest, turns = bases[np.argmax(counts)], max(counts)
    while turns * tuning.POINTS_PER_TURN > size and size < tuning.MAX_SCAN:
        size *= tuning.POINTS_PER_TURN
        turns = _turns(target, busiest, coordinate, size, rng)
    return turns


def _turns(target: Target, base: Array, coordinate: int, size: int, rng: np.random.Generator) -> int:
    # Jitter keeps a regular grid from aliasing with regular TOAs.
    scan = ndtri(open_unit((np.arange(size) + rng.random(size)) / size))
    values = target(_placed(base, np.array([coordinate]), scan[:, None]))
    # The reference prior's own slope would hide the turns of a faint signal.
    changes = np.diff((values + scan**2 / 2)[np.isfinite(values)])
    signs = np.sign(changes[np.abs(changes) > tuning.ROUNDING])
    return int((signs[1:] != signs[:-1]).sum())


def _placed(base: Array, coordinates: Index, values: Array) -> Array:
    z = np.tile(base, (len(values), 1))
    z[:, coordinates] = values
    return z
