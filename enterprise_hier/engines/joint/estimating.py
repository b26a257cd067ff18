"""A joint estimate, and the audit that calls for one."""

from dataclasses import dataclass, replace

import numpy as np

from ...errors import SamplingError
from ...importance.adaptation import AdaptationGoal
from ...importance.chart import Chart
from ...importance.estimates import Estimate
from ...importance.sampler import Sampler, Sizes
from ...importance.steps import adapt, estimate
from ...importance.tuning import LEAST_BATCHES
from ...importance.weights import resample, tempered
from ...search.covering import Coverage, completed, covered
from ...search.searching import search
from ...search.tuning import MATERIAL_MASS, WEIGHT_LIMIT
from ...support.arrays import Array
from ..engine import Job
from ..kept_pools import pool_tables
from . import tuning
from .integrand import JointIntegrand


@dataclass(frozen=True, eq=False)
class JointStart:
    """A joint integrand and sampler, both fitted to an earlier estimate. `z` are equally weighted draws of that."""

    integrand: JointIntegrand
    sampler: Sampler
    prior_draws: Array
    z: Array

    @classmethod
    def of(cls, job: Job, earlier: Estimate, least_draws: int) -> "JointStart":
        prior, rng = job.prior.sampled_as, job.rng
        weights = tempered(earlier.log_weights, tuning.START_DRAWS * len(prior.names))[0]
        integrand = JointIntegrand.of(prior, job.remote_likelihood(), earlier.values, weights, rng)
        prior_draws = prior.sample(tuning.CHART_DRAWS, rng)
        chart = Chart.of(prior, prior_draws, integrand.outer_names)
        x = earlier.values[:, integrand.outer]
        sampler = Sampler.start(chart, _sizes(x.shape[1], least_draws), x, weights, rng)
        return cls(integrand, sampler, prior_draws, chart.encode(x[resample(weights, tuning.AUDIT_DRAWS, rng)]))


@dataclass(frozen=True, eq=False)
class Audit:
    """What a search makes of an estimate: the share of the posterior that it `missed`, and a start that covers it."""

    missed: float
    start: JointStart
    leads: Array

    @property
    def passed(self) -> bool:
        return self.missed < tuning.AUDIT_MASS

    @property
    def objection(self) -> str:
        return f"a search found {self.missed:.0%} of the posterior where the draws never went"


