"""The pooled sampler: each pulsar's parameters are integrated out, and only (Λ, c) is sampled."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError, SamplingError
from ...importance.chart import Chart
from ...importance.estimates import LEAST_BATCHES, Estimate
from ...importance.sampler import ImportanceSampler
from ...importance.weights import log_ratio_of_sums, resample
from ...likelihood.array import ArrayLikelihood
from ...priors.hierarchy import Hierarchy
from ..engine import Job
from ..joint import estimate_jointly
from ..nested.engine import MAX_DIMENSIONS
from .annealing import CorrelatedIntegrand
from .integrand import PooledIntegrand

# Below this efficiency, correlations are bridged in steps rather than reweighted at once.
LEAST_REWEIGHTING_EFFICIENCY = 0.15
# Up to this many physical parameters the steps are taken in all at once, which keeps every mode.
MAX_JOINT_BRIDGE = 24
# Messages describe one way of sharing a signal between the common process and the pulsars' own noise.
# Where a correlation allows several, the weights turn inefficient, and more draws would still miss the others.
LEAST_BRIDGED_EFFICIENCY = 0.15
# After kept pools, this share of the common parameters' starting draws comes from their earlier posterior.
EARLIER_SHARE = 0.6


@dataclass(frozen=True)
class Pooled:
    """Settings of the pooled sampler. It sizes its pools by itself; these only set floors.

    Parameters
    ----------
    batches
        The least number of independent sets of pools. Their scatter measures the error.
    batch_size
        Draws of the outer parameters for each set; by default 4,096, or more from 30 dimensions.
    """

    batches: int = 8
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.batches < LEAST_BATCHES or (self.batch_size is not None and self.batch_size < 512):
            raise InputError("Pooled needs at least 4 batches of at least 512 draws to measure its own error.")

    def run(self, job: Job) -> Estimate:
        prior, likelihood = job.prior.sampled_as, job.likelihood
        assert isinstance(prior, Hierarchy) and isinstance(likelihood, ArrayLikelihood)
        pools = PooledIntegrand(prior, likelihood, job.runner, job.device, job.rng)
        pools.least_batches, pools.batch_size = self.batches, self.batch_size or pools.batch_size
        if job.earlier:
            pools.recall(job.earlier)
        pools.design()
        reused = [term.pulsar for term, kept in zip(likelihood.terms, pools.kept, strict=True) if kept]
        if reused:
            pools.least_batches = LEAST_BATCHES
        draws = pools.prior.sample(4096, job.rng)
        chart = Chart.of(pools.prior, draws)
        sampler = ImportanceSampler(pools, chart, draws, np.ones(len(draws)), job.rng, job.runner.progress)
        if reused and any(len(term.common.columns) for term in likelihood.terms):
            _steer(job, pools, sampler)
        sampler.adapt(least_rounds=2)
        estimate = (
            _correlated(job, pools, sampler)
            if likelihood.common.coupled
            else sampler.estimate(job.ess, job.evidence_error)
        )
        if job.earlier:
            estimate.diagnostics["reused_pools"] = reused
        return replace(estimate, tables=pools.tables(sampler.batches))


def _steer(job: Job, pools: PooledIntegrand, sampler: ImportanceSampler) -> None:
    """Find the hyperparameters on the kept pools, and give those up: they are blind to the common process."""
    assert job.earlier is not None
    sampler.adapt()
    pools.kept = [[] for _ in pools.kept]
    batch, weights = sampler.latest
    x = batch.values[resample(weights, pools.batch_size, job.rng)][:, pools.outer]
    count = int(EARLIER_SHARE * len(x))
    for i, name in enumerate(pools.prior.names):
        if name in job.likelihood.names and name in job.earlier.samples:
            earlier, (low, high) = np.resize(job.earlier.samples[name], count), pools.prior.bounds[i]
            x[:count, i] = np.where((earlier > low) & (earlier < high), earlier, x[:count, i])
    sampler.start_from(sampler.chart.encode(x), np.ones(len(x)))


def _correlated(job: Job, pools: PooledIntegrand, sampler: ImportanceSampler) -> Estimate:
    correlated = CorrelatedIntegrand(pools, job.remote_likelihood(), job.device, job.rng)
    efficiency = correlated.efficiency(*sampler.latest)
    job.runner.progress.say(f"Reweighting to the correlated model is {efficiency:.0%} efficient.")
    if efficiency >= LEAST_REWEIGHTING_EFFICIENCY:
        sampler.integrand = correlated
        estimate, steps = sampler.estimate(job.ess, job.evidence_error), 0
        uncorrelated = np.concatenate([batch.extras["uncorrelated"] for batch in sampler.batches])
        log_factor, error = log_ratio_of_sums(
            estimate.log_weights, np.concatenate(sampler.log_bases) + uncorrelated, estimate.ess
        )
    else:
        baseline = sampler.estimate(min(job.ess, 300), job.evidence_error)
        estimate = _bridged(job, correlated, sampler, baseline)
        steps = estimate.diagnostics["adaptation_rounds"]
        log_factor = estimate.log_evidence - baseline.log_evidence
        error = math.hypot(estimate.log_evidence_error, baseline.log_evidence_error)
    estimate.diagnostics.update(
        log_bayes_factor=log_factor,
        log_bayes_factor_error=error,
        reweighting_efficiency=efficiency,
        bridging_steps=steps,
    )
    return estimate


def _bridged(job: Job, correlated: CorrelatedIntegrand, sampler: ImportanceSampler, baseline: Estimate) -> Estimate:
    """Step from the uncorrelated posterior to the correlated one: in all parameters at once, or through the pools."""
    size = len(job.likelihood.names)
    if size > MAX_JOINT_BRIDGE:
        sampler.integrand, correlated.bridging, sampler.rounds = correlated, True, 0
        correlated.observe(*sampler.latest)
        try:
            sampler.adapt(least_rounds=3, max_growth=2)
            return sampler.estimate(job.ess, job.evidence_error, LEAST_BRIDGED_EFFICIENCY)
        except SamplingError as error:
            if size > MAX_DIMENSIONS:
                raise SamplingError(
                    f"The correlations tie the pulsars' own noise together too tightly for pools: {error}. "
                    f"Use fewer pulsars (up to {MAX_DIMENSIONS} parameters), or run MCMC on model.as_pta()."
                ) from error
            job.runner.progress.say(f"Bridging in all parameters at once instead, because {error}.")
    return estimate_jointly(job, job.remote_likelihood(), baseline, len(baseline.log_weights))
