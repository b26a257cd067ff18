"""Checks that what an `OptionalPopulation` calls absent is no process at all."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...likelihood.array import Likelihood
from ...populations.optional import ABSENT
from ...priors.hierarchy import Hierarchy
from ...support.arrays import positions
from .verification import trial_points

# Far above rounding, and far below anything that would move an evidence.
TOLERANCE = 1e-4


def check_absence(prior: Hierarchy, likelihood: Likelihood) -> None:
    """ln L must be the same at both ends of the absent range, and a long way above it."""
    for name in prior.optional:
        if name not in likelihood.names or not any(word in name.lower() for word in ("log", "ln")):
            raise InputError(
                f"OptionalPopulation is for the logarithm of an amplitude, such as log10_A, and {name} is none by its "
                "name. In a population of several parameters, the amplitude must come first."
            )

    def is_silent(names: Sequence[str]) -> bool:
        points = np.tile(trial_points(prior, likelihood.names)[0], (3, 1))
        points[:, positions(names, likelihood.names)] = [[ABSENT.low], [ABSENT.high], [ABSENT.high + 5]]
        with np.errstate(all="ignore"):
            return bool(np.ptp(likelihood(points)) < TOLERANCE)

    if prior.optional and not is_silent(prior.optional):
        name = next((name for name in prior.optional if not is_silent([name])), prior.optional[0])
        raise InputError(
            f"{name} = {ABSENT.high:g} does not switch its signal off: the likelihood still depends on it there. "
            "OptionalPopulation is for the base-10 logarithm of an amplitude."
        )
