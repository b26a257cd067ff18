"""The pooled engine's settings, and its course."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import SamplingError
from ...importance.adaptation import AdaptationGoal
from ...importance.chart import Chart
from ...importance.estimates import Estimate
from ...importance.sampler import Sampler, Sizes
from ...importance.steps import Adapted, adapt, estimate
from ...importance.stopping import Goal
from ...importance.tuning import LEAST_BATCHES, MAX_VALUES
from ...importance.weights import resample
from ...likelihood.array import ArrayLikelihood, Likelihood
from ...priors.hierarchy import Prior
from ...results.diagnostics import Diagnostics
from ..engine import Engine, Job
from ..joint.estimating import audited
from ..joint.tuning import MAX_FULL_AUDIT
from . import tuning
from .alone import estimate_alone, is_alone
from .annealing import estimate_correlated
from .integrand import PooledIntegrand, kept_tables, pool_sizes
from .split import Split


@dataclass(frozen=True)
class Pooled(Engine):
    """Settings of the pooled sampler. It sizes its pools by itself; these only set floors.

    Parameters
    ----------
    batches
        The least number of independent sets of pools, whose scatter measures the error; by default 8.
    batch_size
        Draws of the outer parameters for each set; by default 4,096, or more from 30 dimensions.
        An uncorrelated estimate takes as few of those as its goal needs.

    Where 40 or more pulsars share a signal, the defaults are 4 and 1,024, or more from 12 dimensions.
    """

    batches: int | None = None
    batch_size: int | None = None

    name = "pooled"
    merit = "each pulsar's own parameters can be integrated out, which is faster"

    def __post_init__(self) -> None:
        # With fewer or smaller batches, it could not measure its own error.
        if self.batches is not None:
            self._require_whole("batches", LEAST_BATCHES, tuning.MAX_BATCHES)
        if self.batch_size is not None:
            self._require_whole("batch_size", 512, tuning.MAX_BATCH_SIZE)

    def obstacle(self, prior: Prior, likelihood: Likelihood) -> str | None:
        cause = _why_it_does_not_split(prior.sampled_as, likelihood)
        if not cause and likelihood.by_pulsar:
            outer = len(prior.names) - sum(len(term.own_names) for term in likelihood.by_pulsar.terms)
            sizes = self._sizes(outer, likelihood.by_pulsar)
            if 2 * (least_values := sizes.least_batches * sizes.batch * len(prior.names)) > MAX_VALUES:
                cause = f"{self} asks for {least_values:,} values, and the limit is {MAX_VALUES // 2:,}"
        return cause and f"pools cannot serve this model: {cause}"

    def brief(self) -> Self:
        return replace(self, batches=LEAST_BATCHES, batch_size=tuning.BRIEF_BATCH)

    def _sizes(self, outer: int, likelihood: ArrayLikelihood) -> Sizes:
        is_dear = sum(not term.common.is_empty for term in likelihood.terms) >= tuning.MANY_PULSARS
        least, batches = (tuning.BRIEF_BATCH, LEAST_BATCHES) if is_dear else (tuning.LEAST_BATCH, tuning.BATCHES)
        batch = max(least, 1024 * (outer // tuning.DIMENSIONS_PER_1024_DRAWS))
        return Sizes(self.batch_size or batch, self.batches or batches)

    def run(self, job: Job) -> Estimate:
        rng, progress, likelihood = job.rng, job.runner.progress, job.likelihood.by_pulsar
        assert likelihood is not None
        split = Split.of(job, likelihood)
        integrand = PooledIntegrand.fitted(split, job.earlier, rng)
        reused = [pulsar for pulsar, supply in zip(split.pulsars, integrand.supplies, strict=True) if supply.kept]
        if is_alone(split) and not reused:
            return estimate_alone(job, split, integrand.supplies[0].design)

        sizes = self._sizes(len(split.outer), likelihood)
        sizes = replace(sizes, least_batches=LEAST_BATCHES) if reused else sizes
        draws = split.outer_prior.sample(tuning.OUTER_PRIOR_DRAWS, rng)
        sampler = Sampler.start(Chart.of(split.outer_prior, draws), sizes, draws, np.ones(len(draws)), rng)
        if reused and not all(term.common.is_empty for term in likelihood.terms):
            integrand, sampler = _steered(job, integrand, sampler)

        adapted = _adapted(job, integrand, sampler)
        if likelihood.common.coupled:
            found, batches = estimate_correlated(job, adapted)
        else:
            adapted = adapted if self.batch_size else _sized_for(job.goal, adapted)
            found, batches = estimate(adapted, job.goal, rng, progress)[1]
            found = audited(job, found) if _are_tied(split) else found
        facts = Diagnostics(pool_sizes=pool_sizes(split, batches), reused_pools=reused if job.earlier.samples else None)
        return replace(found.noting(facts), tables=kept_tables(split, batches, rng))


def _why_it_does_not_split(prior: Prior, likelihood: Likelihood) -> str | None:
    """What keeps the pulsars from being independent given the outer parameters, or makes either part too large."""
    if likelihood.by_pulsar is None:
        return f"its likelihood goes through Enterprise as a whole ({next(iter(likelihood.paths.values()))['reason']})"
    if not prior.is_hierarchy:
        return "its prior is an uncorrected flow, which has no factor for each pulsar"
    shared = likelihood.by_pulsar.shared_names
    home: dict[str, str] = {}
    for term in likelihood.by_pulsar.terms:
        if tied := shared.intersection(term.own_names):
            return f"{min(tied)} ties pulsars together other than through a common diagonal spectrum"
        if len(term.own_names) > tuning.MAX_OWN:
            return f"{term.pulsar} has {len(term.own_names)} parameters of its own (the limit is {tuning.MAX_OWN})"
        home |= dict.fromkeys(term.own_names, term.pulsar)
    for factor in prior.hierarchy.factors:
        if any(parent in home for parent in factor.parents):
            return f"the prior of {factor.names[0]} depends on a pulsar's own parameter"
        if any(len({home.get(name) for name in member}) > 1 for member in factor.members):
            return f"the prior of {factor.names[0]} is joint over several pulsars"
    if (outer := len(prior.names) - len(home)) > tuning.MAX_OUTER:
        return f"it has {outer} hyperparameters and common parameters (the limit is {tuning.MAX_OUTER})"
    return None


def _adapted(job: Job, integrand: PooledIntegrand, sampler: Sampler) -> Adapted[PooledIntegrand]:
    """Adapt until every pulsar's pools cover its modes under the array's posterior too."""
    state = adapt(integrand, sampler, AdaptationGoal(least_rounds=2), job.rng, job.runner.progress)
    for attempt in range(tuning.MAX_RECHECKS + 1):
        integrand, missed = state.integrand.checked(state.sampler.probes, job.rng)
        if max(missed.values(), default=0) < tuning.READAPTED_MASS:
            return replace(state, integrand=integrand)
        if attempt < tuning.MAX_RECHECKS:
            state = adapt(integrand, state.sampler, AdaptationGoal(), job.rng, job.runner.progress)
    worst = max(missed, key=missed.__getitem__)
    raise SamplingError(
        f"After {tuning.MAX_RECHECKS} attempts, the pools of {worst} still missed {missed[worst]:.0%} of its "
        "posterior. Keep the hyperpriors of widths away from zero, or run MCMC on model.as_pta()."
    )


def _sized_for(goal: Goal, state: Adapted[PooledIntegrand]) -> Adapted[PooledIntegrand]:
    """With batches that stop near the goal, going by the last round's weights."""
    efficiency = state.efficiency
    ess = max(goal.ess, (1 - efficiency) / goal.evidence_error**2)
    return replace(state, sampler=replace(state.sampler, sizes=state.sampler.sizes.just_enough(ess, efficiency)))


