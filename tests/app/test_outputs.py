"""What a run may replace and delete, and what survives its failures."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import enterprise_hier as eh
from enterprise_hier.analyses import figures
from enterprise_hier.app import cli, pipeline, report
from enterprise_hier.app.outputs import REPORT_MARKS
from enterprise_hier.support.files import Claim, replacing

from .configs import config, stored_noise

DECORRELATION = "[decorrelation]\nsettings = { steps = 10, draws = 1000 }\n"


@pytest.fixture
def run(folder, monkeypatch):
    """Runs one pulsar into `folder`/out, with a report that only names its seed."""
    for file in sorted((folder / "data").iterdir())[1:]:
        file.unlink()

    def write_report(result, path):
        with replacing(path) as partial:
            partial.write_bytes(REPORT_MARKS[0] + b" seed %d" % result.seed)

    def command(*words, extra=""):
        path = config(folder, "gw = {", "# gw = {", f"ess = 50\n{extra}")
        return cli.main(["run", path, "--out", str(folder / "out"), *words])

    monkeypatch.setattr(report, "write_report", write_report)
    # The quickest sampling there is.
    monkeypatch.setattr(pipeline, "build_sampler", lambda sampling: eh.Pooled().brief())
    return command


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"mine")


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_a_run_deletes_only_what_it_made(folder, run):
    inside = ("notes", "main/notes", "main/tasks/mine.npz", "fixed/plots/a.png", "flows/mine.npz", "new/notes")
    mine = ["flows.npz", *(f"checkpoint/{name}" for name in inside)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "write_report", failing(KeyboardInterrupt))
        assert run() == 130
    put(folder / "out", [*mine, ".result.nc.0123abcd.partial"])
    assert run() == 0
    assert contents(folder / "out").keys() == {*mine, "result.nc", "report.html"}


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("out", [], "is a file"),
        ("out/checkpoint", [], "is a file"),
        ("out/result.nc/mine", ["--overwrite"], "is a folder"),
        ("out/result.nc", [], "--overwrite"),
        ("out/report.html", ["--overwrite"], "is no report of enterprise-hier"),
    ],
)
def test_a_users_file_in_the_way_is_refused_before_sampling(folder, run, capsys, name, words, message):
    put(folder, [name])
    assert run(*words) == 2
    assert message in capsys.readouterr().err
    assert (folder / name).read_bytes() == b"mine"
    assert not (folder / "out" / "checkpoint" / "main").exists()


def test_the_report_command_replaces_only_reports(folder, capsys):
    put(folder, ["thesis.html"])
    assert cli.main(["report", str(folder), "--out", str(folder / "thesis.html")]) == 2
    assert "is no report" in capsys.readouterr().err
    assert (folder / "thesis.html").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("owner", "name", "error", "step"),
    [
        (figures, "interval_table", MemoryError(), "The run under fixed priors"),
        (report, "write_report", ValueError("a plot"), "Writing the report"),
        (shutil, "copyfile", OSError(errno.ENOSPC, "full"), "Moving the outputs"),
    ],
)
def test_a_failure_after_sampling_loses_nothing(folder, run, capsys, owner, name, error, step):
    out = folder / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, failing(error))
        assert run() == 1
    said = capsys.readouterr().err
    assert f"failed: {step}" in said
    assert f"saved in {out / 'result.nc'}" in said
    saved = eh.Result.load(out / "result.nc")
    assert run("--seed", "2") == 2
    assert run() == 0
    first, finished = contents(out), eh.Result.load(out / "result.nc")
    assert first.keys() == {"result.nc", "report.html"}
    assert finished.records.tables.fixed_prior
    np.testing.assert_equal(finished.samples, saved.samples)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, failing(error))
        assert run("--overwrite", "--seed", "2") == 1
    assert first.items() <= contents(out).items()
    waiting = eh.Result.load(capsys.readouterr().err.split("saved in ")[-1].split(", and")[0])
    assert run("--overwrite", "--seed", "2") == 0
    assert (out / "report.html").read_bytes().endswith(b"seed 2")
    assert not (out / "checkpoint").exists()
    np.testing.assert_equal(eh.Result.load(out / "result.nc").samples, waiting.samples)


def test_a_posterior_of_other_noise_values_is_not_finished(folder, run, monkeypatch, capsys):
    path = Path(config(folder, "[data]", '[data]\nnoise = "noise.json"', "ess = 50\n[report]\nshrinkage = false"))
    words = ["run", str(path), "--out", str(folder / "out")]
    monkeypatch.setattr(report, "write_report", failing(ValueError))
    for noise, code in ((stored_noise(), 1), (stored_noise("log10_tnequad"), 2)):
        (folder / "noise.json").write_text(json.dumps(noise))
        assert cli.main(words) == code
    said = capsys.readouterr().err
    assert "another config, seed or data set" in said
    assert "TempoNest EQUADs, EFAC² error² + EQUAD², because their keys say so" in said


OWN_PTA = """
from enterprise.signals.parameter import Uniform
from tests import cases

