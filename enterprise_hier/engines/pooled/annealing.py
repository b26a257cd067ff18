"""From the uncorrelated posterior to the correlated one: by weights at once, or by annealing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import SamplingError
from ...importance.adaptation import AdaptationGoal
from ...importance.estimates import Estimate, assess
from ...importance.sampler import Sampler
from ...importance.steps import Adapted, Finished, adapt, estimate
from ...importance.stopping import Goal
from ...importance.tuning import LEAST_BATCHES
from ...importance.weights import effective_share, log_ratio_of_sums, normalised, resample
from ...model import Model
from ...results.diagnostics import Diagnostics
from ...support.arrays import Array, positions
from ..engine import Job
from ..joint import tuning as joint_tuning
from ..joint.estimating import MissedMode, audited, estimate_jointly
from . import tuning
from .corrected import AnnealedIntegrand, ReweightedIntegrand, TooRough
from .integrand import PooledIntegrand
from .sides import adapted_on_both_sides
from .stand_in import Gaps, StandIn


def estimate_correlated(job: Job, uncorrelated: Adapted[PooledIntegrand]) -> Finished:
    """The correlated estimate with its Bayes factor, and batches of the pools behind it."""
    progress, batch = job.runner.progress, uncorrelated.batch
    rows = resample(uncorrelated.weights, tuning.PILOT_DRAWS, job.rng)
    x = batch.values[rows][:, positions(job.likelihood.names, job.prior.sampled_as.names)]
    stand_in = StandIn.first(job, x)
    gains = stand_in.remote(x, "trying the correlations", tuning.PILOT_DRAWS // 2) - batch.log_terms[rows]
    efficiency = effective_share(gains)
    progress.say(f"Reweighting to the correlated model is {efficiency:.0%} efficient.")
    pilot, objection = Diagnostics(reweighting_efficiency=efficiency), None

    if efficiency >= tuning.LEAST_REWEIGHTING_EFFICIENCY[len(job.likelihood.names) > tuning.MAX_JOINT_ANNEALING]:
        try:
            integrand = ReweightedIntegrand(uncorrelated.integrand, stand_in)
            state = Adapted(integrand, uncorrelated.sampler, batch, uncorrelated.weights)
            found, batches = _reweighted(job, state, batch.values[rows], normalised(gains))
            return Finished(found.noting(pilot), batches)
        except MissedMode as missed:
            objection = missed
            progress.say(f"Annealing instead, because {missed.verdict.objection}.")
        except SamplingError as error:
            progress.say(f"Annealing instead, because {error}.")

    job = replace(job, goal=_for_bayes_factor(job.goal, gains))
    uncorrelated, (baseline, batches) = _baseline(job, uncorrelated)
    found, rounds = _annealed(job, uncorrelated, baseline, stand_in)
    if objection and not objection.is_met_by(found):
        raise objection
    return Finished(found.noting(pilot | _against_baseline(job, found, baseline, rounds)), batches)


def _for_bayes_factor(goal: Goal, gains: Array) -> Goal:
    """The goal for each of two evidences. A Bayes factor's last few percent matter less, the farther it is from 1."""
    rough_log_factor = abs(gains.max()) if np.isfinite(gains).any() else math.inf
    error = max(tuning.EVIDENCE_MARGIN / math.sqrt(goal.ess), tuning.SHARE_OF_LOG_FACTOR * rough_log_factor)
    return replace(goal, evidence_error=min(goal.evidence_error, error))


def _baseline(job: Job, state: Adapted[PooledIntegrand]) -> tuple[Adapted[PooledIntegrand], Finished]:
    """The uncorrelated estimate, with no more draws than its evidence needs."""
    sizes, goal = state.sampler.sizes, replace(job.goal, ess=min(job.goal.ess, tuning.BASELINE_ESS))
    brief = replace(state, sampler=replace(state.sampler, sizes=replace(sizes, least_batches=LEAST_BATCHES)))
    state, finished = estimate(brief, goal, job.rng, job.runner.progress)
    return replace(state, sampler=replace(state.sampler, sizes=sizes)), finished


def _estimate(
    job: Job, state: Adapted[ReweightedIntegrand], goal: Goal, values: Array, weights: Array
) -> tuple[Adapted[ReweightedIntegrand], Finished]:
    """An estimate under a stand-in whose gaps are negligible. It is first sized at the weighted draws `values`."""
    progress, tolerance, least_steps = job.runner.progress, tuning.MAX_GAPS / math.sqrt(goal.ess), 0
    values = values[resample(weights, tuning.SIZING_DRAWS, job.rng)]
    while True:
        x = state.integrand.physical(values)
        stand_in = state.integrand.stand_in.fitted(x, tuning.SIZING_MARGIN * tolerance, least_steps)
        state = replace(state, integrand=replace(state.integrand, stand_in=stand_in, tolerance=tolerance))
        try:
            state, (found, batches) = estimate(state, goal, job.rng, progress)
            break
        except TooRough as rough:
            progress.say(f"The surrogate's ln L is off by {rough.gaps.scatter:.2g}; sampling again with a larger one.")
            values, least_steps = rough.gaps.worst(tuning.SIZING_DRAWS), 1
    if not stand_in.is_exact:
        gaps = Gaps.joined([batch.gaps for batch in batches])
        found = found.noting(
            Diagnostics(surrogate_size=stand_in.size, surrogate_error=gaps.scatter, exact_calls=len(gaps.gaps))
        )
    return state, Finished(found, batches)


