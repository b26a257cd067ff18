"""Priors and populations as tables, so that a result can be analysed and plotted without its model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..priors.hierarchy import Factor, Hierarchy, Prior
from ..support.arrays import Array, positions
from .tables import LEVELS, Band, Tables

PRIOR_DRAWS = 20_000
BAND_DRAWS = 300
# A band's grid reaches these quantiles of nearly every posterior draw of the population.
GRID_ENDS = np.array([0.002, 0.998])


def prior_tables(prior: Prior, rng: np.random.Generator) -> Tables:
    """Quantiles at `LEVELS` of each fixed prior, hyperparameter and Λ̃; log densities there, where known."""
    exact = prior.hierarchy
    roots = exact.roots()
    at_levels = {distribution: distribution.icdf(LEVELS) for distribution in set(roots.values())}
    quantiles = {name: at_levels[distribution] for name, distribution in roots.items()}
    densities = {name: roots[name].log_prob(quantiles[name]) for name in exact.hyper_names if name in roots}
    drawn = exact.restricted(exact.ancestors(exact.hyper_names)) if prior is exact else prior
    members = set(exact.names) - set(exact.hyper_names)
    for name, values in drawn.outputs(drawn.sampled_as.sample(PRIOR_DRAWS, rng)).items():
        if name not in quantiles and name not in members:
            quantiles[name] = np.quantile(values, LEVELS)
    return Tables(prior_quantiles=quantiles, prior_log_density=densities)


def population_bands(prior: Hierarchy, samples: Mapping[str, Array]) -> Tables:
    """The 5%, 50% and 95% points of each population's density on a grid."""
    bands = {}
    for factor in prior.factors:
        if not factor.label or factor.population.dim > 2:
            continue
        hyper = {k: samples[s][:BAND_DRAWS, None] if isinstance(s, str) else s for k, s in factor.hyper.items()}
        grids = _grids(factor, hyper, prior.bounds[positions(factor.members[0], prior.names)])
        mesh = grids[0] if len(grids) == 1 else np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1).reshape(-1, 2)
        with np.errstate(all="ignore"):
            density = np.nan_to_num(np.exp(factor.population.log_prob(mesh, **hyper))).reshape(-1, *map(len, grids))
        for axis, (label, grid) in enumerate(zip(factor.label, grids, strict=True)):
            marginal = density if len(grids) == 1 else np.trapezoid(density, grids[1 - axis], axis=2 - axis)
            low, median, high = np.quantile(marginal, [0.05, 0.5, 0.95], axis=0)
            bands[label] = Band(grid, low, median, high)
    return Tables(bands=bands)


def _grids(factor: Factor, hyper: Mapping[str, Any], bounds: Array) -> list[Array]:
    dim, draws = factor.population.dim, max(map(np.size, hyper.values()), default=1)
    u = np.tile(GRID_ENDS, (draws, 1))
    with np.errstate(all="ignore"):
        ends = factor.population.icdf(u if dim == 1 else np.stack([u] * dim, axis=-1), **hyper)
    low, high = np.nanquantile(ends.reshape(-1, dim), [0.02, 0.98], axis=0)
    margin = 0.1 * (high - low)
    limits = np.column_stack([np.maximum(low - margin, bounds[:, 0]), np.minimum(high + margin, bounds[:, 1])])
    return [np.linspace(start, stop, 200 if dim == 1 else 80) for start, stop in limits]
