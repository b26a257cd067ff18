"""One candidate's estimate, and its neighbours' audit of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import SamplingError
from ...execution.progress import Progress
from ...importance.adaptation import Adaptation, AdaptationGoal, Pace, Round
from ...importance.chart import Chart
from ...importance.cover import Cover
from ...importance.estimates import Estimate, SharedError, assess
from ...importance.sampler import Sampler, Sizes
from ...importance.steps import adapt, check_edges
from ...importance.stopping import Action, Effort, Goal, batches_wanted, next_action
from ...importance.tuning import LEAST_BATCHES
from ...importance.weights import normalised, resample, tempered
from ...search.covering import covered
from ...search.searching import search
from ...search.tuning import WEIGHT_LIMIT
from ...support.arrays import Array, Index, log_sum_exp, positions
from . import tuning
from .integrand import CandidateBatch, CandidateIntegrand, Space
from .starting import find_start

ROUGH = Goal(tuning.ROUGH_ESS, tuning.ROUGH_ERROR)
SIZES = Sizes(tuning.BATCH, LEAST_BATCHES)
IN_TURN = AdaptationGoal(tuning.ROUGH_EFFICIENCY, max_growth=1, max_rounds=tuning.ROUGH_ROUNDS)
JOINTLY = AdaptationGoal(tuning.EFFICIENCIES[1], max_growth=1, max_rounds=tuning.JOINT_ROUNDS)


@dataclass(frozen=True, eq=False)
class Proposals:
    """The `sampler` draws the signals' parameters, and the `integrand` the white noise."""

    integrand: CandidateIntegrand
    sampler: Sampler

    def batch(self, rng: np.random.Generator) -> CandidateBatch:
        return self.integrand.completed(self.sampler.draw(self.integrand, tuning.BATCH, rng), rng)

    def log_base(self, x: Array) -> Array:
        """ln of the prior's density over the proposals', at points of all parameters."""
        space = self.integrand.space
        z = space.coordinates(x)
        log_prior = self.integrand.log_prior(x[:, space.outer]) + space.chart.decode(z)[1]
        return log_prior - self.sampler.proposal.log_prob(z) - self.integrand.log_white_proposal(x)


@dataclass(frozen=True, eq=False)
class Fit:
    """A candidate's weighted draws, and ln L at each. It has no `proposals` if an ordinary engine drew them."""

    space: Space
    found: Estimate
    log_data: Array
    proposals: Proposals | None

    @property
    def weights(self) -> Array:
        return normalised(self.found.log_weights)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self.found.values[self.picks(count, rng)]

    def picks(self, count: int, rng: np.random.Generator) -> Index:
        return resample(self.weights, count, rng)


def carried(draws: Array, source: Space, to: Space, rng: np.random.Generator) -> Array:
    """One candidate's `draws` as points of another. Parameters that the first lacks come from their prior."""
    shared = [name for name in to.model.names if name in source.model.names]
    points = to.model.prior.sample(len(draws), rng)
    points[:, positions(shared, to.model.names)] = draws[:, positions(shared, source.model.names)]
    return points


