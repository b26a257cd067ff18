"""The cheapest correlated likelihood that is close enough to the exact one, and the measure of what it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...execution.remote import RemoteLikelihood
from ...execution.runner import Parcel, Task
from ...importance.estimates import SharedError
from ...likelihood.array import ArrayLikelihood
from ...likelihood.joined import Joined
from ...likelihood.messages import listen, messages
from ...likelihood.surrogate import Surrogate, calibrated, choose_bands, strengths
from ...model import Model
from ...support.arrays import Array, chunks, digest, log_sum_exp
from ..engine import Job
from . import tuning


@dataclass(frozen=True, eq=False)
class Gaps:
    """ln L, exact less the stand-in's, at equally weighted posterior draws `values`."""

    values: Array
    gaps: Array

    @classmethod
    def joined(cls, parts: Sequence["Gaps"]) -> "Gaps":
        return cls(np.vstack([part.values for part in parts]), np.concatenate([part.gaps for part in parts]))

    @property
    def log_factor(self) -> float:
        """ln of an unbiased estimate of the exact evidence over the stand-in's."""
        return float(log_sum_exp(self.gaps) - np.log(len(self.gaps))) if len(self.gaps) else 0.0

    @property
    def scatter(self) -> float:
        return float(self.gaps.std(ddof=1)) if len(self.gaps) > 1 else 0.0

    @property
    def error(self) -> float:
        """That of `log_factor`."""
        return self.scatter / max(len(self.gaps), 1) ** 0.5

    def worst(self, count: int) -> Array:
        """The draws whose gaps stray farthest."""
        return self.values[np.argsort(-np.abs(self.gaps - np.median(self.gaps)))[:count]]

    def added_to(self, error: SharedError) -> SharedError:
        """To first order, a gap moves a posterior mean by its covariance with the parameter. That is counted whole."""
        if (count := len(self.gaps)) < 2:
            return error
        shifts = (self.gaps - self.gaps.mean()) @ self.values / (count - 1)
        of_log_evidence = error.of_log_evidence + self.error**2
        return replace(error, of_means=error.of_means + shifts**2, of_log_evidence=of_log_evidence)


@dataclass(frozen=True, eq=False)
class StandIn:
    """A surrogate that keeps the modes above `threshold`, or else the job's own likelihood.

    Attributes
    ----------
    job, exact_job
        The job under the stand-in's likelihood, and under its own.
    """

    job: Job
    exact_job: Job
    remote: RemoteLikelihood
    exact: RemoteLikelihood
    threshold: float = 0.0

    @classmethod
    def first(cls, job: Job, x: Array) -> "StandIn":
        """One that is good enough to shape proposals about the points `x`. It costs no exact call."""
        remote = job.remote_likelihood()
        exact = cls(job, job, remote, remote)
        coupling = exact.likelihood.coupled.coupling
        if coupling.size <= tuning.MAX_EXACT_SIZE or any(each.free for each in coupling.correlations):
            return exact
        bands = choose_bands(coupling, strengths(exact._joined(x[: tuning.SIZING_DRAWS])), tuning.FIRST_THRESHOLD)
        return exact._with(Surrogate(coupling, bands), tuning.FIRST_THRESHOLD)

    @property
    def likelihood(self) -> ArrayLikelihood:
        assert self.job.likelihood.by_pulsar is not None
        return self.job.likelihood.by_pulsar

    @property
    def is_exact(self) -> bool:
        return self.job is self.exact_job

    @property
    def size(self) -> int:
        return self.likelihood.coupled.coupling.size

    @property
    def checks(self) -> int:
        """The exact calls to spend on a batch."""
        is_dear = self.likelihood.coupled.coupling.places.size > tuning.DEAR_SIZE
        return 0 if self.is_exact else tuning.CHECKS_PER_BATCH[is_dear]

    def fitted(self, x: Array, tolerance: float, least_steps: int = 0) -> "StandIn":
        """Grown, by at least `least_steps`, until its gaps at the posterior draws `x` scatter by under `tolerance`."""
        if self.is_exact:
            return self
        x, whole = x[: tuning.SIZING_DRAWS], self._exact()
        coupling, joined = whole.likelihood.coupled.coupling, whole._joined(x)
        exact, typical = self.exact_values([x])[0] - whole.likelihood.uncoupled(x), strengths(joined)
        threshold, size = self.threshold * tuning.THRESHOLD_STEP**least_steps, -1
        while threshold > tuning.LEAST_THRESHOLD:
            surrogate = Surrogate(coupling, choose_bands(coupling, typical, threshold))
            if not _pays(surrogate):
                break
            if surrogate.size > size:
                surrogate, scatter = calibrated(surrogate, joined, exact)
                if scatter <= tolerance:
                    return whole._with(surrogate, threshold)
            threshold, size = threshold * tuning.THRESHOLD_STEP, surrogate.size
        return whole

    def exact_values(self, points: Sequence[Array]) -> list[Array]:
        return self.exact.each(points, "exact correlations", tuning.EXACT_PER_TASK)

    def messages(self, x: Array) -> dict[int, Array]:
        """Each coupled pulsar's message, averaged over the posterior draws `x`."""
        parcel = Parcel(self.job.name, self.likelihood)
        tasks = [Task(listen, parcel, (x[part], self.job.device)) for part in chunks(len(x), tuning.EXACT_PER_TASK)]
        return messages(self.likelihood, self.job.runner.map("messages between pulsars", tasks))

    def _exact(self) -> "StandIn":
        return StandIn(self.exact_job, self.exact_job, self.exact, self.exact)

    def _joined(self, x: Array) -> Joined:
        coupled = self.likelihood.coupled
        return coupled.joined(coupled.remainders(x, "cpu"), x)

    def _with(self, surrogate: Surrogate, threshold: float) -> "StandIn":
        if not _pays(surrogate):
            return self._exact()
        model = Model(replace(self.job.model.parts, likelihood=self.likelihood.with_coupling(surrogate)))
        job = replace(self.job, model=model, name=f"surrogate {digest(surrogate.bands, surrogate.trace_weight)}")
        return StandIn(job, self.exact_job, job.remote_likelihood(), self.exact, threshold)


def _pays(surrogate: Surrogate) -> bool:
    return 0 < surrogate.size <= tuning.LARGEST_SURROGATE_SHARE * surrogate.places.size
