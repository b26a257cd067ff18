"""One pulsar's likelihood with its own parameters θ integrated out, by a pool of draws.

    L(Λ, c) = ∫ L(θ, c) π(θ|Λ) dθ  ≈  mean over i of  L(θ_i, c) π(θ_i|Λ) / q(θ_i),   θ_i ~ q

The pool is a scrambled Sobol set, drawn anew for each batch, so every estimate is unbiased.
L(θ_i, c) costs a small factorisation, too much for every pair (i, c). So a guide g_i stands in for
it: its average over a few typical c, the anchors. For each (Λ, c), a few points are then picked in
proportion to their terms, and the mean of their L(θ_i, c) / g_i corrects the sum without bias.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

from ...importance.chart import Chart
from ...importance.cover import Cover
from ...likelihood.common import CommonValues
from ...likelihood.kernels import sum_and_pick
from ...likelihood.remainders import Remainders
from ...likelihood.terms import Term
from ...priors.hierarchy import Factor
from ...search.layout import Layout, Target
from ...support.arrays import IMPOSSIBLE, Array, Index, chunks, log_sum_exp
from . import tuning
from .design import Design

# Entries of a table of populations that are summed at once: this many stay in the cache.
TABLE_VALUES = 2**16
# Draws that weigh the anchors against one another. A factor of two does not matter.
BALANCING_DRAWS = 128


@dataclass(frozen=True, eq=False)
class Pool:
    """N draws `theta`, and their coordinates `z`.

    Attributes
    ----------
    remainders
        What corrects the guide g to the likelihood; None where g is taken as it is.
    log_values, log_weights
        ln[g / (N q)], and that with the fixed priors.
    order
        The points in order of how much they gain from a loud common process, so that picks are stratified.
    failures
        Evaluations at which a factorisation failed.
    """

    z: Array
    theta: Array
    remainders: Remainders | None
    log_guide: Array
    log_values: Array
    log_weights: Array
    order: Index
    failures: int = 0

    def to_keep(self) -> Array:
        """As `kept_pools` describes it."""
        return np.column_stack([self.theta, self.log_guide, self.log_values])


@dataclass(frozen=True, eq=False)
class Integrals:
    """A pool's sums at M outer points.

    Attributes
    ----------
    log_likelihood : shape (M,)
    picked, log_ratios, shares : shape (M, picks)
        The pool's points that were picked, their ln L - ln g, and their shares of the likelihood.
    """

    log_likelihood: Array
    picked: Index
    log_ratios: Array
    shares: Array
    failures: int


@dataclass(frozen=True, eq=False)
class PulsarIntegral:
    """A term, the factors of the prior on its own parameters, and where it finds the outer ones.

    `reduce` gives the term's remainders: on `device` in this process, or through other workers.
    """

    term: Term
    chart: Chart
    factors: tuple[Factor, ...]
    outer_place: dict[str, int]
    layout: Layout
    device: str
    reduce: Callable[[Array], Remainders]

    def draw(self, design: Design, probes: Array, message: Array | None, rng: np.random.Generator) -> Pool:
        z = design.proposal.from_unit(self._quantiles(design, rng))
        theta, log_jacobian = self.chart.decode(z)
        log_base = log_jacobian - design.proposal.log_prob(z) - np.log(len(z))
        log_fixed = self._log_fixed(theta)
        remainders = self.reduce(theta).with_message(message)
        at_anchors = self._at_anchors(remainders, probes)
        failures = int(np.isinf(at_anchors).any(axis=1).sum())
        if self.term.common.is_empty:
            log_guide, order, needed = at_anchors[:, 0], np.arange(len(z)), None
        else:
            with np.errstate(invalid="ignore"):
                log_guide = _guide(at_anchors, log_base + log_fixed + self.mean_population(theta, probes))
                order, needed = np.argsort(at_anchors[:, -1] - at_anchors[:, 0], kind="stable"), remainders
        log_values = log_base + log_guide
        return Pool(z, theta, needed, log_guide, log_values, log_values + log_fixed, order, failures)

    def target(self, probes: Array, log_norms: Array | float = 0.0) -> Target:
        """The pulsar's posterior under the probes: Σ_a L(θ, c_a) / norm_a, times its mean population."""

        def log_density(z: Array) -> Array:
            return np.nan_to_num(log_sum_exp(self._log_terms(z, probes) - log_norms), nan=-np.inf, neginf=-np.inf)

        return log_density

    def balanced_target(self, proposal: Cover, probes: Array, rng: np.random.Generator) -> Target:
        """The target in which every anchor counts equally, as it does in a pool's guide."""
        if self.term.common.is_empty:
            return self.target(probes)
        z = proposal.sample(BALANCING_DRAWS, rng)
        log_norms = log_sum_exp(self._log_terms(z, probes) - proposal.log_prob(z)[:, None], axis=0)
        return self.target(probes, np.where(np.isfinite(log_norms), log_norms, np.inf))

    def _log_terms(self, z: Array, probes: Array) -> Array:
        """ln of the posterior density in z at each anchor, shape (points, anchors)."""
        theta, log_jacobian = self.chart.decode(z)
        log_prior = log_jacobian + self._log_fixed(theta) + self.mean_population(theta, probes)
        return self._at_anchors(self.reduce(theta), probes) + log_prior[:, None]

    def recall(self, kept: Array) -> Pool:
        """An earlier run's pool under this prior. It costs no likelihood call, and is blind to a common process."""
        theta, (log_guide, log_values) = kept[:, :-2], kept[:, -2:].T
        log_weights = log_values + self._log_fixed(theta)
        return Pool(self.chart.encode(theta), theta, None, log_guide, log_values, log_weights, np.arange(len(kept)))

    def integrate(self, pool: Pool, outer: Array, picks: int, rng: np.random.Generator) -> Integrals:
        """L(Λ, c) = [Σ_i g_i π(θ_i|Λ) / (N q_i)] × [mean over the picks of L(θ, c) / g], at each `outer` point."""
        with np.errstate(all="ignore"):
            log_sums, picked = self._sum_and_pick(pool, outer, picks, rng)
            possible = (np.abs(log_sums) < -0.1 * IMPOSSIBLE)[:, None]
            log_ratios = self._log_ratios(pool, picked, outer)
            failures = int((possible & (log_ratios == -np.inf)).sum())
            log_ratios = np.where(possible & (log_ratios < np.inf), log_ratios, -np.inf)
            log_total = log_sum_exp(log_ratios)
            shares = np.nan_to_num(np.exp(log_ratios - log_total[:, None]))
        log_likelihood = np.where(np.isfinite(log_total), log_sums + log_total - np.log(picks), -np.inf)
        return Integrals(log_likelihood, picked, log_ratios, shares, failures)

    def _sum_and_pick(self, pool: Pool, outer: Array, picks: int, rng: np.random.Generator) -> tuple[Array, Index]:
        """ln of the guide's sum at each outer point, and points of the pool picked systematically by their terms."""
        natural, statistics, dense = self._tables(pool.theta[pool.order], outer)
        natural = np.hstack([natural, np.ones((len(outer), 1))])
        statistics = np.column_stack([statistics, np.maximum(pool.log_weights[pool.order], IMPOSSIBLE)])
        levels = (np.arange(picks) + rng.random((len(outer), 1))) / picks
        log_sums, picked = np.empty(len(outer)), np.empty(levels.shape, dtype=np.intp)
        step = len(outer) if self.device != "cpu" else TABLE_VALUES // len(statistics)
        for part in chunks(len(outer), step):
            tables = [table(part) for table in dense]
            log_sums[part], picked[part] = sum_and_pick(natural[part], statistics, tables, levels[part], self.device)
        return log_sums, pool.order[picked]

    def _log_ratios(self, pool: Pool, picked: Index, outer: Array) -> Array:
        """ln L - ln g of each picked point, at its own outer point."""
        if pool.remainders is None:
            return np.zeros(picked.shape)
        each = np.repeat(np.arange(len(outer)), picked.shape[1])
        values = self._common_at(outer)
        exact = self.term.common.log_likelihood(pool.remainders, picked.ravel(), values, each, self.device)
        return exact.reshape(picked.shape) - pool.log_guide[picked]

    def _at_anchors(self, remainders: Remainders, probes: Array) -> Array:
        """ln L of each point (rows) with the common signals silent, and at anchors across the probes' range."""
        common, count = self.term.common, len(remainders.offset)
        anchors = self._common_at(probes).ladder(0 if common.is_empty else tuning.ANCHORS)
        rows, each = np.repeat(np.arange(count), len(anchors)), np.tile(np.arange(len(anchors)), count)
        return common.log_likelihood(remainders, rows, anchors, each, self.device).reshape(count, -1)

    def mean_population(self, theta: Array, probes: Array, log_norms: Array | float = 0.0) -> Array:
        """ln π(θ|Λ) averaged over the probes, each divided by its norm."""
        natural, statistics, dense = self._tables(theta, probes)
        with np.errstate(all="ignore"):
            table = sum((table(slice(None)) for table in dense), natural @ statistics.T)
            table -= np.reshape(log_norms, (-1, 1))
            top = np.maximum(table.max(axis=0), IMPOSSIBLE)
            return np.log(np.exp(table - top, dtype=np.float32).mean(axis=0, dtype=float)) + top

    def _tables(self, theta: Array, outer: Array) -> tuple[Array, Array, list[Any]]:
        """ln π(θ_i|Λ_j) as natural @ statistics.T, plus tables that are computed for a slice of `outer`."""
        natural, statistics, dense = [np.empty((len(outer), 0))], [np.empty((len(theta), 0))], []
        for factor in self.factors:
            for values in np.moveaxis(self._members(factor, theta), 1, 0) if factor.parents else ():

                def table(part: slice, factor: Factor = factor, values: Array = values) -> Any:
                    with np.errstate(all="ignore"):
                        return factor.population.log_table(values, **factor.hyper_values(outer[part], self.outer_place))

                if isinstance(table(slice(1)), tuple):
                    left, right = table(slice(None))
                    natural.append(left)
                    statistics.append(right)
                else:
                    dense.append(table)
        return np.hstack(natural), np.hstack(statistics), dense

    def _log_fixed(self, theta: Array) -> Array:
        fixed = (factor for factor in self.factors if not factor.parents)
        terms = (f.population.log_prob(self._members(f, theta), **f.hyper).sum(axis=-1) for f in fixed)
        return sum(terms, np.zeros(len(theta)))

    def _members(self, factor: Factor, theta: Array) -> Array:
        return theta[:, factor.columns(self.term.own_names)]

    def _common_at(self, outer: Array) -> CommonValues:
        return self.term.common.at(outer[:, [self.outer_place[name] for name in self.term.common_names]])

    def _quantiles(self, design: Design, rng: np.random.Generator) -> Array:
        def sobol(dims: int, count: int) -> Array:
            return qmc.Sobol(dims, bits=50, rng=rng).random(count) if dims else np.empty((count, 0))

        slow = rng.permutation(sobol(len(self.term.slow_names), design.slow_count))
        fast = sobol(len(self.term.fast_names), design.slow_count * design.repeats)
        return np.hstack([np.repeat(slow, design.repeats, axis=0), fast])


def is_light(term: Term) -> bool:
    """Whether a pulsar has so few parameters that weighted draws suffice to fit its proposal."""
    return len(term.own_names) <= tuning.MAX_LIGHT_PULSAR


def _guide(at_anchors: Array, log_base: Array) -> Array:
    """ln g = ln Σ_a L(θ, c_a) / L(c_a), where L(c_a) is the pool's sum under the weights `log_base`.

    Each anchor counts equally, however unlikely it is: its own weight is the outer sampler's business.
    """
    log_norms = log_sum_exp(at_anchors + log_base[:, None], axis=0)
    log_guide = log_sum_exp(at_anchors - np.where(np.isfinite(log_norms), log_norms, at_anchors.max()))
    return np.where(np.isnan(log_guide), -np.inf, log_guide)
