"""Where a search and a proposal disagree, and how the proposal is made to agree.

A point z is uncovered if its importance weight p(z) / (Z q(z)) is above a limit: draws from q then
reach its surroundings too seldom to measure them. The target cut down to its uncovered points is
what q misses. Each uncovered lead starts a small importance sampler of that residue, which measures
its mass and, if that matters, becomes a new part of q.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..errors import SamplingError
from ..importance.adaptation import Adaptation, AdaptationGoal, Round
from ..importance.cover import Cover
from ..importance.proposal import Proposal
from ..importance.weights import effective_share
from ..support.arrays import Array, log_sum_exp
from . import tuning
from .axes import Axes
from .layout import Target


@dataclass(frozen=True, eq=False)
class Coverage:
    """A proposal q, ln Z of what it covers, and ln of the limit on weights.

    `missed` is the share of the posterior in the regions that had to be added. If one of those `is_tied`, ordinary
    rounds have too few draws to refit its part.
    """

    cover: Cover
    log_evidence: float
    log_limit: float
    missed: float = 0.0
    is_tied: bool = False

    @property
    def log_least_mass(self) -> float:
        return self.log_evidence + float(np.log(tuning.LEAST_MASS))

    def log_weights(self, z: Array, values: Array) -> Array:
        return values - self.log_evidence - self.cover.log_prob(z)

    def residue(self, target: Target) -> Target:
        def uncovered(z: Array) -> Array:
            values = target(z)
            return np.where(self.log_weights(z, values) > self.log_limit, values, -np.inf)

        return uncovered

    def with_region(self, part: Proposal, log_mass: float) -> "Coverage":
        total = float(np.logaddexp(self.log_evidence, log_mass))
        share = float(np.exp(log_mass - total))
        missed = share + (1 - share) * self.missed
        return replace(self, cover=self.cover.with_part(part, share), log_evidence=total, missed=missed)


def covered(cover: Cover, target: Target, leads: Array, rng: np.random.Generator) -> Coverage:
    """`cover`, with a part for each region about `leads` that it misses."""
    z = cover.sample(_round_size(leads.shape[1]), rng)
    log_weights = target(z) - cover.log_prob(z)
    log_evidence = float(log_sum_exp(log_weights) - np.log(len(z)))
    heaviest = np.argsort(-log_weights)[: tuning.HEAVIEST_DRAWS]
    if leads.shape[1] <= tuning.FEW_DIMENSIONS:
        # Its own heaviest draws are leads too.
        leads, log_limit = np.vstack([leads, z[heaviest]]), np.log(tuning.WEIGHT_LIMIT)
    else:
        # Here every proposal has some heavy weights, and a run measures those that one round already meets.
        log_limit = max(np.log(tuning.WEIGHT_LIMIT), log_weights[heaviest[-1]] - log_evidence)
    return completed(Coverage(cover, log_evidence, log_limit), target, leads, rng)


def completed(
    coverage: Coverage, target: Target, leads: Array, rng: np.random.Generator, log_densest: float = np.inf
) -> Coverage:
    """Look into the uncovered leads, the highest first, and add the regions that matter.

    Leads at which the proposal's log density exceeds `log_densest` are passed over.
    """
    dims, values = leads.shape[1], target(leads)
    # No mode is wider than the reference prior, whose density at its centre is (2π)^(-dims / 2).
    log_largest_masses = values + dims / 2 * np.log(2 * np.pi)
    log_bar = coverage.log_limit + _summit_allowance(coverage, leads, values)
    untried = np.isfinite(values) & (coverage.cover.log_prob(leads) < log_densest)
    duds = 0
    while duds < tuning.MAX_DUDS[dims > tuning.FEW_DIMENSIONS]:
        untried &= log_largest_masses > coverage.log_least_mass
        waiting = np.flatnonzero(untried & (coverage.log_weights(leads, values) > log_bar))
        if not len(waiting):
            break
        if len(coverage.cover.parts) >= tuning.MAX_PARTS:
            raise SamplingError(
                f"The search was still finding modes after {tuning.MAX_PARTS} of them. Narrow the priors of "
                "frequencies and epochs, or run tempered MCMC on model.as_pta()."
            )
        lead = waiting[np.argmax(values[waiting])]
        untried[lead] = False
        peer = _peer(coverage, leads, values, lead, log_bar)
        before, coverage = coverage, _looked_into(coverage, target, leads[lead], peer, rng)
        duds += coverage.log_evidence - before.log_evidence < tuning.MATERIAL_MASS
    return coverage


def _looked_into(
    coverage: Coverage, target: Target, lead: Array, peer: Array | None, rng: np.random.Generator
) -> Coverage:
    """The coverage with a part for the region about `lead`, if that has mass enough.

    Where parameters are strongly tied, slices underrate every mode. So a lead that is nearly as high as the
    highest, its `peer`, is also judged against the slices through that.
    """
    residue, log_least = coverage.residue(target), coverage.log_least_mass
    axes = Axes.through(lead, residue)
    if axes.log_mass >= log_least - np.log(tuning.GUESS_MARGIN):
        start = axes.sample(_round_size(len(lead)), 1.0, rng)
        part, log_mass = _fit_region(residue, start, coverage.cover.leading, log_least, rng)
    elif peer is not None and axes.log_mass > Axes.through(peer, target).log_mass + np.log(tuning.MATERIAL_MASS):
        part, log_mass = _fit_twin(coverage, residue, peer, lead, rng)
        coverage = replace(coverage, is_tied=coverage.is_tied or log_mass > log_least)
    else:
        return coverage
    return coverage.with_region(part, log_mass) if log_mass > log_least else coverage


def _fit_twin(
    coverage: Coverage, residue: Target, peer: Array, lead: Array, rng: np.random.Generator
) -> tuple[Proposal, float]:
    """`_fit_region`, from the part about `peer` moved to `lead`. It has the ties, which a refit would blur."""
    part = max(coverage.cover.parts, key=lambda part: part.log_prob(peer[None])[0])
    part = replace(part, warps=replace(part.warps, knots=part.warps.knots + (lead - peer)[:, None]))
    size = tuning.TIED_GROWTH * _round_size(len(lead))
    efficiency, log_mass = _measured(part, residue, size, rng)
    if efficiency < tuning.REGION_EFFICIENCY:
        part = _fit_region(residue, part.sample(size, rng), part.leading, coverage.log_least_mass, rng)[0]
        efficiency, log_mass = _measured(part, residue, size, rng)
    share = expit(log_mass - coverage.log_evidence)
    if efficiency < tuning.LEAST_TIED_EFFICIENCY and share > tuning.MATERIAL_MASS:
        raise SamplingError(
            f"A second mode holds roughly {share:.1%} of the posterior, but its parameters are so strongly tied that "
            f"weights there are {efficiency:.1%} efficient. Narrow the priors to one mode at a time, or write the "
            "signal in parameters that are less tied."
        )
    return part, log_mass


def _measured(part: Proposal, residue: Target, size: int, rng: np.random.Generator) -> tuple[float, float]:
    """The efficiency of a part's weights, and ln of the residue's mass."""
    z = part.sample(size, rng)
    log_weights = residue(z) - part.log_prob(z)
    if not np.isfinite(log_weights).any():
        return 0.0, -np.inf
    return effective_share(log_weights), float(log_sum_exp(log_weights) - np.log(size))


def _peer(coverage: Coverage, leads: Array, values: Array, lead: int, log_bar: float) -> Array | None:
    """The highest lead, if it is the summit of the main mode and `lead` is nearly as high."""
    top = [np.argmax(values)]
    if leads.shape[1] > tuning.MAX_TIED_DIMENSIONS or values[lead] < values.max() + np.log(tuning.MATERIAL_MASS):
        return None
    is_main = (coverage.log_weights(leads[top], values[top]) <= log_bar) & coverage.cover.in_largest_part(leads[top])
    return leads[top[0]] if is_main.all() else None


def _summit_allowance(coverage: Coverage, leads: Array, values: Array) -> float:
    """ln of the weight that leads have merely by being summits.

    A proposal is a little wider than its target in every direction. In many dimensions that adds up
    to a large weight at the very top of a mode that is well covered, where hardly any mass lies.
    """
    central = np.argsort(-coverage.cover.log_prob(leads))[: tuning.CENTRAL_LEADS]
    typical = np.median(coverage.log_weights(leads[central], values[central]))
    return float(np.clip(np.nan_to_num(typical), 0, leads.shape[1] * tuning.MAX_SUMMIT_ALLOWANCE))


def _fit_region(
    residue: Target, start: Array, leading: int, log_least: float, rng: np.random.Generator
) -> tuple[Proposal, float]:
    """A proposal for the residue about the draws `start`, and ln of its mass. It gives up far under the least."""
    size = len(start)
    state = Adaptation(Cover.fit(start, np.ones(size), rng, leading=leading))
    goal = AdaptationGoal(tuning.REGION_EFFICIENCY, least_rounds=2, max_growth=1, max_rounds=tuning.REGION_ROUNDS)
    log_masses = [-np.inf]
    while not state.pace.finished:
        z = state.proposal.sample(size, rng)
        log_weights = residue(z) - state.proposal.log_prob(z)
        log_masses.append(float(log_sum_exp(log_weights) - np.log(size)))
        # A residue can be a sliver, too thin to fit better than it is.
        if np.isfinite(log_weights).sum() <= 2 * z.shape[1] + 2:
            break
        state = state.after(Round.of(z, log_weights, state.pace), goal, rng)
        if state.pace.rounds > 1 and log_masses[-1] < min(log_least, log_masses[-2] + tuning.LEAST_GAIN):
            break
    return state.proposal.parts[0], log_masses[-1]


def _round_size(dims: int) -> int:
    return max(tuning.POINTS_PER_DIMENSION * dims, tuning.LEAST_POINTS)