def make():
    return cases.red_pta([cases.pulsar(0)], Uniform(%s, -12))
"""


def test_a_posterior_under_a_prior_that_was_since_edited_is_not_finished(folder, run, monkeypatch, capsys):
    (folder / "own.toml").write_text('pta = "own.py:make"\n[sampling]\ness = 50\nseed = 1\nworkers = 1\n')
    monkeypatch.setattr(report, "write_report", failing(ValueError))
    for lower_bound, code in ((-16, 1), (-16, 1), (-15, 2)):
        (folder / "own.py").write_text(OWN_PTA % lower_bound)
        assert cli.main(["run", str(folder / "own.toml"), "--out", str(folder / "out")]) == code
    assert "other parameters, priors or populations" in capsys.readouterr().err


def test_a_report_without_its_result_needs_overwrite(folder, run, capsys):
    (folder / "out").mkdir()
    (folder / "out" / "report.html").write_bytes(REPORT_MARKS[1])
    assert run() == 2
    assert "earlier run's report" in capsys.readouterr().err


def test_a_run_that_lost_its_folder_writes_no_result(folder, run, monkeypatch):
    monkeypatch.setattr(Claim, "confirm", failing(OSError("taken over")))
    assert run() == 1
    assert not (folder / "out" / "result.nc").exists()


def test_a_fixed_prior_run_that_cannot_converge_costs_only_its_plot(folder, run, monkeypatch):
    sample = pipeline.sample

    def sample_populations(model, **options):
        return (sample if model.replaced else failing(eh.SamplingError("too few draws")))(model, **options)

    monkeypatch.setattr(pipeline, "sample", sample_populations)
    assert run() == 0
    assert eh.Result.load(folder / "out" / "result.nc").diagnostics["fixed_prior_failure"] == "too few draws"


def test_flows_are_neither_lost_nor_written_over_a_users_file(folder, run, capsys):
    out, extra = folder / "out", DECORRELATION + "[report]\nshrinkage = false"
    put(out, ["flows.npz"])
    assert run(extra=extra) == 2
    assert "does not hold this run's flows" in capsys.readouterr().err
    (out / "flows.npz").unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(eh.DecorrelatedModel, "save_flows", failing(OSError("full")))
        assert run(extra=extra) == 1
    assert "Writing flows.npz failed" in capsys.readouterr().err
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_decorrelated", lambda run, own=pipeline._decorrelated: own(run).uncorrected())
        assert run(extra=extra) == 2
    assert "was sampled with other flows" in capsys.readouterr().err
    assert run(extra=extra) == 0
    assert contents(out).keys() == {"result.nc", "report.html", "flows.npz"}

    # The config may name the very file that a run would write.
    for name in ("result.nc", "report.html"):
        (out / name).unlink()
    written = (out / "flows.npz").stat().st_mtime_ns
    assert run(extra='[decorrelation]\nflows = "out/flows.npz"\n[report]\nshrinkage = false') == 0
    assert (out / "flows.npz").stat().st_mtime_ns == written
