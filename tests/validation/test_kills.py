"""The command, killed at random moments."""

import signal
import subprocess
import time

import numpy as np
import pytest

import enterprise_hier as eh
from benchmarks import models

from ..app.configs import COMMAND

pytestmark = [pytest.mark.validation, pytest.mark.shared]


@pytest.mark.parametrize("sampler", ["pooled", "nested"])
def test_ten_kills_end_in_the_reference_answer(sampler, tmp_path):
    files = [str(models.SHARED / "data" / "epta_dr2" / f"{name}.feather") for name in models.THREE]
    text = (models.SHARED / "examples" / "array.toml").read_text().replace('"../data/epta_dr2/*.feather"', str(files))
    text = text.replace('"hd"', '"none"').replace(
        "ess = 1000", f'ess = {30_000 if sampler == "pooled" else 4000}\nsampler = "{sampler}"'
    )
    (tmp_path / "run.toml").write_text(text)
    run = [*COMMAND, "run", tmp_path / "run.toml", "--out", tmp_path / "out", "--quiet", "--workers", "1"]
    rng, tasks = np.random.default_rng(0), tmp_path / "out" / "checkpoint" / "main" / "tasks"
    for kill in range(10):
        wanted = len(list(tasks.glob("*.npz"))) + rng.integers(1, 12)
        with subprocess.Popen(run) as process:
            while len(list(tasks.glob("*.npz"))) < wanted and process.poll() is None:
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.3))
            process.send_signal(signal.SIGKILL if kill % 2 else signal.SIGTERM)
        assert process.returncode in (-9, 143)
        assert not (tmp_path / "out" / "result.nc").exists()
    subprocess.run(run, check=True)
    result = eh.Result.load(tmp_path / "out" / "result.nc")
    print(sampler, result)
    assert models.disagreements(result, "three-curn") == []