def _reweighted(job: Job, state: Adapted[ReweightedIntegrand], values: Array, weights: Array) -> Finished:
    """Both evidences come from the same draws, so most of their errors cancel in the Bayes factor."""
    goal = replace(job.goal, least_efficiency=tuning.LEAST_REWEIGHTED_EFFICIENCY)
    state, (weighted, corrected) = _estimate(job, state, goal, values, weights)
    batches = [batch.pooled for batch in corrected]
    without = np.concatenate([batch.log_weights for batch in batches])
    found = audited(job, weighted, state.integrand.stand_in.job)
    if found is weighted:
        log_factor, error = log_ratio_of_sums(weighted.log_weights, without, weighted.ess)
        error = math.hypot(error, Gaps.joined([batch.gaps for batch in corrected]).error)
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


def _annealed(
    job: Job, uncorrelated: Adapted[PooledIntegrand], baseline: Estimate, stand_in: StandIn
) -> tuple[Estimate, int]:
    """The estimate and the rounds that it took: through the pools, or in all parameters at once."""
    size, sampler = len(job.likelihood.names), uncorrelated.sampler
    integrand = AnnealedIntegrand(uncorrelated.integrand, stand_in)
    start = baseline.values, normalised(baseline.log_weights)
    if size > joint_tuning.MAX_DIMENSIONS:
        try:
            return _annealed_through_pools(job, integrand, sampler, start, 0.0)
        except MissedMode as missed:
            return _annealed_to_missed_mode(job, integrand, sampler, missed)
    if size > tuning.MAX_JOINT_ANNEALING:
        is_tight = stand_in.likelihood.coupled.coupling.is_tight
        integrand = replace(integrand, strength=tuning.WEAK_MESSAGES) if is_tight else integrand
        try:
            return _annealed_through_pools(job, integrand, sampler, start, tuning.LEAST_ANNEALED_EFFICIENCY[is_tight])
        except SamplingError as error:
            job.runner.progress.say(f"Annealing in all parameters at once instead, because {error}.")
    return estimate_jointly(job, baseline, len(baseline.log_weights), pulsars_searched=True)


def _annealed_to_missed_mode(
    job: Job, integrand: AnnealedIntegrand, sampler: Sampler, missed: MissedMode
) -> tuple[Estimate, int]:
    """Messages follow one mode at a time. So this will do only if the first one holds next to nothing."""
    if missed.verdict.missed < 0.5:
        raise missed
    job.runner.progress.say(f"Annealing again from elsewhere, because {missed.verdict.objection}.")
    values = missed.draws(sampler.sizes.batch, job.rng)
    found, rounds = _annealed_through_pools(job, integrand, sampler, (values, np.ones(len(values))), 0.0)
    if missed.log_evidence - found.log_evidence > math.log(joint_tuning.AUDIT_MASS):
        raise missed
    return found, rounds


def _annealed_through_pools(
    job: Job, integrand: AnnealedIntegrand, sampler: Sampler, start: tuple[Array, Array], least_efficiency: float
) -> tuple[Estimate, int]:
    """From `start`, which are draws and their weights."""
    tried, weights = start
    rng, sampler = job.rng, replace(sampler, rounds=0)
    if integrand.stand_in.likelihood.coupled.coupling.is_positive:
        values = tried[resample(weights, sampler.sizes.batch, rng)]
        z = sampler.chart.encode(values[:, integrand.pools.split.outer])
        sampler = sampler.restarted(z, np.ones(len(z)), rng)
        state = _adapted(job, integrand.having_heard(values[: tuning.MESSAGE_DRAWS]), sampler)
    else:
        # Draws that make no covariance are wasted, which says nothing of modes.
        state, least_efficiency = adapted_on_both_sides(job, integrand, sampler, tried, weights), 0.0
    goal = replace(job.goal, least_efficiency=least_efficiency)
    state, (found, _) = _estimate(job, state, goal, state.batch.values, state.weights)
    return audited(job, found, state.integrand.stand_in.job), state.sampler.rounds


def _adapted(job: Job, integrand: AnnealedIntegrand, sampler: Sampler) -> Adapted[Any]:
    """Under tight correlations, a few pulsars' noise can decide what all are told. Weaker messages are then safer."""
    pace = AdaptationGoal(least_rounds=tuning.LEAST_ANNEALING_ROUNDS, max_growth=tuning.MAX_ANNEALING_GROWTH)
    short, progress = replace(pace, max_rounds=tuning.TRIAL_ROUNDS), job.runner.progress
    if not integrand.stand_in.likelihood.coupled.coupling.is_tight:
        return adapt(integrand, sampler, pace, job.rng, progress)
    state = adapt(integrand, sampler, short, job.rng, progress)
    if state.efficiency < tuning.LEAST_ANNEALED_EFFICIENCY[True]:
        state = adapt(state.integrand, state.sampler, pace, job.rng, progress)
    if integrand.strength < 1 or state.efficiency >= tuning.SAFE_EFFICIENCY:
        return state
    weaker = replace(state.integrand, strength=tuning.WEAK_MESSAGES).observed(state.batch, state.weights, 1.0, job.rng)
    trial = adapt(weaker, state.sampler, short, job.rng, progress)
    return trial if trial.efficiency > tuning.WEAK_HANDICAP * state.efficiency else state
