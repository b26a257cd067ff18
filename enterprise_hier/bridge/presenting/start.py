"""Fixed densities, one for each parameter, for samplers that draw parameters one at a time.

Enterprise starts a chain, and makes prior jumps, by drawing each parameter on its own. So these
densities are chosen such that any combination of independent draws has a finite joint prior.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from ...populations import Distribution
from ...populations.fixed import Normal, Truncated
from ...populations.optional import ABSENT
from ...priors.hierarchy import Prior
from ...support.arrays import Array

TRIALS = 2048
# A chain is taken never to pass this quantile of an unbounded prior, or of its hyperpriors.
FARTHEST = 1e-9
EXTREME_DRAWS = 64
SPARE_CENTRES = 4


@dataclass(frozen=True)
class Marginal:
    """What stands for one parameter's marginal prior.

    Attributes
    ----------
    whole
        A fixed prior itself; for any other parameter, a normal fitted to its marginal prior.
    safe
        `whole`, cut to where independent draws of all parameters have a finite joint prior.
    reach
        Finite limits that hold every value that a chain takes.
    may_be_absent
        Whether it is an optional amplitude. `whole` and `safe` then stand for it when it is present.
    """

    whole: Distribution
    safe: Distribution
    reach: tuple[float, float]
    may_be_absent: bool = False

    @classmethod
    def of(cls, density: Distribution, extremes: Array | tuple[()] = ()) -> "Marginal":
        """`extremes` are values that the parameter can take, which `reach` must include."""
        far = np.concatenate([density.icdf(np.array([FARTHEST, 1 - FARTHEST])), extremes])
        far = far[np.isfinite(far)]
        low, high = np.where(np.isfinite(density.bounds), density.bounds, [far.min(), far.max()])
        return cls(density, density, (float(low), float(high)))


def marginals(prior: Prior) -> dict[str, Marginal]:
    """The `Marginal` of each of a prior's parameters."""
    optional, found = prior.hierarchy.optional, _marginals(prior.all_present)
    for name in optional:
        if prior.bounds[prior.names.index(name), 0] <= ABSENT.low:
            low, high = found[name].reach
            found[name] = replace(found[name], reach=(min(low, ABSENT.low), high), may_be_absent=True)
    return found


def _marginals(prior: Prior) -> dict[str, Marginal]:
    rng = np.random.default_rng(0)
    draws = prior.sample(TRIALS, rng)
    corners = rng.integers(2, size=draws.shape).astype(bool)
    with np.errstate(all="ignore"):
        extremes = prior.exact_from_unit(np.where(corners[:EXTREME_DRAWS], FARTHEST, 1 - FARTHEST))
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    width = (high - low) / 2

    roots, found = prior.hierarchy.roots(), {}
    for i, name in enumerate(prior.names):
        lower, upper = prior.bounds[i].tolist()
        density = roots.get(name) or Normal(float(centre[i]), float(width[i]), (lower, upper))
        found[name] = Marginal.of(density, extremes[:, i])

    tied = _tied(prior)
    if tied.any():
        # The median can lie in a gap of a mixture. A draw cannot.
        centres = np.vstack([centre, draws[:SPARE_CENTRES]])
        places = np.array([corners, rng.random(draws.shape)])
        box = _safe_box(prior, centres, width, np.where(tied, np.nan, draws), places)
        for i in np.flatnonzero(tied).tolist():
            marginal, (lower, upper) = found[prior.names[i]], box[i].tolist()
            found[prior.names[i]] = replace(marginal, safe=Truncated(lower, upper, marginal.whole))
    return found


def _tied(prior: Prior) -> np.ndarray:
    """The parameters whose allowed range may depend on another's value."""
    exact = prior.hierarchy
    if prior is not exact:
        return ~np.isin(prior.names, list(exact.roots()))
    moving = [factor for factor in exact.factors if not factor.population.fills_support]
    return np.isin(prior.names, [name for factor in moving for name in (*factor.names, *factor.parents)])


def _safe_box(prior: Prior, centres: Array, width: Array, others: Array, places: Array) -> Array:
    """Limits, shape (names, 2), of a box about the first of `centres` that has room for one of finite prior.

    `others` (trials, names) is NaN for the parameters that the box confines, and `places` (2, trials, names)
    says where in it they stand: at corners, which a moving edge cuts first, and inside, where a gap may be.
    """
    inner = prior.bounds + 1e-9 * width[:, None] * [1, -1]
    for centre, scale in itertools.product(centres, 2.0 * 0.8 ** np.arange(40)):
        lower = np.maximum(centre - scale * width, inner[:, 0])
        upper = np.minimum(centre + scale * width, inner[:, 1])
        trials = (np.where(np.isnan(others), lower + place * (upper - lower), others) for place in places)
        if all(np.isfinite(prior.log_prob(points)).all() for points in trials):
            return np.column_stack([lower, upper])
    raise InputError("No region was found in which independent draws of the parameters have a finite prior.")
