"""Chooses a sampler and runs it."""

import numbers
import secrets
import time
from concurrent.futures import Executor
from contextlib import ExitStack

import numpy as np

from ..errors import InputError, SamplingError
from ..execution.checkpoint import Checkpoint, open_checkpoint
from ..execution.progress import Progress
from ..execution.runner import Runner
from ..likelihood.kernels import torch_device
from ..model import Model
from ..results.result import Result
from ..support.arrays import Array, digest, positions
from ..support.files import PathLike
from .engine import Job
from .nested.engine import MAX_DIMENSIONS, Nested
from .outcome import RESAMPLING_MARGIN, make_result
from .pooled.engine import Pooled
from .pooled.integrand import obstacle

Sampler = Nested | Pooled

DEFAULT_ESS = 1000
ESS_RANGE = (10, 1_000_000)
# The largest error in ln Z that a run may end with: for one pulsar, and for an array.
EVIDENCE_ERRORS = (0.04, 0.15)
# Up to this size, a decorrelated model is drawn through its flows; beyond it, pools are far faster.
MAX_FLOW_DIMENSIONS = 30
MCMC = "Run MCMC on model.as_pta() instead."


def sample(
    model: Model,
    *,
    sampler: str | Sampler = "auto",
    ess: float = DEFAULT_ESS,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Result:
    """The posterior and evidence of `model`.

    Parameters
    ----------
    sampler
        "nested" (i-nessai on the joint posterior), "pooled" (for arrays), `Nested(...)` or
        `Pooled(...)` with settings, or "auto" for the faster one that is valid.
    ess
        The least effective sample size to reach, for every parameter.
    seed
        Fixes the result, whatever the workers. If None, one is drawn and stored in the result.
    workers, executor
        How many local processes to use (by default all cores), or any `concurrent.futures` executor.
    device
        "cpu", or "cuda" for the factorisations and tables on a GPU.
    checkpoint
        A folder in which finished work is kept, so that the same call goes on where it was stopped.

    Raises
    ------
    InputError
        For settings that cannot be used, or a model too large for either sampler.
    SamplingError
        If the estimate could not be made trustworthy.
    """
    began = time.monotonic()
    check_settings(model, ess, seed, device)
    choose(model, sampler)
    with ExitStack() as stack:
        store: Checkpoint | None = None
        if checkpoint is not None:
            store = stack.enter_context(open_checkpoint(checkpoint, *_identity(model), seed, secrets.randbits(32)))
        seed = store.seed if store else secrets.randbits(32) if seed is None else int(seed)
        runner = stack.enter_context(Runner(workers, executor, Progress(progress), store))
        result = run_sampler(model, sampler, ess, seed, runner, device)
    result.diagnostics["seconds"] = time.monotonic() - began
    return result


def run_sampler(
    model: Model,
    sampler: str | Sampler,
    ess: float,
    seed: int,
    runner: Runner,
    device: str,
    earlier: Result | None = None,
) -> Result:
    """`sample` with its settings checked and its runner open. Pools of `earlier` are used where they serve."""
    chosen, reason = choose(model, sampler)
    rng, error_goal = np.random.default_rng(seed), EVIDENCE_ERRORS[len(model.data) > 1]
    job = Job(model.prior, model.likelihood, RESAMPLING_MARGIN * ess, error_goal, runner, device, rng, earlier)
    runner.progress.say(f"Sampler: {_name(chosen)}, because {reason}.")
    try:
        estimate = chosen.run(job)
    except SamplingError as error:
        if sampler != "auto" or isinstance(chosen, Nested) or len(model.names) > MAX_DIMENSIONS:
            raise
        chosen, reason = Nested(), f"pools failed: {error}"
        runner.progress.say(f"Sampler: nested, because {reason}")
        estimate = chosen.run(job)
    facts = {"sampler": _name(chosen), "sampler_reason": reason, "settings": vars(chosen) | {"ess": float(ess)}}
    return make_result(model, estimate, ess, seed, rng, **facts, device=device, lost_tasks=runner.lost_tasks)


def choose(model: Model, sampler: str | Sampler = "auto") -> tuple[Sampler, str]:
    """The sampler that `sample` would use, and why."""
    hindrance, size = obstacle(model.prior.sampled_as, model.likelihood), len(model.names)
    too_large = f"{size} parameters are too many for nested sampling (the limit is {MAX_DIMENSIONS})"
    if sampler == "auto":
        if hindrance and size > MAX_DIMENSIONS:
            raise InputError(f"Pools cannot serve this model: {hindrance}. And {too_large}. {MCMC}")
        if hindrance:
            return Nested(), f"pools cannot serve this model: {hindrance}"
        if model.prior is not model.prior.hierarchy and size <= MAX_FLOW_DIMENSIONS:
            return Nested(), "a decorrelated model is drawn through its flows"
        return Pooled(), "each pulsar's own parameters can be integrated out, which is faster"
    chosen = {"nested": Nested(), "pooled": Pooled()}.get(sampler) if isinstance(sampler, str) else sampler
    if not isinstance(chosen, Nested | Pooled):
        raise InputError(f"sampler must be 'auto', 'nested', 'pooled', Nested(...) or Pooled(...), not {sampler!r}.")
    if isinstance(chosen, Pooled) and hindrance:
        raise InputError(
            f"Pools cannot serve this model: {hindrance}. " + (MCMC if size > MAX_DIMENSIONS else "Use 'nested'.")
        )
    if isinstance(chosen, Nested) and size > MAX_DIMENSIONS:
        raise InputError(f"{too_large}. " + (MCMC if hindrance else "Use sampler='pooled', or MCMC on model.as_pta()."))
    return chosen, "it was asked for"


def check_settings(model: Model, ess: float, seed: int | None, device: str) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. Wrap a PTA as Model(pta).")
    if not isinstance(ess, numbers.Real) or not ESS_RANGE[0] <= ess <= ESS_RANGE[1]:
        raise InputError(f"ess must be a number from {ESS_RANGE[0]} to {ESS_RANGE[1]:,}, not {ess!r}.")
    if ess * len(model.names) > 2e7:
        raise InputError(f"An ESS of {ess:g} in {len(model.names)} parameters would not fit in memory; ask for less.")
    if seed is not None and (not isinstance(seed, numbers.Integral) or seed < 0):
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}.")
    if device != "cpu":
        torch_device(device)


def _name(sampler: Sampler) -> str:
    return type(sampler).__name__.lower()


def _identity(model: Model) -> tuple[dict[str, str], Array]:
    """What a checkpoint must share with this model."""
    exact = model.prior.hierarchy
    x = exact.from_unit(np.random.default_rng(0).uniform(0.2, 0.6, (4, len(exact.names))))
    hashes = {
        "model": digest(model.names, model.prior.describe(), exact.log_prob(x).round(5)),
        "data set": digest({pulsar: facts.residuals for pulsar, facts in model.data.items()}),
    }
    return hashes, model.likelihood(x[:, positions(model.physical_names, exact.names)])
