"""Importance weights: their efficiency, their tails, and resampling."""

import numpy as np

from ..support.arrays import Array, Index, log_sum_exp

MAX_PARETO_K = 0.7
# A heavy-looking tail is harmless when no single draw holds more than this share of the weight.
HARMLESS_SHARE = 2e-3
# A lone weight far above the rest hardly moves the fitted shape, so this share is unsafe whatever that is.
DOMINANT_SHARE = 0.05


def normalised(log_weights: Array) -> Array:
    return np.exp(log_weights - log_sum_exp(log_weights))


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size."""
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(1 / (normalised(log_weights) ** 2).sum())


def effective_share(log_weights: Array) -> float:
    """The weights' efficiency: their effective size over their number."""
    return effective_size(log_weights) / len(log_weights)


def tempered(log_weights: Array, least: float) -> tuple[Array, float]:
    """Normalised weights raised to the largest power up to 1 that leaves `least` effective draws."""
    finite = np.isfinite(log_weights)
    least = min(least, 0.5 * finite.sum())
    power, step = 1.0, 32.0
    if effective_size(log_weights) < least:
        exponent = -step
        while step > 0.01:
            step /= 2
            exponent += step if effective_size(2.0**exponent * log_weights) >= least else -step
        power = 2.0**exponent
    return normalised(power * log_weights), power


def pareto_k(log_weights: Array) -> float:
    """The shape of the weights' tail (Vehtari et al. 2024, arXiv:1507.02646); above 0.7, means are unreliable."""
    from arviz_stats.base import array_stats

    finite = np.unique(log_weights[np.isfinite(log_weights)])
    if len(finite) < 50 or np.ptp(finite[len(finite) // 2 :]) < 1e-6:
        return 0.0
    # Given `log_weights=True`, ArviZ would fit the tail of the logarithms, which is never heavy.
    weights = np.exp(finite - finite[-1])
    with np.errstate(all="ignore"):
        shape = float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))
    return shape if np.isfinite(shape) else 10.0


def tail_is_safe(shape: float, weights: Array) -> bool:
    return bool(weights.max() <= (DOMINANT_SHARE if shape <= MAX_PARETO_K else HARMLESS_SHARE))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Index:
    """Systematic resampling: each draw appears the whole number of times nearest to its due, in random order."""
    edges = np.cumsum(weights)
    return rng.permutation(np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1], side="right"))


def moments(values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each column's weighted mean and variance, and the sampling variance of that mean."""
    mean = weights @ values
    squares = (values - mean) ** 2
    return mean, weights @ squares, weights**2 @ squares


def log_ratio_of_sums(log_weights: Array, others: Array, ess: float) -> tuple[float, float]:
    """ln of the ratio of two evidences from the same draws, and its error, where the first are worth `ess`."""
    gaps = normalised(log_weights) - normalised(others)
    # Errors that the draws share inflate this variance as they do that of a posterior mean.
    variance = (gaps**2).sum() * effective_size(log_weights) / ess
    return float(log_sum_exp(log_weights) - log_sum_exp(others)), float(np.sqrt(variance))


def shifts(values: Array, log_weights: Array) -> Array:
    """How far weighting equally weighted draws moves each column's mean, in its standard deviations."""
    return (normalised(log_weights) @ values - values.mean(axis=0)) / values.std(axis=0)
