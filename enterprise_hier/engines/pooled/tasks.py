"""What workers do for one pulsar: rehearse with a pool, and estimate with one."""

from dataclasses import dataclass, replace

import numpy as np

from ...support.arrays import Array
from . import tuning
from .design import Design, picks_needed
from .pulsar_integral import Integrals, Pool, PulsarIntegral
from .surveying import resurveyed


@dataclass(frozen=True, eq=False)
class Request:
    """Where a pool comes from, and where it is summed.

    Attributes
    ----------
    kept
        An earlier run's pool, to serve in place of a new one.
    message
        What the other pulsars say about a correlated signal, while annealing.
    """

    design: Design
    kept: Array | None
    message: Array | None
    outer: Array
    probes: Array
    seed: int


@dataclass(frozen=True, eq=False)
class ProbeSums:
    """At each probe, a pool's estimate of ln L(Λ, c) and its mean of θ."""

    log_likelihood: Array
    means: Array


@dataclass(frozen=True, eq=False)
class Contribution:
    """One pulsar's contribution to a batch.

    Attributes
    ----------
    log_likelihood, theta, log_term
        At each outer point: the estimate of ln L(Λ, c); a draw of θ given that point; and ln L(θ, c).
    """

    log_likelihood: Array
    theta: Array
    log_term: Array
    probes: ProbeSums
    failures: int


@dataclass(frozen=True, eq=False)
class Rehearsed:
    """A contribution, and the design for the next pool."""

    contribution: Contribution
    design: Design


@dataclass(frozen=True, eq=False)
class Estimated:
    """A contribution, and its pool as a result keeps it."""

    contribution: Contribution
    pool: Array


def rehearsal_task(pulsar: PulsarIntegral, request: Request, allowed_variance: float) -> Rehearsed:
    """A contribution for adaptation, whose design has followed the probes and adds under `allowed_variance` to ln L."""
    rng, design = np.random.default_rng(request.seed), request.design
    pool = _pool(pulsar, design, request, rng)
    contribution, at_probes = _contribution(pulsar, pool, request, rng)
    hits: Array = np.bincount(at_probes.picked.ravel(), at_probes.shares.ravel(), minlength=len(pool.z)).astype(float)
    if not pulsar.term.own_names or not hits.any():
        return Rehearsed(contribution, design)
    design = design.refitted(pool.z, hits, rng)
    if design.survey and request.kept is None:
        log_norms = _log_norms(pulsar, pool, request.probes, rng)
        proposal, survey = resurveyed(pulsar, request.design, pool, design.proposal, request.probes, log_norms, rng)
        design = replace(design, proposal=proposal, survey=survey)
    # Picks from a kept pool are free of noise, which says nothing of those to come.
    if request.kept is None:
        design = replace(design, picks=picks_needed(design.picks, _picking_variance(at_probes), allowed_variance))
    return Rehearsed(contribution, design)


def estimate_task(pulsar: PulsarIntegral, request: Request) -> Estimated:
    """A contribution for the estimate. Its design stays as it is."""
    rng, design = np.random.default_rng(request.seed), request.design
    if pulsar.term.fast_names and design.slow_count * design.repeats < tuning.FINAL_POOL_SIZE:
        design = replace(design, repeats=2 * design.repeats)
    pool = _pool(pulsar, design, request, rng)
    return Estimated(_contribution(pulsar, pool, request, rng)[0], pool.to_keep())


def _pool(pulsar: PulsarIntegral, design: Design, request: Request, rng: np.random.Generator) -> Pool:
    if request.kept is not None:
        return pulsar.recall(request.kept)
    return pulsar.draw(design, request.probes, request.message, rng)


def _contribution(
    pulsar: PulsarIntegral, pool: Pool, request: Request, rng: np.random.Generator
) -> tuple[Contribution, Integrals]:
    """The pool's contribution to the batch, and its sums at the probes."""
    picks = 1 if pool.remainders is None else request.design.picks
    at_outer = pulsar.integrate(pool, request.outer, picks, rng)
    # One of each outer point's picks, by its share, is a draw of θ given that point.
    rows = np.arange(len(request.outer))
    passed = np.cumsum(at_outer.shares, axis=1) < rng.random((len(rows), 1))
    column = np.minimum(passed.sum(axis=1), picks - 1)
    chosen = at_outer.picked[rows, column]

    at_probes = pulsar.integrate(pool, request.probes, tuning.PROBE_SETS * request.design.picks, rng)
    means = np.einsum("jk,jkd->jd", at_probes.shares, pool.theta[at_probes.picked])
    contribution = Contribution(
        log_likelihood=at_outer.log_likelihood,
        theta=pool.theta[chosen],
        log_term=at_outer.log_ratios[rows, column] + pool.log_guide[chosen],
        probes=ProbeSums(at_probes.log_likelihood, means),
        failures=pool.failures + at_outer.failures,
    )
    return contribution, at_probes


def _log_norms(pulsar: PulsarIntegral, pool: Pool, probes: Array, rng: np.random.Generator) -> Array:
    """ln of the guide's sum at each probe, less their median. Divided by those, all probes count equally."""
    log_sums = pulsar.integrate(replace(pool, remainders=None), probes, 1, rng).log_likelihood
    finite = np.isfinite(log_sums)
    return np.where(finite, log_sums - np.median(log_sums[finite]), np.inf)


def _picking_variance(at_probes: Integrals) -> float:
    """The relative variance of one set of picks, from the scatter between a probe's interleaved sets."""
    sets = at_probes.shares.reshape(len(at_probes.shares), -1, tuning.PROBE_SETS).sum(axis=1)
    return float(tuning.PROBE_SETS**2 * sets.var(axis=1, ddof=1).mean())
