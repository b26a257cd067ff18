"""Priors and populations as tables, so that a result can be analysed and plotted without its model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.stats import qmc

from ..populations import Population
from ..populations.trend import Trended
from ..priors.hierarchy import Factor, Hierarchy, Prior
from ..support.arrays import Array, open_unit, positions
from .tables import LEVELS, Band, Tables, TrendBand

PRIOR_DRAWS = 20_000
BAND_DRAWS, TREND_DRAWS = 300, 1024
# Members over which a trend's density is averaged: in one dimension, and in two, where each costs 30 times more.
MAX_KINDS = (64, 8)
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
    """The 5%, 50% and 95% points of each population's density on a grid.

    An optional population is shown where it is present, and one with a trend as the mean over its members.
    """
    bands, present = {}, prior.all_present
    for factor in present.factors:
        if not factor.label or factor.population.dim > 2:
            continue
        hyper, kinds = _hyper_draws(factor, samples, BAND_DRAWS), _kinds_of_member(factor)
        grids = _grids(kinds, hyper, present.bounds[positions(factor.members[0], prior.names)])
        mesh = grids[0] if len(grids) == 1 else np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1).reshape(-1, 2)
        with np.errstate(all="ignore"):
            total = reduce(np.add, (np.nan_to_num(np.exp(kind.log_prob(mesh, **hyper))) for kind in kinds))
        density = total.reshape(-1, *map(len, grids)) / len(kinds)
        for axis, (label, grid) in enumerate(zip(factor.label, grids, strict=True)):
            marginal = density if len(grids) == 1 else np.trapezoid(density, grids[1 - axis], axis=2 - axis)
            low, median, high = np.quantile(marginal, [0.05, 0.5, 0.95], axis=0)
            bands[label] = Band(grid, low, median, high)
    return Tables(bands=bands, trends=dict(_trend_bands(present, samples)))


def presence_table(prior: Hierarchy, samples: Mapping[str, Array]) -> Tables:
    """The posterior probability that each optional process is there."""
    presence: dict[str, Array] = {}
    for factor in (factor for factor in prior.factors if factor.population.is_optional):
        x = np.column_stack([samples[name] for name in factor.names])[:, factor.columns(factor.names)]
        each = factor.population.presence(x, **_hyper_draws(factor, samples, len(x))).mean(axis=0)
        presence |= {member[0]: np.array([chance]) for member, chance in zip(factor.members, each, strict=True)}
    bounds = prior.all_present.bounds
    return Tables(presence=presence, present_bounds={name: bounds[prior.place[name]] for name in presence})


def trend_key(slope: str | float, label: str) -> str:
    return f"{slope} of {label}"


def _trend_bands(prior: Hierarchy, samples: Mapping[str, Array]) -> Iterator[tuple[str, TrendBand]]:
    """Where a new pulsar would lie, at each member's value of one property and the mean of any others."""
    for factor in prior.factors:
        if not isinstance(trended := factor.population, Trended):
            continue
        hyper, members = _hyper_draws(factor, samples, TREND_DRAWS), len(factor.members)
        count = max(map(np.size, hyper.values()))
        hyper = {slot: np.resize(draws, (TREND_DRAWS, 1)) if count > 1 else draws for slot, draws in hyper.items()}
        # Every member gets the same quantiles, so that the band is smooth.
        u = np.repeat(open_unit(qmc.Sobol(trended.dim, rng=0).random(TREND_DRAWS))[:, None], members, axis=1)
        means = {slot: np.tile(values.mean(axis=0), (members, 1)) for slot, values in trended.properties.items()}
        for slot, values in trended.properties.items():
            for k, slope in enumerate(trended.slope_slots(slot)):
                if not isinstance(name := factor.hyper[slope], str):
                    continue
                varied = np.where(np.arange(values.shape[1]) == k, values, means[slot])
                along = trended.with_settings(properties=means | {slot: varied})
                draws = along.icdf(u if trended.dim > 1 else u[..., 0], **hyper).reshape(TREND_DRAWS, members, -1)
                axis = next((i for i, label in enumerate(factor.label) if name.startswith(f"{label}_")), 0)
                band = TrendBand(values[:, k], *np.quantile(draws[..., axis], [0.05, 0.5, 0.95], axis=0))
                yield trend_key(name, factor.label[axis]), band


def _hyper_draws(factor: Factor, samples: Mapping[str, Array], count: int) -> dict[str, Any]:
    return {slot: samples[s][:count, None] if isinstance(s, str) else s for slot, s in factor.hyper.items()}


def _kinds_of_member(factor: Factor) -> list[Population]:
    """The one population of all members; or under a trend, those of some members across its range."""
    population = factor.population
    if not isinstance(population, Trended):
        return [population]
    order = np.argsort(next(iter(population.properties.values()))[:, 0])
    count = min(len(order), MAX_KINDS[population.dim > 1])
    return [population.for_members([i]) for i in order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]]


def _grids(kinds: Sequence[Population], hyper: Mapping[str, Any], bounds: Array) -> list[Array]:
    dim, draws = kinds[0].dim, max(map(np.size, hyper.values()), default=1)
    u = np.tile(GRID_ENDS, (draws, 1))
    with np.errstate(all="ignore"):
        ends = np.array([kind.icdf(u if dim == 1 else np.stack([u] * dim, axis=-1), **hyper) for kind in kinds])
    low, high = np.nanquantile(ends.reshape(-1, dim), [0.02, 0.98], axis=0)
    margin = 0.1 * (high - low)
    limits = np.column_stack([np.maximum(low - margin, bounds[:, 0]), np.minimum(high + margin, bounds[:, 1])])
    return [np.linspace(start, stop, 200 if dim == 1 else 80) for start, stop in limits]
