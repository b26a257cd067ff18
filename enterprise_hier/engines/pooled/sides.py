"""A proposal for correlations that can fail to be positive definite.

Such a posterior has two sides. On one, the common process is loud, and few correlations make it a
covariance. On the other, it is quieter than every pulsar's own noise, which makes any correlations a
covariance, and so much more of their prior counts. Either side can hold nearly all of the posterior, and
rounds that start on one crawl to the other. So each is adapted to alone, and gets a part of the proposal.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import SamplingError
from ...importance.adaptation import AdaptationGoal
from ...importance.cover import Cover
from ...importance.sampler import Sampler
from ...importance.steps import Adapted, adapt
from ...importance.weights import normalised, resample
from ...support.arrays import Array, log_sum_exp, positions
from ..engine import Job
from . import tuning
from .corrected import AnnealedIntegrand


@dataclass(frozen=True, eq=False, kw_only=True)
class OneSide(AnnealedIntegrand):
    """The posterior where the correlations lean on the pulsars' own noise, or where they do not."""

    leaning: bool

    def log_prior(self, x: Array) -> Array:
        split = self.pools.split
        values = np.repeat(split.prior_draws[:1], len(x), axis=0)
        values[:, split.outer] = x
        with np.errstate(all="ignore"):
            leans = self.stand_in.likelihood.coupled.leans_on_own_noise(self.physical(values))
        return np.where(leans == self.leaning, super().log_prior(x), -np.inf)


def adapted_on_both_sides(
    job: Job, integrand: AnnealedIntegrand, sampler: Sampler, tried: Array, weights: Array
) -> Adapted[Any]:
    """From weighted draws of the uncorrelated posterior. Those of the least weight may be the way to the quiet side."""
    coupled, rng, progress = integrand.stand_in.likelihood.coupled, job.rng, job.runner.progress
    weakened = _weakened(job, integrand, tried[resample(weights, sampler.sizes.batch, rng)])
    tried = tried[weights > 0][: tuning.MAX_SIDE_TRIALS]
    possible = tried[~coupled.impossible(integrand.physical(tried))]
    starts = {
        False: weakened[~coupled.leans_on_own_noise(integrand.physical(weakened))],
        True: possible[coupled.leans_on_own_noise(integrand.physical(possible))],
    }
    sides = [
        _adapted(job, OneSide(integrand.pools, integrand.stand_in, leaning=leaning), sampler, start)
        for leaning, start in starts.items()
        if len(start) >= tuning.LEAST_SIDE_DRAWS
    ]
    if not sides:
        raise SamplingError(
            f"The correlations make a positive definite covariance at only {len(possible)} of {len(tried)} draws "
            "from the uncorrelated model. Let their priors, or their amplitude's, reach weaker correlations"
        )
    masses = normalised(np.array([log_sum_exp(side.batch.log_weights) - np.log(len(side.weights)) for side in sides]))
    parts = tuple(part for side in sides for part in side.sampler.proposal.parts)
    shares = np.concatenate([mass * side.sampler.proposal.masses for mass, side in zip(masses, sides, strict=True)])
    cover, main = Cover(parts, shares), sides[int(np.argmax(masses))]
    z = np.vstack([side.batch.points.z for side in sides])
    probed = np.concatenate([mass**0.5 * side.weights for mass, side in zip(masses, sides, strict=True)])
    rounds = sum(side.sampler.rounds for side in sides)
    sampler = replace(main.sampler, proposal=cover, rounds=rounds).probing(z, probed, rng)
    # Messages are the loud side's. One rehearsal lets the pools cover both sides, and the parts stay as they are.
    integrand = replace(integrand, pools=sides[0].integrand.pools)
    if len(sides) > 1:
        points = sampler.draw(integrand, sampler.sizes.batch, rng)
        integrand = replace(integrand, pools=integrand.pools.rehearse("adapting", points, sampler.probes, rng)[0])
    progress.note(f"the sides' shares are {masses.round(3)}")
    return Adapted(integrand, sampler, main.batch, main.weights)


def _adapted(job: Job, side: OneSide, sampler: Sampler, start: Array) -> Adapted[OneSide]:
    z = sampler.chart.encode(start[:, side.pools.split.outer])
    sampler = replace(sampler, proposal=Cover.fit(z, np.ones(len(z)), job.rng)).probing(z, np.ones(len(z)), job.rng)
    # Where the common process is that quiet, the others have nothing to say.
    side = replace(side, strength=0.0) if side.leaning else side.having_heard(start[: tuning.MESSAGE_DRAWS])
    pace = AdaptationGoal(tuning.SIDE_EFFICIENCY, tuning.LEAST_ANNEALING_ROUNDS, 1, tuning.MAX_SIDE_ROUNDS)
    return adapt(side, sampler, pace, job.rng, job.runner.progress)


def _weakened(job: Job, integrand: AnnealedIntegrand, values: Array) -> Array:
    """The draws, with free correlations weakened until they make a covariance. In a large array, few start as one."""
    coupled, prior = integrand.stand_in.likelihood.coupled, job.prior.sampled_as
    overlaps = [each.free for each in coupled.coupling.correlations if each.free]
    free = positions([name for overlap in overlaps for name in overlap.names], prior.names)
    weakest = np.clip(0.0, *prior.bounds[free].T)
    values, waiting = values.copy(), np.arange(len(values))
    for _ in range(tuning.WEAKENINGS if len(free) else 1):
        waiting = waiting[coupled.impossible(integrand.physical(values[waiting]))]
        cells = np.ix_(waiting, free)
        values[cells] = weakest + tuning.WEAKENING * (values[cells] - weakest)
    return np.delete(values, waiting, axis=0)