def _are_tied(split: Split) -> bool:
    """Whether the array may have modes that no pulsar's own search can see, and an audit could find."""
    physical, own = len(split.likelihood.names), sum(map(len, split.own))
    return physical > own or (len(split.own) > 1 and len(split.outer) > 0 and physical <= MAX_FULL_AUDIT)


def _steered(job: Job, integrand: PooledIntegrand, sampler: Sampler) -> tuple[PooledIntegrand, Sampler]:
    """Find the hyperparameters on the kept pools, and give those up: they are blind to the common process."""
    adapted = adapt(integrand, sampler, AdaptationGoal(), job.rng, job.runner.progress)
    x = adapted.batch.points.x[resample(adapted.weights, sampler.sizes.batch, job.rng)]
    count, outer_prior = int(tuning.EARLIER_SHARE * len(x)), integrand.split.outer_prior
    for i, name in enumerate(outer_prior.names):
        if name in job.likelihood.names and name in job.earlier.samples:
            earlier = np.resize(job.earlier.samples[name], count)
            low, high = outer_prior.bounds[i]
            x[:count, i] = np.where((earlier > low) & (earlier < high), earlier, x[:count, i])
    restarted = adapted.sampler.restarted(sampler.chart.encode(x), np.ones(len(x)), job.rng)
    return adapted.integrand.without_kept_pools(), restarted
