"""From the uncorrelated posterior to the correlated one: by weights at once, or by annealing.

Either way, a draw's weight is multiplied by the exact correlated likelihood over the one that the
pools drew it under, so the estimate is exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import SamplingError
from ...execution.remote import RemoteLikelihood
from ...importance.adaptation import AdaptationGoal
from ...importance.estimates import Estimate, SharedError, assess
from ...importance.integrand import Batch, Integrand, Points
from ...importance.steps import Adapted, Finished, adapt, estimate
from ...importance.weights import effective_size, log_ratio_of_sums, resample
from ...model import Model
from ...results.diagnostics import Diagnostics
from ...support.arrays import Array, log_sum_exp, positions
from ..engine import Job
from ..joint import tuning as joint_tuning
from ..joint.estimating import audited, estimate_jointly
from . import tuning
from .integrand import PooledBatch, PooledIntegrand


@dataclass(frozen=True, eq=False)
class CorrectedBatch(Batch):
    """A batch under the correlations, and the one that the pools made."""

    pooled: PooledBatch


@dataclass(frozen=True, eq=False)
class ReweightedIntegrand(Integrand[CorrectedBatch]):
    """The pools' draws, each weighted by the correlated likelihood over the one that it was drawn under."""

    pools: PooledIntegrand
    likelihood: RemoteLikelihood
    batch_size: int

    def log_prior(self, x: Array) -> Array:
        return self.pools.log_prior(x)

    def rehearse(
        self, stage: str, points: Points, probes: Array, rng: np.random.Generator
    ) -> tuple[Self, CorrectedBatch]:
        pools, batch = self.pools.rehearse(stage, points, probes, rng)
        # A round has one batch, which is split so that several workers can share it.
        return replace(self, pools=pools), self._corrected(stage, [batch], self.batch_size // 4, rng)[0]

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[CorrectedBatch]]:
        pools, batches = self.pools.evaluate(stage, points, probes, rng)
        # Draws of one batch share their pools' slow points, so they are cheapest evaluated together.
        return replace(self, pools=pools), self._corrected(stage, batches, self.batch_size, rng)

    def shared_error(self, batches: Sequence[CorrectedBatch], probes: Array) -> SharedError:
        return self.pools.shared_error([batch.pooled for batch in batches], probes)

    def enlarged(self, error: SharedError) -> Self:
        return replace(self, pools=self.pools.enlarged(error))

    def efficiency(self, batch: PooledBatch, weights: Array, rng: np.random.Generator) -> float:
        """How efficient these weights would be, from weighted draws of the uncorrelated posterior."""
        rows = resample(weights, tuning.PILOT_DRAWS, rng)
        exact = self.likelihood(self._physical(batch.values[rows]), "trying the correlations")
        return effective_size(exact - batch.log_terms[rows]) / tuning.PILOT_DRAWS

    def _physical(self, values: Array) -> Array:
        return values[:, positions(self.likelihood.names, self.pools.split.prior.names)]

    def _corrected(
        self, stage: str, batches: Sequence[PooledBatch], task_size: int, rng: np.random.Generator
    ) -> list[CorrectedBatch]:
        """Russian roulette: a draw is evaluated with some chance, and its weight divided by that."""
        log_chances = [self._log_chances(batch.log_weights) for batch in batches]
        kept = [np.flatnonzero(np.log(rng.random(len(chance))) < chance) for chance in log_chances]
        chosen = [self._physical(batch.values[rows]) for batch, rows in zip(batches, kept, strict=True)]
        found = self.likelihood.each(chosen, f"{stage} (correlations)", task_size)
        corrected = []
        for batch, rows, chance, exact in zip(batches, kept, log_chances, found, strict=True):
            log_likelihood = np.full(len(chance), -np.inf)
            log_likelihood[rows] = batch.log_likelihood[rows] + exact - batch.log_terms[rows] - chance[rows]
            failures = batch.failures + self.likelihood.failures(self._physical(batch.values[rows]), exact)
            corrected.append(CorrectedBatch(batch.points, batch.values, log_likelihood, failures, batch))
        return corrected

    def _log_chances(self, log_weights: Array) -> Array:
        log_shares = log_weights - log_sum_exp(log_weights)
        return np.minimum(log_shares + np.log(len(log_weights) / tuning.ROULETTE), 0.0)


