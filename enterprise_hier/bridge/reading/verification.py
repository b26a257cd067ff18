"""Checks the direct path against Enterprise, whenever a model is built."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...likelihood.array import Likelihood
from ...priors.hierarchy import Prior
from ...support.arrays import Array, positions
from .evaluation import Arguments, NotDirect, Points, PTALikelihood, values_at
from .timing import FLAT_VARIANCE

# The likelihood is checked against Enterprise at this many points, drawn between these quantiles of the prior.
# In a prior's loud corners, both sides of that check would be mostly rounding error.
TRIAL_POINTS, TRIAL_QUANTILES = 3, (0.25, 0.7)


def trial_points(prior: Prior, names: Sequence[str]) -> Array:
    """Typical values, shape (points, names). Every process is present, since an absent one would go unchecked."""
    exact = prior.hierarchy.all_present
    quantiles = np.random.default_rng(0).uniform(*TRIAL_QUANTILES, (TRIAL_POINTS, len(exact.names)))
    return exact.from_unit(quantiles)[:, positions(names, exact.names)]


def verify(pta: Any, ours: Likelihood, constants: Mapping[str, Any], points: Points) -> None:
    """Raise `NotDirect` unless `ours` is the likelihood of `pta` at the points, to rounding."""
    free = [parameter for c in pta._signalcollections for signal in c._signals for parameter in signal.params]
    arguments = Arguments(free, constants)
    theirs = PTALikelihood(pta, arguments, "")
    for value, row in zip(ours(values_at(points, ours.names)), values_at(points, arguments.names), strict=True):
        (expected,) = theirs(row[None])
        if np.isfinite(expected) and not abs(value - expected) <= _rounding_error(pta, arguments(row), expected):
            gap = abs(value - expected)
            raise NotDirect(f"the direct path differed from Enterprise by {gap:.2g} in ln L for {pta.pulsars[0]}")


def _rounding_error(pta: Any, values: Mapping[str, Any], log_likelihood: float) -> float:
    """How far two correct evaluations may differ: louder processes, by Σ φ TᵀN⁻¹T, lose more digits."""
    loudness = 0.0
    for collection in pta._signalcollections:
        if collection._Fmat is not None:
            phi = np.array(collection.get_phi(values))
            variances = np.diag(phi) if phi.ndim == 2 else phi
            weights = np.diag(np.atleast_2d(collection.get_TNT(values)))
            loudness += np.abs(weights * variances)[variances < FLAT_VARIANCE].sum()
    return 1e-4 + 1e-9 * abs(log_likelihood) + 1e-12 * loudness
