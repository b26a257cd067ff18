"""Compiling numerical kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, releasing the GIL. The machine code is kept on disk wherever numba finds a writable folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # A read-only install with no writable home: each process compiles for itself.
            return njit(nogil=True, **options)(function)

    return decorate
