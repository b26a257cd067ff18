"""One config file in; a result and a report out; safe to kill at any moment."""

import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engines.engine import Engine
from ..engines.registry import choose
from ..engines.sampling import sample
from ..errors import InputError, SamplingError
from ..execution.checkpoint import remove_checkpoint
from ..model import Model
from ..results.description import Description, RunFacts
from ..results.diagnostics import Diagnostics
from ..results.result import Result
from ..results.same_prior import has_same_prior
from ..support.arrays import digest
from ..support.files import Claim, exclusive
from .checking import READING, signal_lines
from .config.building import Built, build_recipe, build_sampler
from .config.schema import Sampling
from .outputs import FLOWS, REPORT, RESULT, RunFolder, after_sampling
from .plan import Plan

if TYPE_CHECKING:
    from ..decorrelation.training import DecorrelatedModel

# Enough for the medians and intervals of a plot.
FIXED_PRIOR_ESS = 100


@dataclass(frozen=True)
class Run:
    """What every step of a run needs."""

    plan: Plan
    built: Built
    out: RunFolder
    claim: Claim
    executor: Executor | None
    progress: bool

    def say(self, line: str) -> None:
        if self.progress:
            print(line, file=sys.stderr)

    def sample(self, model: Model, sampler: str | Engine, ess: float, seed: int | None, checkpoint: str) -> Result:
        sampling = self.plan.config.sampling
        return sample(
            model,
            sampler=sampler,
            ess=ess,
            seed=seed,
            workers=sampling.workers,
            executor=self.executor,
            device=sampling.device,
            checkpoint=self.out.checkpoint / checkpoint,
            progress=self.progress,
        )


def run(plan: Plan, out: Path, command: str, overwrite: bool, progress: bool) -> Result | None:
    """Sample, or go on from `out`'s checkpoint, and write the result and the report. None on MPI's other ranks."""
    with open_executor(plan.config.sampling) as (leads, executor):
        if not leads:
            return None
        folder = RunFolder(out)
        folder.check_free(overwrite)
        built = plan.build()
        with exclusive(out) as claim:
            # Another run may have finished while the model was being built.
            folder.check_free(overwrite)
            return _run(Run(plan, built, folder, claim, executor, progress), command, overwrite)


def _run(run: Run, command: str, overwrite: bool) -> Result:
    for line in signal_lines(run.built.notes, only=READING):
        run.say(line[0].upper() + line[1:])
    earlier = _unfinished_result(run) if run.out.has_result and not overwrite else None
    decorrelated = _decorrelated(run) if run.plan.config.decorrelation else None
    model = decorrelated or run.built.model
    if earlier and earlier.records.description.prior.decorrelation != model.describe().prior.decorrelation:
        raise run.out.taken(RESULT, "was sampled with other flows")
    new_flows = decorrelated if decorrelated and _lacks_flows(run.out, decorrelated, overwrite) else None
    if earlier:
        return _finished(run, earlier, run.out.path / RESULT, new_flows)

    result = _sampled(run, model, command)
    # Saved before anything else can fail. An earlier run's files stay until this one has all of its own.
    is_replacing = run.out.has_result or (run.out.path / REPORT).exists()
    saved = (run.out.new if is_replacing else run.out.path) / RESULT
    run.claim.confirm()
    result.save(saved)
    return _finished(run, result, saved, new_flows)


def _sampled(run: Run, model: Model, command: str) -> Result:
    plan, sampling = run.plan, run.plan.config.sampling
    result = run.sample(model, build_sampler(sampling), sampling.ess, sampling.seed, "main")
    return result.with_run(RunFacts(command, str(plan.path), plan.text, signal_lines(run.built.notes)))


def _unfinished_result(run: Run) -> Result:
    """The folder's result, if this same run saved it and was stopped before its report."""
    result = Result.load(run.out.path / RESULT)
    stored = result.records.description
    same_config = stored.run is not None and stored.run.config == run.plan.text
    same_seed = run.plan.config.sampling.seed in (None, result.seed)
    if not (same_config and same_seed and _has_same_likelihood(stored, run.built.model.describe())):
        raise run.out.taken(RESULT, "is the result of another config, seed or data set")
    if not has_same_prior(result, run.built.model):
        raise run.out.taken(RESULT, "was sampled with other parameters, priors or populations")
    return result


def _has_same_likelihood(stored: Description, now: Description) -> bool:
    """The files that a config names may have changed, though its text has not."""
    if stored.fingerprints and now.fingerprints:
        return stored.fingerprints.matches(now.fingerprints)
    # A result of format version 1 knows only its pulsars' residuals.
    return [facts.residuals for facts in stored.data.values()] == [facts.residuals for facts in now.data.values()]


