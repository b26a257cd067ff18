"""Separate modes in a parameter's draws."""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, quantiles
from .records import Record

# The draws are cut into this many slices of equal mass, so a mode with under about 1% goes unnamed.
SLICES = 400
# With fewer effectively distinct draws in a slice, chance alone would make valleys.
DRAWS_PER_SLICE = 16
# A peak's density is averaged over this many slices, since copies of one draw can fill a single one.
PEAK_SLICES = 3
# Two modes are separate if the density between them falls by this factor below the lower one's.
VALLEY_DEPTH = 12


@dataclass(frozen=True)
class Mode(Record):
    """The median of a mode's draws, and its share of the posterior."""

    median: float
    share: float


def separate_modes(draws: Array) -> list[Mode]:
    """The modes from the lowest value up; one, if the draws have no deep valley."""
    copies = np.unique(draws, return_counts=True)[1]
    distinct = len(draws) ** 2 // (copies**2).sum()
    slices = min(SLICES, distinct // DRAWS_PER_SLICE)
    edges = quantiles(draws, np.linspace(0, 1, slices + 1))
    valleys = _valleys(edges, 0, slices)
    bounds = [-np.inf, *((edges[i] + edges[i + 1]) / 2 for i in valleys), np.inf]
    members = [draws[(draws > low) & (draws <= high)] for low, high in zip(bounds[:-1], bounds[1:], strict=True)]
    return [Mode(float(np.median(own)), len(own) / len(draws)) for own in members]


def _valleys(edges: Array, start: int, stop: int) -> list[int]:
    """The slices from `start` to `stop` that separate modes. A slice's width is the inverse of its density."""
    own = edges[start : stop + 1]
    widths = np.diff(own)
    inner = np.arange(PEAK_SLICES, len(widths) - PEAK_SLICES)
    if not len(inner):
        return []
    averaged = (own[PEAK_SLICES:] - own[:-PEAK_SLICES]) / PEAK_SLICES
    peak_below = np.minimum.accumulate(averaged)[inner - PEAK_SLICES]
    peak_above = np.minimum.accumulate(averaged[::-1])[::-1][inner + 1]
    depths = widths[inner] / np.maximum(np.maximum(peak_below, peak_above), 1e-300)
    if depths.max() < VALLEY_DEPTH:
        return []
    valley = start + int(inner[np.argmax(depths)])
    return [*_valleys(edges, start, valley), valley, *_valleys(edges, valley + 1, stop)]
