"""`sample`: a model in, a result out."""

import numbers
import secrets
import time
from concurrent.futures import Executor
from contextlib import ExitStack

import numpy as np

from ..errors import InputError, SamplingError
from ..execution.checkpoint import open_checkpoint
from ..execution.progress import Progress
from ..execution.runner import Runner
from ..importance.stopping import Goal
from ..likelihood.kernels import torch_device
from ..model import Model
from ..results.diagnostics import Diagnostics
from ..results.result import Result
from ..support.files import PathLike
from .engine import Engine, Job
from .kept_pools import Earlier
from .outcome import RESAMPLING_MARGIN, make_result
from .registry import candidates, choose

DEFAULT_ESS = 1000
ESS_RANGE = (10, 1_000_000)
# The largest product of the ESS and the number of parameters; the draws behind it take a few GB.
MAX_EFFECTIVE_VALUES = 2e7
# The largest error in ln Z that a run may end with: for one pulsar, and for an array.
EVIDENCE_ERRORS = (0.04, 0.15)


def sample(
    model: Model,
    *,
    sampler: str | Engine = "auto",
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
        For settings that cannot be used, or a model that no sampler can serve.
    SamplingError
        If the estimate could not be made trustworthy.
    """
    began = time.monotonic()
    check_settings(model, ess, seed, device)
    choose(model, sampler)
    with ExitStack() as stack:
        seed = None if seed is None else int(seed)
        store = None if checkpoint is None else stack.enter_context(open_checkpoint(checkpoint, model, seed))
        seed = store.seed if store else secrets.randbits(32) if seed is None else seed
        runner = stack.enter_context(Runner(workers, executor, Progress(progress), store))
        result = run_engines(model, sampler, ess, seed, runner, device, Earlier())
    return result.with_diagnostics(Diagnostics(seconds=time.monotonic() - began))


def run_engines(
    model: Model,
    sampler: str | Engine,
    ess: float,
    seed: int,
    runner: Runner,
    device: str,
    earlier: Earlier,
) -> Result:
    """`sample` with its settings checked and its runner open. If an engine refuses, the next one has its turn."""
    rng = np.random.default_rng(seed)
    job = Job(model, goal_for(model, ess), runner, device, rng, earlier)
    (engine, reason), *others = candidates(model, sampler)
    while True:
        runner.progress.say(f"Sampler: {engine.name}, because {reason}.")
        try:
            estimate = engine.run(job)
            break
        except SamplingError as error:
            if not others:
                raise
            reason = f"the {engine.name} one failed: {str(error).rstrip('.')}"
            engine = others.pop(0).engine
    facts = Diagnostics(
        sampler=engine.name,
        sampler_reason=reason,
        settings=vars(engine) | {"ess": float(ess)},
        device=device,
        lost_tasks=runner.lost_tasks,
    )
    return make_result(model, estimate.noting(facts), ess, seed, rng)


def goal_for(model: Model, ess: float) -> Goal:
    """What an estimate must reach for its result to have this `ess`."""
    return Goal(RESAMPLING_MARGIN * float(ess), EVIDENCE_ERRORS[len(model.data) > 1])


def check_settings(model: Model, ess: float, seed: int | None, device: str) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. Wrap a PTA as Model(pta).")
    check_ess_and_seed(ess, seed)
    if ess * len(model.names) > MAX_EFFECTIVE_VALUES:
        raise InputError(f"An ESS of {ess:g} in {len(model.names)} parameters would not fit in memory; ask for less.")
    if device != "cpu":
        torch_device(device)


def check_ess_and_seed(ess: float, seed: int | None) -> None:
    if not isinstance(ess, numbers.Real) or not ESS_RANGE[0] <= ess <= ESS_RANGE[1]:
        raise InputError(f"ess must be a number from {ESS_RANGE[0]} to {ESS_RANGE[1]:,}, not {ess!r}.")
    if seed is not None and (not isinstance(seed, numbers.Integral) or seed < 0):
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}.")
