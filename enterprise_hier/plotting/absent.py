"""Amplitudes that stand for no process, on an axis that is meant for the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..populations.optional import ABSENT, is_absent
from ..support.arrays import Array
from .labels import Labels, label

Sets = Mapping[str, tuple[Mapping[str, Array], float]]

# The absent draws' block, and the gap above it, as shares of the present draws' range.
BLOCK, GAP = 0.2, 0.15


def with_absent_beside(
    names: Sequence[str], sets: Sets, truth: Mapping[str, float], labels: Labels
) -> tuple[Sets, Mapping[str, float], Labels]:
    """A plot's arguments, with the absent draws of `names` moved up to just below the rest, and labelled so."""
    moved = {title: (dict(samples), ess) for title, (samples, ess) in sets.items()}
    truth, texts = dict(truth), {}
    for name in names:
        holders = [samples for samples, _ in moved.values() if name in samples]
        values = np.concatenate([*(samples[name] for samples in holders), [truth[name]] if name in truth else []])
        present = values[~is_absent(values)]
        if len(present) == len(values):
            continue
        if not len(present):
            texts[name] = f"{label(name, labels, 16)}\n(absent)"
            continue
        extent = max(np.ptp(present), 1.0)
        top = present.min() - GAP * extent
        for samples in holders:
            samples[name] = _beside(samples[name], top, extent)
        if name in truth:
            truth[name] = float(_beside(np.array(truth[name]), top, extent))
        texts[name] = f"{label(name, labels, 16)}\n(absent: ${{<}}{top + GAP * extent / 2:.1f}$)"
    return moved, truth, {**(labels or {}), **texts} if texts else labels


def _beside(values: Array, top: float, extent: float) -> Array:
    return np.where(is_absent(values), top + BLOCK * extent * (values - ABSENT.high), values)
