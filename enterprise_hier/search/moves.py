"""Mutations of elites. Between them they try the rival explanations of pulsar timing data.

Each takes a parent, which it may change, and returns a mutant.
"""

import numpy as np

from ..importance.chart import EDGE
from ..support.arrays import Array, Index
from . import tuning
from .elites import Elites
from .layout import Layout


def mutants(elites: Elites, layout: Layout, count: int, rng: np.random.Generator) -> Array:
    chances = 1 / (np.arange(len(elites.z)) + tuning.RANK_OFFSET)
    parents = elites.z[rng.choice(len(chances), count, p=chances / chances.sum())]
    moves = (
        [_redraw] * 4 + [_step] * 5 + [_differential] * 3 + [_cross] * 2 + [_swap] + [_level] * 5 * bool(layout.kinds)
    )
    made = []
    for parent in parents:
        # A third of the mutants get two moves, since one process often has to make room for another.
        for move in rng.integers(len(moves), size=1 + (rng.random() < 1 / 3)):
            parent = moves[move](parent, elites.z, layout, rng)
        made.append(parent)
    return np.clip(made, -EDGE, EDGE)


def _signal(layout: Layout, rng: np.random.Generator) -> Index:
    """A random signal. A common one is chosen half the time, however many the pulsars are."""
    signals = layout.common if layout.common and rng.random() < 0.5 else layout.signals
    return signals[rng.integers(len(signals))]


def _some(signal: Index, rng: np.random.Generator) -> Index:
    """All of a signal's coordinates, or one of them."""
    return signal if rng.random() < 0.6 else signal[[rng.integers(len(signal))]]


def _redraw(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A signal anywhere in its prior: loud, absent, or somewhere else."""
    own = _some(_signal(layout, rng), rng)
    z[own] = rng.standard_normal(len(own))
    return z


def _step(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A random step of any length."""
    own = _some(_signal(layout, rng), rng)
    z[own] += np.exp(rng.uniform(*np.log(tuning.STEP_RANGE))) * rng.standard_normal(len(own))
    return z


def _differential(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A step along the difference of two elites, which follows ridges."""
    first, second = elites[rng.integers(len(elites), size=2)]
    own = _signal(layout, rng) if rng.random() < 0.5 else np.arange(layout.dims)
    z[own] += rng.random() ** 2 * (first - second)[own]
    return z


def _cross(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A signal as another elite has it."""
    own = _signal(layout, rng)
    z[own] = elites[rng.integers(len(elites)), own]
    return z


def _swap(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """Two signals change places: one process stands in for another."""
    first, second = _signal(layout, rng), _signal(layout, rng)
    if len(first) == len(second):
        z[first], z[second] = z[second], z[first]
    return z


def _level(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """One parameter takes the same value in all pulsars, or in all but those where it is highest.

    That silences the noise by which each pulsar stood in for a shared signal, and spares the truly loud ones.
    """
    kind = layout.kinds[rng.integers(len(layout.kinds))]
    spared = 0 if rng.random() < 0.5 else rng.integers(len(kind) // 2 + 1)
    z[kind[np.argsort(z[kind])[: len(kind) - spared]]] = rng.standard_normal()
    return z
