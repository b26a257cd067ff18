"""Draws of hyperparameters that cover both a posterior and the hyperprior."""

import numpy as np

from ..priors.hierarchy import Hierarchy
from ..support.arrays import Array
from .chart import Chart
from .proposal import Proposal

PRIOR_DRAWS = 1024


class HyperProposal:
    """Follows the draws that it is fitted to, and gives `prior_share` of its mass to the hyperprior `prior`."""

    def __init__(self, prior: Hierarchy, prior_share: float, rng: np.random.Generator) -> None:
        self._prior, self._prior_share, self._rng = prior, prior_share, rng
        draws = prior.sample(PRIOR_DRAWS, rng)
        self._chart = Chart.of(prior, draws)
        self._broad = self._chart.encode(draws)

    def fit(self, x: Array, weights: Array) -> None:
        shares = np.append((1 - self._prior_share) * weights, np.full(PRIOR_DRAWS, self._prior_share / PRIOR_DRAWS))
        self._proposal = Proposal.fit(np.vstack([self._chart.encode(x), self._broad]), shares, self._rng)

    def sample(self, count: int) -> tuple[Array, Array]:
        """Draws, and their log weights under the hyperprior."""
        z = self._proposal.sample(count, self._rng)
        x, log_jacobian = self._chart.decode(z)
        return x, self._prior.log_prob(x) + log_jacobian - self._proposal.log_prob(z)
