"""Smooth densities of draws, in one dimension and in two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from scipy import ndimage
from scipy.signal import fftconvolve

from ..support.arrays import Array, Index, quantiles

Limits = tuple[float, float]

POINTS, CELLS = 256, 64
SHARES = (0.95, 0.68)
# The widest kernel over Scott's; how many kernels, each half as wide; and the power over noise that a detail needs.
WIDENING, SCALES, NOISE_MARGIN = 1.5, 5, 2.5
# A part of a region that holds less of the draws than this is noise; so is a gap of under HOLE of the region.
ISLAND, HOLE = 0.01, 0.15


def span(sets: Sequence[Array], include: float | None = None) -> Limits:
    """A range that shows nearly all of each set of draws."""
    ends = [float(end) for draws in sets for end in quantiles(draws, [0.001, 0.999])]
    ends += [] if include is None else [include]
    low, high = min(ends), max(ends)
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def smooth_density(draws: Array, ess: float = np.inf) -> tuple[Array, Array]:
    """Values, and the density there. It stops where the draws do, as at a prior's bound."""
    (values,), shares, _ = _smoothed(draws[None], POINTS, ess)
    return values, shares / (values[1] - values[0])


def draw_density(axes: Any, draws: Array, colour: str, ess: float = np.inf, fill: float = 0.15) -> Any:
    values, density = smooth_density(draws, ess)
    axes.fill_between(values, density, color=colour, alpha=fill, linewidth=0)
    axes.set_yticks([])
    return axes.add_collection(LineCollection([np.column_stack([values, density])], colors=colour))


def draw_contours(axes: Any, x: Array, y: Array, colour: str, ess: float = np.inf) -> None:
    """The regions of highest density that hold 68% and 95% of the draws."""
    (across, down), density, cells = _smoothed(np.array([x, y]), CELLS, ess)
    at_draws = ndimage.map_coordinates(density, cells, order=1, cval=0.0)
    for share, alpha in zip(SHARES, (0.2, 0.45), strict=True):
        level = np.quantile(at_draws, 1 - share)
        surface = _without_specks(density, level)
        if surface.max() > level:
            axes.contourf(across, down, surface.T, [level, np.inf], colors=[(colour, alpha)])
        if surface.max() > level > surface.min():
            axes.contour(across, down, surface.T, [level], colors=colour, linewidths=0.7)


def _smoothed(draws: Array, size: int, ess: float) -> tuple[Array, Array, Array]:
    """A grid's axes, the smoothed share of the `draws` (dimensions, draws) in each cell, and their places in it.

    A noise posterior is often a plateau beside a cliff, which no one bandwidth suits. So a wide kernel comes
    first, and what each narrower one adds is kept only where it stands out from the draws' own noise.
    """
    dimensions, count = draws.shape
    # Resampled draws repeat, and each then counts for less.
    copies = np.max([_copies(own) for own in draws], axis=0)
    worth = max(min(count / copies.mean(), 2 * ess), 1.0)
    limits = np.array([_reach(own) for own in draws])
    cells = (draws - limits[:, :1]) / np.diff(limits) * (size - 1)
    edges = [(-0.5, size - 0.5)] * dimensions
    counts = np.histogramdd(cells.T, size, edges)[0] / count
    variances = np.histogramdd(cells.T, size, edges, weights=copies / copies.sum())[0] / worth
    # Scott's rule, with the draws' own covariance: a narrow ridge is smoothed along its length.
    widest = np.atleast_2d(np.cov(cells, bias=True)) * (WIDENING * worth ** (-1 / (dimensions + 4))) ** 2
    offsets = np.indices((size + 1,) * dimensions) - size // 2

    def kernel(step: int) -> Array:
        precision = np.linalg.inv(widest / 4**step + 0.5 * np.eye(dimensions))
        weights = np.exp(-0.5 * np.einsum("i...,ij,j...->...", offsets, precision, offsets))
        return weights / weights.sum()

    wide, kept, ones = kernel(0), np.ones_like(counts), np.ones_like(counts)
    # Dividing by the part of a kernel that is inside keeps the density from falling at a bound.
    density = previous = fftconvolve(counts, wide, "same") / fftconvolve(ones, wide, "same")
    for step in range(1, SCALES):
        narrow = kernel(step)
        inside = fftconvolve(ones, narrow, "same")
        finer = fftconvolve(counts, narrow, "same") / inside
        # For a parameter that never moves, all kernels are one.
        gain = max(((narrow - wide) ** 2).sum(), 1e-100)
        noise = NOISE_MARGIN * (fftconvolve(variances, wide, "same") + 1e-12) * gain
        power = fftconvolve((finer - previous) ** 2 * inside, wide, "same")
        # A real edge shows at every scale, so a detail that the last kernel missed is taken for noise.
        kept = fftconvolve((1 - noise / np.maximum(power, noise)) * (kept > 0.1), narrow, "same") / inside
        density = density + (finer - previous) * kept
        wide, previous = narrow, finer
    return np.linspace(limits[:, 0], limits[:, 1], size, axis=1), np.maximum(density, 0), cells


def _without_specks(density: Array, level: float) -> Array:
    """`density`, with small islands above `level` lowered and shallow holes below it raised."""
    inside, surface = density > level, density.copy()
    islands, count = ndimage.label(inside)
    for island in (islands == i for i in range(1, count + 1)):
        if density[island].sum() < ISLAND:
            surface[island] = 0.999 * level
    gaps, count = ndimage.label(~inside)
    for gap in (gaps == i for i in range(1, count + 1)):
        if gap.sum() < HOLE * inside.sum() and density[gap].min() > 0.75 * level:
            surface[gap] = 1.001 * level
    return surface


def _reach(draws: Array) -> Limits:
    """`span`, and a little of the tails beyond it: but never past the last draw, which may be at a bound."""
    low, high = span([draws])
    margin = 0.05 * (high - low)
    return min(max(low - margin, draws.min()), low), max(min(high + margin, draws.max()), high)


def _copies(draws: Array) -> Index:
    """How many times each draw's value occurs."""
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    return counts[inverse]
