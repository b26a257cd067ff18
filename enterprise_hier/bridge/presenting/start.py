"""Fixed densities, one for each parameter, for samplers that draw parameters one at a time.

Enterprise starts a chain, and makes prior jumps, by drawing each parameter on its own. So these
densities are chosen such that any combination of independent draws has a finite joint prior.
"""

import numpy as np

from ...errors import InputError
from ...populations import Distribution
from ...populations.fixed import Normal, Truncated
from ...priors.hierarchy import Hierarchy, Prior

TRIALS = 2048


def independent_densities(prior: Prior) -> dict[str, Distribution]:
    """A fixed prior is its own density; any other parameter gets a normal fitted to its marginal prior."""
    rng = np.random.default_rng(0)
    draws = prior.sample(TRIALS, rng)
    exact = prior.hierarchy
    roots = {name: root for name, root in exact.roots().items() if name in prior.names}
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    width = (high - low) / 2
    densities = {
        name: roots.get(name) or Normal(float(centre[i]), float(width[i]), (float(lower), float(upper)))
        for i, (name, (lower, upper)) in enumerate(zip(prior.names, prior.bounds, strict=True))
    }
    tied = _tied(prior, exact, set(roots))
    if not tied.any():
        return densities
    # Shrink a box about the centre until the prior is finite at its corners; the supports are convex.
    corners = rng.integers(2, size=draws.shape).astype(bool)
    for scale in 2.0 * 0.8 ** np.arange(40):
        inner = prior.bounds + 1e-9 * width[:, None] * [1, -1]
        lower, upper = np.maximum(centre - scale * width, inner[:, 0]), np.minimum(centre + scale * width, inner[:, 1])
        if np.isfinite(prior.log_prob(np.where(tied, np.where(corners, upper, lower), draws))).all():
            return {
                name: Truncated(float(lower[i]), float(upper[i]), density) if tied[i] else density
                for i, (name, density) in enumerate(densities.items())
            }
    raise InputError("No region was found in which independent draws of the parameters have a finite prior.")


def _tied(prior: Prior, exact: Hierarchy, roots: set[str]) -> np.ndarray:
    """The parameters whose allowed range may depend on another's value."""
    if prior is not exact:
        return np.array([name not in roots for name in prior.names])
    moving = [factor for factor in exact.factors if not factor.population.fills_support]
    return np.isin(prior.names, [name for factor in moving for name in (*factor.names, *factor.parents)])
