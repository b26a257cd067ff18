"""One config file in; a result and a report out; safe to kill at any moment."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..engines.pooled.engine import Pooled
from ..engines.sampling import choose, sample
from ..errors import InputError, SamplingError
from ..model import Model
from ..results.description import RunFacts
from ..results.diagnostics import Diagnostics
from ..results.result import Result
from ..results.tables import Tables
from ..support.arrays import digest
from ..support.files import exclusive
from .config.building import build_recipe, build_sampler
from .config.schema import Sampling
from .plan import Plan

RESULT, REPORT, FLOWS, CHECKPOINT = "result.nc", "report.html", "flows.npz", "checkpoint"
# Enough for the medians and intervals of a plot.
FIXED_PRIOR_ESS = 100


def run(plan: Plan, out: Path, command: str, overwrite: bool, progress: bool) -> Result | None:
    """Sample, or go on from `out`'s checkpoint, and write the result and the report. None on MPI's other ranks."""
    with _executor(plan.config.sampling) as (leads, executor):
        if not leads:
            return None
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file; --out needs a folder.")
        finished = (out / RESULT).exists() and not overwrite
        model = None if finished else plan.build().model
        with exclusive(out):
            if (out / RESULT).exists() and not overwrite:
                result = _awaiting_report(plan, out)
            else:
                result = _sampled(plan, model or plan.build().model, out, executor, progress)
                result = result.with_run(RunFacts(command, str(plan.path), plan.text))
                # An earlier run's report must never stand beside this run's result.
                (out / REPORT).unlink(missing_ok=True)
                result.save(out / RESULT)
            from .report import write_report

            write_report(result, out / REPORT)
            for folder in (out / CHECKPOINT / "main", out / CHECKPOINT / "fixed", out / CHECKPOINT / "flows"):
                shutil.rmtree(folder, ignore_errors=True)
            if (out / CHECKPOINT).is_dir() and not any((out / CHECKPOINT).iterdir()):
                (out / CHECKPOINT).rmdir()
    return result


def _awaiting_report(plan: Plan, out: Path) -> Result:
    """The result of this same run, if it was stopped while writing its report."""
    if not (out / REPORT).exists() and (out / CHECKPOINT / "main").exists():
        result = Result.load(out / RESULT)
        earlier = result.records.description.run
        if (
            earlier
            and earlier.config == plan.text
            and plan.config.sampling.seed
            in (
                None,
                result.seed,
            )
        ):
            return result
    raise InputError(f"{out / RESULT} is a finished result. Pass --overwrite to replace it, or choose another folder.")


def _sampled(plan: Plan, model: Model, out: Path, executor: Executor | None, progress: bool) -> Result:
    sampling = plan.config.sampling
    options: dict[str, Any] = {
        "workers": sampling.workers,
        "executor": executor,
        "device": sampling.device,
        "progress": progress,
    }
    target = _decorrelated(plan, model, out) if plan.config.decorrelation else model
    result = sample(
        target,
        sampler=build_sampler(sampling),
        ess=sampling.ess,
        seed=sampling.seed,
        checkpoint=out / CHECKPOINT / "main",
        **options,
    )
    if plan.config.decorrelation:
        target.save_flows(out / FLOWS)  # type: ignore[attr-defined]
    if plan.config.report.shrinkage and model.replaced:
        from ..analyses.figures import interval_table

        fixed = model.with_populations(None)
        sampler = Pooled(batches=4, batch_size=1024) if isinstance(choose(fixed)[0], Pooled) else "auto"
        if progress:
            print("Sampling under the fixed priors, for the report's shrinkage plot.", file=sys.stderr)
        try:
            own = sample(
                fixed,
                sampler=sampler,
                ess=FIXED_PRIOR_ESS,
                seed=result.seed,
                checkpoint=out / CHECKPOINT / "fixed",
                **options,
            )
            return result.with_tables(Tables(fixed_prior=interval_table(own)).to_groups())
        except SamplingError as error:
            return result.with_diagnostics(Diagnostics(fixed_prior_failure=str(error)))
    return result


def _decorrelated(plan: Plan, model: Model, out: Path) -> Model:
    from ..decorrelation.training import DecorrelatedModel, decorrelate

    settings, seed = plan.config.decorrelation, plan.config.sampling.seed or 0
    assert settings is not None
    kept = out / CHECKPOINT / "flows" / f"{digest(settings.model_dump(), seed)}.npz"
    if settings.flows:
        if not (kept := plan.path.parent / settings.flows).is_file():
            raise InputError(f"decorrelation.flows names {kept}, which does not exist.")
    elif not kept.exists():
        decorrelate(model, projection=settings.projection, recipe=build_recipe(settings), seed=seed).save_flows(kept)
    decorrelated = DecorrelatedModel.load(kept, model)
    return decorrelated if settings.exact else decorrelated.uncorrected()


@contextmanager
def _executor(sampling: Sampling) -> Iterator[tuple[bool, Any]]:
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