def fit(space: Space, inherited: Sequence[Array], generations: int, rng: np.random.Generator) -> Fit:
    """A rough estimate, from the sets of points in `inherited`. Raises a SamplingError if it cannot be trusted."""
    if len(space.outer) > tuning.MAX_OUTER:
        raise SamplingError(f"it has over {tuning.MAX_OUTER} parameters beside its EFACs and EQUADs")
    start = find_start(space, inherited, generations, rng)
    sampler = Sampler.start(space.chart, SIZES, space.chart.decode(start.z)[0], np.ones(len(start.z)), rng)
    anchors, grids = start.anchors, None
    for turn in range(tuning.TURNS):
        grids = space.grids(anchors, grids)
        cover = _following(space, sampler.proposal, anchors, rng)
        if turn == 0 and len(space.outer):
            cover = covered(cover, space.pinned(anchors[0]), start.leads, rng).cover
        sampler = replace(sampler, proposal=cover)
        proposals = Proposals(CandidateIntegrand(space, grids), sampler)
        batch = proposals.batch(rng)
        latest = Round.of(batch.points.z, batch.log_weights, Pace())
        if latest.efficiency >= tuning.EFFICIENCIES[min(turn, 1)]:
            return _estimated(proposals, ROUGH, rng)
        anchors = batch.values[resample(latest.weights, tuning.ANCHORS, rng)]
    # The signals and the white noise are tied too closely to be fitted in turn.
    large = replace(sampler, sizes=Sizes(_round_size(space) // 2, LEAST_BATCHES))
    adapted = adapt(proposals.integrand, large, JOINTLY, rng, Progress(False))
    return _estimated(Proposals(adapted.integrand, adapted.sampler), ROUGH, rng)


def refined(earlier: Fit, goal: Goal, generations: int, rng: np.random.Generator) -> Fit:
    """A fresh estimate that meets the `goal`, after a search of so many `generations` from the earlier one's draws."""
    return _estimated(_refitted(earlier, generations, rng), goal, rng)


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
    if own.proposals is None:
        return 0.0, own.found.values[:0]
    space, log_evidence = own.space, own.found.log_evidence
    picks = other.picks(tuning.AUDIT_DRAWS, rng)
    points = carried(other.found.values[picks], other.space, space, rng)
    log_data = space.log_likelihood(points)
    log_weights = log_data + own.proposals.log_base(points)
    beyond = log_weights > max(own.found.log_weights.max() + np.log(2), log_evidence + np.log(WEIGHT_LIMIT))
    if not beyond.any():
        return 0.0, points[:0]
    log_ratios = log_data[beyond] - other.log_data[picks[beyond]]
    log_mass = other.found.log_evidence + log_sum_exp(log_ratios) - np.log(len(picks))
    return float(np.exp(log_mass - np.logaddexp(log_mass, log_evidence))), points[beyond]


def _estimated(proposals: Proposals, goal: Goal, rng: np.random.Generator) -> Fit:
    """Draw until the goal is met. Draws that fall short shape the next proposals, and enter no estimate."""
    for refits in range(tuning.REFITS + 1):
        latest, is_met = _drawn(proposals, goal, rng)
        if is_met:
            _check_edges(latest)
            return latest
        if refits < tuning.REFITS:
            proposals = _refitted(latest, 0, rng)
    raise SamplingError(
        f"{latest.found.checks.draws} draws were worth {latest.found.ess:.0f}, "
        f"with a Pareto k of {latest.found.checks.pareto_k:.2f}"
    )


def _check_edges(done: Fit) -> None:
    """The grids, like a chart, cannot reach beyond the last quantile that a float resolves."""
    space, values = done.space, done.found.values
    check_edges(space.chart, space.coordinates(values), done.weights)
    if len(space.white):
        chart = Chart(space.white_prior)
        check_edges(chart, chart.encode(values[:, space.white]), done.weights)


def _drawn(proposals: Proposals, goal: Goal, rng: np.random.Generator) -> tuple[Fit, bool]:
    """A fit, and whether it meets the goal by the rules of every engine."""
    batches: list[CandidateBatch] = []
    wanted, limit = LEAST_BATCHES, tuning.MAX_DRAWS_PER_SAMPLE * max(goal.ess, goal.evidence_error**-2)
    while True:
        batches += [proposals.batch(rng) for _ in range(wanted - len(batches))]
        values = np.concatenate([batch.values for batch in batches])
        found = assess(values, np.concatenate([batch.log_weights for batch in batches]), batches=len(batches))
        effort = Effort(len(batches), LEAST_BATCHES, refits=0)
        action = next_action(found, SharedError(), goal, effort)
        if action != Action.DRAW_MORE or len(values) > limit:
            log_data = np.concatenate([batch.log_data for batch in batches])
            return Fit(proposals.integrand.space, found, log_data, proposals), action == Action.FINISH
        wanted = min(batches_wanted(found, goal, effort), tuning.LARGEST_STEP * len(batches))


def _refitted(earlier: Fit, generations: int, rng: np.random.Generator) -> Proposals:
    """Proposals that cover an earlier fit's heaviest draws, and what a search of so many `generations` finds."""
    space, found, old = earlier.space, earlier.found, earlier.proposals
    assert old is not None
    weights = tempered(found.log_weights, 8 * tuning.ANCHORS)[0]
    anchors = found.values[resample(weights, 2 * tuning.ANCHORS, rng)]
    heaviest = found.values[np.argsort(-found.log_weights)[: tuning.HEAVIEST]]
    cover = _following(space, old.sampler.proposal, anchors, rng)
    if len(space.outer):
        target, leads = space.pinned(heaviest[0]), space.coordinates(heaviest)
        leads = search(target, space.layout, generations, leads, rng) if generations else leads
        cover = covered(cover, target, leads, rng).cover
    grids = space.grids(np.vstack([anchors, heaviest[:2]]), old.integrand.grids)
    return Proposals(CandidateIntegrand(space, grids), replace(old.sampler, proposal=cover))
