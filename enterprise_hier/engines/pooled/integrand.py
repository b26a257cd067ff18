"""The array's likelihood of the outer parameters (Λ, c), as a product of the pulsars' pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...execution.runner import Parcel, Runner, Task
from ...importance.chart import Chart
from ...importance.estimates import SharedError
from ...importance.integrand import Batch, Integrand, Points
from ...importance.tuning import PROBES
from ...likelihood.array import ArrayLikelihood
from ...priors.hierarchy import Hierarchy
from ...results.tables import Tables
from ...support.arrays import Array, Index, positions
from ..kept_pools import Earlier, pool_tables
from . import tuning
from .design import Design, enlarged
from .pool_error import pool_error
from .pulsar_integral import PulsarIntegral
from .tasks import ProbeSums, Request, Share, design_task, estimate_task, rehearsal_task


@dataclass(frozen=True, eq=False)
class Split:
    """A model divided into its outer parameters and each pulsar's own.

    Attributes
    ----------
    prior_draws
        Draws from the whole prior.
    outer, own
        The columns, among all parameters, of the outer ones and of each pulsar's.
    parcels
        Each pulsar's `PulsarIntegral`.
    """

    prior: Hierarchy
    likelihood: ArrayLikelihood
    prior_draws: Array
    outer_prior: Hierarchy
    outer: Index
    own: tuple[Index, ...]
    parcels: tuple[Parcel, ...]

    @classmethod
    def of(cls, prior: Hierarchy, likelihood: ArrayLikelihood, device: str, rng: np.random.Generator) -> "Split":
        draws = prior.sample(tuning.PRIOR_DRAWS, rng)
        own_names = {name for term in likelihood.terms for name in term.own_names}
        outer_names = [name for name in prior.names if name not in own_names]
        outer_place = {name: i for i, name in enumerate(outer_names)}
        parcels = []
        for term in likelihood.terms:
            factors = tuple(part for factor in prior.factors if (part := factor.restricted(term.own_names)).members)
            chart = Chart.of(prior, draws, term.own_names)
            parcels.append(Parcel(term.pulsar, PulsarIntegral(term, chart, factors, outer_place, device)))
        own = tuple(positions(term.own_names, prior.names) for term in likelihood.terms)
        outer = positions(outer_names, prior.names)
        return cls(prior, likelihood, draws, prior.restricted(outer_names), outer, own, tuple(parcels))

    @property
    def pulsars(self) -> list[str]:
        return [term.pulsar for term in self.likelihood.terms]


@dataclass(frozen=True, eq=False)
class Supply:
    """Where one pulsar's pools come from: `kept` ones first, then new ones of its `design`, under any `message`."""

    design: Design
    kept: tuple[Array, ...] = ()
    message: Array | None = None

    def request(self, turn: int, points: Points, probes: Array, rng: np.random.Generator) -> Request:
        """For the pool that is `turn` places down the line."""
        kept = self.kept[turn] if turn < len(self.kept) else None
        return Request(self.design, kept, self.message, points.x, probes, _seed(rng))


