"""One candidate's estimate, and its neighbours' audit of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...execution.progress import Progress
from ...importance.adaptation import Adaptation, AdaptationGoal, Pace, Round
from ...importance.cover import Cover
from ...importance.estimates import Estimate
from ...importance.sampler import Sampler, Sizes
from ...importance.steps import Adapted, adapt, estimate
from ...importance.stopping import Goal
from ...importance.tuning import LEAST_BATCHES
from ...importance.weights import normalised, resample
from ...search.covering import covered
from ...search.searching import search
from ...search.tuning import WEIGHT_LIMIT
from ...support.arrays import Array, Index, log_sum_exp, positions
from . import tuning
from .integrand import CandidateIntegrand, Space
from .starting import find_start

ROUGH = Goal(tuning.ROUGH_ESS, tuning.ROUGH_ERROR, tuning.LEAST_EFFICIENCY)
SIZES = Sizes(tuning.BATCH, LEAST_BATCHES)
IN_TURN = AdaptationGoal(tuning.ROUGH_EFFICIENCY, max_growth=1, max_rounds=tuning.ROUGH_ROUNDS)
JOINTLY = AdaptationGoal(tuning.EFFICIENCIES[1], max_growth=1, max_rounds=tuning.JOINT_ROUNDS)


@dataclass(frozen=True, eq=False)
class Fit:
    """A candidate's weighted draws, and ln L at each. `state` drew them; it is None if an ordinary engine did."""

    space: Space
    found: Estimate
    log_data: Array
    state: Adapted[CandidateIntegrand] | None

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.found.values[self.picks(count, rng)]

    def picks(self, count: int, rng: np.random.Generator) -> Index:
        return resample(normalised(self.found.log_weights), count, rng)


def carried(draws: Array, source: Space, to: Space, rng: np.random.Generator) -> Array:
    """One candidate's `draws` as points of another. Parameters that the first lacks come from their prior."""
    shared = [name for name in to.model.names if name in source.model.names]
    points = to.model.prior.sample(len(draws), rng)
    points[:, positions(shared, to.model.names)] = draws[:, positions(shared, source.model.names)]
    return points


def fit(space: Space, inherited: Sequence[Array], generations: int, rng: np.random.Generator) -> Fit:
    """A rough estimate, from the sets of points in `inherited`. Raises a SamplingError if it cannot be trusted."""
    start = find_start(space, inherited, generations, rng)
    sampler = Sampler.start(space.chart, SIZES, space.chart.decode(start.z)[0], np.ones(len(start.z)), rng)
    anchors, grids = start.anchors, None
    for turn in range(tuning.TURNS):
        grids = space.grids(anchors, grids)
        cover = _following(space, sampler.proposal, anchors, rng)
        if turn == 0 and len(space.outer):
            cover = covered(cover, space.pinned(anchors[0]), start.leads, rng).cover
        integrand, sampler = CandidateIntegrand(space, grids), replace(sampler, proposal=cover, rounds=turn + 1)
        batch = integrand.rehearse("", sampler.draw(integrand, SIZES.batch, rng), sampler.probes, rng)[1]
        latest = Round.of(batch.points.z, batch.log_weights, Pace())
        if latest.efficiency >= tuning.EFFICIENCIES[min(turn, 1)]:
            return _estimated(Adapted(integrand, sampler, batch, latest.weights), ROUGH, rng)
        anchors = batch.values[resample(latest.weights, tuning.ANCHORS, rng)]
    # The signals and the white noise are tied too closely to be fitted in turn.
    large = replace(sampler, sizes=Sizes(_round_size(space) // 2, LEAST_BATCHES))
    return _estimated(adapt(integrand, large, JOINTLY, rng, Progress(False)), ROUGH, rng)


def refined(earlier: Fit, goal: Goal, generations: int, rng: np.random.Generator) -> Fit:
    """A fresh estimate that meets the `goal`, after a search of so many `generations` from the earlier one's draws."""
    space, state = earlier.space, earlier.state
    assert state is not None
    anchors = earlier.draws(2 * tuning.ANCHORS, rng)
    cover = _following(space, state.sampler.proposal, anchors, rng)
    if generations and len(space.outer):
        target = space.pinned(anchors[0])
        leads = search(target, space.layout, generations, space.coordinates(anchors), rng)
        cover = covered(cover, target, leads, rng).cover
    integrand = CandidateIntegrand(space, space.grids(anchors, state.integrand.grids))
    better = replace(state, sampler=replace(state.sampler, proposal=cover), integrand=integrand)
    return _estimated(better, replace(goal, least_efficiency=tuning.LEAST_EFFICIENCY), rng)


def _following(space: Space, cover: Cover, anchors: Array, rng: np.random.Generator) -> Cover:
    """The cover fitted to the mean of the signals' rough posteriors under each anchor's white noise."""
    if not len(space.outer):
        return cover
    targets = [space.pinned(anchor) for anchor in (anchors if len(space.white) else anchors[:1])]
    state, each = Adaptation(cover), _round_size(space) // len(targets)
    while not state.pace.finished:
        z = state.proposal.sample(each * len(targets), rng)
        values = np.array([target(own) for target, own in zip(targets, np.split(z, len(targets)), strict=True)])
        log_weights = tuning.FLATTENING * values - state.proposal.log_prob(z).reshape(values.shape)
        with np.errstate(invalid="ignore"):
            balanced = np.nan_to_num(log_weights - log_sum_exp(log_weights)[:, None], nan=-np.inf, neginf=-np.inf)
        state = state.after(Round.of(z, balanced.ravel(), state.pace), IN_TURN, rng)
    return state.proposal


def _round_size(space: Space) -> int:
    return max(tuning.DRAWS_PER_DIMENSION * len(space.outer), tuning.LEAST_ROUND)


def missed_by(own: Fit, other: Fit, rng: np.random.Generator) -> tuple[float, Array]:
    """The share of `own`'s posterior that `other`'s draws show to lie beyond its proposal's reach, and points there.

    Where the two share parameters they share priors. So with posterior draws of the other candidate,

        Z_own(region) = Z_other × mean of 1(region) L_own / L_other.

    The region is where a draw of its own would have weighed more than any did.
    """
    if own.state is None:
        return 0.0, own.found.values[:0]
    space, sampler, log_evidence = own.space, own.state.sampler, own.found.log_evidence
    picks = other.picks(tuning.AUDIT_DRAWS, rng)
    points = carried(other.found.values[picks], other.space, space, rng)
    log_data, z = space.log_likelihood(points), space.coordinates(points)
    log_base = own.state.integrand.log_prior(points[:, space.outer]) + space.chart.decode(z)[1]
    log_weights = log_data + log_base - sampler.proposal.log_prob(z) - own.state.integrand.log_white_proposal(points)
    beyond = log_weights > max(own.found.log_weights.max() + np.log(2), log_evidence + np.log(WEIGHT_LIMIT))
    if not beyond.any():
        return 0.0, points[:0]
    log_ratios = log_data[beyond] - other.log_data[picks[beyond]]
    log_mass = other.found.log_evidence + log_sum_exp(log_ratios) - np.log(len(picks))
    return float(np.exp(log_mass - np.logaddexp(log_mass, log_evidence))), points[beyond]


def _estimated(state: Adapted[CandidateIntegrand], goal: Goal, rng: np.random.Generator) -> Fit:
    state, (found, batches) = estimate(state, goal, rng, Progress(False))
    return Fit(state.integrand.space, found, np.concatenate([batch.log_data for batch in batches]), state)