def _finished(run: Run, result: Result, saved: Path, flows: "DecorrelatedModel | None") -> Result:
    """The steps after the sampling, whose `result` is in the file `saved`."""
    out, config = run.out, run.plan.config
    needs_fixed_prior = config.report.shrinkage and bool(run.built.model.replaced)
    if flows:
        with after_sampling(f"Writing {FLOWS}", saved):
            flows.save_flows(out.new / FLOWS)
    with after_sampling("The run under fixed priors", saved):
        result, fixed = _with_fixed_prior(run, result) if needs_fixed_prior else (result, None)
    with after_sampling("Computing the report's statistics", saved):
        from .gathering import with_findings

        run.say("Computing the report's statistics.")
        result = with_findings(result, run.built.model, fixed, config.sampling.workers)
    with after_sampling("Writing the report", saved):
        from .report import write_report

        write_report(result, out.new / REPORT)
    with after_sampling("Moving the outputs into place", saved):
        result.save(out.new / RESULT)
        run.claim.confirm()
        out.publish([FLOWS, RESULT, REPORT] if flows else [RESULT, REPORT])

    remove_checkpoint(out.checkpoint / "main")
    if needs_fixed_prior:
        remove_checkpoint(out.checkpoint / "fixed")
    out.tidy([_kept_flows(run)] if config.decorrelation else [])
    return result


def _with_fixed_prior(run: Run, result: Result) -> tuple[Result, Result | None]:
    """The result with each pulsar's intervals under the PTA's own priors, or with why there are none; and that run."""
    from ..analyses.figures import fixed_prior_tables

    run.say("Sampling under the fixed priors, for the report to compare with.")
    fixed = run.built.model.with_populations(None)
    try:
        own = run.sample(fixed, choose(fixed).engine.brief(), FIXED_PRIOR_ESS, result.seed, "fixed")
    except SamplingError as error:
        run.say(f"The report will have no comparison with the fixed priors: {error}")
        return result.with_diagnostics(Diagnostics(fixed_prior_failure=str(error))), None
    return result.with_tables(fixed_prior_tables(result, own)), own


def _decorrelated(run: Run) -> "DecorrelatedModel":
    """The model with the config's flows, or with flows that are trained once and kept with the checkpoint."""
    from ..decorrelation.training import DecorrelatedModel, decorrelate

    model, settings = run.built.model, run.plan.config.decorrelation
    assert settings is not None
    path = run.plan.path.parent / settings.flows if settings.flows else _kept_flows(run)
    if settings.flows and not path.is_file():
        raise InputError(f"decorrelation.flows names {path}, which does not exist.")
    if not path.exists():
        seed = run.plan.config.sampling.seed or 0
        trained = decorrelate(model, projection=settings.projection, recipe=build_recipe(settings), seed=seed)
        trained.save_flows(path)
    decorrelated = DecorrelatedModel.load(path, model)
    return decorrelated if settings.exact else decorrelated.uncorrected()


def _kept_flows(run: Run) -> Path:
    config = run.plan.config
    assert config.decorrelation is not None
    return run.out.checkpoint / "flows" / f"{digest(config.decorrelation.model_dump(), config.sampling.seed or 0)}.npz"


def _lacks_flows(out: RunFolder, model: "DecorrelatedModel", overwrite: bool) -> bool:
    """Whether the folder has yet to get the model's flows. Any other file in their place needs `overwrite`."""
    path = out.path / FLOWS
    if not path.exists():
        return True
    if _holds_flows_of(path, model):
        return False
    if not overwrite:
        raise out.taken(FLOWS, "does not hold this run's flows")
    return True


def _holds_flows_of(path: Path, model: "DecorrelatedModel") -> bool:
    try:
        stored = model.load(path, model)
    except (InputError, OSError):
        return False
    ours, theirs = (one.describe().prior.decorrelation for one in (model, stored))
    return ours is not None and theirs is not None and ours.flows == theirs.flows


@contextmanager
def open_executor(sampling: Sampling) -> Iterator[tuple[bool, Any]]:
    """Whether this process leads the run, and the executor that the config asks for."""
    for wanted, module, extra in ((sampling.mpi, "mpi4py", "mpi"), (sampling.scheduler, "distributed", "dask")):
        if wanted and find_spec(module) is None:
            raise InputError(f"This needs {module}: pip install 'enterprise-hier[{extra}]'.")
    if sampling.mpi:
        from mpi4py.futures import MPICommExecutor

        with MPICommExecutor() as executor:
            yield executor is not None, executor
    elif sampling.scheduler:
        from distributed import Client

        with Client(sampling.scheduler, set_as_default=False) as client:
            yield True, client.get_executor(pure=False)
    else:
        yield True, None
