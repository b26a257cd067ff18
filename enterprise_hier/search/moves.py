"""Mutations of elites. Between them they try the rival explanations of pulsar timing data.

Each takes parents `z` of shape (n, dims), and returns their mutants.
"""

import numpy as np
from numpy.typing import NDArray

from ..importance.chart import EDGE
from ..support.arrays import Array
from . import tuning
from .elites import Elites
from .layout import Layout

Mask = NDArray[np.bool_]


def mutants(elites: Elites, layout: Layout, count: int, rng: np.random.Generator) -> Array:
    chances = 1 / (np.arange(len(elites.z)) + tuning.RANK_OFFSET)
    z = elites.z[rng.choice(len(chances), count, p=chances / chances.sum())]
    moves = {_redraw: 4, _step: 5, _differential: 3, _cross: 2, _swap: 1, _level: 5 if layout.kinds else 0}
    weights = np.array(list(moves.values()))
    for rows in (np.arange(count), np.flatnonzero(rng.random(count) < tuning.TWICE_MOVED)):
        chosen = rng.choice(len(moves), len(rows), p=weights / weights.sum())
        for k, move in enumerate(moves):
            if len(own := rows[chosen == k]):
                z[own] = move(z[own], elites.z, layout, rng)
    return np.clip(z, -EDGE, EDGE)


def _signals(count: int, layout: Layout, rng: np.random.Generator) -> Mask:
    """The coordinates of a random signal in each row: a common one half the time, however many the pulsars are."""
    masks = np.zeros((count, layout.dims), dtype=bool)
    for mask, (side, place) in zip(masks, rng.random((count, 2)).tolist(), strict=True):
        signals = layout.common if layout.common and side < 0.5 else layout.signals
        mask[signals[int(place * len(signals))]] = True
    return masks


def _all_or_one(masks: Mask, rng: np.random.Generator) -> Mask:
    """All of each row's coordinates, or one of them."""
    one = np.arange(masks.shape[1]) == (masks * rng.random(masks.shape)).argmax(axis=1)[:, None]
    return np.where(rng.random((len(masks), 1)) < tuning.WHOLE_SIGNAL, masks, one)


def _others(elites: Array, count: int, rng: np.random.Generator) -> Array:
    return elites[rng.integers(len(elites), size=count)]


def _redraw(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A signal anywhere in its prior: loud, absent, or somewhere else."""
    moved = _all_or_one(_signals(len(z), layout, rng), rng)
    return np.where(moved, rng.standard_normal(z.shape), z)


def _step(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A random step of any length."""
    moved = _all_or_one(_signals(len(z), layout, rng), rng)
    log_shortest, log_longest = np.log(tuning.STEP_RANGE)
    lengths = np.exp(rng.uniform(log_shortest, log_longest, (len(z), 1)))
    return z + moved * lengths * rng.standard_normal(z.shape)


def _differential(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A step along the difference of two elites, which follows ridges: in one signal, or in all."""
    moved = _signals(len(z), layout, rng) | (rng.random((len(z), 1)) < 0.5)
    differences = _others(elites, len(z), rng) - _others(elites, len(z), rng)
    return z + moved * rng.random((len(z), 1)) ** 2 * differences


def _cross(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """A signal as another elite has it."""
    return np.where(_signals(len(z), layout, rng), _others(elites, len(z), rng), z)


def _swap(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """Two signals with as many parameters change places: one process stands in for another."""
    first, second = _signals(len(z), layout, rng), _signals(len(z), layout, rng)
    alike = (first.sum(axis=1) == second.sum(axis=1))[:, None]
    swapped = z.copy()
    swapped[first & alike], swapped[second & alike] = z[second & alike], z[first & alike]
    return swapped


def _level(z: Array, elites: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """One parameter takes the same value in all pulsars, or in all but those where it is highest.

    That silences the noise by which each pulsar stood in for a shared signal, and spares the truly loud ones.
    """
    levelled = z.copy()
    for row, k in zip(levelled, rng.integers(len(layout.kinds), size=len(z)), strict=True):
        kind = layout.kinds[k]
        spared = 0 if rng.random() < 0.5 else rng.integers(len(kind) // 2 + 1)
        row[kind[np.argsort(row[kind])[: len(kind) - spared]]] = rng.standard_normal()
    return levelled
