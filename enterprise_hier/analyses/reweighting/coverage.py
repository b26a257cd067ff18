"""Whether a result's draws reach wherever a new prior does."""

import numpy as np

from ...model import Model
from ...priors.hierarchy import Prior
from ...results.description import FactorFacts
from ...results.prior_tables import prior_tables
from ...results.result import Result
from ...results.tables import LEVELS
from ...support.arrays import Array, positions

# The new prior's central 99.8% must lie where the old one was drawn from.
COVERED = (LEVELS > 1e-3) & (LEVELS < 1 - 1e-3)
# Where its tail goes on past an old bound, the old prior's last EDGE may hold this much of the new posterior.
EDGE, EDGE_WEIGHT = 0.02, 0.005


class NotCovered(Exception):
    """Why weights on the earlier draws will not do."""


def check_prior(result: Result, model: Model, rng: np.random.Generator) -> None:
    """Refuse a new prior that may reach where the old draws could not."""
    description, _, tables = result.records
    new = model.prior.sampled_as
    if new is not new.hierarchy or set(description.sampled_names) != set(new.names):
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
            quantiles = result.prior_quantile(name)
            at_edge = (below & (quantiles < EDGE)) | (above & (quantiles > 1 - EDGE))
            if weights[at_edge].sum() > EDGE_WEIGHT:
                raise NotCovered(f"the new prior of {name} is wider, and the posterior reaches the old bound")
