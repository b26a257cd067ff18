"""What the importance sampler integrates."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from ..support.arrays import Array
from .estimates import SharedError


@dataclass(frozen=True, eq=False)
class Points:
    """Draws of the outer parameters: in a chart's coordinates `z`, and as values `x`. Both are (n, outer).

    `log_base` is ln of their weight before the likelihood: the prior's density over the proposal's.
    """

    z: Array
    x: Array
    log_base: Array


@dataclass(frozen=True, eq=False)
class Batch:
    """Points completed to `values` of all parameters, with unbiased estimates of their likelihood."""

    points: Points
    values: Array
    log_likelihood: Array
    #: Evaluations at which a factorisation failed.
    failures: int

    @property
    def log_weights(self) -> Array:
        return self.points.log_base + self.log_likelihood


AnyBatch = TypeVar("AnyBatch", bound=Batch)


class Integrand(ABC, Generic[AnyBatch]):
    """A likelihood of the outer parameters, the others being integrated out.

    It never changes: a step that tunes it, or uses something up, returns the next one. `probes`
    are equally weighted draws from the current approximation to the posterior.
    """

    @abstractmethod
    def log_prior(self, x: Array) -> Array:
        """The part of the prior that involves the outer parameters alone."""

    @abstractmethod
    def evaluate(
        self, stage: str, points: Sequence[Points], probes: Array, rng: np.random.Generator
    ) -> tuple[Self, list[AnyBatch]]:
        """Independent batches for the estimate, one for each of `points`."""

    def rehearse(self, stage: str, points: Points, probes: Array, rng: np.random.Generator) -> tuple[Self, AnyBatch]:
        """A batch for adaptation. It enters no estimate, so the integrand may learn from it."""
        following, (batch,) = self.evaluate(stage, [points], probes, rng)
        return following, batch

    def observed(self, batch: AnyBatch, weights: Array, power: float, rng: np.random.Generator) -> Self:
        """The integrand once it has seen a rehearsal's weights, which were tempered to `power`."""
        return self

    def shared_error(self, batches: Sequence[AnyBatch], probes: Array) -> SharedError:
        return SharedError()

    def enlarged(self, error: SharedError) -> Self:
        """The integrand that spends more on each batch, where `error` is too large."""
        return self
