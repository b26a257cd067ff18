"""Worker processes on this machine."""

from collections.abc import Callable
from typing import Any

import loky

# Idle workers exit after this long, so none outlives a run that was killed.
IDLE_SECONDS = 60
FEEDER_SECONDS = 5


class LocalWorkers:
    """A process pool. `ready` is done once a worker has imported what `function` needs."""

    def __init__(self, count: int, function: Callable[..., Any]) -> None:
        self.executor = loky.ProcessPoolExecutor(count, timeout=IDLE_SECONDS, env={"OMP_NUM_THREADS": "1"})
        self.ready = self.executor.submit(_receive, function)

    def stop(self) -> None:
        queue = self.executor._call_queue
        self.executor.shutdown(kill_workers=True)
        # loky does not wait for the thread that feeds its queue. That thread holds the queue's semaphores,
        # and if the script ends first, they are reported as leaked. It writes until no one can read.
        queue._reader.close()
        if queue._thread is not None:
            queue._thread.join(FEEDER_SECONDS)


def _receive(function: Callable[..., Any]) -> None:
    """Nothing: to receive a function, a worker has to import all that it needs."""
