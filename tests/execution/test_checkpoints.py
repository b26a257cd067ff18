"""A checkpoint replays only its own run's work, whatever happened to its folder."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from enterprise.signals import deterministic_signals, parameter
from hypothesis import given
from hypothesis import strategies as st

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.execution import checkpoint
from enterprise_hier.execution.checkpoint import open_checkpoint, remove_checkpoint
from enterprise_hier.support.arrays import Array

from .. import cases


@dataclass(frozen=True)
class Part:
    values: Array
    count: int


@dataclass(frozen=True)
class Output:
    parts: tuple[Part, ...]
    done: bool


OUTPUT = Output((Part(np.arange(40.0), 3), Part(np.ones((2, 2)), 4)), True)


def loud_corner(threshold):
    """Models that differ only where the amplitude is above `threshold`."""

    @parameter.function
    def step(toas, log10_height=-9):
        return 10**log10_height * np.cos(toas / 1e7) * (log10_height > threshold)

    signal = deterministic_signals.Deterministic(step(log10_height=parameter.Uniform(-12, -4)), name="step")
    return eh.Model(models.assemble([cases.pulsar(0)], models.signals(3e8, 3, 0) + signal))


def test_a_model_that_differs_in_one_corner_is_refused_and_the_same_one_rebuilt_is_not(tmp_path):
    with open_checkpoint(tmp_path, loud_corner(-4.2), 1) as store:
        store.put("key", OUTPUT)
    with open_checkpoint(tmp_path, loud_corner(-4.2), None) as store:
        assert (store.seed, store.get("key", Output).parts[1].count) == (1, 4)
    with pytest.raises(eh.InputError, match="another likelihood"), open_checkpoint(tmp_path, loud_corner(-4.1), 1):
        pass


def test_other_code_does_its_tasks_again(tmp_path, monkeypatch):
    with open_checkpoint(tmp_path, cases.one_pulsar(), 1) as store:
        store.put("key", OUTPUT)
        monkeypatch.setattr(checkpoint, "code_version", lambda: "another release")
        assert store.get("key", Output) is None


def test_a_version_1_checkpoint_keeps_its_seed_and_none_of_its_tasks(tmp_path):
    with open_checkpoint(tmp_path, cases.one_pulsar(), 7) as store:
        store.put("key", OUTPUT)
    now = json.loads((tmp_path / "checkpoint.json").read_text())
    old = {"format_version": 1, "seed": 7, "probes": [0.0] * 4, "model": now["model"], "data set": now["data_set"]}
    (tmp_path / "checkpoint.json").write_text(json.dumps(old))
    with pytest.raises(eh.InputError, match="data set"), open_checkpoint(tmp_path, cases.small_array(), None):
        pass
    with open_checkpoint(tmp_path, cases.one_pulsar(), None) as store:
        assert (store.seed, store.get("key", Output)) == (7, None)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_task_is_whole_or_absent(tmp_path_factory, place, flip):
    manifest = checkpoint.Manifest(2, 1, "model", "data")
    store = checkpoint.Checkpoint(tmp_path_factory.mktemp("tasks"), manifest)
    store.put("key", OUTPUT)
    whole = store.path("key").read_bytes()
    for start in range(int(53 * place), len(whole), 53):
        flipped = whole[:start] + bytes([whole[start] ^ flip]) + whole[start + 1 :]
        store.path("key").write_bytes(flipped if flip else whole[:start])
        assert (found := store.get("key", Output)) is None or repr(found) == repr(OUTPUT)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("checkpoint.json", '{"format_version": 2, "se', "damaged"),
        ("checkpoint.json", '{"format_version": 2, "seed": "x", "model": "", "data_set": ""}', "damaged"),
        ("checkpoint.json", "[]", "damaged"),
        ("checkpoint.json", '{"format_version": 3}', "format version 3"),
        ("tasks", "", "but no checkpoint.json"),
    ],
)
def test_a_folder_that_is_no_checkpoint_is_refused_and_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    for path, expected in ((tmp_path, message), (tmp_path / name, "is a file")):
        with pytest.raises(eh.InputError, match=expected):
            eh.sample(cases.one_pulsar(), checkpoint=path)
    assert (tmp_path / name).read_text() == text


def test_numpy_settings_work_and_removal_spares_the_users_files(tmp_path):
    settings = {"sampler": eh.Pooled(np.int32(4), np.int64(512)), "ess": np.float32(100), "workers": np.int64(1)}
    result = eh.sample(cases.one_pulsar(), seed=np.uint8(3), checkpoint=tmp_path / "run", progress=False, **settings)
    result.save(tmp_path / "result.nc")
    assert eh.Result.load(tmp_path / "result.nc").seed == 3
    (tmp_path / "run" / "tasks" / "mine.npz").touch()
    remove_checkpoint(tmp_path / "run")
    assert [path.name for path in (tmp_path / "run").rglob("*")] == ["tasks", "mine.npz"]
