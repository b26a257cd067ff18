"""One pulsar on its own: the search for its modes, and a design whose pools cover them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...importance.adaptation import Adaptation, AdaptationGoal, Pace, Round
from ...importance.cover import Cover
from ...importance.survey import Survey
from ...importance.weights import effective_share, effective_size, resample, tempered
from ...likelihood.terms import Term
from ...search.axes import Axes
from ...search.covering import covered
from ...search.searching import search
from ...search.tuning import MATERIAL_MASS
from ...support.arrays import Array
from . import tuning
from .design import Design
from .pulsar_integral import Pool, PulsarIntegral, is_light
from .surveying import resurveyed


@dataclass(frozen=True, eq=False)
class Start:
    """What a first fit is given.

    Attributes
    ----------
    draws, probes
        Draws from the prior, of the pulsar's own parameters and of the outer ones.
    kept
        An earlier run's pools, which may show where its likelihood lies.
    pulsars
        How many pulsars share the run's time.
    """

    draws: Array
    probes: Array
    kept: Sequence[Array]
    pulsars: int
    seed: int


@dataclass(frozen=True, eq=False)
class FirstFit:
    """A design, the search's `leads`, and whether the kept pools can serve."""

    design: Design
    leads: Array
    used_kept_pools: bool


@dataclass(frozen=True, eq=False)
class Checked:
    """A design that covers the leads, and the share of the pulsar's posterior that the last one `missed`."""

    design: Design
    missed: float
    is_tied: bool = False


