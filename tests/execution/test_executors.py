import itertools
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster

import enterprise_hier as eh
from enterprise_hier.execution import runner
from enterprise_hier.execution.checkpoint import Checkpoint
from enterprise_hier.execution.local_workers import LocalWorkers
from enterprise_hier.execution.progress import Progress

from .. import cases

SETTINGS = {"sampler": eh.Pooled(4, 1024), "ess": 100, "seed": 5, "progress": False}


@pytest.fixture(scope="module")
def alone():
    return eh.sample(cases.small_array("hd"), workers=1, **SETTINGS)


def assert_same(first, second):
    assert first.log_evidence == second.log_evidence
    np.testing.assert_equal(first.samples, second.samples)


def test_local_workers_give_the_same_result(alone, monkeypatch):
    monkeypatch.setattr(runner, "SECONDS_BEFORE_WORKERS", 0.0)
    assert_same(eh.sample(cases.small_array("hd"), workers=3, **SETTINGS), alone)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    "make",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_standard_executors_give_the_same_result(alone, make):
    with make(2) as executor:
        assert_same(eh.sample(cases.small_array("hd"), executor=executor, **SETTINGS), alone)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_result(alone):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        executor, submitted = client.get_executor(), itertools.count()

        def submit(*task):
            future = executor.submit(*task)
            if next(submitted) == 10:
                os.kill(victim, signal.SIGKILL)
            return future

        result = eh.sample(cases.small_array("hd"), executor=SimpleNamespace(submit=submit), **SETTINGS)
        assert victim not in client.run(os.getpid).values()
    assert_same(result, alone)


def fragile_task(folder, number):
    """Counts its calls, and takes its process down the first time that it is number 6."""
    with (folder / str(number)).open("a") as calls:
        calls.write("x")
    if number == 6 and (folder / "6").read_text() == "x":
        time.sleep(1)
        os._exit(1)
    return {"square": np.array(number**2)}


@pytest.mark.parametrize("own_executor", [False, True])
def test_a_lost_worker_costs_no_finished_task(own_executor, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SECONDS_BEFORE_WORKERS", -1.0)
    parcel = runner.Parcel("folder", tmp_path)
    executor = ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) if own_executor else None
    with runner.Runner(2, executor, Progress(False)) as running:
        outputs = running.map("squares", [runner.Task(fragile_task, parcel, (number,)) for number in range(8)])
    assert [int(output["square"]) for output in outputs] == [number**2 for number in range(8)]
    assert [len((tmp_path / str(number)).read_text()) for number in range(7)] == [1] * 6 + [2]


def test_a_tasks_own_error_is_raised_and_not_retried(tmp_path):
    with (
        ThreadPoolExecutor(1) as executor,
        runner.Runner(1, executor, Progress(False)) as running,
        pytest.raises(FileNotFoundError),
    ):
        running.map("fails", [runner.Task(fragile_task, runner.Parcel("folder", tmp_path / "absent"), (1,))])
    assert running.lost_tasks == 0


@pytest.mark.parametrize("sampler", [SETTINGS["sampler"], eh.Nested(nlive=200, max_levels=4)], ids=["pooled", "nested"])
def test_a_run_stopped_by_a_full_disk_goes_on_to_the_unbroken_result(sampler, tmp_path, monkeypatch):
    model, settings = cases.small_array("hd"), SETTINGS | {"sampler": sampler, "workers": 1}
    put, written = Checkpoint.put, []

    def put_until_full(self, key, arrays):
        if len(written) == room:
            raise OSError(28, "No space left on device")
        written.append(self.path(key))
        put(self, key, arrays)

    monkeypatch.setattr(Checkpoint, "put", put_until_full)
    for room in (2, 9, 20):  # noqa: B007
        with pytest.raises(OSError, match="No space"):
            eh.sample(model, checkpoint=tmp_path, **settings)
    room = None
    written[-1].write_bytes(b"damaged")
    resumed = eh.sample(model, checkpoint=tmp_path, **settings | {"seed": None})
    assert len(written) == len(set(written)) + 1, "only the damaged task is repeated"
    assert_same(resumed, eh.sample(model, **settings))


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    model, settings = cases.small_array(), SETTINGS | {"workers": 1, "checkpoint": tmp_path}
    eh.sample(model, **settings)
    others = {
        "seed": (model, {"seed": 6}),
        "model": (model.with_populations({"*_red_noise_log10_A": cases.amplitude_population(-14.0)}), {}),
        "data set": (eh.simulate(model, seed=1).model, {}),
        "likelihood": (cases.small_array("hd"), {}),
    }
    for what, (other, changes) in others.items():
        with pytest.raises(eh.InputError, match=f"another {what}"):
            eh.sample(other, **settings | changes)


def deadly_task(_, number):
    os._exit(1)


def test_workers_that_keep_dying_end_the_run(monkeypatch):
    monkeypatch.setattr(runner, "SECONDS_BEFORE_WORKERS", -1.0)
    monkeypatch.setattr(runner, "MAX_LOSSES", 1)
    tasks = [runner.Task(deadly_task, runner.Parcel("nothing", None), (number,)) for number in range(2)]
    with runner.Runner(2, None, Progress(False)) as running, pytest.raises(eh.SamplingError, match="Workers were lost"):
        running.map("dies", tasks)
    assert running.lost_tasks == 2


def test_a_model_that_cannot_be_sent_is_named():
    task = runner.Task(fragile_task, runner.Parcel("lock", threading.Lock()), (1,))
    with ThreadPoolExecutor(1) as executor, pytest.raises(eh.InputError, match="Use workers=1"):
        runner.Runner(1, executor, Progress(False)).map("sends", [task])


def test_stopped_workers_leave_no_thread_to_hold_their_semaphores():
    before = set(threading.enumerate())
    workers = LocalWorkers(2, len)
    workers.executor.submit(len, bytes(2**24))
    workers.stop()
    assert set(threading.enumerate()) <= before
