"""Runs tasks in this process, on local cores or on any executor, with the same results."""

import multiprocessing
import threading
import time
import traceback
import uuid
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Self, TypeVar, get_type_hints

import cloudpickle
import loky
from threadpoolctl import threadpool_limits

from ..errors import InputError, SamplingError
from ..support.arrays import digest
from .checkpoint import Checkpoint
from .local_workers import LocalWorkers
from .progress import Progress

# Work done in this process before local workers are worth their start-up.
SECONDS_BEFORE_WORKERS = 1.5
# Losses in a row, with no task finished between them, that end a run.
MAX_LOSSES = 4
# Parcels that a worker keeps unpacked. A pulsar's tasks follow one another, so a few suffice.
PARCELS_KEPT = 4
MAX_WORKERS = 1024

Output = TypeVar("Output")


class Parcel:
    """An object that many tasks need: serialised once, and kept by each worker between tasks.

    `name` tells it from a run's other parcels in a checkpoint.
    """

    def __init__(self, name: str, contents: Any) -> None:
        self.name, self.contents, self.token = name, contents, uuid.uuid4().hex

    @cached_property
    def serialised(self) -> bytes:
        try:
            return cloudpickle.dumps(self.contents)
        except Exception as error:
            raise InputError(f"The model cannot be sent to other processes ({error}). Use workers=1.") from error


@dataclass(frozen=True)
class Task(Generic[Output]):
    """`function(parcel.contents, *arguments)`, which depends on nothing else.

    For a checkpoint, the function must declare a return type that `packing` can take apart.
    """

    function: Callable[..., Output]
    parcel: Parcel
    arguments: tuple[Any, ...]

    @property
    def key(self) -> str:
        return digest(self.function.__name__, self.parcel.name, self.arguments)

    @property
    def output_type(self) -> Any:
        return get_type_hints(self.function)["return"]


