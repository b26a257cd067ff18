"""A proposal for the outer parameters, with the chart in which it is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..support.arrays import Array
from . import tuning
from .chart import Chart
from .cover import Cover
from .integrand import AnyBatch, Batch, Integrand, Points
from .weights import resample


@dataclass(frozen=True)
class Sizes:
    """Draws in a batch, and the least number of batches in an estimate, whose own may be `smaller`."""

    batch: int
    least_batches: int
    smaller: int | None = None

    def just_enough(self, ess: float, efficiency: float) -> "Sizes":
        """With an estimate's batches no larger than this `ess` needs, from weights of this `efficiency`."""
        needed = tuning.SIZING_MARGIN * ess / (efficiency * self.least_batches)
        return replace(self, smaller=int(min(max(needed, tuning.SMALLEST_BATCH), self.batch)))


@dataclass(frozen=True, eq=False)
class Sampler:
    """A proposal for an integrand's outer parameters.

    Attributes
    ----------
    probes
        Equally weighted draws from the current approximation to the posterior.
    rounds, failures
        Rounds of adaptation, and failed factorisations, so far.
    """

    chart: Chart
    sizes: Sizes
    proposal: Cover
    probes: Array
    rounds: int = 0
    failures: int = 0

    @classmethod
    def start(cls, chart: Chart, sizes: Sizes, x: Array, weights: Array, rng: np.random.Generator) -> "Sampler":
        """Fitted to the weighted values `x`."""
        z = chart.encode(x)
        return cls(chart, sizes, Cover.fit(z, weights, rng), _probes(chart, z, weights, rng))

    def restarted(self, z: Array, weights: Array, rng: np.random.Generator) -> "Sampler":
        """Fitted anew to the weighted coordinates `z`."""
        return replace(self, proposal=self.proposal.refitted(z, weights, rng)).probing(z, weights, rng)

    def probing(self, z: Array, weights: Array, rng: np.random.Generator) -> "Sampler":
        """With new probes, from the weighted coordinates `z`."""
        return replace(self, probes=_probes(self.chart, z, weights, rng))

    def counting(self, batches: Sequence[Batch]) -> "Sampler":
        return replace(self, failures=self.failures + sum(batch.failures for batch in batches))

    def draw(self, integrand: Integrand[AnyBatch], count: int, rng: np.random.Generator) -> Points:
        z = self.proposal.sample(count, rng)
        x, log_jacobian = self.chart.decode(z)
        log_base = integrand.log_prior(x) + log_jacobian - self.proposal.log_prob(z)
        # Where the prior is zero, a point may be meaningless; a valid one stands in, with no weight.
        x[~np.isfinite(log_base)] = self.probes[0]
        return Points(z, x, log_base)


def _probes(chart: Chart, z: Array, weights: Array, rng: np.random.Generator) -> Array:
    return chart.decode(z[resample(weights, tuning.PROBES, rng)])[0]
