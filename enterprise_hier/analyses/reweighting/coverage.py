"""Whether a result's draws reach wherever a new prior does."""

import numpy as np

from ...model import Model
from ...priors.hierarchy import Prior
from ...results.description import FactorFacts
from ...results.prior_tables import prior_tables
from ...results.result import Result
from ...results.tables import LEVELS
from ...support.arrays import Array, log_sum_exp, positions

# The new prior's central 99.8% must lie where the old one was drawn from.
COVERED = (LEVELS > 1e-3) & (LEVELS < 1 - 1e-3)
# Where its tail goes on past an old bound, the old prior's last EDGE may hold this much of the new posterior.
EDGE, EDGE_WEIGHT = 0.02, 0.005
# The most of the new posterior that may lie, for all that is known, where the old draws never went.
UNSEEN_SHARE = 0.02
# The ratio of the priors is measured on this many draws, in bins of this many of the tabulated levels.
RATIO_DRAWS, LEVELS_PER_BIN = 20_000, 10


class NotCovered(Exception):
    """Why weights on the earlier draws will not do."""


def check_prior(result: Result, model: Model, rng: np.random.Generator) -> None:
    """Refuse a new prior that may reach where the old draws could not."""
    description, _, tables = result.records
    new = model.prior.sampled_as
    if not new.is_hierarchy or set(description.sampled_names) != set(new.names):
        raise NotCovered("the two models have different parameters")
    if not len(tables.log_prior):
        raise NotCovered("the result keeps no prior densities")
    new_factors = model.describe().prior.factors
    if any(_is_population(old) and not _is_among(old, new_factors) for old in description.prior.factors):
        # Another population's tails could hide whole modes from the weights.
        raise NotCovered("a population has changed where its density may have been zero or negligible")
    for name, quantiles in prior_tables(new, rng).prior_quantiles.items():
        old, central = tables.prior_quantiles.get(name), quantiles[COVERED]
        if old is not None and (central[0] < old[0] or central[-1] > old[-1]):
            raise NotCovered(f"the new prior of {name} is wider, or reaches far into the old one's tail")


def _is_population(factor: FactorFacts) -> bool:
    return bool(factor.hyperparameters) or len(factor.members[0]) > 1


def _is_among(factor: FactorFacts, others: list[FactorFacts]) -> bool:
    def essentials(facts: FactorFacts) -> tuple[object, ...]:
        return facts.distribution, facts.members, facts.hyperparameters

    return essentials(factor) in map(essentials, others)


def check_edges(result: Result, prior: Prior, weights: Array) -> None:
    """Refuse a posterior that may go on past a bound which the new prior no longer has."""
    description, _, tables = result.records
    old = positions(prior.names, description.sampled_names)
    opened_below = prior.bounds[:, 0] < tables.lower_bounds[old]
    opened_above = prior.bounds[:, 1] > tables.upper_bounds[old]
    for name, below, above in zip(prior.names, opened_below, opened_above, strict=True):
        if (below or above) and name in tables.prior_quantiles:
            if name in description.physical_names:
                raise NotCovered(f"the new prior of {name} is wider, and the likelihood beyond the old one is unknown")
            quantiles = result.prior_quantile(name)
            at_edge = (below & (quantiles < EDGE)) | (above & (quantiles > 1 - EDGE))
            if weights[at_edge].sum() > EDGE_WEIGHT:
                raise NotCovered(f"the new prior of {name} is wider, and the posterior reaches the old bound")


def check_unseen(result: Result, model: Model, log_ratio: Array, rng: np.random.Generator) -> None:
    """Refuse a new prior that could raise a region which the old draws never visited above the one that they did.

    Such a region holds under about 1 / ESS of the old posterior. With r the ratio of the priors
    (`log_ratio` at the draws), it holds under max(r) / (ESS × mean(r)) of the new one.
    """
    description, _, tables = result.records
    prior, new_factors = model.prior.hierarchy, model.describe().prior.factors
    before, after = _fixed_priors(description.prior.factors), _fixed_priors(new_factors)
    changed = [name for name, distribution in before.items() if after.get(name) != distribution]
    if not changed:
        return
    drawn = prior.restricted(prior.ancestors(changed))
    draws = drawn.outputs(drawn.sample(RATIO_DRAWS, rng))
    if any(name not in tables.prior_quantiles for name in changed):
        raise NotCovered("a prior has changed that the result does not tabulate")
    log_largest = sum(_log_largest_ratio(draws[name], tables.prior_quantiles[name]) for name in changed)
    log_gain = log_largest - float(log_sum_exp(log_ratio) - np.log(len(log_ratio)))
    if log_gain > np.log(UNSEEN_SHARE * result.ess):
        raise NotCovered(f"the new prior favours places that the draws never visited, by up to {log_gain:.0f} in ln p")


def _fixed_priors(factors: list[FactorFacts]) -> dict[str, str]:
    return {name: factor.distribution for factor in factors if not _is_population(factor) for name in factor.names}


def _log_largest_ratio(new_draws: Array, old_quantiles: Array) -> float:
    """ln of the largest ratio of the new prior's mass to the old one's, among bins that the new one reaches."""
    new_masses = np.histogram(new_draws, old_quantiles[::LEVELS_PER_BIN])[0] / len(new_draws)
    old_masses = np.diff(LEVELS[::LEVELS_PER_BIN])
    # A bin with a draw or two says nothing of its mass.
    return float(np.log((new_masses / old_masses)[new_masses * len(new_draws) >= 5].max(initial=1)))
