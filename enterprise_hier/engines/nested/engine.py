"""The nested engine's settings, and its course."""

import math
from dataclasses import dataclass

from ...errors import SamplingError
from ...importance.estimates import Estimate, assess
from ...likelihood.array import Likelihood
from ...priors.hierarchy import Prior
from ...results.diagnostics import Diagnostics, NessaiFacts
from ...support.arrays import digest
from ..engine import Engine, Job
from ..joint.estimating import audit, estimate_jointly
from ..joint.tuning import MAX_DIMENSIONS
from . import tuning
from .exploring import Exploration, Explored, explore


@dataclass(frozen=True)
class Nested(Engine):
    """Settings of the nested sampler.

    Parameters
    ----------
    nlive
        Points that i-nessai draws at each level.
    max_levels
        Levels after which it stops in any case.
    redraw
        Make the estimate on fresh draws from a density fitted to i-nessai's posterior. With False,
        the result is i-nessai's own weighted samples, as in the paper: the same answer, more slowly.
    """

    nlive: int = 1000
    max_levels: int = 30
    redraw: bool = True

    name = "nested"
    merit = "it serves any model of this size"

    def __post_init__(self) -> None:
        self._require_whole("nlive", 100, 100_000)
        self._require_whole("max_levels", 1, 1000)

    def obstacle(self, prior: Prior, likelihood: Likelihood) -> str | None:
        if (size := len(prior.names)) > MAX_DIMENSIONS:
            return f"{size} parameters are too many for nested sampling (the limit is {MAX_DIMENSIONS})"
        return None

    def claim(self, prior: Prior) -> str | None:
        if not prior.is_hierarchy and len(prior.names) <= tuning.MAX_FLOW_DIMENSIONS:
            return "a decorrelated model is drawn through its flows"
        return None

    def run(self, job: Job) -> Estimate:
        likelihood = job.remote_likelihood()
        plan = Exploration(
            self.nlive, self.max_levels, 0 if self.redraw else job.goal.ess, int(job.rng.integers(2**32))
        )
        explored = job.runner.once(digest("i-nessai", plan), Explored, lambda: explore(job.prior, likelihood, plan))
        own = assess(explored.values, explored.log_weights)
        job.runner.progress.say(f"i-nessai: {explored.levels} levels, ESS {own.ess:.0f}, ln Z {own.log_evidence:.2f}")

        if self.redraw:
            found = estimate_jointly(job, own, tuning.FINAL_DRAWS_PER_LIVE_POINT * self.nlive, pulsars_searched=False)[
                0
            ]
            require_no_lost_mode(own, found)
        else:
            found = own
            require_enough(own, job.goal.ess)
            if not (verdict := audit(job, own, pulsars_searched=False)).passed:
                raise SamplingError(f"i-nessai has missed a mode: {verdict.objection}. Leave redraw on.")
        return found.noting(Diagnostics(nessai=NessaiFacts(explored.levels, own.log_evidence, own.ess)))


def require_no_lost_mode(own: Estimate, final: Estimate) -> None:
    """Refuse a `final` draw whose evidence is well below i-nessai's `own`."""
    error = math.hypot(own.log_evidence_error, final.log_evidence_error)
    excess = own.log_evidence - final.log_evidence
    if own.ess > tuning.LEAST_TRUSTED_ESS and excess > tuning.ALLOWED_EXCESS + tuning.ALLOWED_ERRORS * error:
        raise SamplingError(
            f"i-nessai found ln Z = {own.log_evidence:.2f} ± {own.log_evidence_error:.2f} and the final draw only "
            f"{final.log_evidence:.2f}, so that has missed a mode. Raise nlive, or use Nested(redraw=False)."
        )


def require_enough(own: Estimate, ess: float) -> None:
    """Refuse i-nessai's `own` samples as the estimate if they are too few, or their weights too uneven."""
    if own.ess < ess or not own.checks.tail_is_safe:
        raise SamplingError(
            f"After {own.checks.draws} draws i-nessai has an ESS of {own.ess:.0f} ({ess:.0f} needed) and "
            f"a Pareto k of {own.checks.pareto_k:.2f}. Raise nlive or max_levels, or leave redraw on."
        )
