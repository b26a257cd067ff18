"""What users' own signals and correlations return at a few fixed points.

Their code does not show all that they depend on: a file that they read, for one. The points follow
from the parameters' names alone, so that priors play no part.
"""

import re
import warnings
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...likelihood.fingerprint import Fingerprint
from ...support.arrays import Array
from .caches import signal_copy
from .covariance import overlap_matrix
from .evaluation import Arguments
from .pinning import global_state_kept, outputs
from .stock import functions_of, is_stock, is_wholly_stock

# A parameter's value at each point, by the first pattern that its name holds. At wild values a
# signal would vanish, or have a phase so large that rounding decides its sine.
POINTS = {
    r"log10_?(A|h|k)(_\d+)?$": (-14.3, -13.1, -7.3),
    r"log10_?(tau|ell|mc|dist)": (1.7, 2.3, 8.3),
    r"log": (-7.6, -8.3, -6.7),
    r"t0|epoch|mjd": (56000.3, 54700.7, 57600.1),
    r"": (0.37, 2.7, -7.3),
}
# Outputs round more than data do, so they are compared this much more coarsely.
COARSENESS = 1e3
# Smaller values have lost digits to underflow, or may do so on another processor.
SMALLEST = 1e-200


def signal_behaviour(signal: Any, constants: Mapping[str, Any]) -> list[Any]:
    """A signal's basis, variances, delay and white noise. Nothing for a stock one, whose structure says all."""
    own = [function for function in functions_of(signal) if function is not getattr(signal, "_orf", None)]
    if is_stock(signal) and all(map(is_wholly_stock, own)):
        return []
    twin = signal_copy(signal)
    return _at_points(lambda values: outputs(twin, values), Arguments(signal.params, constants))


def correlation_behaviour(signals: list[Any], constants: Mapping[str, Any]) -> list[Any]:
    """The same for a common process's overlap reduction function."""
    orf = getattr(signals[0], "_orf", None)
    if orf is None or is_wholly_stock(orf):
        return []
    ordered = sorted(signals, key=lambda signal: signal.psrname)
    return _at_points(lambda values: [overlap_matrix(ordered, values)], Arguments(orf.params, constants))


def _at_points(evaluate: Callable[[dict[str, Any]], list[Array]], arguments: Arguments) -> list[Any]:
    rows = np.array([_values(name) for name in arguments.names]).T if arguments.names else np.empty((1, 0))
    found: list[Any] = []
    for row in rows:
        with global_state_kept(), warnings.catch_warnings(action="ignore"):
            try:
                arrays = evaluate(arguments(row))
            except Exception:  # A user's code may refuse these values in any way that it likes.
                arrays = []
        found.append([_coarse(array) for array in arrays])
    return found


def _values(name: str) -> Array:
    typical = next(values for pattern, values in POINTS.items() if re.search(pattern, name, re.IGNORECASE))
    # Two parameters of one kind differ a little, as a difference between them may be all that counts.
    return np.array(typical) + 0.1 * zlib.crc32(name.encode()) / 2**32


def _coarse(output: Array) -> Fingerprint:
    values = np.asarray(output, dtype=float)
    with np.errstate(all="ignore"):
        if values.ndim == 2:
            # A basis is large; a weighted sum of each column shows a change anywhere in it.
            values = (np.random.PCG64(0).random_raw(len(values)) / 2.0**64) @ values
        fine = Fingerprint.of(np.where(np.abs(values) < SMALLEST, 0.0, values))
    return Fingerprint(fine.structure, tuple(np.array(fine.sketch) / COARSENESS))
