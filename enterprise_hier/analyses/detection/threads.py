"""Batches of array work, spread over threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from loky import cpu_count
from threadpoolctl import threadpool_limits

from ...support.arguments import whole_number

Item = TypeVar("Item")
Output = TypeVar("Output")


MAX_THREADS = 1024
# More threads than this would mostly wait for Python's lock.
DEFAULT_THREADS = 8


def in_threads(function: Callable[[Item], Output], items: Iterable[Item], workers: int | None) -> list[Output]:
    """`function` of each item, in order. With one BLAS thread each, the rounding does not depend on `workers`."""
    count = min(cpu_count(), DEFAULT_THREADS) if workers is None else workers
    count = whole_number("workers", count, 1, MAX_THREADS)
    with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, items))
