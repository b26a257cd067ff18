"""The values of a PTA's fixed parameters."""

from typing import Any

from enterprise.signals.parameter import ConstantParameter


def constant_values(pta: Any) -> dict[str, float]:
    """By the names under which `set_default_params` takes them."""
    signals = (signal for collection in pta._signalcollections for signal in collection._signals)
    parameters = (parameter for signal in signals for parameter in signal._params.values())
    return {each.name: float(each.value) for each in parameters if isinstance(each, ConstantParameter)}
