"""The posterior of all physical parameters at once.

A hierarchy's funnels defeat any simple proposal, but its hyperparameters cost no likelihood call. So
they are integrated out for each draw, by importance sampling, and one is picked to go with it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..execution.remote import RemoteLikelihood
from ..importance.chart import Chart
from ..importance.estimates import LEAST_BATCHES, Estimate
from ..importance.hyperproposal import HyperProposal
from ..importance.sampler import Batch, ImportanceSampler, Integrand
from ..importance.weights import tempered
from ..priors.hierarchy import Family, Hierarchy, Prior
from ..support.arrays import Array, chunks, log_sum_exp, positions
from .engine import Job
from .kept_pools import pool_tables

# Hyperparameter values tried for each draw, from a stock this many times the number of draws.
CANDIDATES, STOCK = 32, 4
HYPERPRIOR_SHARE = 0.15


class _Marginaliser:
    """Estimates a family's marginal prior of its members without bias."""

    def __init__(self, family: Family, names: Sequence[str], rng: np.random.Generator) -> None:
        self._family, self._rng = family, rng
        self._hyper, self._members = positions(family.hyper.names, names), positions(family.member_names, names)
        self._proposal = HyperProposal(family.hyper, HYPERPRIOR_SHARE, rng)

    def fit(self, values: Array, weights: Array) -> None:
        self._proposal.fit(values[:, self._hyper], weights)

    def fill(self, values: Array) -> Array:
        """Write hyperparameters into `values`, and return ln of the members' marginal prior."""
        stock, log_base = self._proposal.sample(STOCK * len(values))
        estimates = np.empty(len(values))
        count = CANDIDATES * max(len(self._hyper) // 2, 1)
        for part in chunks(len(values), 2**18 // (count * len(self._members))):
            members = values[part][:, None, self._members]
            tried = self._rng.integers(len(stock), size=(len(members), count))
            terms = log_base[tried] + self._family.log_members(members, stock[tried])
            estimates[part] = log_sum_exp(terms) - np.log(count)
            best = np.argmax(terms + self._rng.gumbel(size=terms.shape), axis=1)
            values[part, self._hyper] = stock[tried[np.arange(len(members)), best]]
        return estimates


class JointIntegrand(Integrand):
    """`outer_names` are the prior's, less the hyperparameters that are integrated out."""

    def __init__(self, prior: Prior, likelihood: RemoteLikelihood, least_draws: int, rng: np.random.Generator) -> None:
        families = prior.families() if isinstance(prior, Hierarchy) else []
        families = [family for family in families if not set(family.hyper.names) & set(likelihood.names)]
        hidden = {name for family in families for name in family.hyper.names}
        governed = {name for family in families for name in family.member_names}
        self.outer_names = [name for name in prior.names if name not in hidden]
        self.outer = positions(self.outer_names, prior.names)
        others = [name for name in self.outer_names if name not in governed]
        self._prior = prior.hierarchy.restricted(others) if families else prior
        self._others, self._size = positions(others, self.outer_names), len(prior.names)
        self._marginalisers = [_Marginaliser(family, prior.names, rng) for family in families]
        self._likelihood, self._physical = likelihood, positions(likelihood.names, prior.names)
        self.batch_size = 1024 * max(4, len(self.outer) // 3)
        self.least_batches = max(-(-least_draws // self.batch_size), LEAST_BATCHES)

    def log_prior(self, x: Array) -> Array:
        return self._prior.log_prob(x[:, self._others])

    def observe(self, batch: Batch, weights: Array, power: float = 1.0) -> None:
        for marginaliser in self._marginalisers:
            marginaliser.fit(batch.values, weights)

    def evaluate(
        self, stage: str, points: Sequence[Array], log_bases: Sequence[Array], probes: Array, learn: bool
    ) -> list[Batch]:
        values = [np.empty((len(x), self._size)) for x in points]
        for filled, x in zip(values, points, strict=True):
            filled[:, self.outer] = x
        inside = [np.isfinite(log_base) for log_base in log_bases]
        physical = [filled[mask][:, self._physical] for filled, mask in zip(values, inside, strict=True)]
        batches = []
        for filled, mask, found in zip(values, inside, self._likelihood.each(physical, stage), strict=True):
            log_likelihood = np.full(len(filled), -np.inf)
            log_likelihood[mask] = found
            log_marginal = sum(marginaliser.fill(filled) for marginaliser in self._marginalisers)
            extras = {"failures": np.isinf(found).sum(), "log_likelihood": log_likelihood}
            batches.append(Batch(filled, log_likelihood + log_marginal, extras))
        return batches

    def pool(self, batch: Batch, log_base: Array) -> Array:
        """A batch as `keeping` describes a pool, for a model whose outer parameters are one pulsar's."""
        x, log_likelihood = batch.values[:, self.outer], batch.extras["log_likelihood"]
        with np.errstate(invalid="ignore"):
            return np.column_stack([x, log_likelihood, log_likelihood + log_base - self.log_prior(x) - np.log(len(x))])


def estimate_jointly(job: Job, likelihood: RemoteLikelihood, start: Estimate, least_draws: int) -> Estimate:
    """Move from the weighted draws `start` to the job's posterior in tempered steps, and estimate that afresh."""
    prior = job.prior.sampled_as
    weights = tempered(start.log_weights, 25 * len(prior.names))[0]
    integrand = JointIntegrand(prior, likelihood, least_draws, job.rng)
    integrand.observe(Batch(start.values, start.log_weights), weights)
    draws = prior.sample(2048, job.rng)
    chart = Chart.of(prior, draws, integrand.outer_names)
    outer = start.values[:, integrand.outer]
    sampler = ImportanceSampler(integrand, chart, outer, weights, job.rng, job.runner.progress)
    sampler.adapt(least_rounds=2)
    estimate, (pulsar, *others) = sampler.estimate(job.ess, job.evidence_error), job.likelihood.paths
    if others or not isinstance(prior, Hierarchy) or integrand.outer_names != list(likelihood.names):
        return estimate
    pools = list(map(integrand.pool, sampler.batches, sampler.log_bases))
    return replace(estimate, tables=pool_tables({pulsar: (likelihood.names, pools)}, prior, draws, job.rng))
