"""The pools' draws under the correlations: each weight is multiplied by the correlated likelihood, over
the one that the pools drew it under."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...importance.estimates import SharedError
from ...importance.integrand import Batch, Integrand, Points
from ...importance.weights import normalised, resample
from ...support.arrays import Array, Index, log_sum_exp, positions
from . import tuning
from .integrand import PooledBatch, PooledIntegrand
from .stand_in import Gaps, StandIn


class TooRough(Exception):
    """Ends an estimate whose stand-in leaves these `gaps`: no number of draws would make up for them."""

    def __init__(self, gaps: Gaps) -> None:
        self.gaps = gaps


@dataclass(frozen=True, eq=False)
class CorrectedBatch(Batch):
    """A batch under the correlations, and the one that the pools made.

    Attributes
    ----------
    log_data
        The stand-in's ln L of each draw's `values`, where it was evaluated.
    gaps
        The exact calls by which `log_likelihood` was corrected.
    """

    pooled: PooledBatch
    log_data: Array
    gaps: Gaps


@dataclass(frozen=True, eq=False)
class ReweightedIntegrand(Integrand[CorrectedBatch]):
    """The pools draw as if there were no correlations. The stand-in's gaps may scatter by `tolerance`."""

    pools: PooledIntegrand
    stand_in: StandIn
    tolerance: float = np.inf

    def log_prior(self, x: Array) -> Array:
        return self.pools.log_prior(x)

    def rehearse(
        self, stage: str, points: Points, probes: Array, rng: np.random.Generator
    ) -> tuple[Self, CorrectedBatch]:
        pools, batch = self.pools.rehearse(stage, points, probes, rng)
        # A round has one batch, which is split so that several workers can share it.
        task_size = -(-len(points.x) // tuning.TASKS_PER_ROUND)
        return replace(self, pools=pools), self._corrected(stage, [batch], task_size, rng)[0]

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[CorrectedBatch]]:
        pools, batches = self.pools.evaluate(stage, points, probes, rng)
        # Draws of one batch share their pools' slow points, so they are cheapest evaluated together.
        return replace(self, pools=pools), self._checked(self._corrected(stage, batches, len(points[0].x), rng), rng)

    def shared_error(self, batches: Sequence[CorrectedBatch], probes: Array) -> SharedError:
        gaps = Gaps.joined([batch.gaps for batch in batches])
        if gaps.scatter > self.tolerance:
            raise TooRough(gaps)
        return gaps.added_to(self.pools.shared_error([batch.pooled for batch in batches], probes))

    def enlarged(self, error: SharedError) -> Self:
        return replace(self, pools=self.pools.enlarged(error))

    def physical(self, values: Array) -> Array:
        return values[:, positions(self.stand_in.remote.names, self.pools.split.prior.names)]

    def _corrected(
        self, stage: str, batches: Sequence[PooledBatch], task_size: int, rng: np.random.Generator
    ) -> list[CorrectedBatch]:
        """Russian roulette: a draw is evaluated with some chance, and its weight divided by that."""
        remote, corrected = self.stand_in.remote, []
        log_chances = [self._log_chances(batch.log_weights) for batch in batches]
        kept = [np.flatnonzero(np.log(rng.random(len(chance))) < chance) for chance in log_chances]
        chosen = [self.physical(batch.values[rows]) for batch, rows in zip(batches, kept, strict=True)]
        found = remote.each(chosen, f"{stage} (correlations)", task_size)
        for batch, rows, chance, x, own in zip(batches, kept, log_chances, chosen, found, strict=True):
            log_likelihood, log_data = np.full((2, len(chance)), -np.inf)
            log_data[rows] = own
            log_likelihood[rows] = batch.log_likelihood[rows] + own - batch.log_terms[rows] - chance[rows]
            failures, unchecked = batch.failures + remote.failures(x, own), Gaps(batch.values[:0], own[:0])
            corrected.append(
                CorrectedBatch(batch.points, batch.values, log_likelihood, failures, batch, log_data, unchecked)
            )
        return corrected

    def _checked(self, batches: Sequence[CorrectedBatch], rng: np.random.Generator) -> list[CorrectedBatch]:
        """Each batch's weights times the mean of exact over stand-in at a few of its draws, which makes Z unbiased."""
        drawn = [_drawn(batch, self.stand_in.checks, rng) for batch in batches]
        points = [self.physical(batch.values[rows]) for batch, rows in zip(batches, drawn, strict=True)]
        checked = []
        for batch, rows, exact in zip(batches, drawn, self.stand_in.exact_values(points), strict=True):
            # A gap beyond these limits only has to make the stand-in grow.
            gaps = Gaps(batch.values[rows], np.clip(exact - batch.log_data[rows], -1e6, 1e6))
            checked.append(replace(batch, log_likelihood=batch.log_likelihood + gaps.log_factor, gaps=gaps))
        return checked

    def _log_chances(self, log_weights: Array) -> Array:
        log_shares = log_weights - log_sum_exp(log_weights)
        return np.minimum(log_shares + np.log(len(log_weights) / tuning.ROULETTE), 0.0)


@dataclass(frozen=True, eq=False)
class AnnealedIntegrand(ReweightedIntegrand):
    """Each round also updates the pools' messages, so that they draw ever closer to the correlated posterior."""

    strength: float = 1.0

    def observed(self, batch: Batch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        return self.having_heard(batch.values[resample(weights, tuning.MESSAGE_DRAWS, rng)]) if self.strength else self

    def having_heard(self, values: Array) -> Self:
        """With the messages of these equally weighted draws."""
        messages = self.stand_in.messages(self.physical(values))
        return replace(self, pools=self.pools.with_messages({p: self.strength * own for p, own in messages.items()}))

    def _log_chances(self, log_weights: Array) -> Array:
        # With messages, the pools' product says nothing of the weight: it counts each pair twice.
        return np.where(np.isfinite(log_weights), 0.0, -np.inf)


def _drawn(batch: Batch, count: int, rng: np.random.Generator) -> Index:
    """Rows of a batch in proportion to their weights; none if it has no weight."""
    if not count or not np.isfinite(batch.log_weights).any():
        return np.empty(0, dtype=np.intp)
    return resample(normalised(batch.log_weights), count, rng)
