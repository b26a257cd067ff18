"""Weighted draws, and the errors of what is estimated from them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..results.tables import Groups as Tables
from ..support.arrays import Array, log_sum_exp
from .weights import effective_size, moments, normalised, pareto_k, tail_is_safe

# Fewer independent batches than this say too little of their own scatter.
LEAST_BATCHES = 4


@dataclass(frozen=True, eq=False)
class SharedError:
    """Variance that draws have in common, which their weights do not show."""

    of_means: Array | float = 0.0
    of_log_evidence: float = 0.0
    of_log_likelihood: float = 0.0
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Weighted draws and their errors. `ess` is that of the parameter whose mean is least certain."""

    values: Array
    log_weights: Array
    log_evidence: float
    log_evidence_error: float
    ess: float
    diagnostics: dict[str, Any]
    #: Arrays for the result to keep.
    tables: Tables = field(default_factory=dict)


def assess(values: Array, log_weights: Array, shared: SharedError = SharedError(), batches: int = 1) -> Estimate:
    """The estimate from `batches` equal batches of draws, laid end to end."""
    weights, count = normalised(log_weights), len(log_weights)
    mean, variance, of_means = moments(values, weights)
    of_means, details = of_means + shared.of_means, shared.details
    of_log_evidence = max((weights**2).sum() - 1 / count, 0.0) + shared.of_log_evidence
    if batches >= LEAST_BATCHES:
        # The scatter between batches is a noisier measure of the same errors, and assumes nothing.
        shares = weights.reshape(batches, 1, -1)
        shifts = (shares @ (values - mean).reshape(batches, -1, values.shape[1]))[:, 0]
        of_means *= max(1.0, float(np.median(batches * shifts.var(axis=0, ddof=1) / of_means)))
        of_log_evidence = max(of_log_evidence, batches * shares.sum(axis=2).var(ddof=1))
        excess = (shares @ ((values - mean) ** 2 / variance - 1).reshape(batches, -1, values.shape[1]))[:, 0]
        details = details | {"sd_error": float(0.5 * np.sqrt(np.nanmax((excess**2).sum(axis=0))))}
    kish, shape = effective_size(log_weights), pareto_k(log_weights)
    diagnostics = {
        "draws": count,
        "efficiency": kish / count,
        "pareto_k": shape,
        "largest_weight": float(weights.max()),
        "tail_is_safe": bool(tail_is_safe(shape, weights)),
        **details,
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = float(min(kish, np.nanmin(np.append(variance / of_means, kish))))
    log_evidence = float(log_sum_exp(log_weights) - np.log(count))
    return Estimate(values, log_weights, log_evidence, math.sqrt(of_log_evidence), ess, diagnostics)