class Runner:
    """Parameters: how many local processes to use, or an executor to use instead; where to keep finished tasks."""

    def __init__(
        self, workers: int | None, executor: Executor | None, progress: Progress, checkpoint: Checkpoint | None = None
    ) -> None:
        if workers is not None and (isinstance(workers, bool) or workers not in range(1, MAX_WORKERS + 1)):
            raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.")
        if executor is not None and not hasattr(executor, "submit"):
            raise InputError(f"executor must be a concurrent.futures executor, not {type(executor).__name__}.")
        # A daemonic process, such as a multiprocessing.Pool's worker, may not start others.
        self._workers = 1 if multiprocessing.current_process().daemon else int(workers or loky.cpu_count())
        self._executor, self.progress, self.checkpoint = executor, progress, checkpoint
        self._local: LocalWorkers | None = None
        self._seconds_alone = 0.0
        self.lost_tasks = 0

    def __enter__(self) -> Self:
        # One BLAS thread everywhere: faster at these sizes, and the rounding is then the same in any process.
        self._limits = threadpool_limits(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_local()
        self._limits.restore_original_limits()
        self.progress.close()

    def map(self, stage: str, tasks: Sequence[Task[Output]]) -> list[Output]:
        """The tasks' outputs in their order: from the checkpoint, or else computed and put there."""
        keys = [task.key for task in tasks] if self.checkpoint else []
        outputs = {}
        for i, key in enumerate(keys):
            if self.checkpoint and (kept := self.checkpoint.get(key, tasks[i].output_type)) is not None:
                outputs[i] = kept
        pending = {i: task for i, task in enumerate(tasks) if i not in outputs}
        self.progress.begin(stage, len(pending))
        for i, output in self._run(pending):
            outputs[i] = output
            if self.checkpoint:
                self.checkpoint.put(keys[i], output)
            self.progress.advance()
        return [outputs[i] for i in range(len(tasks))]

    def as_finished(self, stage: str, tasks: Sequence[Task[Output]]) -> Iterator[tuple[int, Output]]:
        """Each task's place and output as soon as it is done. For tasks of minutes: workers start at once."""
        self.progress.begin(stage, len(tasks))
        for i, output in self._run(dict(enumerate(tasks)), are_long=True):
            self.progress.advance()
            yield i, output

    def once(self, key: str, kind: type[Output], work: Callable[[], Output]) -> Output:
        """Do `work` in this process, unless the checkpoint already holds its output."""
        if self.checkpoint and (kept := self.checkpoint.get(key, kind)) is not None:
            return kept
        output = work()
        if self.checkpoint:
            self.checkpoint.put(key, output)
        return output

    def _run(self, pending: dict[int, Task[Output]], are_long: bool = False) -> Iterator[tuple[int, Output]]:
        losses = 0
        while pending:
            executor = self._executor or self._local_executor(list(pending.values()), are_long)
            if executor is None:
                i, start = next(iter(pending)), time.monotonic()
                task = pending.pop(i)
                yield i, task.function(task.parcel.contents, *task.arguments)
                self._seconds_alone += time.monotonic() - start
                continue
            before = len(pending)
            error = yield from self._run_on(executor, pending, are_long)
            if pending:
                self.lost_tasks += len(pending)
                losses = losses + 1 if len(pending) == before else 1
                self.progress.say(f"A worker was lost ({type(error).__name__}); repeating {len(pending)} tasks.")
                if executor is not self._executor:
                    self._stop_local()
                elif losses >= 2:
                    self.progress.say("The executor no longer runs tasks; going on with this machine's cores.")
                    self._executor = None
                if losses >= MAX_LOSSES:
                    raise SamplingError(f"Workers were lost {losses} times in a row. Is memory short?") from error

    def _run_on(self, executor: Any, pending: dict[int, Task[Output]], are_long: bool) -> Any:
        """Yield what finishes, taking it from `pending`. Returns the last fault of the executor itself."""
        futures = {}
        fault: BaseException | None = None
        messages = {i: (t.function, t.parcel.token, t.parcel.serialised, t.arguments) for i, t in pending.items()}
        try:
            try:
                for i, message in messages.items():
                    futures[i] = executor.submit(_call, *message)
            except RuntimeError as error:
                fault = error
            places = {future: i for i, future in futures.items()}
            for future in as_completed(places) if are_long else places:
                i = places[future]
                try:
                    output = future.result()
                except (Exception, CancelledError) as error:
                    fault = error
                    continue
                if isinstance(output, Exception):
                    raise output
                del pending[i]
                yield i, output
        finally:
            if executor is self._executor:
                for i in pending.keys() & futures.keys():
                    futures[i].cancel()
        return fault

    def _local_executor(self, tasks: Sequence[Task[Output]], are_long: bool) -> Executor | None:
        """The local workers, once they are needed and up. Until then this process carries on alone."""
        is_little = len(tasks) == 1 or self._seconds_alone < SECONDS_BEFORE_WORKERS
        if self._workers == 1 or (is_little and not are_long):
            return None
        self._local = self._local or LocalWorkers(self._workers, tasks[0].function)
        slow_tasks = are_long or self._seconds_alone > 3 * SECONDS_BEFORE_WORKERS
        return self._local.executor if slow_tasks or self._local.ready.done() else None

    def _stop_local(self) -> None:
        if self._local is not None:
            self._local.stop()
        self._local = None


# For each thread, since Enterprise's objects must not be shared between threads.
_worker = threading.local()


def _call(function: Callable[..., Output], token: str, serialised: bytes, arguments: tuple[Any, ...]) -> Any:
    """Run a task on a worker. Its own errors are returned, so that they are not taken for a lost worker."""
    parcels = vars(_worker).setdefault("parcels", OrderedDict())
    try:
        parcels[token] = parcels.pop(token) if token in parcels else cloudpickle.loads(serialised)
        if len(parcels) > PARCELS_KEPT:
            parcels.popitem(last=False)
        with threadpool_limits(1):
            return function(parcels[token], *arguments)
    except Exception as error:
        error.add_note("On a worker:\n" + traceback.format_exc())
        return error
