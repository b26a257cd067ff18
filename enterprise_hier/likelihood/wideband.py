"""Wideband data: each TOA comes with a measured DM, which gives the timing model's DMX bins a prior.

With weights w = 1 / (efac² (σ² + equad²)) and DMs d = measured + jump, a bin has the total weight
W = Σw and the mean m = Σwd / W. Its DMX has the prior mean m and the variance 1 / W, and what is left
of the DMs' likelihood is -(Σw(d - m)² - Σ ln w + ln W) / 2.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array, Index


class Setting(NamedTuple):
    """Where the values of one kind stand among the free and fixed ones, and their masks, shape (values, TOAs)."""

    places: Index
    masks: Array


class Bins(NamedTuple):
    """At a batch of points: w and d, shape (batch, TOAs), and W and m, shape (batch, bins)."""

    weights: Array
    dms: Array
    totals: Array
    means: Array


@dataclass(frozen=True, eq=False)
class WidebandDMs:
    """The `measured` DMs less the par file's, their `errors`, and whether each is in each bin (`members`)."""

    names: tuple[str, ...]
    constants: Array
    measured: Array
    errors: Array
    members: Array
    efac: Setting
    log10_equad: Setting
    jump: Setting

    def __call__(self, x: Array) -> Bins:
        values = np.hstack([x, np.tile(self.constants, (len(x), 1))])
        efac = values[:, self.efac.places] @ self.efac.masks
        equad = 10 ** values[:, self.log10_equad.places] @ self.log10_equad.masks
        dms = self.measured + values[:, self.jump.places] @ self.jump.masks
        weights = 1 / (efac**2 * (self.errors**2 + equad**2))
        totals = weights @ self.members
        return Bins(weights, dms, totals, (weights * dms) @ self.members / totals)


@dataclass(frozen=True, eq=False)
class _OfDMs:
    dms: WidebandDMs

    @property
    def names(self) -> tuple[str, ...]:
        return self.dms.names


@dataclass(frozen=True, eq=False)
class WidebandDelay(_OfDMs):
    """The delay of the bins' means; `delay_per_dm` has shape (bins, TOAs)."""

    delay_per_dm: Array

    def __call__(self, x: Array) -> Array:
        return self.dms(x).means @ self.delay_per_dm


@dataclass(frozen=True, eq=False)
class WidebandSpectrum(_OfDMs):
    """The timing model's variances: `flat`, but for the `columns` of the bins."""

    flat: Array
    columns: Index

    def __call__(self, x: Array) -> Array:
        variances = np.tile(self.flat, (len(x), 1))
        variances[:, self.columns] = 1 / self.dms(x).totals
        return variances


@dataclass(frozen=True, eq=False)
class WidebandOffset(_OfDMs):
    """What is left of the DMs' likelihood."""

    def __call__(self, x: Array) -> Array:
        bins = self.dms(x)
        scatter = bins.weights * (bins.dms - bins.means @ self.dms.members.T) ** 2
        return -0.5 * ((scatter - np.log(bins.weights)).sum(axis=1) + np.log(bins.totals).sum(axis=1))
