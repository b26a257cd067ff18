"""One config in; each pulsar's model, the noise dictionaries and the array's config out; safe to kill at any moment."""

import json
import secrets
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...bridge.reading.hierarchy import read_prior
from ...bridge.reading.source import Source
from ...engines.sampling import check_ess_and_seed
from ...errors import InputError, SamplingError
from ...execution.progress import Progress
from ...execution.runner import Parcel, Runner, Task
from ...results.description import RunFacts
from ...results.summary import text_table
from ...support.files import Claim, exclusive
from ..attempts import Attempts
from ..checking import signal_lines
from ..config.assembly import Notes, assemble, not_ignored
from ..config.building import build_populations, build_recipe, build_sampler
from ..config.candidates import menus
from ..config.components import span_of
from ..config.noise import read_noise_files
from ..config.pulsars import read_pulsars
from ..config.schema import Signals
from ..outputs import REPORT
from ..pipeline import open_executor
from ..plan import Plan
from . import tables
from .array_config import array_config, choose_signals, noise_dictionary
from .folder import ARRAY, BEST, CANDIDATES, MEDIANS, MODELS, NoiseFolder
from .pulsar import Fitted, PulsarJob, fit_pulsar
from .records import PulsarRecord
from .report import report_page


def pulsar_jobs(plan: Plan) -> dict[str, PulsarJob]:
    """Each pulsar with its candidates. Common signals and populations play no part."""
    config, folder = plan.config, plan.path.parent
    if not (config.data and config.signals):
        raise InputError("`enterprise-hier noise` needs [data] and [signals]: it cannot take a PTA of your own apart.")
    check_ess_and_seed(config.sampling.ess, config.sampling.seed)
    files = config.data.noise
    noise = not_ignored(read_noise_files(files, folder), config.data.ignore_noise) if files else None
    psrs = read_pulsars(config.data, folder)
    # Only the array uses these, but a fault in them should not wait until every pulsar is fitted.
    build_populations(config, folder, lambda: psrs)
    build_sampler(config.sampling)
    if config.decorrelation:
        build_recipe(config.decorrelation)
    own_menus = menus(psrs, config.signals, plan.plain["signals"], noise)
    span, jobs = span_of([psr.toas for psr in psrs]), {}
    for psr in psrs:
        others = [*config.data.exclude, *(other.name for other in psrs if other is not psr)]
        data = config.data.model_copy(update={"exclude": others})
        jobs[psr.name] = PulsarJob(psr, own_menus[psr.name], data, noise, span, config.sampling.ess)
    return jobs


def check_candidates(plan: Plan) -> str:
    """What `check` says of a config that leaves choices open."""
    jobs, lines = pulsar_jobs(plan), ["Candidate models, for `enterprise-hier noise`:"]
    for pulsar, job in jobs.items():
        ways = [f"{s.label}: {', '.join('no' if way is None else str(way) for way in s.ways)}" for s in job.menu.open]
        always = [f"{slot.label}: always" for slot in job.menu.slots if slot not in job.menu.open]
        lines.append(f"  {pulsar}: {len(job.menu.candidates)} ({'; '.join([*ways, *always]) or 'no signal'})")
    lines.append(f"A signal is chosen if its ln B exceeds {plan.config.noise.threshold:g}.")
    signals = [f"  {line}" for line in signal_lines(_fullest_array(plan, jobs))]
    return "\n".join([*lines, "", "Signals, in each pulsar's largest candidate:", *signals])


def _fullest_array(plan: Plan, jobs: Mapping[str, PulsarJob]) -> Notes:
    """What the array comes to with every signal present, once its noise values and priors have passed their checks."""
    config, signals = plan.config, plan.plain["signals"]
    assert config.data
    own_menus = {pulsar: job.menu for pulsar, job in jobs.items()}
    choose_signals(signals, own_menus, {pulsar: menu.candidates[-1] for pulsar, menu in own_menus.items()})
    psrs, given = [job.psr for job in jobs.values()], next(iter(jobs.values())).noise
    assembly = assemble(psrs, Signals.model_validate(signals), config.data, given)
    if assembly.pta.param_names:
        read_prior(Source(assembly.pta, config.same_pulsar), build_populations(config, plan.path.parent, lambda: psrs))
    return assembly.notes


@dataclass(frozen=True)
class NoiseRun:
    """What every step needs."""

    plan: Plan
    jobs: Mapping[str, PulsarJob]
    out: NoiseFolder
    claim: Claim
    command: str

    @property
    def threshold(self) -> float:
        return self.plan.config.noise.threshold


