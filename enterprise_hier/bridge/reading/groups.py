"""Reads which of a PTA's parameters belong to one signal."""

from typing import Any

from ...likelihood.signal_groups import SignalGroup
from .evaluation import flat_names
from .signals import LOG_LINEAR, SWITCHED
from .stock import is_linear_delay
from .white import stock_name

# A signal with more parameters, such as a free spectrum or many backends' white noise, is no one thing to move.
# A waveform is, whatever its size.
LARGEST_GROUP = 12


def signal_groups(pta: Any) -> tuple[SignalGroup, ...]:
    groups: dict[tuple[str, ...], bool] = {}
    for collection in pta._signalcollections:
        for signal in collection._signals:
            names = tuple(sorted(name for parameter in signal.params for name in flat_names(parameter)))
            is_waveform = signal.signal_type == "deterministic" and not is_linear_delay(signal)
            if names and signal.signal_type != "white noise" and (len(names) <= LARGEST_GROUP or is_waveform):
                groups[names] = groups.get(names, False) or not _is_smooth(signal)
    return tuple(SignalGroup(*group) for group in groups.items())


def _is_smooth(signal: Any) -> bool:
    """A linear delay, or a Gaussian process on a fixed basis whose log variances are linear but for a switch."""
    if is_linear_delay(signal):
        return True
    spectra = getattr(signal, "_prior", None)
    functions = spectra.values() if isinstance(spectra, dict) else [spectra]
    return all(stock_name(function) in {*LOG_LINEAR, SWITCHED} for function in functions) and not signal.basis_params
