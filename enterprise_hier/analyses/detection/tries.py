"""Posterior draws, each followed by fresh tries of a few of its parameters.

A draw's own value is an exact draw of those parameters' posterior given the rest. Counted as one of the
importance samples, it makes 1 / (their sum) unbiased, and so any ratio to that sum, however few the tries are.
A poor proposal then costs precision, and nothing else.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...importance.chart import Chart
from ...importance.proposal import Proposal
from ...priors.hierarchy import Hierarchy
from ...support.arrays import LOG_SQRT_2PI, Array, Index

# The share of tries that come from the prior's whole range.
BROAD_SHARE = 0.2
FITTED_DRAWS = 256
# How many times a proposal is fitted again to its own tries, and the effective tries that a fit keeps.
PILOT_ROUNDS, LEAST_FITTED = 2, 60

Samples = Mapping[str, Array]


class Tries(NamedTuple):
    """`values` by name and ln(prior / proposal), shape (draws, tries); and `z`, the same points in the chart."""

    values: dict[str, Array]
    log_weights: Array
    z: Array


@dataclass(frozen=True, eq=False)
class Trier:
    """Tries other values of `names`, whose `prior` includes the parameters that it depends on."""

    names: Sequence[str]
    samples: Samples
    prior: Hierarchy
    chart: Chart
    proposal: Proposal

    @classmethod
    def of(cls, names: Sequence[str], samples: Samples, whole: Hierarchy, rng: np.random.Generator) -> "Trier":
        """With a proposal that follows the posterior. There may be no `names`."""
        prior = whole.restricted(whole.ancestors(names))
        chart = Chart.of(prior, prior.sample(4 * FITTED_DRAWS, rng), names)
        count = min(FITTED_DRAWS, len(next(iter(samples.values()))))
        z = chart.encode(_rows(samples, names, np.arange(count)))
        return cls(names, samples, prior, chart, Proposal.fit(z, np.full(count, 1 / count), rng))

    def fitted(self, tries: Tries, weights: Array, rng: np.random.Generator) -> "Trier":
        """With a proposal that follows `tries` under `weights`."""
        return replace(self, proposal=Proposal.fit(tries.z, weights.ravel() / weights.sum(), rng))

    def tried(self, rows: Index, count: int, rng: np.random.Generator) -> Tries:
        """Each of the draws `rows` as it is, and then with `count` - 1 other values."""
        if not self.names:
            return Tries({}, np.zeros((len(rows), 1)), np.empty((len(rows), 0)))
        own = _rows(self.samples, self.names, rows)
        z = self.proposal.sample(len(rows) * count, rng)
        broad = rng.random(len(z)) < BROAD_SHARE
        z[broad] = rng.standard_normal((broad.sum(), len(self.names)))
        z[::count] = self.chart.encode(own)
        points, log_jacobian = self.chart.decode(z)
        points[::count] = own
        values = {name: column.reshape(-1, count) for name, column in zip(self.names, points.T, strict=True)}

        log_broad = np.log(BROAD_SHARE) - (0.5 * z**2 + LOG_SQRT_2PI).sum(axis=1)
        log_proposal = np.logaddexp(log_broad, np.log(1 - BROAD_SHARE) + self.proposal.log_prob(z))
        log_prior = self.prior.log_prob(with_values(self.samples, self.prior.names, rows, count, values))
        return Tries(values, (log_prior + log_jacobian - log_proposal).reshape(-1, count), z)


def with_values(samples: Samples, names: Sequence[str], rows: Index, count: int, values: Samples) -> Array:
    """`count` copies of each of the draws `rows`, changed to `values`. The shape is (rows × count, names)."""
    points = np.repeat(_rows(samples, names, rows), count, axis=0)
    for i, name in enumerate(names):
        if name in values:
            points[:, i] = values[name].ravel()
    return points


def _rows(samples: Samples, names: Sequence[str], rows: Index) -> Array:
    return np.array([samples[name][rows] for name in names]).reshape(len(names), len(rows)).T
