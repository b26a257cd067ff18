"""Where a candidate's fit starts: at its neighbours' posteriors, and at the summits that a search finds.

A candidate with one more signal explains the data as its neighbour does, with that signal quiet, or
in a new way. The neighbours' draws stand for the first, and the search looks for the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...search.axes import Axes
from ...search.climbing import climb
from ...search.elites import Elites
from ...search.searching import search
from ...search.tuning import FIRST_STRIDE, MAX_CLIMB_ROUNDS
from ...support.arrays import Array
from . import tuning
from .integrand import Space


@dataclass(frozen=True, eq=False)
class Start:
    """Coordinates `z` for the first proposal, points for the first grids (the best first), and the search's `leads`."""

    z: Array
    anchors: Array
    leads: Array


def find_start(space: Space, inherited: Sequence[Array], generations: int, rng: np.random.Generator) -> Start:
    """`inherited` holds sets of points to start from, each of shape (n, names)."""
    heights = [space.log_likelihood(points) for points in inherited]
    bests = [points[np.argmax(own)] for points, own in zip(inherited, heights, strict=True)]
    summits = _highest_first(space, [_ascended(space, point) for point in bests])
    leads = space.coordinates(summits)
    if len(space.outer):
        grids = space.grids(summits[:1])
        quiet = space.with_white(summits[0], grids.quantiles(tuning.UNDERSTATED)) if grids else summits[0]
        leads = search(space.pinned(quiet), space.layout, generations, leads, rng)
        summits = _highest_first(space, [*summits, _ascended(space, space.moved(quiet, leads[0]))])

    tops = space.log_likelihood(summits)
    floor = tops[0] - tuning.HOPELESS - len(space.model.names) / 2
    hopeful = [points[own > floor] for points, own in zip(inherited, heights, strict=True)]
    summits = summits[tops >= floor]
    z = [*(_about(space, summit, rng) for summit in summits), *map(space.coordinates, hopeful)]
    anchors = np.vstack([summits, *(points[:1] for points in hopeful)])
    return Start(np.vstack(z), anchors, np.vstack([space.coordinates(summits), leads]))


def _ascended(space: Space, point: Array) -> Array:
    """The summit that is reached by moving the signals and the white noise in turn."""
    height, everywhere = -np.inf, np.arange(len(space.outer))
    for _ in range(tuning.MAX_TURNS):
        target, z = space.pinned(point), space.coordinates(point[None])
        top = climb(target, Elites(z, target(z)), everywhere, np.full(len(everywhere), FIRST_STRIDE), MAX_CLIMB_ROUNDS)
        point = space.moved(point, top.z[0])
        if not (grids := space.grids(point[None])):
            break
        point = space.with_white(point, grids.summit())
        before, height = max(height, top.values[0]), space.pinned(point)(top.z)[0]
        if not height > before + tuning.LEAST_GAIN:
            break
    return point


def _highest_first(space: Space, points: Sequence[Array]) -> Array:
    stacked = np.array(points)
    return stacked[np.argsort(-space.log_likelihood(stacked), kind="stable")]


def _about(space: Space, summit: Array, rng: np.random.Generator) -> Array:
    if not len(space.outer):
        return np.empty((tuning.START_DRAWS, 0))
    axes = Axes.through(space.coordinates(summit[None])[0], space.pinned(summit))
    return axes.sample(max(tuning.START_DRAWS, 16 * len(space.outer)), tuning.START_POWER, rng)
