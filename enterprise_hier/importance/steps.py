"""The two steps of importance sampling: adapting a proposal, and estimating on fresh draws from it."""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..errors import SamplingError
from ..execution.progress import Progress
from ..results.diagnostics import Diagnostics
from ..support.arrays import Array
from . import tuning
from .adaptation import Adaptation, AdaptationGoal, Round
from .chart import EDGE, Chart
from .estimates import Estimate, SharedError, assess
from .integrand import Integrand
from .sampler import Sampler
from .stopping import Action, Effort, Goal, batches_wanted, next_action, refusal
from .weights import effective_share, normalised, resample, tempered

AnyIntegrand = TypeVar("AnyIntegrand", bound=Integrand[Any])


@dataclass(frozen=True, eq=False)
class Adapted(Generic[AnyIntegrand]):
    """An integrand and a sampler that suit each other, with their last round's `batch` and tempered `weights`."""

    integrand: AnyIntegrand
    sampler: Sampler
    batch: Any
    weights: Array

    @property
    def efficiency(self) -> float:
        """Of the last round's weights, before tempering."""
        return effective_share(self.batch.log_weights)


class Finished(NamedTuple):
    """An estimate, and the batches that it is made of."""

    estimate: Estimate
    batches: list[Any]


def adapt(
    integrand: AnyIntegrand, sampler: Sampler, goal: AdaptationGoal, rng: np.random.Generator, progress: Progress
) -> Adapted[AnyIntegrand]:
    """Refit the sampler's proposal in tempered rounds, and let the integrand follow."""
    state = Adaptation(sampler.proposal)
    while not state.pace.finished:
        stage = f"adapting, round {sampler.rounds + 1}"
        points = sampler.draw(integrand, state.pace.growth * sampler.sizes.batch, rng)
        integrand, batch = integrand.rehearse(stage, points, sampler.probes, rng)
        latest = Round.of(points.z, batch.log_weights, state.pace)
        progress.note(f"{stage}: {latest.efficiency:.1%} efficient")

        probes = points.x[resample(latest.weights, tuning.PROBES, rng)]
        integrand = integrand.observed(batch, latest.weights, latest.power, rng)
        state = state.after(latest, goal, rng)
        sampler = replace(sampler.counting([batch]), proposal=state.proposal, probes=probes, rounds=sampler.rounds + 1)
    return Adapted(integrand, sampler.probing(*state.draws(), rng), batch, latest.weights)


def estimate(
    state: Adapted[AnyIntegrand], goal: Goal, rng: np.random.Generator, progress: Progress
) -> tuple[Adapted[AnyIntegrand], Finished]:
    """Draw until the goal is met. Only outer draws that did not shape the proposal are used."""
    least = state.sampler.sizes.least_batches
    batches: list[Any] = []
    wanted, refits = least, 0
    while True:
        state, added = _draw_batches(state, wanted - len(batches), rng)
        batches += added
        z = np.concatenate([batch.points.z for batch in batches])
        values = np.concatenate([batch.values for batch in batches])
        log_weights = np.concatenate([batch.log_weights for batch in batches])
        shared = state.integrand.shared_error(batches, state.sampler.probes)
        found = assess(values, log_weights, shared, len(batches))
        progress.say(f"{len(z)} draws: ESS {found.ess:.0f}, ln Z error {found.log_evidence_error:.3f}")

        effort = Effort(len(batches), least, refits)
        match next_action(found, shared, goal, effort):
            case Action.FINISH:
                check_edges(state.sampler.chart, z, normalised(log_weights))
                return state, Finished(found.noting(_diagnostics(state.sampler, shared, len(batches))), batches)
            case Action.DRAW_MORE:
                wanted = batches_wanted(found, goal, effort)
            case Action.REFIT:
                state = _refitted(state, z, log_weights, shared, rng, progress)
                batches, refits = [], refits + 1
            case Action.REFUSE:
                raise SamplingError(refusal(found, shared, goal))


def _draw_batches(
    state: Adapted[AnyIntegrand], count: int, rng: np.random.Generator
) -> tuple[Adapted[AnyIntegrand], list[Any]]:
    sampler = state.sampler
    size = sampler.sizes.smaller or sampler.sizes.batch
    points = [sampler.draw(state.integrand, size, rng) for _ in range(count)]
    integrand, batches = state.integrand.evaluate("sampling", points, sampler.probes, rng)
    return replace(state, integrand=integrand, sampler=sampler.counting(batches)), batches


def _refitted(
    state: Adapted[AnyIntegrand],
    z: Array,
    log_weights: Array,
    shared: SharedError,
    rng: np.random.Generator,
    progress: Progress,
) -> Adapted[AnyIntegrand]:
    """Adapt again from the draws that fell short, with a larger integrand where its own error was the cause."""
    least_effective = max(tuning.REFIT_SHARE * len(z), tuning.REFIT_DRAWS_PER_DIMENSION * z.shape[1])
    sampler = state.sampler.restarted(z, tempered(log_weights, least_effective)[0], rng)
    sampler = replace(sampler, sizes=replace(sampler.sizes, smaller=None))
    return adapt(state.integrand.enlarged(shared), sampler, AdaptationGoal(), rng, progress)


def check_edges(chart: Chart, z: Array, weights: Array) -> None:
    shares = weights @ (np.abs(z) > EDGE - tuning.EDGE_WIDTH)
    if shares.max(initial=0) > tuning.EDGE_SHARE:
        name = chart.reference.names[np.argmax(shares)]
        raise SamplingError(f"The posterior of {name} lies in the last 1e-13 of its prior. Widen or move that prior.")


def _diagnostics(sampler: Sampler, shared: SharedError, batches: int) -> Diagnostics:
    counts = Diagnostics(adaptation_rounds=sampler.rounds, failed_factorisations=sampler.failures)
    if not shared.by_pulsar:
        return counts
    return counts | Diagnostics(
        log_likelihood_variance=shared.of_log_likelihood / batches,
        pulsar_variance=shared.by_pulsar,
        limiting_pulsars=shared.limiting_pulsars,
    )
