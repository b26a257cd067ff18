"""Checks that a `Trend`'s values and the hyperprior of its slope are on one scale."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..populations.trend import Trended
from .hierarchy import Factor, Hierarchy

DRAWS = 256
# slope × value must come within this factor of the parameter's own spread. Beyond it the slope's posterior would be
# its prior, or a spike that no sampler finds, and the cause is nearly always a property in the wrong units.
SCALE_MISMATCH = 1e4


def check_scales(factor: Factor, parts: Sequence[Factor], prior: Hierarchy) -> None:
    """`parts` are `factor` as it is evaluated: whole, or one member at a time."""
    trended = factor.population
    if not isinstance(trended, Trended):
        return
    rng, hyperprior = np.random.default_rng(0), prior.restricted(prior.ancestors(factor.parents))
    hyper = factor.hyper_values(hyperprior.from_unit(rng.random((DRAWS, len(hyperprior.names)))), hyperprior.place)
    level = {slope: 0.0 for slot in trended.properties for slope in trended.slope_slots(slot)}
    u = rng.random((DRAWS, *parts[0].columns(prior.names).shape))
    draws = parts[0].population.icdf(u, **(hyper | level | trended.always_present())).reshape(-1, trended.dim)
    spreads = np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    for slot, values in trended.properties.items():
        for slope, column in zip(trended.slope_slots(slot), values.T, strict=True):
            typical, largest = np.median(np.abs(hyper[slope])), np.abs(column).max()
            effect = typical * largest
            if effect and not spreads.min() / SCALE_MISMATCH < effect < spreads.max() * SCALE_MISMATCH:
                raise InputError(
                    f"`{slope}` is typically {typical:.2g} and its values reach {largest:.2g}, so the Trend moves "
                    f"`{slot}` by about {effect:.2g}, where the parameter's spread is {spreads.max():.2g}. Give "
                    "values of order 1, such as log10(value / a typical one), or scale the slope's hyperprior to them."
                )
