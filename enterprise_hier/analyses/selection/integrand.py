"""A candidate's likelihood of its signals' parameters, with EFACs and EQUADs integrated out by one draw each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...importance.chart import Chart
from ...importance.integrand import Batch, Integrand, Points
from ...importance.weights import resample
from ...likelihood.rough import rough_likelihood
from ...likelihood.terms import Term
from ...likelihood.white_slices import WhiteSlices
from ...model import Model
from ...priors.hierarchy import Hierarchy
from ...search.layout import Layout, Target
from ...support.arrays import Array, Index, open_unit, positions
from . import tuning
from .white_grids import WhiteGrids

CHART_DRAWS = 1024


@dataclass(frozen=True, eq=False)
class Space:
    """A model of one pulsar under fixed priors, with its parameters x split in two.

    The `white` ones are those that the `slices` serve, if any. The `outer` ones are all others, and have the `chart`.
    The `term` is its likelihood, to `tuning.WEIGHT_TOLERANCE`.
    """

    model: Model
    term: Term | None
    slices: WhiteSlices | None
    chart: Chart
    white: Index
    outer: Index

    @classmethod
    def of(cls, model: Model, rng: np.random.Generator) -> "Space":
        by_pulsar, names = model.likelihood.by_pulsar, model.names
        term = by_pulsar.terms[0].within(tuning.WEIGHT_TOLERANCE) if by_pulsar else None
        slices = WhiteSlices.of(term) if term else None
        white = slices.names if slices else ()
        outer = [name for name in names if name not in white]
        chart = Chart.of(model.prior, model.prior.sample(CHART_DRAWS, rng), outer)
        space = cls(model, term, slices, chart, positions(white, names), positions(outer, names))
        space.release()
        return space

    def release(self) -> None:
        """Free the likelihood's stored matrices, which for all candidates together would take gigabytes."""
        if self.term and (by_pulsar := self.model.likelihood.by_pulsar):
            self.term.release()
            by_pulsar.terms[0].release()

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.chart.reference.names, self.model.parts.groups, self.model.owners)

    @cached_property
    def outer_prior(self) -> Hierarchy:
        return self.model.prior.hierarchy.restricted(self.chart.reference.names)

    @cached_property
    def white_prior(self) -> Hierarchy:
        return self.model.prior.hierarchy.restricted(self.slices.names if self.slices else ())

    def log_likelihood(self, x: Array) -> Array:
        if self.term:
            return self.term.log_likelihood(x[:, positions(self.term.names, self.model.names)])
        return self.model.likelihood(x[:, positions(self.model.physical_names, self.model.names)])

    def pinned(self, point: Array) -> Target:
        """Roughly the posterior in the chart, with the white noise of `point`."""
        log_likelihood = self._rough()

        def log_density(z: Array) -> Array:
            outer, log_jacobian = self.chart.decode(z)
            log_base = log_jacobian + self.outer_prior.log_prob(outer)
            x = np.tile(point, (len(z), 1))
            x[:, self.outer] = np.where(np.isfinite(log_base)[:, None], outer, point[self.outer])
            return np.nan_to_num(log_likelihood(x) + log_base, nan=-np.inf, neginf=-np.inf)

        return log_density

    def _rough(self) -> Callable[[Array], Array]:
        if self.term is None or any(process.dense for process in self.term.processes):
            return self.log_likelihood
        rough, inputs = rough_likelihood(self.term), positions(self.term.names, self.model.names)
        return lambda x: rough(x[:, inputs])

    def coordinates(self, x: Array) -> Array:
        return self.chart.encode(x[:, self.outer])

    def moved(self, point: Array, z: Array) -> Array:
        """`point` with its outer parameters at the coordinates `z`."""
        moved = point.copy()
        moved[self.outer] = self.chart.decode(z[None])[0][0]
        return moved

    def with_white(self, point: Array, u: Array) -> Array:
        """`point` with its white noise at the quantiles `u`."""
        moved = point.copy()
        moved[self.white] = self.white_prior.from_unit(open_unit(u[None]))[0]
        return moved

    def grids(self, points: Array, earlier: WhiteGrids | None = None) -> WhiteGrids | None:
        """From the slices through `points`. Where none can be taken, the `earlier` grids."""
        if (slices := self.slices) is None:
            return None
        found = map(slices.anchor, points[:, positions(slices.term.names, self.model.names)])
        if not (anchors := [anchor for anchor in found if anchor]):
            return earlier
        return WhiteGrids.fit(lambda u: slices.gains(anchors, self.white_prior.from_unit(u)), slices.own.shape, earlier)


@dataclass(frozen=True, eq=False)
class CandidateBatch(Batch):
    """Its `log_likelihood` includes the white noise's prior over its proposal; `log_data` is ln L alone."""

    log_data: Array


@dataclass(frozen=True, eq=False)
class CandidateIntegrand(Integrand[CandidateBatch]):
    """With no `grids`, any white parameters are drawn from their prior."""

    space: Space
    grids: WhiteGrids | None

    def log_prior(self, x: Array) -> Array:
        return self.space.outer_prior.log_prob(x) + np.zeros(len(x))

    def log_white_proposal(self, x: Array) -> Array:
        """ln of the proposal over the prior, at points of all parameters."""
        space = self.space
        return self.grids.log_prob(space.white_prior.to_unit(x[:, space.white])) if self.grids else np.zeros(len(x))

    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[CandidateBatch]]:
        return self, [self.completed(own, rng) for own in points]

    def observed(self, batch: CandidateBatch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        anchors = batch.values[resample(weights, tuning.ANCHORS, rng)]
        return replace(self, grids=self.space.grids(anchors, self.grids))

    def completed(self, points: Points, rng: np.random.Generator) -> CandidateBatch:
        space, count = self.space, len(points.x)
        values = np.empty((count, len(space.model.names)))
        values[:, space.outer] = points.x
        u = self.grids.sample(count, rng) if self.grids else open_unit(rng.random((count, len(space.white))))
        if len(space.white):
            values[:, space.white] = space.white_prior.from_unit(u)
        log_data = space.log_likelihood(values)
        log_proposal = self.grids.log_prob(u) if self.grids else 0.0
        return CandidateBatch(points, values, log_data - log_proposal, int(np.isinf(log_data).sum()), log_data)
