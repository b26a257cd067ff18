"""A likelihood evaluated on a runner."""

from collections.abc import Sequence

import numpy as np

from ..likelihood.array import Likelihood
from ..support.arrays import Array, chunks
from .runner import Parcel, Runner, Task

# Fixed, so that the rounding does not depend on the number of workers.
POINTS_PER_TASK = 512


class RemoteLikelihood:
    """Calls a likelihood in pieces, on whatever the runner has."""

    def __init__(self, likelihood: Likelihood, runner: Runner, device: str, name: str = "likelihood") -> None:
        self.names, self._parcel = likelihood.names, Parcel(name, likelihood)
        self._runner, self.device = runner, device

    def __call__(self, x: Array, stage: str, size: int = POINTS_PER_TASK) -> Array:
        return self.each([x], stage, size)[0]

    def failures(self, x: Array, log_likelihood: Array) -> int:
        """How many of the points have no likelihood through rounding, and not by right."""
        lost = x[np.isinf(log_likelihood)]
        return int((~self._parcel.contents.impossible(lost)).sum()) if len(lost) else 0

    def each(self, points: Sequence[Array], stage: str, size: int = POINTS_PER_TASK) -> list[Array]:
        """ln L for several arrays of points; a task never mixes two of them."""
        pieces = [x[part] for x in points for part in chunks(len(x), size)]
        outputs = self._runner.map(stage, [Task(_likelihood_task, self._parcel, (x, self.device)) for x in pieces])
        values = np.concatenate([np.empty(0), *outputs])
        return np.split(values, np.cumsum([len(x) for x in points])[:-1])


def _likelihood_task(likelihood: Likelihood, x: Array, device: str) -> Array:
    return likelihood(x, device)
