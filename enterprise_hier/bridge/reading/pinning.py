"""Bases that are random when rebuilt, as with `pshift=True`: each is built once, and then pinned."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...support.arrays import Array, digest
from .caches import signal_copy
from .stock import by_key, functions_of, is_stock, stock_name

# Enterprise draws from NumPy's global generator, so its state has to be handled here.
_get_state, _set_state = np.random.get_state, np.random.set_state
# Where the latest draws ended, by the global state from which they began.
_continuation: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class PinnedBasis:
    """Stands in for a signal's basis function, and always gives the same columns and labels."""

    columns: Array
    labels: Any
    params: tuple[()] = ()

    def __call__(self, **_: Any) -> tuple[Array, Any]:
        return self.columns, self.labels

    def __deepcopy__(self, memo: Any) -> "PinnedBasis":
        return self


@contextmanager
def global_state_kept() -> Iterator[None]:
    """Undo whatever Enterprise or a user's function does to NumPy's global generator."""
    state = _get_state()
    try:
        yield
    finally:
        _set_state(state)


def pin_random_bases(users: Any, ours: Any) -> None:
    """Give `ours`, a copy of the PTA `users`, the same random bases for good.

    A basis that the user's PTA has not built yet is built there now, as its first call would do.
    """
    signals = [[signal for c in pta._signalcollections for signal in c._signals] for pta in (users, ours)]
    random = [(theirs, own) for theirs, own in zip(*signals, strict=True) if _has_random_basis(own)]
    with _continued_draws():
        for theirs, _ in random:
            theirs._construct_basis({})
    for theirs, own in random:
        if isinstance(own._bases, dict):
            own._bases = {
                key: PinnedBasis(theirs._basis[mask, theirs._slices[key]], theirs._labels[key])
                for key, mask in zip(own._keys, own._masks, strict=True)
            }
        else:
            own._bases = PinnedBasis(np.array(theirs._basis), theirs._labels)


def refuse_random_signals(pta: Any, values: Mapping[str, Any]) -> None:
    """Refuse a signal that gives two answers at the point `values`, for then there is no likelihood to sample."""
    for collection in pta._signalcollections:
        for signal in filter(_may_be_random, collection._signals):
            if not all(map(_agree, outputs(signal_copy(signal), values), outputs(signal_copy(signal), values))):
                raise InputError(
                    f"The signal {signal.signal_id} of {collection.psrname} gives different values for the same "
                    "parameters. Draw its random numbers once, outside its function, or give it a seed (pseed)."
                )


@contextmanager
def _continued_draws() -> Iterator[None]:
    """Draw from the global generator and put it back, yet give the next PTA of a loop other numbers."""
    with global_state_kept():
        start = digest(_get_state())
        _set_state(_continuation.get(start, _get_state()))
        yield
        end = _get_state()
        _continuation.clear()
        _continuation[start] = end


def _may_be_random(signal: Any) -> bool:
    return not is_stock(signal) or not all(map(_is_repeatable, functions_of(signal)))


def _is_repeatable(function: Any) -> bool:
    phases = function._defaults.get("pshift") or function._defaults.get("pseed") is not None
    return stock_name(function) is not None and not phases


def _has_random_basis(signal: Any) -> bool:
    """Whether a fixed basis differs when rebuilt, or uses the global generator to stay the same."""
    if not hasattr(signal, "_construct_basis") or not hasattr(signal, "_bases") or signal.basis_params:
        return False
    if all(isinstance(basis, PinnedBasis) or _is_repeatable(basis) for basis in by_key(signal._bases).values()):
        return False
    copies = [signal_copy(signal), signal_copy(signal)]
    with global_state_kept():
        before = digest(_get_state())
        for copy in copies:
            copy._construct_basis({})
        return digest(_get_state()) != before or not _agree(copies[0]._basis, copies[1]._basis)


def outputs(signal: Any, values: Mapping[str, Any]) -> list[Any]:
    """Copies of all the arrays and numbers that a signal gives at the point `values`."""
    with np.errstate(all="ignore"):
        found = [get(values) for get in (signal.get_basis, signal.get_phi, signal.get_delay, signal.get_ndiag)]
        found.append(signal.get_logsignalprior(values))
    return [np.array(output) for output in found if isinstance(output, np.ndarray | float)]


def _agree(first: Array, second: Array) -> bool:
    """Whether two arrays are equal but for the rounding of threaded sums."""
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=1e-12 * largest, equal_nan=True)
