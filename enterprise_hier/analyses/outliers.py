"""Which pulsars do not fit their population."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..importance.hyperproposal import Hyperprior
from ..model import Model
from ..populations.trend import Trended
from ..priors.hierarchy import Factor, Hierarchy
from ..results.result import Result
from ..results.same_prior import has_same_prior
from ..results.summary import text_table
from ..support.arrays import Array, log_sum_exp

POSTERIOR_DRAWS = 48
# Without an outlier, the population can lie far from its posterior, so half the draws follow the hyperprior.
HYPER_DRAWS, HYPERPRIOR_SHARE = 4096, 0.5
PREDICTIVE_DRAWS = 8
FALSE_ALARM = 0.05


@dataclass(frozen=True)
class LeaveOneOut:
    """For each governed parameter, the two-sided chance of a value as extreme, given the other pulsars.

    `outliers` are the pulsars with a chance below 5% divided by the number of parameters checked.
    """

    p_values: dict[str, float]
    outliers: list[str]

    def __str__(self) -> str:
        worst = sorted(self.p_values.items(), key=lambda pair: pair[1])[:10]
        table = text_table(([name, f"{p:.2g}"] for name, p in worst), ["least typical", "p-value"])
        return f"Pulsars that do not fit their population: {', '.join(self.outliers) or 'none'}\n\n{table}"


def leave_one_out(result: Result, model: Model) -> LeaveOneOut:
    """Predict each pulsar's parameters from the population that the other pulsars imply.

    The prediction's tail probability is averaged over the posterior, so a pulsar whose data say
    little is never an outlier.
    """
    prior, rng = model.prior.hierarchy, np.random.default_rng(0)
    if result.records.description.prior.factors and not has_same_prior(result, model):
        raise InputError("leave_one_out needs the model that the result was sampled from.")
    p_values: dict[str, float] = {}
    for factors in _by_hyperparameters(prior):
        if sum(len(factor.members) for factor in factors) > 2:
            names = [name for factor in factors for name in factor.names]
            below = _predictive_quantiles(result, prior, factors, rng).ravel()
            p_values |= dict(zip(names, (2 * np.minimum(below, 1 - below)).clip(0, 1).tolist(), strict=True))
    if not p_values:
        raise InputError("leave_one_out needs a population with hyperparameters and at least three members.")
    odd = [model.owners.get(name) or name for name, p in p_values.items() if p < FALSE_ALARM / len(p_values)]
    return LeaveOneOut(p_values, list(dict.fromkeys(odd)))


def _by_hyperparameters(prior: Hierarchy) -> list[list[Factor]]:
    """The factors of each population: one, or one for each member if it holds a value for each."""
    found = defaultdict(list)
    for factor in prior.factors:
        if factor.parents:
            found[factor.population.dim, *factor.hyper.items()].append(factor)
    return list(found.values())


def _predictive_quantiles(
    result: Result, prior: Hierarchy, factors: Sequence[Factor], rng: np.random.Generator
) -> Array:
    """Where each member stands in what the others predict for it, shape (members, dim)."""
    hyper, log_base = _hyper_draws(result, prior, factors[0], rng)
    predicted = [None if f.population.dim == 1 else _predicted(f, hyper, len(log_base), rng) for f in factors]
    thetas = [np.column_stack([result.draws(name)[:POSTERIOR_DRAWS] for name in f.names]) for f in factors]
    quantiles = []
    for rows in zip(*thetas, strict=True):
        found = [_standing(*own, hyper) for own in zip(factors, rows, predicted, strict=True)]
        each, below = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
        log_weights = (log_base + each.sum(axis=1))[:, None] - each
        quantiles.append(np.einsum("kp,kpd->pd", np.exp(log_weights - log_sum_exp(log_weights, axis=0)), below))
    return np.mean(quantiles, axis=0)


def _standing(factor: Factor, values: Array, predicted: Array | None, hyper: dict) -> tuple[Array, Array]:
    """The members' log densities (rows, members) and quantiles (rows, members, dim) under each row of `hyper`."""
    population = factor.population
    x = values if predicted is None else values.reshape(len(factor.members), -1)
    with np.errstate(all="ignore"):
        below = population.cdf(x, **hyper)[..., None] if predicted is None else (predicted < x[:, None]).mean(axis=2)
        return np.maximum(population.log_prob(x, **hyper), -1e6), below


def _predicted(factor: Factor, hyper: dict, rows: int, rng: np.random.Generator) -> Array:
    """Draws that stand in for a multivariate population's CDF, shape (rows, members or 1, draws, dim)."""
    population = factor.population
    u = rng.random((rows, PREDICTIVE_DRAWS, population.dim))
    count = len(factor.members) if isinstance(population, Trended) else 1
    return np.stack([population.for_members([i]).icdf(u, **hyper) for i in range(count)], axis=1)


def _hyper_draws(result: Result, prior: Hierarchy, factor: Factor, rng: np.random.Generator) -> tuple[dict, Array]:
    """Hyperparameters from their prior and from near their posterior, and their log weights under the prior."""
    names = prior.ancestors(factor.parents)
    own = prior.restricted(names)
    posterior = np.column_stack([result.draws(name) for name in names])
    weights = np.full(len(posterior), 1 / len(posterior))
    proposal = Hyperprior.of(own, rng).proposal(posterior, weights, HYPERPRIOR_SHARE, rng)
    x, log_weights = proposal.sample(HYPER_DRAWS, rng)
    valid = np.isfinite(log_weights)
    return factor.hyper_values(x[valid], own.place), log_weights[valid]
