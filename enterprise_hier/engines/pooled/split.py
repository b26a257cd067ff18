"""A model divided among its pulsars, and how their tasks are run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...execution.runner import Parcel, Runner, Task
from ...importance.chart import Chart
from ...importance.ridges import straightened
from ...likelihood.array import ArrayLikelihood
from ...likelihood.remainders import Remainders
from ...priors.hierarchy import Hierarchy
from ...support.arrays import Array, Index, chunks, positions
from ..engine import Job
from . import tuning
from .pulsar_integral import PulsarIntegral, is_light

Output = TypeVar("Output")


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
    runner: Runner

    @classmethod
    def of(cls, job: Job, likelihood: ArrayLikelihood) -> "Split":
        prior = job.prior.hierarchy
        draws = prior.sample(tuning.PRIOR_DRAWS, job.rng)
        own_names = {name for term in likelihood.terms for name in term.own_names}
        outer_names = [name for name in prior.names if name not in own_names]
        outer_place = {name: i for i, name in enumerate(outer_names)}
        parcels = []
        for term in likelihood.terms:
            factors = tuple(part for factor in prior.factors if (part := factor.restricted(term.own_names)).members)
            chart = straightened(Chart.of(prior, draws, term.own_names), term.ridges, prior)
            reduce = partial(term.reduce, device=job.device)
            integral = PulsarIntegral(term, chart, factors, outer_place, job.layout(term.own_names), job.device, reduce)
            parcels.append(Parcel(term.pulsar, integral))
        own = tuple(positions(term.own_names, prior.names) for term in likelihood.terms)
        outer = positions(outer_names, prior.names)
        return cls(prior, likelihood, draws, prior.restricted(outer_names), outer, own, tuple(parcels), job.runner)

    @property
    def pulsars(self) -> list[str]:
        return [term.pulsar for term in self.likelihood.terms]

    def map(
        self, stage: str, function: Callable[..., Output], calls: Sequence[tuple[int, tuple[Any, ...]]]
    ) -> list[Output]:
        """`function(pulsar, *arguments)` for each call, which is a pulsar's place and the arguments.

        Each call is one task, unless its pulsar is heavy. That one's runs here and sends out its likelihoods
        in pieces, so that one pulsar uses every worker, shows progress, and loses little to a kill.
        """
        heavy = [self._is_heavy(p) for p, _ in calls]
        tasks = [
            Task(function, self.parcels[p], given) for (p, given), own in zip(calls, heavy, strict=True) if not own
        ]
        light = iter(self.runner.map(stage, tasks))
        outputs = []
        for (p, given), own in zip(calls, heavy, strict=True):
            outputs.append(function(self._spread(p, stage), *given) if own else next(light))
        return outputs

    def _is_heavy(self, p: int) -> bool:
        term = self.likelihood.terms[p]
        is_dear = len(term.whole[1].columns) > tuning.MAX_CHEAP_COLUMNS
        return not is_light(term) and (is_dear or len(self.own) < tuning.ENOUGH_PULSARS)

    def _spread(self, p: int, stage: str) -> PulsarIntegral:
        parcel = self.parcels[p]

        def reduce(theta: Array) -> Remainders:
            tasks = [Task(_reduce_task, parcel, (theta[part],)) for part in chunks(len(theta), tuning.POINTS_PER_TASK)]
            pieces = self.runner.map(f"{stage}, {parcel.name}", tasks)
            offset = np.concatenate([piece.offset for piece in pieces])
            return Remainders(offset, np.concatenate([piece.matrices for piece in pieces]))

        return replace(parcel.contents, reduce=reduce)


def _reduce_task(pulsar: PulsarIntegral, theta: Array) -> Remainders:
    return pulsar.reduce(theta)
