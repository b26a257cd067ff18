"""The array's likelihood of the outer parameters (Λ, c), as a product of the pulsars' pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...importance.estimates import SharedError
from ...importance.integrand import Batch, Integrand, Points
from ...importance.tuning import PROBES
from ...results.tables import Tables
from ...search.tuning import MATERIAL_MASS
from ...support.arrays import Array
from ..kept_pools import Earlier, pool_tables
from . import tuning
from .design import Design, enlarged
from .first_fit import Start, check_task, first_fit_task
from .pool_error import pool_error
from .split import Split
from .tasks import Contribution, ProbeSums, Request, estimate_task, rehearsal_task


@dataclass(frozen=True, eq=False)
class Supply:
    """Where one pulsar's pools come from: `kept` ones first, then new ones of its `design`, under any `message`.

    `leads` are what the search found, in the pulsar's chart.
    """

    design: Design
    leads: Array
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
    supplies: tuple[Supply, ...]
    power: float = tuning.FIRST_POWER

    @classmethod
    def fitted(cls, split: Split, earlier: Earlier, rng: np.random.Generator) -> "PooledIntegrand":
        """With each pulsar fitted on its own, under populations and common processes from the prior."""
        draws, count = split.prior_draws, len(split.own)
        kept = [earlier.pools_for(term, split.prior, draws) for term in split.likelihood.terms]
        starts = [
            Start(draws[:, columns], draws[:PROBES, split.outer], pools, count, _seed(rng))
            for columns, pools in zip(split.own, kept, strict=True)
        ]
        fits = split.map("searching and fitting each pulsar", first_fit_task, list(enumerate(zip(starts))))
        supplies = [
            Supply(fit.design, fit.leads, pools if fit.used_kept_pools else ())
            for fit, pools in zip(fits, kept, strict=True)
        ]
        return cls(split, tuple(supplies))

    def checked(self, probes: Array, rng: np.random.Generator) -> tuple[Self, dict[str, float]]:
        """With every pulsar's leads covered under `probes`; and the material shares that pulsars' pools had missed."""
        calls = [(p, (supply.design, supply.leads, probes, _seed(rng))) for p, supply in enumerate(self.supplies)]
        outputs = self.split.map("checking each pulsar's modes", check_task, calls)
        supplies, missed = [], {}
        for pulsar, supply, output in zip(self.split.pulsars, self.supplies, outputs, strict=True):
            if output.missed > MATERIAL_MASS:
                missed[pulsar] = output.missed
            unchanged = supply.kept and pulsar not in missed
            supplies.append(supply if unchanged else replace(supply, design=output.design, kept=()))
        return replace(self, supplies=tuple(supplies)), missed

    def log_prior(self, x: Array) -> Array:
        return self.split.outer_prior.log_prob(x)

    def rehearse(self, stage: str, points: Points, probes: Array, rng: np.random.Generator) -> tuple[Self, PooledBatch]:
        allowed = max(tuning.PICKING_VARIANCE / len(self.supplies), tuning.LEAST_PICKING_VARIANCE)
        # Tempering scales the noise in ln L as it does ln L itself, so early rounds need few picks.
        allowed /= self.power**2
        calls = [(p, (supply.request(0, points, probes, rng), allowed)) for p, supply in enumerate(self.supplies)]
        outputs = self.split.map(stage, rehearsal_task, calls)
        supplies = tuple(
            replace(supply, design=output.design, kept=supply.kept[1:] + supply.kept[:1])
            for supply, output in zip(self.supplies, outputs, strict=True)
        )
        return replace(self, supplies=supplies), self._batch(points, [output.contribution for output in outputs], ())

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[PooledBatch]]:
        calls = [
            (p, (supply.request(turn, each, probes, rng),))
            for p, supply in enumerate(self.supplies)
            for turn, each in enumerate(points)
        ]
        outputs = self.split.map(stage, estimate_task, calls)
        batches = []
        for turn, each in enumerate(points):
            own = outputs[turn :: len(points)]
            batches.append(self._batch(each, [output.contribution for output in own], [output.pool for output in own]))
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

    def _batch(self, points: Points, parts: Sequence[Contribution], pools: Sequence[Array]) -> PooledBatch:
        values = np.empty((len(points.x), len(self.split.prior.names)))
        values[:, self.split.outer] = points.x
        for columns, part in zip(self.split.own, parts, strict=True):
            values[:, columns] = part.theta
        log_likelihood = np.sum([part.log_likelihood for part in parts], axis=0)
        failures = sum(part.failures for part in parts)
        log_terms = np.sum([part.log_term for part in parts], axis=0)
        probe_sums = tuple(part.probes for part in parts)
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
