"""The likelihood of all physical parameters, times their prior with the hyperparameters integrated out.

A hierarchy's funnels defeat any simple proposal, but its hyperparameters cost no likelihood call. So
they are integrated out for each draw, by importance sampling, and one is picked to go with it:

    π(θ) = ∫ π(θ|Λ) π(Λ) dΛ  ≈  mean over k of  π(θ|Λ_k) π(Λ_k) / q(Λ_k),   Λ_k ~ q
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...execution.remote import RemoteLikelihood
from ...importance.chart import Chart
from ...importance.hyperproposal import Hyperprior, HyperProposal
from ...importance.integrand import Batch, Integrand, Points
from ...priors.hierarchy import Family, Prior
from ...search.layout import Target
from ...support.arrays import Array, Index, chunks, log_sum_exp, positions
from . import tuning

# Values of a population's density held at once.
CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class _Marginaliser:
    """Estimates a family's marginal prior of its members without bias. `hyper` and `members` are their columns."""

    family: Family
    hyper: Index
    members: Index
    proposal: HyperProposal

    def fitted(self, values: Array, weights: Array, rng: np.random.Generator) -> "_Marginaliser":
        proposal = self.proposal.hyperprior.proposal(values[:, self.hyper], weights, tuning.HYPERPRIOR_SHARE, rng)
        return replace(self, proposal=proposal)

    def on_stock(self, values: Array, stock: Array, log_base: Array) -> Array:
        """ln of the members' marginal prior, summed over one fixed `stock` of hyperparameters for all rows."""
        sums = []
        for part in chunks(len(values), CHUNK_VALUES // (len(stock) * len(self.members))):
            sums.append(log_sum_exp(log_base + self.family.log_members(values[part][:, None, self.members], stock)))
        return np.concatenate(sums) - np.log(len(stock))

    def __call__(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each row's members: ln of their marginal prior, and hyperparameters picked by their terms in it."""
        stock, log_base = self.proposal.sample(tuning.STOCK * len(values), rng)
        log_marginal, picked = np.empty(len(values)), np.empty(len(values), dtype=np.intp)
        count = tuning.CANDIDATES * max(len(self.hyper) // 2, 1)
        for part in chunks(len(values), CHUNK_VALUES // (count * len(self.members))):
            members = values[part][:, None, self.members]
            tried = rng.integers(len(stock), size=(len(members), count))
            terms = log_base[tried] + self.family.log_members(members, stock[tried])
            log_marginal[part] = log_sum_exp(terms) - np.log(count)
            best = np.argmax(terms + rng.gumbel(size=terms.shape), axis=1)
            picked[part] = tried[np.arange(len(members)), best]
        return log_marginal, stock[picked]


@dataclass(frozen=True, eq=False)
class JointBatch(Batch):
    """Its `log_likelihood` includes the members' marginal prior; `log_data` is ln L alone."""

    log_data: Array


@dataclass(frozen=True, eq=False)
class JointIntegrand(Integrand[JointBatch]):
    """The outer parameters are the prior's `names`, less the hyperparameters that are integrated out.

    Attributes
    ----------
    ungoverned
        The prior of the outer parameters that are in none of the marginalisers' families.
    """

    names: tuple[str, ...]
    outer_names: tuple[str, ...]
    ungoverned: Prior
    marginalisers: tuple[_Marginaliser, ...]
    likelihood: RemoteLikelihood

    @classmethod
    def of(
        cls, prior: Prior, likelihood: RemoteLikelihood, values: Array, weights: Array, rng: np.random.Generator
    ) -> "JointIntegrand":
        """With its hyperparameters' proposals fitted to the weighted draws `values`."""
        families = prior.hierarchy.families() if prior.is_hierarchy else []
        families = [family for family in families if not set(family.hyper.names) & set(likelihood.names)]
        hyperpriors = [Hyperprior.of(family.hyper, rng) for family in families]
        marginalisers = []
        for family, hyperprior in zip(families, hyperpriors, strict=True):
            hyper = positions(family.hyper.names, prior.names)
            proposal = hyperprior.proposal(values[:, hyper], weights, tuning.HYPERPRIOR_SHARE, rng)
            marginalisers.append(_Marginaliser(family, hyper, positions(family.member_names, prior.names), proposal))

        hidden = {name for family in families for name in family.hyper.names}
        governed = {name for family in families for name in family.member_names}
        outer_names = tuple(name for name in prior.names if name not in hidden)
        others = [name for name in outer_names if name not in governed]
        ungoverned = prior.hierarchy.restricted(others) if families else prior
        return cls(prior.names, outer_names, ungoverned, tuple(marginalisers), likelihood)

    @property
    def outer(self) -> Index:
        return positions(self.outer_names, self.names)

    def log_prior(self, x: Array) -> Array:
        return self.ungoverned.log_prob(x[:, positions(self.ungoverned.names, self.outer_names)])

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[JointBatch]]:
        found = self.likelihood.each([self._allowed(each) for each in points], stage)
        return self, [self._batch(each, own, rng) for each, own in zip(points, found, strict=True)]

    def observed(self, batch: JointBatch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        refitted = tuple(marginaliser.fitted(batch.values, weights, rng) for marginaliser in self.marginalisers)
        return replace(self, marginalisers=refitted)

    def target(self, chart: Chart, rng: np.random.Generator) -> Target:
        """The posterior density in the chart's coordinates, free of noise, as a search needs it."""
        stocks = [marginaliser.proposal.sample(tuning.FIXED_STOCK, rng) for marginaliser in self.marginalisers]

        def log_density(z: Array) -> Array:
            x, log_jacobian = chart.decode(z)
            values = np.empty((len(x), len(self.names)))
            values[:, self.outer] = x
            total = log_jacobian + self.log_prior(x)
            for marginaliser, stock in zip(self.marginalisers, stocks, strict=True):
                total += marginaliser.on_stock(values, *stock)
            allowed = np.isfinite(total)
            total[allowed] += self.likelihood(self._allowed(Points(z, x, total)), "searching", tuning.POINTS_PER_TASK)
            return np.where(total < np.inf, total, -np.inf)

        return log_density

    def pool(self, batch: JointBatch) -> Array:
        """A batch as `kept_pools` describes a pool, for a model whose outer parameters are one pulsar's."""
        x = batch.points.x
        with np.errstate(invalid="ignore"):
            log_values = batch.log_data + batch.points.log_base - self.log_prior(x) - np.log(len(x))
        return np.column_stack([x, batch.log_data, log_values])

    def _allowed(self, points: Points) -> Array:
        """The physical parameters of the points that the prior allows."""
        return points.x[np.isfinite(points.log_base)][:, positions(self.likelihood.names, self.outer_names)]

    def _batch(self, points: Points, found: Array, rng: np.random.Generator) -> JointBatch:
        """`found` holds ln L of the points that the prior allows."""
        failures = self.likelihood.failures(self._allowed(points), found)
        log_data = np.full(len(points.x), -np.inf)
        log_data[np.isfinite(points.log_base)] = found
        values = np.empty((len(points.x), len(self.names)))
        values[:, self.outer] = points.x
        log_marginal = np.zeros(len(values))
        for marginaliser in self.marginalisers:
            own, values[:, marginaliser.hyper] = marginaliser(values, rng)
            log_marginal += own
        return JointBatch(points, values, log_data + log_marginal, failures, log_data)