def first_fit_task(pulsar: PulsarIntegral, start: Start) -> FirstFit:
    """Search and fit the pulsar under populations and common processes from the prior."""
    rng, term, probes = np.random.default_rng(start.seed), pulsar.term, start.probes
    z, leading = pulsar.chart.encode(start.draws), len(term.slow_names)
    if not term.own_names:
        return FirstFit(Design(Cover.fit(z, np.ones(len(z)), rng), 1, 1, 1, z[:1], z[:1]), z[:0], False)
    count, repeats = first_sizes(term, max(tuning.LEAST_ARRAY_COUNT // start.pulsars, tuning.LEAST_SLOW_COUNT))
    generations = max(tuning.ARRAY_GENERATIONS // start.pulsars, tuning.LEAST_GENERATIONS)
    leads = search(pulsar.target(probes), pulsar.layout, generations, z[:0], rng)

    if start.kept and (reused := _from_kept_pools(pulsar, start, leads, count, repeats, rng)):
        return FirstFit(reused, leads, True)

    axes = Axes.through(leads[0], pulsar.target(probes))
    broad, survey = axes.sample(len(z), tuning.START_POWER, rng), None
    if is_light(term):
        z = np.vstack([z, broad])
    else:
        z, survey = axes.sample(4 * count, tuning.SURVEY_START_POWER, rng), Survey.about(broad)
    proposal = Cover.fit(z, np.ones(len(z)), rng, leading=leading)
    design = Design(proposal, count, repeats, tuning.FIRST_PICKS, z, z, survey)
    checked = _checked(pulsar, _adapted(pulsar, design, probes, rng), leads, probes, rng)
    if checked.missed > MATERIAL_MASS and not (survey and checked.is_tied):
        return FirstFit(_adapted(pulsar, checked.design, probes, rng), leads, False)
    return FirstFit(checked.design, leads, False)


def _from_kept_pools(
    pulsar: PulsarIntegral, start: Start, leads: Array, count: int, repeats: int, rng: np.random.Generator
) -> Design | None:
    """A design fitted to the kept pools; None if they cannot serve."""
    probes, only_steer = start.probes, not pulsar.term.common.is_empty
    earlier = pulsar.recall(np.vstack(start.kept))
    log_weights = _flattened(pulsar, earlier, probes)
    if not effective_size(log_weights) >= (tuning.LEAST_STEERING_SIZE if only_steer else tuning.LEAST_KEPT_SIZE):
        return None
    weights = tempered(log_weights, count)[0]
    proposal = Cover.fit(earlier.z, weights, rng, effective=count, leading=len(pulsar.term.slow_names))
    design = _design(proposal, count, repeats, earlier.z, weights, rng)
    checked = _checked(pulsar, design, leads, probes, rng)
    if not only_steer:
        # The design gains no part: later checks must see what the kept pools cover, and no more.
        return design if checked.missed < MATERIAL_MASS else None
    # Pools that only steer enter no estimate, so the new ones can take up a minor part that they lack.
    if checked.missed < tuning.READAPTED_MASS:
        return checked.design
    # Under fixed priors they tell the hyperparameters nothing, and are only a start for the fit.
    is_governed = any(factor.parents for factor in pulsar.factors)
    return None if is_governed else _adapted(pulsar, checked.design, probes, rng)


def check_task(pulsar: PulsarIntegral, design: Design, leads: Array, probes: Array, seed: int) -> Checked:
    """Cover the leads under what the array now says of the populations and common processes."""
    if not len(leads):
        return Checked(design, 0.0)
    return _checked(pulsar, design, leads, probes, np.random.default_rng(seed))


def first_sizes(term: Term, least_count: int) -> tuple[int, int]:
    """Slow points in a pool, a power of two as Sobol sets need; and fast points for each."""
    repeats = tuning.REPEATS if term.fast_names else 1
    if not is_light(term):
        return 2 ** round(np.log2(tuning.SURVEYED_PER_DIMENSION * len(term.own_names))), repeats
    for_slow = tuning.POINTS_PER_DIMENSION * len(term.slow_names)
    for_all = tuning.POINTS_PER_DIMENSION * len(term.own_names) / repeats
    # With no fast points to add to them, twice as many slow ones.
    floor = least_count if term.fast_names else 2 * least_count
    return 2 ** int(np.ceil(np.log2(max(for_slow, for_all, floor)))), repeats


def _adapted(pulsar: PulsarIntegral, design: Design, probes: Array, rng: np.random.Generator) -> Design:
    if design.survey:
        return _surveyed(pulsar, design, design.survey, probes, rng)
    state = Adaptation(design.proposal)
    goal = AdaptationGoal(tuning.FIRST_EFFICIENCY, max_growth=tuning.FIRST_GROWTH)
    while not state.pace.finished:
        trial = replace(design, proposal=state.proposal, slow_count=state.pace.growth * design.slow_count)
        pool = pulsar.draw(trial, probes, None, rng)
        state = state.after(Round.of(pool.z, _flattened(pulsar, pool, probes), state.pace), goal, rng)
    count = design.slow_count * min(state.pace.growth, tuning.KEPT_GROWTH)
    return _design(state.proposal, count, design.repeats, *state.draws(), rng)


def _surveyed(
    pulsar: PulsarIntegral, design: Design, survey: Survey, probes: Array, rng: np.random.Generator
) -> Design:
    """`_adapted` for many parameters, where every round also refits the proposal's field."""
    state = Adaptation(design.proposal)
    efficiencies: list[float] = []
    while not is_surveyed(efficiencies, design.slow_count, tuning.SURVEY_ROUNDS[bool(pulsar.outer_place)]):
        drawn = replace(design, proposal=state.proposal, repeats=1)
        pool = pulsar.draw(drawn, probes, None, rng)
        log_weights = pool.log_weights + pulsar.mean_population(pool.theta, probes)
        efficiencies.append(effective_share(log_weights))
        state = state.after(Round.of(pool.z, _flattened(pulsar, pool, probes), Pace()), AdaptationGoal(), rng)
        proposal, survey = resurveyed(pulsar, replace(drawn, survey=survey), pool, state.proposal, probes, 0.0, rng)
        state = replace(state, proposal=proposal)
    return replace(_design(state.proposal, design.slow_count, design.repeats, *state.draws(), rng), survey=survey)


def is_surveyed(efficiencies: Sequence[float], size: int, rounds: tuple[int, int]) -> bool:
    """Whether to stop after rounds of `size` draws with these efficiencies, given the least and most `rounds`.

    It stops once the estimate would cost no more than has been spent: further rounds could at most halve the total.
    """
    least, most = rounds
    if len(efficiencies) < least:
        return False
    spent, typical = size * len(efficiencies), np.median(efficiencies[-3:])
    return bool(spent * typical >= tuning.SURVEY_ESS) or len(efficiencies) >= most


def _design(proposal: Cover, count: int, repeats: int, z: Array, weights: Array, rng: np.random.Generator) -> Design:
    """A design whose memory of the pulsar's posterior is drawn from the weighted coordinates `z`."""
    alone = z[resample(weights, tuning.REMEMBERED_PER_DIMENSION * max(z.shape[1], 6), rng)]
    return Design(proposal, count, repeats, tuning.FIRST_PICKS, alone, alone)


def _checked(pulsar: PulsarIntegral, design: Design, leads: Array, probes: Array, rng: np.random.Generator) -> Checked:
    coverage = covered(design.proposal, pulsar.balanced_target(design.proposal, probes, rng), leads, rng)
    return Checked(replace(design, proposal=coverage.cover), coverage.missed, coverage.is_tied)


def _flattened(pulsar: PulsarIntegral, pool: Pool, probes: Array) -> Array:
    """The pool's log weights for the first fit; see `tuning.FLATTENING`."""
    all_governed = all(factor.parents for factor in pulsar.factors)
    flattening = 0.0 if all_governed else tuning.FLATTENING / np.sqrt(max(pool.z.shape[1], 4))
    lowered = flattening * np.nan_to_num(pool.log_guide, neginf=0)
    return pool.log_weights - lowered + pulsar.mean_population(pool.theta, probes)
