"""`run`: what it writes, where it runs, and how it goes on."""

import functools
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import enterprise_hier as eh
from enterprise_hier.app import cli
from enterprise_hier.app.outputs import check_replaceable_report
from enterprise_hier.support.files import exclusive

from .. import cases
from .configs import COMMAND, config, model_of, under_mpi, with_pulsars

BRIEFLY = 'ess = 100\nsampler = "pooled"\nsettings = { batches = 4, batch_size = 512 }\n'


def test_a_run_writes_the_right_result_and_never_overwrites_it(folder, capsys):
    out = folder / "out"
    run = ["run", config(folder), "--out", str(out)]
    assert cli.main(run) == 0
    assert "\r" not in capsys.readouterr().err
    assert {file.name for file in out.iterdir()} - {".lock"} == {"result.nc", "report.html"}
    cases.assert_matches(eh.Result.load(out / "result.nc"), cases.array_truth(cases.small_array("hd")))
    page = (out / "report.html").read_text()
    assert all(part in page for part in ("Converged.", "Shrinkage", "Prior sensitivity", "ln Z =", "--seed 1"))
    assert "red_noise (all 3 pulsars): " in page

    before = (out / "result.nc").read_bytes()
    assert cli.main([*run, "--seed", "2"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    with exclusive(out):
        assert cli.main([*run, "--overwrite"]) == 2
    assert "Another run" in capsys.readouterr().err
    assert (out / "result.nc").read_bytes() == before
    (folder / "first.nc").write_bytes(before)
    config(folder, extra=BRIEFLY)
    assert cli.main([*run, "--seed", "2", "--overwrite", "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")

    assert cli.main(["summary", str(out)]) == 0
    assert cli.main(["compare", str(out), str(folder / "first.nc"), "--plot", str(folder / "both.png")]) == 0
    assert "ln Bayes factor" in capsys.readouterr().out
    assert cli.main(["report", str(folder / "first.nc")]) == 0
    check_replaceable_report(folder / "report.html")
    assert (folder / "report.html").read_text() == page


def test_a_failed_run_exits_with_1(folder):
    path = config(folder, extra='sampler = "nested"\nsettings = { nlive = 100, max_levels = 1, redraw = false }')
    assert cli.main(["run", path, "--out", str(folder / "out")]) == 1


@functools.cache
def unbroken_samples():
    """Of the config's model, sampled in this process."""
    with tempfile.TemporaryDirectory() as place:
        model = model_of(config(with_pulsars(Path(place))))
    return eh.sample(model, sampler=eh.Pooled(4, 512), ess=100, seed=1, **cases.QUIET).samples


def test_a_killed_run_goes_on_to_the_same_result(folder):
    run = [*COMMAND, "run", config(folder, extra=BRIEFLY), "--quiet", "--out"]
    tasks = folder / "out" / "checkpoint" / "main" / "tasks"
    for how, ready, code in (
        (signal.SIGKILL, lambda: len(list(tasks.glob("*.npz"))) > 5, -9),
        (signal.SIGTERM, lambda: len(list(tasks.glob("*.npz"))) > 20, 143),
        (signal.SIGKILL, (folder / "out" / "result.nc").exists, -9),
    ):
        with subprocess.Popen([*run, folder / "out"]) as process:
            while not ready() and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(how)
        assert process.returncode == code
    assert cli.main([*run[3:], str(folder / "out")]) == 0
    assert (folder / "out" / "report.html").exists()
    np.testing.assert_equal(eh.Result.load(folder / "out" / "result.nc").samples, unbroken_samples())


@pytest.mark.parametrize("how", ["dask", "mpi"])
def test_clusters_give_the_same_result(folder, how):
    path = config(folder, extra=BRIEFLY + "[report]\nshrinkage = false")
    run = ["run", path, "--quiet", "--out", str(folder / "out")]
    if how == "dask":
        with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
            assert cli.main([*run, "--scheduler", cluster.scheduler_address]) == 0
    else:
        under_mpi(*run)
    np.testing.assert_equal(eh.Result.load(folder / "out" / "result.nc").samples, unbroken_samples())


def test_decorrelation_and_a_users_own_builder_and_population(folder):
    (folder / "neighbour.py").write_text(
        "from tests import cases\nfrom tests.populations.test_populations import LaplacePopulation"
    )
    (folder / "mine.py").write_text(
        "from neighbour import *\ndef build():\n    return cases.red_pta([cases.pulsar(0)])"
    )
    (folder / "own.toml").write_text(
        'pta = "mine.py:build"\n[populations."*_log10_A"]\nfamily = "mine.py:LaplacePopulation"\n'
        "loc = { uniform = [-15, -13] }\nscale = 0.5\n"
        "[decorrelation]\nsettings = { steps = 20, draws = 2000 }\n"
        '[sampling]\nsampler = "nested"\nsettings = { nlive = 200.0, max_levels = 3 }\nworkers = 1'
    )
    assert cli.main(["run", str(folder / "own.toml"), "--out", str(folder / "out")]) == 0
    assert "log10_A_loc_tilde" in eh.Result.load(folder / "out" / "result.nc").samples
    assert (
        eh.DecorrelatedModel.load(folder / "out" / "flows.npz", model_of(folder / "own.toml")).names[0]
        == "log10_A_loc_tilde"
    )
