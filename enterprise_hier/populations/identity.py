"""Text that tells one population from another, in every process.

`describe()` does that for the stock ones. A user's class can share its name with another, or depend on
something that `describe()` does not show. Its text gets a hash of its settings and of its density.
"""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..support.arrays import Array, digest
from .base import Population

PROBES = 256
# Where a PTA's parameters lie: log amplitudes, shares and correlations, indices and widths, anything else.
SCALES = np.array([(-20, -4), (-16, -12), (0, 1), (0, 1), (0, 8), (-100, 100)], dtype=float)


def identity(population: Population, slots: Collection[str] = ()) -> str:
    """`describe()`, with a hash where that is not enough. `slots` are the names of the hyperparameters."""
    if all(part.is_stock and part.is_described_whole for part in population.with_parts()):
        return population.describe()
    settings = [_plain(part.settings()) for part in population.with_parts() if not part.is_stock]
    return f"{population.describe()} #{digest(settings, _behaviour(population, slots))[:12]}"


def _plain(value: Any) -> Any:
    """The data in a setting. Any other object counts through its effect on the density."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.astype(np.float32)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, numbers.Real):
        return f"{float(value):.12g}"
    return value if isinstance(value, str) else None


def _behaviour(population: Population, slots: Collection[str]) -> Any:
    """The density at fixed points. They ignore the hyperpriors, so that a population stays itself under others."""
    rng = np.random.default_rng(0)
    hyper = {slot: _typical(rng, (PROBES, 1)) for slot in sorted(slots)}
    x = _typical(rng, (PROBES, 32, population.dim))
    # A narrow density is alive only beside one of its hyperparameters.
    for column, value in enumerate(list(hyper.values())[:16]):
        x[:, column] = value + rng.normal(0, 0.1, (PROBES, population.dim))
    with np.errstate(all="ignore"):
        try:
            if not slots:
                x[:, 0] = population.icdf(rng.random((PROBES, population.dim)))
            values = np.asarray(population.log_prob(x[..., 0] if population.dim == 1 else x, **hyper), dtype=float)
        except Exception:  # A user's code may refuse these values in any way that it likes.
            return _code(population)
    if not np.isfinite(values).any():
        return _code(population)
    # Rounded, since processors differ in the last digits.
    return np.round(np.arcsinh(np.nan_to_num(values, nan=-np.inf, neginf=-1e300)), 3).clip(-700, 700) + 0.0


def _typical(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    limits = SCALES[rng.integers(len(SCALES), size=shape)]
    return rng.uniform(limits[..., 0], limits[..., 1])


def _code(population: Population) -> list[Any]:
    """The compiled methods of a population that cannot be probed, and the data that they close over."""
    found = []
    for kind in (kind for part in population.with_parts() if not part.is_stock for kind in type(part).__mro__):
        for name, method in sorted(vars(kind).items()):
            if hasattr(method, "__code__") and not name.startswith("__") and kind is not Population:
                code, cells = method.__code__, method.__closure__ or ()
                used = [method.__globals__.get(word) for word in code.co_names]
                data = [code.co_consts, [cell.cell_contents for cell in cells], used]
                found.append([name, code.co_code, code.co_names, _plain(data)])
    return found