def noise(plan: Plan, out: Path, command: str, overwrite: bool, progress: bool) -> None:
    """Fit the pulsars that `out` lacks, and write all outputs. Raises a SamplingError at the end if any failed."""
    sampling, folder = plan.config.sampling, NoiseFolder(out)
    with open_executor(sampling) as (leads, executor):
        if not leads:
            return
        folder.check_free(plan.path, overwrite)
        jobs = pulsar_jobs(plan)
        with Runner(sampling.workers, executor, Progress(progress)) as runner, exclusive(out) as claim:
            folder.check_free(plan.path, overwrite)
            run = NoiseRun(plan, jobs, folder, claim, command)
            kept = _kept_records(run, overwrite)
            folder.begin()
            fitted, failures = _fit_the_rest(run, kept, runner)
            records = {pulsar: fitted[pulsar] for pulsar in jobs if pulsar in fitted}
            notes = _write_outputs(run, records, failures)
            if not failures:
                folder.marker.unlink()
    if progress and records:
        print(text_table(*tables.model_rows(records, run.threshold)))
    for note in notes:
        print(f"{ARRAY}: {note}", file=sys.stderr)
    if failures:
        reasons = "".join(f"\n  {pulsar}: {reason}" for pulsar, reason in failures.items())
        raise SamplingError(
            f"{len(failures)} of {len(jobs)} pulsars have no result. The same command tries only those again.{reasons}"
        )


def _kept_records(run: NoiseRun, overwrite: bool) -> dict[str, PulsarRecord]:
    """Those of an earlier run that still hold. Another threshold matters only where it changes the choice."""
    kept = {}
    for pulsar, job in run.jobs.items():
        if (record := run.out.record(pulsar)) is None:
            continue
        same_inputs = record.inputs == job.inputs and run.plan.config.sampling.seed in (None, record.seed)
        if same_inputs and record.evidences.chosen(run.threshold) == record.chosen:
            kept[pulsar] = record
        elif not overwrite:
            raise InputError(
                f"{run.out.of(pulsar)} was fitted with other data, signals, ess, seed or threshold. "
                "Pass --overwrite to fit again the pulsars that have changed, or choose another folder."
            )
    return kept


def _fit_the_rest(
    run: NoiseRun, kept: Mapping[str, PulsarRecord], runner: Runner
) -> tuple[dict[str, PulsarRecord], dict[str, str]]:
    """All records, and the reason for each failure. Each pulsar is saved as soon as it is done."""
    records, failures, seed = dict(kept), {}, run.plan.config.sampling.seed
    if seed is None:
        seed = next((record.seed for record in kept.values()), secrets.randbits(32))
    waiting = sorted(run.jobs.keys() - kept.keys(), key=lambda pulsar: (-run.jobs[pulsar].effort, pulsar))
    runner.progress.say(f"{len(waiting)} pulsars to fit; {len(kept)} are done already.")
    tasks = {pulsar: Task(fit_pulsar, Parcel(pulsar, run.jobs[pulsar]), (run.threshold, seed)) for pulsar in waiting}
    for pulsar, outcome in _outcomes(runner, tasks):
        run.claim.confirm()
        if isinstance(outcome, str):
            failures[pulsar] = outcome
            runner.progress.say(f"{pulsar} failed: {outcome}")
            continue
        record = records[pulsar] = outcome.record
        facts = RunFacts(run.command, str(run.plan.path), run.plan.text, signal_lines({pulsar: record.signals}))
        run.out.keep(Fitted(record, outcome.result and outcome.result.with_run(facts), outcome.figure))
        runner.progress.say(f"{pulsar}: {tables.in_words(record.candidates[record.chosen].choices)}")
    return records, dict(sorted(failures.items()))


def _outcomes(runner: Runner, tasks: Mapping[str, Task[Fitted | str]]) -> Iterator[tuple[str, Fitted | str]]:
    """If workers keep dying, the pulsars that are left go one at a time, so that the culprit takes no other with it."""
    pulsars, left = list(tasks), dict(tasks)
    try:
        for i, outcome in runner.as_finished("pulsars", list(tasks.values())):
            del left[pulsars[i]]
            yield pulsars[i], outcome
    except SamplingError:
        for pulsar, task in left.items():
            try:
                yield from ((pulsar, outcome) for _, outcome in runner.as_finished(pulsar, [task]))
            except SamplingError as error:
                yield pulsar, str(error)


def _write_outputs(run: NoiseRun, records: Mapping[str, PulsarRecord], failures: Mapping[str, str]) -> list[str]:
    """Returns what the reader of the array's config should know."""
    plan, path, given = run.plan, run.out.path, next(iter(run.jobs.values())).noise
    run.claim.confirm()
    run.out.publish(MODELS, tables.models_csv(records, failures, run.threshold))
    run.out.publish(CANDIDATES, tables.candidates_csv(records))
    for name, kind in ((MEDIANS, "medians"), (BEST, "best")):
        run.out.publish(name, json.dumps(noise_dictionary(records, kind, given), indent=1, sort_keys=True))
    own_menus = {pulsar: job.menu for pulsar, job in run.jobs.items()}
    text, notes = array_config(plan, own_menus, records, run.threshold, path)
    run.out.publish(ARRAY, text)
    attempt = Attempts()
    if not attempt(ARRAY, lambda: Plan.read(path / ARRAY).build()):
        notes.append(f"It cannot be run as it is. {attempt.failures[ARRAY]}")
    facts = RunFacts(run.command, str(plan.path), plan.text)
    run.out.publish(REPORT, report_page(run.out, records, failures, run.threshold, notes, facts))
    return notes
