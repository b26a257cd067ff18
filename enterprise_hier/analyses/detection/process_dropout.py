"""Each pulsar's support for an uncorrelated common process.

Let m_a(c) = ∫ L_a(θ, c) π(θ|Λ) dθ be pulsar a's likelihood with its own noise θ integrated out, and m_a(0) the same
without the process. Then, for the process's parameters c,

    Z without / Z with = posterior mean of  ∫ m_a(0) Π_{b≠a} m_b(c) π(c) dc / ∫ Π_b m_b(c) π(c) dc.

The integrals reach where no posterior draw has been: once a pulsar drops out, its red noise takes over, and
it no longer holds c back. At each draw they are sums over a few `Tries` of θ and of c.
"""

from typing import NamedTuple

import numpy as np

from ...importance.weights import tempered
from ...priors.hierarchy import Hierarchy
from ...support.arrays import Array, Index, chunks, log_sum_exp
from .common_process import CommonProcess
from .members import Member
from .ratios import Ratio
from .tries import LEAST_FITTED, PILOT_ROUNDS, Samples, Trier, Tries


class Effort(NamedTuple):
    """Tries of θ and of c at each draw; the draws to start with; and by default, the most draws times pulsars."""

    noise_tries: int
    common_tries: int
    first_draws: int
    budget: int


# Tries of more parameters than MAX_TRIED, such as a free spectrum's, would all miss: more draws serve better.
MAX_TRIED, THOROUGH, PLAIN = 4, Effort(16, 48, 128, 16_000), Effort(4, 1, 1024, 300_000)
# Draws with which the proposal of c is fitted.
COMMON_PILOT = 16
# Stands in for ln 0, so that one pulsar's share can be taken out of a sum.
NEGLIGIBLE = 1e6
CHUNK_TRIES = 2**15


def process_ratios(
    process: CommonProcess, prior: Hierarchy, samples: Samples, ess: float, draws: int | None, rng: np.random.Generator
) -> list[Ratio]:
    """Each pulsar's ratio, from ever more of the `samples`, until all are precise or `draws` have been used."""
    total, tried = len(next(iter(samples.values()))), _common_names(process, prior)
    effort = THOROUGH if tried else PLAIN
    members = [Member.of(process, p, prior, samples, rng) for p in process.members]
    common = Trier.of(tried, samples, prior, rng)
    for _ in range(PILOT_ROUNDS if tried else 0):
        tries, log_weights = _dropped(members, common, rng.integers(total, size=COMMON_PILOT), effort, rng)
        each = [tempered(own.ravel(), LEAST_FITTED)[0] for own in log_weights if np.isfinite(own).all()]
        common = common.fitted(tries, np.max(each, axis=0), rng) if each else common

    most = min(draws or max(effort.budget // len(members), effort.first_draws), total)
    log_ratios = np.empty((len(members), 0))
    while True:
        rows = np.arange(log_ratios.shape[1], min(max(2 * log_ratios.shape[1], effort.first_draws), most))
        for part in chunks(len(rows), CHUNK_TRIES // max(effort.noise_tries * effort.common_tries, 128)):
            log_weights = _dropped(members, common, rows[part], effort, rng)[1]
            log_ratios = np.hstack([log_ratios, log_sum_exp(log_weights)])
        ratios = [Ratio.of(np.zeros(len(own)), own, ess, total) for own in log_ratios]
        if log_ratios.shape[1] == most or all(ratio.is_precise for ratio in ratios):
            return ratios


def _dropped(
    members: list[Member], common: Trier, rows: Index, effort: Effort, rng: np.random.Generator
) -> tuple[Tries, Array]:
    """Tries of c, and ln of each one's term in each pulsar's ratio, shape (pulsars, rows, tries of c)."""
    tries = common.tried(rows, effort.common_tries, rng)
    sums = []
    for member in members:
        noise = member.noise.tried(rows, effort.noise_tries, rng)
        sums.append([log_sum_exp(weights) for weights in member.log_weights(rows, noise, tries.values)])
    log_with, log_without = map(np.array, zip(*sums, strict=True))
    log_gains = np.maximum(log_with - log_without[..., None], -NEGLIGIBLE)
    log_whole = np.maximum(tries.log_weights, -NEGLIGIBLE) + log_gains.sum(axis=0)
    return tries, log_whole - log_gains - log_sum_exp(log_whole)[:, None]


def _common_names(process: CommonProcess, prior: Hierarchy) -> list[str]:
    """The process's parameters on which nothing else depends, unless they are too many to try."""
    taken = set(prior.hyper_names)
    for term in process.likelihood.terms:
        others = [other for other in term.processes if other.label != process.label]
        taken.update(term.own_names, *(other.spectrum.names for other in others))
    names = dict.fromkeys(name for own in process.members.values() for name in own.spectrum.names)
    free = [name for name in names if name not in taken]
    return free if len(free) <= MAX_TRIED else []