@dataclass(frozen=True, eq=False)
class PooledBatch(Batch):
    """A batch with what the pools' error and the correlations need.

    Attributes
    ----------
    log_terms
        ln L of each draw's `values`, as the pools saw it.
    probe_sums, pools
        One for each pulsar. A rehearsal keeps no pools.
    """

    log_terms: Array
    probe_sums: tuple[ProbeSums, ...]
    pools: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class PooledIntegrand(Integrand[PooledBatch]):
    """Treats any common process as uncorrelated. `power` is the tempering of the latest round.

    A kept pool may serve any number of rehearsals, but only one batch of the estimate.
    """

    split: Split
    runner: Runner
    supplies: tuple[Supply, ...]
    power: float = tuning.FIRST_POWER

    @classmethod
    def fitted(cls, split: Split, earlier: Earlier, runner: Runner, rng: np.random.Generator) -> "PooledIntegrand":
        """With each pulsar fitted on its own, under populations and common processes from the prior."""
        probes = split.prior_draws[:PROBES, split.outer]
        least_count = max(tuning.LEAST_ARRAY_COUNT // len(split.parcels), tuning.LEAST_SLOW_COUNT)
        kept = [earlier.pools_for(term, split.prior, split.prior_draws) for term in split.likelihood.terms]
        tasks = [
            Task(design_task, parcel, (split.prior_draws[:, columns], probes, least_count, pools, _seed(rng)))
            for parcel, columns, pools in zip(split.parcels, split.own, kept, strict=True)
        ]
        fits = runner.map("fitting each pulsar", tasks)
        supplies = (Supply(fit.design, own if fit.used_kept_pools else ()) for fit, own in zip(fits, kept, strict=True))
        return cls(split, runner, tuple(supplies))

    def log_prior(self, x: Array) -> Array:
        return self.split.outer_prior.log_prob(x)

    def rehearse(self, stage: str, points: Points, probes: Array, rng: np.random.Generator) -> tuple[Self, PooledBatch]:
        allowed = max(tuning.PICKING_VARIANCE / len(self.supplies), tuning.LEAST_PICKING_VARIANCE)
        # Tempering scales the noise in ln L as it does ln L itself, so early rounds need few picks.
        allowed /= self.power**2
        tasks = [
            Task(rehearsal_task, parcel, (supply.request(0, points, probes, rng), allowed))
            for parcel, supply in zip(self.split.parcels, self.supplies, strict=True)
        ]
        outputs = self.runner.map(stage, tasks)
        supplies = tuple(
            replace(supply, design=output.design, kept=supply.kept[1:] + supply.kept[:1])
            for supply, output in zip(self.supplies, outputs, strict=True)
        )
        return replace(self, supplies=supplies), self._batch(points, [output.share for output in outputs], ())

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[PooledBatch]]:
        tasks = [
            Task(estimate_task, parcel, (supply.request(turn, each, probes, rng),))
            for parcel, supply in zip(self.split.parcels, self.supplies, strict=True)
            for turn, each in enumerate(points)
        ]
        outputs = self.runner.map(stage, tasks)
        batches = []
        for turn, each in enumerate(points):
            own = outputs[turn :: len(points)]
            batches.append(self._batch(each, [output.share for output in own], [output.pool for output in own]))
        supplies = tuple(replace(supply, kept=supply.kept[len(points) :]) for supply in self.supplies)
        return replace(self, supplies=supplies), batches

    def observed(self, batch: PooledBatch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        return replace(self, power=power)

    def shared_error(self, batches: Sequence[PooledBatch], probes: Array) -> SharedError:
        by_pulsar = zip(*(batch.probe_sums for batch in batches), strict=True)
        sums = dict(zip(self.split.pulsars, by_pulsar, strict=True))
        return pool_error(sums, self.split.own, self.split.outer, probes)

    def enlarged(self, error: SharedError) -> Self:
        if not error.of_log_likelihood:
            return self
        variances = np.array(list(error.by_pulsar.values()))
        variances *= error.of_log_likelihood / variances.sum()
        designs = enlarged([supply.design for supply in self.supplies], variances)
        supplies = (replace(supply, design=design) for supply, design in zip(self.supplies, designs, strict=True))
        return replace(self, supplies=tuple(supplies))

    def without_kept_pools(self) -> Self:
        return replace(self, supplies=tuple(replace(supply, kept=()) for supply in self.supplies))

    def with_messages(self, messages: dict[int, Array]) -> Self:
        """With a message for each pulsar whose place is a key of `messages`."""
        supplies = (replace(supply, message=messages.get(p)) for p, supply in enumerate(self.supplies))
        return replace(self, supplies=tuple(supplies))

    def _batch(self, points: Points, shares: Sequence[Share], pools: Sequence[Array]) -> PooledBatch:
        values = np.empty((len(points.x), len(self.split.prior.names)))
        values[:, self.split.outer] = points.x
        for columns, share in zip(self.split.own, shares, strict=True):
            values[:, columns] = share.theta
        log_likelihood = np.sum([share.log_likelihood for share in shares], axis=0)
        failures = sum(share.failures for share in shares)
        log_terms = np.sum([share.log_term for share in shares], axis=0)
        probe_sums = tuple(share.probes for share in shares)
        return PooledBatch(points, values, log_likelihood, failures, log_terms, probe_sums, tuple(pools))


def kept_tables(split: Split, batches: Sequence[PooledBatch], rng: np.random.Generator) -> Tables:
    """The batches' pools, as a result keeps them."""
    pools = {
        term.pulsar: (term.own_names, [batch.pools[p] for batch in batches])
        for p, term in enumerate(split.likelihood.terms)
    }
    return pool_tables(pools, split.prior, split.prior_draws, rng)


def pool_sizes(split: Split, batches: Sequence[PooledBatch]) -> dict[str, int]:
    return {pulsar: sum(len(batch.pools[p]) for batch in batches) for p, pulsar in enumerate(split.pulsars)}


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