class MissedMode(SamplingError):
    """An audit's objection to an estimate of this `log_evidence`, in a model too large for a joint estimate."""

    def __init__(self, verdict: Audit, log_evidence: float) -> None:
        super().__init__(
            f"No trustworthy estimate: {verdict.objection}, and over {tuning.MAX_DIMENSIONS} parameters are too many "
            "to sample at once. Narrow the common signal's prior to one mode at a time, or run MCMC on model.as_pta()."
        )
        self.verdict, self.log_evidence = verdict, log_evidence

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # The verdict holds the run's workers, and is of no use in another process.
        return SamplingError, (str(self),)

    def is_met_by(self, found: Estimate) -> bool:
        """Whether a later estimate has gained what was missed, roughly: a second search may not find it again."""
        due = -0.5 * np.log1p(-min(self.verdict.missed, 0.999))
        return bool(found.log_evidence - self.log_evidence > due - 2 * found.log_evidence_error)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Rough draws of all parameters from what the search found, to start another estimate."""
        integrand, sampler = self.verdict.start.integrand, self.verdict.start.sampler
        batch = integrand.rehearse("searching", sampler.draw(integrand, count, rng), sampler.probes, rng)[1]
        return batch.values[resample(tempered(batch.log_weights, count / 4)[0], count, rng)]


def audit(job: Job, found: Estimate, pulsars_searched: bool) -> Audit:
    """Search the job's own posterior for mass where the estimate `found` has none."""
    start, rng = JointStart.of(job, found, len(found.log_weights) // 2), job.rng
    target, cover = start.integrand.target(start.sampler.chart, rng), start.sampler.proposal
    leads = _leads(job, start, pulsars_searched)
    log_typical = cover.log_prob(start.z)
    log_heaviest = (target(start.z) - log_typical).max() - found.log_evidence
    log_limit = max(np.log(WEIGHT_LIMIT), log_heaviest + np.log(tuning.AUDIT_MARGIN))
    # In a large array, to look into a lead costs thousands of calls, and one amid the draws is only their own summit.
    log_densest = float(np.median(log_typical)) if leads.shape[1] > tuning.MAX_FULL_AUDIT else np.inf
    coverage = completed(Coverage(cover, found.log_evidence, log_limit), target, leads, rng, log_densest)
    return Audit(coverage.missed, replace(start, sampler=replace(start.sampler, proposal=coverage.cover)), leads)


def audited(job: Job, found: Estimate, cheaper: Job | None = None) -> Estimate:
    """`found`, whose pulsars have each been searched, if it passes an audit; otherwise a joint estimate that does.

    A `cheaper` job, with nearly the same likelihood, is searched in the job's place.
    """
    verdict = audit(cheaper or job, found, pulsars_searched=True)
    if verdict.passed:
        return found
    if len(verdict.start.integrand.outer_names) > tuning.MAX_DIMENSIONS:
        raise MissedMode(verdict, found.log_evidence)
    job.runner.progress.say(f"Sampling all parameters at once, because {verdict.objection}.")
    start = replace(verdict.start, integrand=replace(verdict.start.integrand, likelihood=job.remote_likelihood()))
    return _estimate(job, start, verdict.leads)[0]


def estimate_jointly(job: Job, earlier: Estimate, least_draws: int, pulsars_searched: bool) -> tuple[Estimate, int]:
    """Search the job's posterior, move there from the draws of `earlier` in tempered rounds, and estimate it afresh.

    Also returns the number of rounds.
    """
    start = JointStart.of(job, earlier, least_draws)
    leads = _leads(job, start, pulsars_searched)
    sampler = _covering(start.integrand, start.sampler, leads, job.rng)[0]
    return _estimate(job, replace(start, sampler=sampler), leads)


def _leads(job: Job, start: JointStart, pulsars_searched: bool) -> Array:
    layout, generations = job.layout(start.integrand.outer_names), tuning.GENERATIONS
    if pulsars_searched:
        shared = {tuple(signal) for signal in layout.common}
        layout = replace(layout, fine=tuple(signal for signal in layout.fine if tuple(signal) in shared))
    if pulsars_searched and layout.dims > tuning.MAX_FULL_AUDIT:
        explored = np.unique(np.concatenate([np.empty(0, dtype=np.intp), *layout.common]))
        layout, generations = replace(layout, explored=explored), tuning.LARGE_ARRAY_GENERATIONS
    target = start.integrand.target(start.sampler.chart, job.rng)
    return search(target, layout, generations, start.z[: tuning.STARTS], job.rng)


def _covering(
    integrand: JointIntegrand, sampler: Sampler, leads: Array, rng: np.random.Generator
) -> tuple[Sampler, float]:
    """The sampler with the leads covered, and the share of the posterior that it had missed."""
    coverage = covered(sampler.proposal, integrand.target(sampler.chart, rng), leads, rng)
    return replace(sampler, proposal=coverage.cover), coverage.missed


def _estimate(job: Job, start: JointStart, leads: Array) -> tuple[Estimate, int]:
    prior, rng, progress = job.prior.sampled_as, job.rng, job.runner.progress
    state = adapt(start.integrand, start.sampler, AdaptationGoal(least_rounds=2), rng, progress)
    sampler, missed = _covering(state.integrand, state.sampler, leads, rng)
    if missed > MATERIAL_MASS:
        state = adapt(state.integrand, sampler, AdaptationGoal(), rng, progress)
    else:
        state = replace(state, sampler=sampler)
    state, (found, batches) = estimate(state, job.goal, rng, progress)

    pulsar, *others = job.likelihood.paths
    if not others and prior.is_hierarchy and state.integrand.outer_names == job.likelihood.names:
        pools = {pulsar: (job.likelihood.names, [state.integrand.pool(batch) for batch in batches])}
        found = replace(found, tables=pool_tables(pools, prior, start.prior_draws, rng))
    return found, state.sampler.rounds


def _sizes(dims: int, least_draws: int) -> Sizes:
    batch = max(tuning.LEAST_BATCH, 1024 * (dims // tuning.DIMENSIONS_PER_1024_DRAWS))
    return Sizes(batch, max(-(-least_draws // batch), LEAST_BATCHES))
