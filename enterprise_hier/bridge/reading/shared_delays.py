"""Reads the deterministic signals that are linear in parameters which pulsars share."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...support.arrays import Array
from .evaluation import Arguments, Points, SignalCall, values_at
from .stock import is_linear_delay

# Slopes are measured with steps this many times the trial points' values, which lie within a prior's middle half.
# The ephemeris's delay is a difference of 500 s light times, so small steps would measure its rounding.
STEP = 20.0
# A delay is taken as linear if it is so to this many seconds, plus this share of itself, at such a step in all.
LINEAR_SECONDS, LINEAR_SHARE = 1e-10, 1e-9


class SharedDelays(NamedTuple):
    """The `signals`' total delay is constant + x @ slopes, with slopes of shape (names, TOAs)."""

    signals: tuple[Any, ...]
    names: tuple[str, ...]
    constant: Array
    slopes: Array


def read_shared_delays(
    collection: Any, constants: Mapping[str, Any], shared: Collection[str], points: Points
) -> SharedDelays:
    count = len(collection._residuals)
    signals, constant = [], np.zeros(count)
    slopes: dict[str, Array] = {}
    for signal in filter(is_linear_delay, collection._signals):
        call = SignalCall(signal, "get_delay", Arguments(signal.params, constants))
        elsewhere = {p.name for other in collection._signals if other is not signal for p in other.params}
        is_only_user = elsewhere.isdisjoint(parameter.name for parameter in signal.params)
        if not (call.names and is_only_user and all(name in shared for name in call.names)):
            continue
        if (measured := _measured(call, values_at(points, call.names))) is not None:
            signals.append(signal)
            constant += measured[0]
            slopes |= dict(zip(call.names, measured[1:], strict=True))
    return SharedDelays(tuple(signals), tuple(slopes), constant, np.array([*slopes.values()]).reshape(-1, count))


def _measured(call: SignalCall, trial: Array) -> Array | None:
    """The delay at zero, followed by its slopes; None if it is not linear."""
    steps = STEP * np.abs(trial).max(axis=0)
    slopes = (call(np.diag(steps)) - call(-np.diag(steps))) / (2 * steps[:, None])
    at_zero, at_corner = call(np.array([0 * steps, steps]))
    is_linear = np.allclose(at_zero + steps @ slopes, at_corner, rtol=LINEAR_SHARE, atol=LINEAR_SECONDS)
    return np.vstack([at_zero, slopes]) if is_linear else None
