"""What every engine is given, and what it provides."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import InputError
from ..execution.remote import RemoteLikelihood
from ..execution.runner import Runner
from ..importance.estimates import Estimate
from ..importance.stopping import Goal
from ..likelihood.array import Likelihood
from ..model import Model
from ..priors.hierarchy import Prior
from ..search.layout import Layout
from .kept_pools import Earlier


@dataclass(frozen=True, eq=False)
class Job:
    """A posterior, the goal for its estimate, and the means of getting there."""

    model: Model
    goal: Goal
    runner: Runner
    device: str
    rng: np.random.Generator
    #: What an earlier run on the same data offers, which an engine may use or ignore.
    earlier: Earlier
    #: Tells this job's likelihood from any other of the same run, in a checkpoint.
    name: str = "likelihood"

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood

    def layout(self, names: Sequence[str]) -> Layout:
        """What a search over `names` should know of them."""
        return Layout.of(names, self.model.parts.groups, self.model.owners)

    def remote_likelihood(self) -> RemoteLikelihood:
        return RemoteLikelihood(self.likelihood, self.runner, self.device, self.name)


class Engine(ABC):
    """A way from a model to an estimate: a frozen dataclass of its settings, all with defaults.

    Attributes
    ----------
    name
        What `sample`, the config and the diagnostics call it.
    merit
        Why it is chosen, when no engine before it in the list had to be passed over.
    """

    name: ClassVar[str]
    merit: ClassVar[str]

    @abstractmethod
    def obstacle(self, prior: Prior, likelihood: Likelihood) -> str | None:
        """Why this engine cannot serve the model, as a clause; None if it can."""

    @abstractmethod
    def run(self, job: Job) -> Estimate:
        """Weighted draws of `job.prior.sampled_as.names` that meet the goal, or a SamplingError."""

    def claim(self, prior: Prior) -> str | None:
        """Why this engine should have the model whatever its place in the list; None if it should not."""
        return None

    def brief(self) -> Self:
        """This engine with the least effort that it allows, for a run that only feeds a plot."""
        return self

    def _require_whole(self, setting: str, low: int, high: int) -> None:
        value: Any = getattr(self, setting)
        if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
            raise InputError(
                f"{type(self).__name__} needs a whole number from {low:,} to {high:,} for {setting}, not {value!r}."
            )
