"""A ratio of two evidences from weights on one set of draws, and whether to believe it."""

import math
from dataclasses import dataclass

import numpy as np

from ...importance.weights import MAX_PARETO_K, normalised, pareto_k
from ...support.arrays import Array, log_sum_exp

# Relative errors: the one aimed for, and the largest that still describes a factor's scatter.
GOAL, MAX_ERROR = 0.03, 0.25
# No draw may hold more than MAX_SHARE of a sum; under a heavy tail, no more than HEAVY_TAIL_SHARE.
MAX_SHARE, HEAVY_TAIL_SHARE = 0.15, 0.02
HARMLESS_TIMES_MEAN = 8
LEAST_DRAWS = 50


@dataclass(frozen=True)
class Ratio:
    """ln(Z with / Z without) and its standard error. `doubt` says why not to use them, and is otherwise empty."""

    log_factor: float
    error: float
    doubt: str = ""

    @classmethod
    def of(cls, log_with: Array, log_without: Array, ess: float, total: int) -> "Ratio":
        """From each model's log weights at the first draws of a result whose `total` draws are worth `ess`."""
        count = len(log_with)
        if not np.isfinite(log_with).all() or not np.isfinite(log_without).any() or np.isnan(log_without).any():
            return cls(math.nan, math.nan, "the likelihood or the prior is zero at some of the draws")
        gaps = normalised(log_with) - normalised(log_without)
        # The result's own error comes on top of that from using only some of its draws.
        inflation = max(1 + count / ess - count / total, 1)
        error = math.sqrt((gaps**2).sum() * inflation)
        doubt = _doubt(log_with) or _doubt(log_without)
        if not doubt and (error > MAX_ERROR or count / inflation < LEAST_DRAWS):
            doubt = f"{count / inflation:.0f} independent draws leave an error of {error:.0%}"
        return cls(float(log_sum_exp(log_with) - log_sum_exp(log_without)), error, doubt)

    @property
    def is_precise(self) -> bool:
        return not self.doubt and self.error <= GOAL


def _doubt(log_weights: Array) -> str:
    share = normalised(log_weights).max()
    if share <= max(HEAVY_TAIL_SHARE, HARMLESS_TIMES_MEAN / len(log_weights)):
        return ""
    shape = pareto_k(log_weights)
    if share <= MAX_SHARE and shape <= MAX_PARETO_K:
        return ""
    return f"one of {len(log_weights):,} draws holds {share:.0%} of the estimate, and Pareto k is {shape:.2f}"
