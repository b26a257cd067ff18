"""Reads what moves with the parameters: deterministic signals, free bases and signals' own terms of ln L."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from enterprise.signals import signal_base
from enterprise.signals.parameter import Parameter
from enterprise.signals.selections import selection_func

from ...likelihood.moving import ChromaticBasis, LinearDelay, Motion, Varying
from ...support.arrays import Array, Index
from .evaluation import Arguments, SignalCall
from .shared_delays import SharedDelays
from .stock import LINEAR_IN, by_key, free_keywords, is_stock, stock_name
from .wideband import read_wideband

# Stock bases that are a fixed one times (reference / radio frequency) ** idx.
CHROMATIC = {
    *("createfourierdesignmatrix_chromatic", "createfourierdesignmatrix_dm_tn", "createfourierdesignmatrix_general"),
    *("create_fft_time_basis_chromatic", "linear_interp_basis_chromatic"),
}


@dataclass(frozen=True, eq=False)
class Waveform:
    """A deterministic signal's Python function, called with none of Enterprise's look-ups and caches.

    Attributes
    ----------
    data, settings
        Its positional and keyword arguments that never change.
    free
        For each other keyword, where its value or values stand among `names`.
    toas
        The TOAs that it is called for, out of `count`.
    """

    names: tuple[str, ...]
    function: Callable[..., Any]
    data: tuple[Any, ...]
    settings: dict[str, Any]
    free: dict[str, int | slice]
    toas: Index | slice
    count: int

    def __call__(self, x: Array) -> Array:
        delays, function, settings = np.zeros((len(x), self.count)), self.function, dict(self.settings)
        values = [x[:, at].copy() if isinstance(at, slice) else x[:, at].tolist() for at in self.free.values()]
        data = list(self.data)
        arrays = [(i, entry) for i, entry in enumerate(data) if isinstance(entry, np.ndarray)]
        for delay, row in zip(delays, zip(*values, strict=True), strict=True):
            # Enterprise hands out copies, and a function may rely on that.
            for i, array in arrays:
                data[i] = array.copy()
            settings.update(zip(self.free, row, strict=True))
            delay[self.toas] = function(*data, **settings)
        return delays

    def __getstate__(self) -> bytes:
        # A function under Enterprise's decorator cannot be found by its name, as the standard pickler needs.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def has_own_term(signal: Any) -> bool:
    """Whether a signal adds a term of its own to ln L."""
    return type(signal).get_logsignalprior is not signal_base.Signal.get_logsignalprior


def read_motion(
    collection: Any, constants: Mapping[str, Any], free_bases: Sequence[Any], shared: SharedDelays
) -> Motion:
    """A pulsar's moving parts, but for the `shared` delays. `free_bases` are the signals whose bases are free."""
    residuals, delays = np.array(collection._residuals, dtype=float) - shared.constant, []
    for signal in (signal for signal in collection._signals if signal not in shared.signals):
        movers = {*getattr(signal, "delay_params", ())}
        movers |= {*signal.basis_params} if getattr(signal, "_coefficients", None) else set()
        if free := [parameter for parameter in signal.params if parameter.name in movers]:
            delays += _read_delays(signal, Arguments(free, constants), len(residuals))
        elif (delay := signal.get_delay(dict(constants))) is not None:
            residuals -= delay
    bases = tuple(_read_basis(signal, constants) for signal in free_bases)
    width = sum(len(collection._idx[signal]) for signal in free_bases)
    offsets = tuple(_read_offset(signal, constants) for signal in collection._signals if has_own_term(signal))
    return Motion(residuals, bases, width, tuple(delays), offsets)


def _read_offset(signal: Any, constants: Mapping[str, Any]) -> Varying:
    if wideband := read_wideband(signal):
        return wideband.offset
    return SignalCall(signal, "get_logsignalprior", Arguments(signal.params, constants))


def _read_delays(signal: Any, arguments: Arguments, count: int) -> list[Varying]:
    """A signal's delay, as a sum of parts."""
    if wideband := read_wideband(signal):
        return [wideband.delay]
    plain = is_stock(signal, "Deterministic") and np.sum(signal._masks, axis=0).max() <= 1
    if not plain or any(function._funcs or not function.params for function in signal._wf.values()):
        return [SignalCall(signal, "get_delay", arguments)]
    parts: list[Varying] = []
    for key, mask in zip(signal._keys, signal._masks, strict=True):
        waveform = _read_waveform(signal._wf[key], mask, arguments.constants, count)
        if [*waveform.free] == [LINEAR_IN.get(stock_name(signal._wf[key]) or "")]:
            parts.append(LinearDelay(waveform.names, waveform(np.eye(len(waveform.names)))))
        else:
            parts.append(waveform)
    return parts


def _read_waveform(function: Any, mask: Any, constants: Mapping[str, Any], count: int) -> Waveform:
    def record(*data: Any, **settings: Any) -> tuple[Any, Any]:
        return data, settings

    # Enterprise itself says what it would pass, by passing it to a stand-in with the same signature.
    inner = function._func.__wrapped__
    record.__signature__ = inspect.signature(inner, follow_wrapped=False)  # type: ignore[attr-defined]
    parameters = {keyword: p for keyword, p in function._params.items() if isinstance(p, Parameter)}
    arguments = Arguments(parameters.values(), constants)
    data, settings = function(params=arguments(np.zeros(len(arguments.names))), mask=mask, func=selection_func(record))
    free = {keyword: arguments.places[parameter.name] for keyword, parameter in parameters.items()}
    toas = slice(None) if np.all(mask) else np.flatnonzero(mask)
    return Waveform(arguments.names, inner, data, settings, free, toas, count)


def _read_basis(signal: Any, constants: Mapping[str, Any]) -> Varying:
    free = [parameter for parameter in signal.params if parameter.name in signal.basis_params]
    general = SignalCall(signal, "get_basis", Arguments(free, constants), transposed=True)
    if not is_stock(signal) or len(general.names) != 1 or not all(map(_is_chromatic, by_key(signal._bases).values())):
        return general
    # The scaling is measured rather than derived, so that no convention of Enterprise's is restated here.
    at_zero, at_one = general(np.array([[0.0], [1.0]]))
    sizes = np.abs([at_zero, at_one]).max(axis=1)
    ratios = np.divide(sizes[1], sizes[0], out=np.ones_like(sizes[0]), where=sizes[0] > 0)
    basis = ChromaticBasis(general.names, np.ascontiguousarray(at_zero), np.log(ratios))
    elsewhere = np.array([[3.7]])
    return basis if np.allclose(basis(elsewhere), general(elsewhere), rtol=1e-12, atol=0) else general


def _is_chromatic(function: Any) -> bool:
    return stock_name(function) in CHROMATIC and free_keywords(function) == ["idx"]
