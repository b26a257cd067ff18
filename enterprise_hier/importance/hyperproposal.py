"""Draws of hyperparameters that cover both a posterior and the hyperprior."""

from dataclasses import dataclass

import numpy as np

from ..priors.hierarchy import Hierarchy
from ..support.arrays import Array
from .chart import Chart
from .proposal import Proposal

PRIOR_DRAWS = 1024


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """A prior, its chart, and draws from it in that chart's coordinates."""

    prior: Hierarchy
    chart: Chart
    z: Array

    @classmethod
    def of(cls, prior: Hierarchy, rng: np.random.Generator) -> "Hyperprior":
        draws = prior.sample(PRIOR_DRAWS, rng)
        chart = Chart.of(prior, draws)
        return cls(prior, chart, chart.encode(draws))

    def proposal(self, x: Array, weights: Array, prior_share: float, rng: np.random.Generator) -> "HyperProposal":
        """Follows the weighted draws `x`, but gives `prior_share` of its mass to the hyperprior."""
        z = np.vstack([self.chart.encode(x), self.z])
        shares = np.append((1 - prior_share) * weights, np.full(PRIOR_DRAWS, prior_share / PRIOR_DRAWS))
        return HyperProposal(self, Proposal.fit(z, shares, rng))


@dataclass(frozen=True, eq=False)
class HyperProposal:
    hyperprior: Hyperprior
    proposal: Proposal

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, and their log weights under the hyperprior."""
        z = self.proposal.sample(count, rng)
        x, log_jacobian = self.hyperprior.chart.decode(z)
        return x, self.hyperprior.prior.log_prob(x) + log_jacobian - self.proposal.log_prob(z)
