"""What a sampler is asked to do."""

from dataclasses import dataclass

import numpy as np

from ..likelihood.array import Likelihood
from ..priors import Prior
from ..result import Result
from .remote import RemoteLikelihood
from .runner import Runner


@dataclass(frozen=True, eq=False)
class Job:
    """A posterior, the effective size and evidence error to reach, and the means of getting there."""

    prior: Prior
    likelihood: Likelihood
    ess: float
    evidence_error: float
    runner: Runner
    device: str
    rng: np.random.Generator
    #: A result on the same data, whose pools may serve again.
    earlier: Result | None = None

    def remote_likelihood(self) -> RemoteLikelihood:
        return RemoteLikelihood(self.likelihood, self.runner, self.device)
