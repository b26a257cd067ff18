"""`reweight`: by weights where they are safe, and otherwise by an engine that reuses what it can."""

import time
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ...engines.engine import Job
from ...engines.joint.estimating import audit
from ...engines.kept_pools import Earlier
from ...engines.outcome import make_result
from ...engines.sampling import check_settings, goal_for, run_engines
from ...errors import InputError
from ...execution.progress import Progress
from ...execution.remote import RemoteLikelihood
from ...execution.runner import Runner
from ...importance.estimates import Estimate
from ...importance.weights import normalised
from ...likelihood.array import CorrelationGain
from ...model import Model
from ...results.diagnostics import Diagnostics
from ...results.result import Result
from ...results.same_data import require_same_data
from ...results.summary import LEAST_QUOTABLE_ESS
from ...results.tables import Tables
from .coverage import NotCovered, check_edges, check_prior, check_unseen
from .unchanged import earlier_work, has_same_correlations, unchanged_pulsars, was_uncorrelated
from .weighting import by_correlation, by_prior

# Weights add to an error of ln Z that may already be at its goal, so they may exceed that by this factor.
EVIDENCE_SLACK = 1.25


def reweight(
    result: Result,
    model: Model,
    *,
    ess: float = LEAST_QUOTABLE_ESS,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Result:
    """The posterior and evidence under `model`: other hyperpriors, populations or correlations.

    Where `result`'s draws cover the new posterior with `ess` to spare, they are reweighted. Otherwise
    its pools serve again, and are added to where they fall short. `diagnostics["reweighting"]` says
    what was reused. The other arguments are `sample`'s; `seed` defaults to one that follows the result's.
    """
    began = time.monotonic()
    check_settings(model, ess, seed, device)
    if not isinstance(result, Result):
        raise InputError(f"reweight takes a Result, not {type(result).__name__}. Load a file with Result.load first.")
    require_same_data(result.records.description, model.describe())
    seed = (result.seed or 0) + 1 if seed is None else int(seed)
    rng = np.random.default_rng(seed)
    with Runner(workers, executor, Progress(progress)) as runner:
        unchanged = unchanged_pulsars(result, model)
        try:
            check_prior(result, model, rng)
            if changed := sorted(model.data.keys() - unchanged):
                raise NotCovered(f"the likelihood has changed for {changed[0]}, or cannot be shown to be the same")
            found = _weighted(result, Job(model, goal_for(model, ess), runner, device, rng, Earlier()))
            new, how = make_result(model, found, ess, seed, rng), "weights"
        except NotCovered as reason:
            runner.progress.say(f"Weights alone will not do, because {reason}.")
            new = run_engines(model, "auto", ess, seed, runner, device, earlier_work(result, model, unchanged))
            how = f"{_what_was_reused(new)}, because {reason}"
    return new.with_diagnostics(Diagnostics(reweighting=how, seconds=time.monotonic() - began))


def _weighted(result: Result, job: Job) -> Estimate:
    """The estimate from weights alone, for a model whose pulsars' likelihoods are the result's."""
    model, goal = job.model, job.goal
    prior, tables = model.prior.sampled_as, result.records.tables
    values = np.column_stack([result.samples[name] for name in prior.names])
    log_ratio = prior.log_prob(values) - tables.log_prior
    if not np.isfinite(log_ratio).any():
        raise NotCovered("none of the draws is possible under the new model")
    check_edges(result, prior, normalised(log_ratio))
    check_unseen(result, model, log_ratio, job.rng)

    likelihood = model.likelihood.by_pulsar
    same_likelihood = has_same_correlations(result, model)
    if same_likelihood:
        found = by_prior(result, values, log_ratio)
    elif likelihood and likelihood.common.coupled and was_uncorrelated(result):
        gain = RemoteLikelihood(CorrelationGain(likelihood), job.runner, job.device)
        found = by_correlation(result, prior.names, values, log_ratio, gain, goal.ess)
    else:
        raise NotCovered("the likelihood has changed by more than an added correlation")

    too_rough = found.log_evidence_error > EVIDENCE_SLACK * goal.evidence_error
    if found.ess < goal.ess or too_rough or not found.checks.tail_is_safe:
        raise NotCovered(
            f"weights leave an ESS of {found.ess:.0f} ({goal.ess:.0f} needed), "
            f"with a Pareto k of {found.checks.pareto_k:.2f}"
        )
    if not same_likelihood and not (verdict := audit(job, found, pulsars_searched=True)).passed:
        raise NotCovered(verdict.objection)
    facts = Diagnostics(sampler="reweighted", sampler_reason="the earlier draws cover this model")
    return replace(found.noting(facts), tables=Tables(pools=tables.pools, pool_ranges=tables.pool_ranges))


def _what_was_reused(new: Result) -> str:
    description, diagnostics, _ = new.records
    reused = len(diagnostics.reused_pools or ())
    return f"pools of {reused} of {len(description.data)} pulsars" if reused else "sampled again"
