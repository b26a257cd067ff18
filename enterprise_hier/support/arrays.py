"""Array types and the few numerical helpers that every layer uses."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Index = NDArray[np.intp]
Seed = int | np.random.Generator | None

LOG_SQRT_2PI = float(0.5 * np.log(2 * np.pi))
# Stands for ln 0 in a matrix product, where -inf would give NaN.
IMPOSSIBLE = -1e200


def positions(wanted: Sequence[str], names: Sequence[str]) -> Index:
    """Where each of `wanted` stands in `names`."""
    place = {name: i for i, name in enumerate(names)}
    return np.array([place[name] for name in wanted], dtype=np.intp)


def chunks(total: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    size = max(size, 1)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def open_unit(u: Array) -> Array:
    """Quantiles kept off 0 and 1, where an unbounded inverse CDF is infinite."""
    return np.clip(u, 1e-300, 1 - 1e-16)


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """SciPy's `logsumexp` without its overhead, which would dominate the mixture fits."""
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + np.squeeze(top, axis=axis)


def quantiles(draws: Array, levels: Sequence[float] | Array) -> Array:
    """NumPy's `quantile` along the last axis. Sorting is vectorised, and several times faster than its selection."""
    return np.quantile(np.sort(draws), levels, axis=-1)


def warp(x: Array, knots: Array, images: Array) -> tuple[Array, Array]:
    """Each column through its piecewise-linear map, continued beyond the knots. Also ln |dy/dx| of each row."""
    y, log_slope = np.empty_like(x), np.zeros(len(x))
    for i, (start, end) in enumerate(zip(knots, images, strict=True)):
        piece, slopes = np.searchsorted(start[1:-1], x[:, i]), np.diff(end) / np.diff(start)
        y[:, i] = end[piece] + slopes[piece] * (x[:, i] - start[piece])
        log_slope += np.log(slopes)[piece]
    return y, log_slope


def with_prefix(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The entries whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def digest(*items: Any) -> str:
    """A hash of arrays, text, numbers and containers of them that is the same in every process."""
    state = hashlib.sha256()
    pending = list(items)
    while pending:
        item = pending.pop()
        if isinstance(item, np.ndarray):
            state.update(f"{item.dtype}{item.shape}".encode() + item.tobytes())
        elif isinstance(item, Mapping):
            pending.append(sorted(item.items(), key=lambda pair: pair[0]))
        elif isinstance(item, list | tuple):
            state.update(f"[{len(item)}".encode())
            pending.extend(item)
        elif dataclasses.is_dataclass(item):
            pending.append([getattr(item, field.name) for field in dataclasses.fields(item)])
        else:
            state.update(f"{item!r};".encode())
    return state.hexdigest()[:32]