@dataclass(frozen=True, eq=False)
class AnnealedIntegrand(ReweightedIntegrand):
    """Each round also updates the pools' messages, so that they draw ever closer to the correlated posterior."""

    def observed(self, batch: Batch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        likelihood = self.pools.split.likelihood
        x = self._physical(batch.values[resample(weights, tuning.MESSAGE_DRAWS, rng)])
        coupled = likelihood.common.coupled
        remainders = [likelihood.reduce(p, x, self.likelihood.device) for p in coupled]
        messages = dict(zip(coupled, likelihood.common.messages(remainders, x), strict=True))
        return replace(self, pools=self.pools.with_messages(messages))

    def _log_chances(self, log_weights: Array) -> Array:
        # With messages, the pools' product says nothing of the weight: it counts each pair twice.
        return np.where(np.isfinite(log_weights), 0.0, -np.inf)


def estimate_correlated(job: Job, uncorrelated: Adapted[PooledIntegrand]) -> Finished:
    """The correlated estimate with its Bayes factor, and batches of the pools behind it."""
    progress = job.runner.progress
    integrand = ReweightedIntegrand(uncorrelated.integrand, job.remote_likelihood(), uncorrelated.sampler.sizes.batch)
    efficiency = integrand.efficiency(uncorrelated.batch, uncorrelated.weights, job.rng)
    progress.say(f"Reweighting to the correlated model is {efficiency:.0%} efficient.")
    pilot = Diagnostics(reweighting_efficiency=efficiency)

    if efficiency >= tuning.LEAST_REWEIGHTING_EFFICIENCY:
        try:
            state = Adapted(integrand, uncorrelated.sampler, uncorrelated.batch, uncorrelated.weights)
            found, batches = _reweighted(job, state)
            return Finished(found.noting(pilot), batches)
        except SamplingError as error:
            if len(job.likelihood.names) > joint_tuning.MAX_DIMENSIONS:
                raise
            progress.say(f"Annealing instead, because {error}.")

    brief = replace(job.goal, ess=min(job.goal.ess, tuning.BASELINE_ESS))
    uncorrelated, (baseline, batches) = estimate(uncorrelated, brief, job.rng, progress)
    found, rounds = _annealed(job, uncorrelated, baseline)
    return Finished(found.noting(pilot | _against_baseline(job, found, baseline, rounds)), batches)


def _reweighted(job: Job, state: Adapted[ReweightedIntegrand]) -> Finished:
    """Both evidences come from the same draws, so most of their errors cancel in the Bayes factor."""
    can_anneal = len(job.likelihood.names) <= joint_tuning.MAX_DIMENSIONS
    goal = replace(job.goal, least_efficiency=tuning.LEAST_REWEIGHTED_EFFICIENCY if can_anneal else 0.0)
    weighted, corrected = estimate(state, goal, job.rng, job.runner.progress)[1]
    batches = [batch.pooled for batch in corrected]
    without = np.concatenate([batch.log_weights for batch in batches])
    found = audited(job, weighted)
    if found is weighted:
        log_factor, error = log_ratio_of_sums(weighted.log_weights, without, weighted.ess)
        facts = Diagnostics(log_bayes_factor=log_factor, log_bayes_factor_error=error, bridging_steps=0)
    else:
        facts = _against_baseline(job, found, assess(weighted.values, without, batches=len(batches)), 0)
    return Finished(found.noting(facts), batches)


def _against_baseline(job: Job, found: Estimate, baseline: Estimate, rounds: int) -> Diagnostics:
    """The Bayes factor of two separate estimates. The uncorrelated one may have missed a mode too, so it is audited."""
    assert job.likelihood.by_pulsar is not None
    model = Model(replace(job.model.parts, likelihood=job.likelihood.by_pulsar.uncorrelated()))
    baseline = audited(replace(job, model=model, name="uncorrelated"), baseline)
    return Diagnostics(
        log_bayes_factor=found.log_evidence - baseline.log_evidence,
        log_bayes_factor_error=math.hypot(found.log_evidence_error, baseline.log_evidence_error),
        bridging_steps=rounds,
    )


def _annealed(job: Job, uncorrelated: Adapted[PooledIntegrand], baseline: Estimate) -> tuple[Estimate, int]:
    """The estimate and the rounds that it took: through the pools, or in all parameters at once."""
    size = len(job.likelihood.names)
    if size > tuning.MAX_JOINT_ANNEALING:
        try:
            return _annealed_through_pools(job, uncorrelated)
        except SamplingError as error:
            if size > joint_tuning.MAX_DIMENSIONS:
                raise SamplingError(
                    f"The correlations tie the pulsars' own noise together too tightly for pools: {error}. "
                    f"Use fewer pulsars (up to {joint_tuning.MAX_DIMENSIONS} parameters), "
                    "or run MCMC on model.as_pta()."
                ) from error
            job.runner.progress.say(f"Annealing in all parameters at once instead, because {error}.")
    return estimate_jointly(job, baseline, len(baseline.log_weights), pulsars_searched=True)


def _annealed_through_pools(job: Job, uncorrelated: Adapted[PooledIntegrand]) -> tuple[Estimate, int]:
    rng, progress, sampler = job.rng, job.runner.progress, uncorrelated.sampler
    integrand = AnnealedIntegrand(uncorrelated.integrand, job.remote_likelihood(), sampler.sizes.batch)
    integrand = integrand.observed(uncorrelated.batch, uncorrelated.weights, 1.0, rng)
    pace = AdaptationGoal(least_rounds=tuning.LEAST_ANNEALING_ROUNDS, max_growth=tuning.MAX_ANNEALING_GROWTH)
    state = adapt(integrand, replace(sampler, rounds=0), pace, rng, progress)
    goal = replace(job.goal, least_efficiency=tuning.LEAST_ANNEALED_EFFICIENCY)
    state, finished = estimate(state, goal, rng, progress)
    return audited(job, finished.estimate), state.sampler.rounds
