"""The search itself: from the prior to a list of leads."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from ..support.arrays import Array, Index, open_unit
from . import tuning
from .climbing import along_ridges, climb
from .elites import Elites
from .layout import Layout, Target
from .moves import mutants
from .needles import needles


def search(target: Target, layout: Layout, generations: int, starts: Array, rng: np.random.Generator) -> Array:
    """Leads, the best first: points of high density in every region that the search could find.

    It begins with draws from the prior, and with any `starts` of shape (n, dims).
    """

    def joined(elites: Elites, found: Elites) -> Elites:
        return elites.joined(found.z, found.values, layout.explored, tuning.BINS)

    def tried(elites: Elites, z: Array) -> Elites:
        return joined(elites, Elites(z, target(z))) if len(z) else elites

    def climbed(elites: Elites) -> Elites:
        best = Elites(elites.z[:1], elites.values[:1])
        strides = np.full(len(layout.explored), tuning.FIRST_STRIDE)
        return joined(elites, climb(target, best, layout.explored, strides, tuning.MAX_CLIMB_ROUNDS))

    seeds = ndtri(open_unit(qmc.Sobol(layout.dims, rng=rng).random(tuning.SEEDS)))
    useful = seeds if len(layout.explored) == layout.dims else seeds[:0]
    z = np.vstack([useful, starts])
    elites = climbed(Elites.among(z, target(z), layout.explored, tuning.BINS))

    peaks = []
    for signal in layout.fine:
        peaks.append(needles(target, elites.z[0], signal, rng))
        if len(peaks[-1].z):
            elites = climbed(joined(elites, peaks[-1]))
        if len(signal) >= tuning.MANY_PARAMETERS:
            peaks.append(_restarted(target, elites.z[0], signal, rng))
            elites = climbed(joined(elites, peaks[-1]))

    elites = tried(elites, _along_each_axis(elites.z[0], layout, rng))
    summit = elites.values[0]
    for _ in range(generations):
        elites = tried(elites, mutants(elites, layout, tuning.GENERATION, rng))
    if elites.values[0] > summit + 1:
        elites = climbed(elites)
    return np.vstack([elites.z, *(each.z for each in peaks)])


def _restarted(target: Target, base: Array, signal: Index, rng: np.random.Generator) -> Elites:
    """The summits that the coordinates `signal` reach from all over their prior, with the others as at `base`."""
    z = np.tile(base, (tuning.RESTARTS, 1))
    z[:, signal] = ndtri(open_unit(qmc.LatinHypercube(len(signal), rng=rng).random(len(z))))
    z = np.array([along_ridges(target, start, signal) for start in z])
    return Elites(z, target(z))


def _along_each_axis(best: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """The best point with one coordinate moved into each bin, so that every bin has a good parent."""
    z = np.tile(best, (len(layout.explored), tuning.BINS, 1))
    for i, coordinate in enumerate(layout.explored):
        z[i, :, coordinate] = ndtri(open_unit((np.arange(tuning.BINS) + rng.random(tuning.BINS)) / tuning.BINS))
    return z.reshape(-1, layout.dims)
