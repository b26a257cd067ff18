"""Progress: a bar on a terminal, plain lines in a log."""

import sys
import time

from tqdm import tqdm

LINE_INTERVAL = 15.0


class _Bar(tqdm):
    # Otherwise tqdm leaves a thread behind.
    monitor_interval = 0


class Progress:
    def __init__(self, enabled: bool) -> None:
        self._enabled, self._start, self._last_line = enabled, time.monotonic(), 0.0
        self._bar = _Bar(total=0, leave=False, unit="task", disable=None if enabled else True)

    def say(self, message: str) -> None:
        """A line that stays, on a terminal too."""
        if self._enabled:
            self._last_line = time.monotonic()
            tqdm.write(f"[{self._last_line - self._start:6.1f} s] {message}", file=sys.stderr)

    def begin(self, stage: str, tasks: int) -> None:
        self._bar.set_description(stage, refresh=False)
        self._bar.reset(tasks)
        self._stage, self._done, self._total = stage, 0, tasks

    def advance(self) -> None:
        self._bar.update()
        self._done += 1
        self.note(f"{self._stage}: {self._done} of {self._total} tasks", 2 * LINE_INTERVAL)

    def note(self, message: str, interval: float | None = None) -> None:
        """A line for a log, unless there has been one lately."""
        if self._bar.disable and time.monotonic() - max(self._last_line, self._start) > (interval or LINE_INTERVAL):
            self.say(message)

    def close(self) -> None:
        self._bar.close()
