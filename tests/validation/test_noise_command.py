"""`enterprise-hier noise` on other workers, killed, and on real and wideband data."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.app.noise.command import pulsar_jobs
from enterprise_hier.app.plan import Plan

from ..app.configs import COMMAND, model_of, under_mpi
from ..app.conftest import keep_sigterm  # noqa: F401
from ..app.test_noise import wideband_pulsar
from ..app.test_noise_command import noise, write
from ..cases import enterprise_likelihood

pytestmark = pytest.mark.validation


def outputs(folder):
    found = [(folder / "out" / name).read_bytes() for name in ("best.json", "candidates.csv", "array.toml")]
    shutil.rmtree(folder / "out")
    return found


def test_workers_and_a_kill_change_no_number(tmp_path):
    assert noise(write(tmp_path)) == 0
    alone = outputs(tmp_path)
    assert noise(tmp_path, "--workers", "2") == 0
    assert outputs(tmp_path) == alone
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert noise(tmp_path, "--scheduler", cluster.scheduler_address) == 0
    assert outputs(tmp_path) == alone

    with subprocess.Popen([*COMMAND, "noise", tmp_path / "run.toml", "--out", tmp_path / "out"]) as process:
        while process.poll() is None and not any(tmp_path.glob("out/pulsars/*/evidences.json")):
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "out" / "array.toml").exists()
    assert noise(tmp_path) == 0
    assert outputs(tmp_path) == alone
    under_mpi("noise", tmp_path / "run.toml", "--out", tmp_path / "out")
    assert outputs(tmp_path) == alone


def test_wideband_noise_passes_on_to_the_array(tmp_path):
    changes = [("optional = true, ", ""), ("gw =", "# gw =")]
    assert noise(write(tmp_path, *changes, psrs=[wideband_pulsar()])) == 0
    best = json.loads((tmp_path / "out" / "best.json").read_text())
    (job,) = pulsar_jobs(Plan.read(tmp_path / "run.toml")).values()
    free, fixed = job.assembly({}).pta, model_of(tmp_path / "out" / "array.toml")
    stock = enterprise_likelihood(free, [best[name] for name in free.param_names])
    assert fixed.log_likelihood([best[name] for name in fixed.physical_names]) == pytest.approx(stock, abs=1e-5)


def test_a_ppta_pulsar_agrees_with_the_collaborations_chain(tmp_path):
    name, data = "J1902-5105", models.SHARED / "data" / "ppta_dr3" / "pulsars"
    if not data.is_dir():
        pytest.skip("needs the PPTA's pulsars")
    text = (Path(__file__).parents[2] / "examples" / "ppta" / f"{name}.toml").read_text()
    (tmp_path / "run.toml").write_text(text.replace('"data/', f'"{data.as_posix()}/'))
    assert noise(tmp_path, "--workers", "1") == 0
    result = eh.Result.load(tmp_path / "out" / "pulsars" / name / "result.nc")
    for key, known in models.reference(f"ppta-{name}")["posterior"].items():
        assert abs(result.samples[key].mean() - known["mean"]) < (0.2 + 3 / np.sqrt(known["ess"])) * known["sd"]
        assert result.samples[key].std() == pytest.approx(known["sd"], rel=0.3)
    assert not any("ecorr" in key for key in model_of(tmp_path / "out" / "array.toml").names)
