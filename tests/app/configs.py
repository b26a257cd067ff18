"""A small config, and ways to vary it."""

import copy
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from enterprise_hier.app.plan import Plan

from .. import cases

COMMAND = [sys.executable, "-m", "enterprise_hier"]
CONFIG = """
[data]
pulsars = "data/*.feather"

[signals]
red_noise = { components = 6, gamma = 3 }
gw = { components = 3, correlation = "hd", log10_A = { uniform = [-16, -12] }, gamma = 3.0 }

[populations."*_red_noise_log10_A"]
family = "normal"
bounds = [-16, -12]
mu = { normal = [-14, 0.6] }
sigma = { uniform = [0.3, 1.2] }

[sampling]
seed = 1
workers = 1
"""
POINT = [-13.5, -14.2, -13.1, -14.0]


def with_pulsars(folder):
    (folder / "data").mkdir(parents=True)
    for psr in cases.array_pulsars():
        copy.copy(psr).save_feather(str(folder / "data" / f"{psr.name}.feather"))
    return folder


def config(folder, old="", new="", extra=""):
    assert old in CONFIG
    (folder / "run.toml").write_text(CONFIG.replace(old, new, 1) + extra, encoding="utf-8")
    return str(folder / "run.toml")


def model_of(path):
    return Plan.read(Path(path)).build().model


def with_noise(folder, entries, equad=""):
    (folder / "noise.json").write_text(json.dumps(entries))
    return config(folder, "[data]", f'[data]\nnoise = "noise.json"\n{equad}')


def stored_noise(spelling="log10_t2equad"):
    return {
        key.replace("log10_t2equad", spelling): v for psr in cases.array_pulsars() for key, v in psr.noisedict.items()
    }


def under_mpi(*arguments):
    """Run the command on a leader and two workers of this machine."""
    if not (shutil.which("mpirun") and find_spec("mpi4py")) and not os.environ.get("ENTERPRISE_HIER_REQUIRE_SHARED"):
        pytest.skip("needs Open MPI's mpirun")
    local = ["--oversubscribe", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    as_root = ["--allow-run-as-root"] * (os.geteuid() == 0)
    # An explicit environment leaves out what this process's own MPI start-up has set.
    command = ["mpirun", *local, *as_root, "-n", "3", *COMMAND, *arguments, "--mpi"]
    subprocess.run(command, check=True, timeout=240, env=dict(os.environ))
