"""What a sampler is asked to do."""

from dataclasses import dataclass

import numpy as np

from ..execution.remote import RemoteLikelihood
from ..execution.runner import Runner
from ..likelihood.array import Likelihood
from ..priors.hierarchy import Prior
from ..results.result import Result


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
