"""Weighted draws, and the errors of what is estimated from them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..results.diagnostics import Diagnostics
from ..results.tables import Tables
from ..support.arrays import Array, log_sum_exp
from .tuning import LEAST_BATCHES
from .weights import effective_size, moments, normalised, pareto_k, tail_is_safe


@dataclass(frozen=True, eq=False)
class SharedError:
    """Variance that the draws of a batch have in common, which their weights do not show.

    Attributes
    ----------
    of_means, of_log_evidence
        What it adds to the variance of each parameter's mean, and of ln Z.
    of_log_likelihood
        The variance of one batch's estimate of ln L.
    by_pulsar
        The variance that each pulsar leaves in ln L, over all batches.
    """

    of_means: Array | float = 0.0
    of_log_evidence: float = 0.0
    of_log_likelihood: float = 0.0
    by_pulsar: dict[str, float] = field(default_factory=dict)

    @property
    def limiting_pulsars(self) -> list[str]:
        pulsars, variances = list(self.by_pulsar), np.array(list(self.by_pulsar.values()))
        return [pulsars[p] for p in np.argsort(-variances)[:3]]


@dataclass(frozen=True)
class WeightChecks:
    """What decides whether weights can be trusted; docs/sampling.md explains each."""

    draws: int
    efficiency: float
    pareto_k: float
    largest_weight: float
    tail_is_safe: bool
    sd_error: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """Weighted draws and their errors. `ess` is that of the parameter whose mean is least certain.

    `diagnostics` and `tables` are for the result to keep.
    """

    values: Array
    log_weights: Array
    log_evidence: float
    log_evidence_error: float
    ess: float
    checks: WeightChecks
    diagnostics: Diagnostics = Diagnostics()
    tables: Tables = field(default_factory=Tables)

    def noting(self, added: Diagnostics) -> "Estimate":
        return replace(self, diagnostics=self.diagnostics | added)


def assess(values: Array, log_weights: Array, shared: SharedError = SharedError(), batches: int = 1) -> Estimate:
    """The estimate from `batches` equal batches of draws, laid end to end in `values` (draws, parameters).

    With normalised weights w, Z is the mean of the raw ones, var(ln Z) = Σ w² - 1/n and the variance of
    a mean is Σ w² (x - mean)². The `shared` error adds to both. The scatter between batches is a noisier
    measure of the same errors that assumes nothing, and counts where it is the larger.
    """
    weights, count = normalised(log_weights), len(log_weights)
    mean, variance, own_of_means = moments(values, weights)
    of_means = own_of_means + shared.of_means
    of_log_evidence = max((weights**2).sum() - 1 / count, 0.0) + shared.of_log_evidence
    # Each row is one independent unit: a batch, or where there are too few of those, a draw.
    units = weights.reshape(batches if batches >= LEAST_BATCHES else count, 1, -1)

    def unit_sums(terms: Array) -> Array:
        return (units @ terms.reshape(len(units), -1, values.shape[1]))[:, 0]

    with np.errstate(divide="ignore", invalid="ignore"):
        if batches >= LEAST_BATCHES:
            scatter_of_means = batches * unit_sums(values - mean).var(axis=0, ddof=1)
            of_means *= max(1.0, float(np.median(scatter_of_means / of_means)))
            of_log_evidence = max(of_log_evidence, batches * units.sum(axis=2).var(ddof=1))
        # The relative error of an sd is half that of its variance.
        excess = unit_sums((values - mean) ** 2 / variance - 1)
        sd_error = float(0.5 * np.sqrt(np.nan_to_num((excess**2).sum(axis=0)).max()))
        kish = effective_size(log_weights)
        ess = float(np.nanmin(np.append(variance / of_means, kish)))

    shape = pareto_k(log_weights)
    checks = WeightChecks(count, kish / count, shape, float(weights.max()), tail_is_safe(shape, weights), sd_error)
    log_evidence = float(log_sum_exp(log_weights) - np.log(count))
    return Estimate(values, log_weights, log_evidence, math.sqrt(of_log_evidence), ess, checks)
