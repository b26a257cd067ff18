"""Checks of the seeds, counts and levels that users pass."""

from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError
from .arrays import Seed


def generator(seed: Seed) -> np.random.Generator:
    """NumPy's generator for a seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number, zero or more, or a NumPy Generator, not {seed!r}.") from None


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an integer from `low` to `high`. It may be written as 1e3."""
    if isinstance(value, bool) or not (
        isinstance(value, Real) and low <= float(value) <= high and float(value).is_integer()
    ):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def require_level(level: Any) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level is the share that an interval holds, between 0 and 1, not {level!r}.")
