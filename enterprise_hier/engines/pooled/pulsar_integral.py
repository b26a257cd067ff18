"""One pulsar's likelihood with its own parameters θ integrated out, by a pool of draws.

    L(Λ, c) = ∫ L(θ, c) π(θ|Λ) dθ  ≈  mean over i of  L(θ_i, c) π(θ_i|Λ) / q(θ_i),   θ_i ~ q

The pool is a scrambled Sobol set, drawn anew for each batch, so every estimate is unbiased.
L(θ_i, c) costs a small factorisation, too much for every pair (i, c).
So g_i, its average over a few typical c, stands in for it; a few points are then picked in
proportion to their terms, and the mean of their L(θ_i, c) / g_i corrects the sum without bias.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

from ...importance.chart import Chart
from ...likelihood.common import CommonValues
from ...likelihood.kernels import sum_and_pick
from ...likelihood.remainders import Remainders
from ...likelihood.terms import Term
from ...priors.hierarchy import Factor
from ...support.arrays import Array, Index, chunks, log_sum_exp
from .design import Design

ANCHORS = 7
TABLE_VALUES = 2**16
IMPOSSIBLE = -1e200


@dataclass(frozen=True, eq=False)
class Pool:
    """Draws `theta`, and their coordinates `z`.

    Attributes
    ----------
    remainders
        What corrects the guide g to the likelihood; None where g is taken as it is.
    log_values, log_weights
        ln[g / (N q)], and that with the fixed priors.
    order
        The points in order of how much they gain from a loud common process, so that picks are stratified.
    """

    z: Array
    theta: Array
    remainders: Remainders | None
    log_guide: Array
    log_values: Array
    log_weights: Array
    order: Index
    failures: int = 0


@dataclass(frozen=True, eq=False)
class Pulsar:
    """A term, the factors of the prior on its own parameters, and where it finds the outer ones."""

    term: Term
    chart: Chart
    factors: tuple[Factor, ...]
    outer_place: dict[str, int]
    device: str

    def draw(self, design: Design, probes: Array, message: Array | None, rng: np.random.Generator) -> Pool:
        z = design.proposal.from_unit(self._quantiles(design, rng))
        theta, log_jacobian = self.chart.decode(z)
        log_base, log_fixed = log_jacobian - design.proposal.log_prob(z) - np.log(len(z)), self._log_fixed(theta)
        remainders = self.term.reduce(theta, self.device).with_message(message)
        common = self.term.common
        anchors = self._common_at(probes).ladder(0 if common.is_empty else ANCHORS)
        rows, each = np.repeat(np.arange(len(z)), len(anchors)), np.tile(np.arange(len(anchors)), len(z))
        at_anchors = common.log_likelihood(remainders, rows, anchors, each, self.device).reshape(len(z), -1)
        if not common.is_empty:
            with np.errstate(invalid="ignore"):
                # Each anchor counts equally, however unlikely it is: its own weight is the outer sampler's business.
                log_typical = log_base + log_fixed + self.mean_population(theta, probes)
                norms = log_sum_exp(at_anchors + log_typical[:, None], axis=0)
                log_guide = log_sum_exp(at_anchors - np.where(np.isfinite(norms), norms, at_anchors.max()))
                order = np.argsort(at_anchors[:, -1] - at_anchors[:, 0], kind="stable")
            log_guide = np.where(np.isnan(log_guide), -np.inf, log_guide)
        else:
            log_guide, order = at_anchors[:, 0], rows
        log_values, failures = log_base + log_guide, int(np.isnan(remainders.offset).sum())
        needed = None if common.is_empty else remainders
        return Pool(z, theta, needed, log_guide, log_values, log_values + log_fixed, order, failures)

    def recall(self, kept: Array) -> Pool:
        """An earlier run's pool under this prior. It costs no likelihood call, and is blind to a common process."""
        theta, (log_guide, log_values) = kept[:, :-2], kept[:, -2:].T
        log_weights = log_values + self._log_fixed(theta)
        return Pool(self.chart.encode(theta), theta, None, log_guide, log_values, log_weights, np.arange(len(kept)))

    def integrate(
        self, pool: Pool, outer: Array, picks: int, rng: np.random.Generator
    ) -> tuple[Array, Index, Array, Array]:
        """For each outer draw: the estimate of ln L; the points picked; their ln L - ln g; their shares of it."""
        natural, statistics, dense = self._tables(pool.theta[pool.order], outer)
        natural = np.hstack([natural, np.ones((len(outer), 1))])
        statistics = np.column_stack([statistics, np.maximum(pool.log_weights[pool.order], IMPOSSIBLE)])
        levels = (np.arange(picks) + rng.random((len(outer), 1))) / picks
        log_sums, picked = np.empty(len(outer)), np.empty(levels.shape, dtype=np.intp)
        step = len(outer) if self.device != "cpu" else TABLE_VALUES // len(statistics)
        with np.errstate(all="ignore"):
            for part in chunks(len(outer), step):
                tables = [table(part) for table in dense]
                log_sums[part], picked[part] = sum_and_pick(
                    natural[part], statistics, tables, levels[part], self.device
                )
            picked = pool.order[picked]
            ratios = np.zeros(picked.shape)
            if pool.remainders is not None:
                each = np.repeat(np.arange(len(outer)), picks)
                exact = self.term.common.log_likelihood(
                    pool.remainders, picked.ravel(), self._common_at(outer), each, self.device
                )
                ratios = exact.reshape(picked.shape) - pool.log_guide[picked]
            ratios = np.where((ratios < np.inf) & (np.abs(log_sums) < -0.1 * IMPOSSIBLE)[:, None], ratios, -np.inf)
            log_total = log_sum_exp(ratios)
            shares = np.nan_to_num(np.exp(ratios - log_total[:, None]))
        return np.where(np.isfinite(log_total), log_sums + log_total - np.log(picks), -np.inf), picked, ratios, shares

    def mean_population(self, theta: Array, probes: Array) -> Array:
        """ln π(θ|Λ) averaged over the probes."""
        natural, statistics, dense = self._tables(theta, probes)
        with np.errstate(all="ignore"):
            table = sum((table(slice(None)) for table in dense), natural @ statistics.T)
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
