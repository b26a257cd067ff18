"""Tells Enterprise's own signals and functions, whose behaviour is known, from users'."""

from typing import Any

from enterprise.signals.parameter import FunctionBase, Parameter

PACKAGES = ("enterprise.", "enterprise_extensions.")
# Stock waveforms that are linear in this argument.
LINEAR_IN = {"solar_wind": "n_earth"}
# Stock overlap reduction functions that are linear in their parameters.
LINEAR_OVERLAPS = {
    *("bin_orf", "bin_cos_orf", "interp_orf", "spline_orf", "legendre_orf", "gt_orf", "param_hd_orf"),
    *("param_monopole_orf", "param_multiple_corr_orf", "generalized_gwpol_orf"),
}


def is_stock(owner: Any, *names: str) -> bool:
    """Whether a signal or collection is of a class of Enterprise's own; with `names`, of one of those."""
    kind = type(owner)
    return kind.__module__.startswith(PACKAGES) and (not names or kind.__name__ in names)


def stock_name(function: Any) -> str | None:
    """The name of the function of Enterprise's own that `function` wraps, unless others feed it."""
    inner = getattr(getattr(function, "_func", None), "__wrapped__", None)
    stock = getattr(inner, "__module__", "").startswith(PACKAGES)
    return inner.__name__ if stock and not function._funcs else None  # type: ignore[union-attr]


def is_wholly_stock(function: Any) -> bool:
    """Whether a `Function` is Enterprise's own, and was given no function that may be a user's."""
    return stock_name(function) is not None and not any(map(callable, function._defaults.values()))


def free_keywords(function: Any) -> list[str]:
    """The arguments of a `Function` that are free parameters."""
    return [keyword for keyword, parameter in function._params.items() if isinstance(parameter, Parameter)]


def is_linear_delay(signal: Any) -> bool:
    """Whether a signal is a stock delay that is linear in all its free parameters."""
    if not is_stock(signal, "Deterministic"):
        return is_stock(signal, "PhysicalEphemerisSignal")
    return all(free_keywords(each) == [LINEAR_IN.get(stock_name(each) or "")] for each in signal._wf.values())


def by_key(functions: Any) -> dict[str, Any]:
    """A signal's functions by the keys of its selection. A common signal has one function and no selection."""
    return functions if isinstance(functions, dict) else {"": functions}


def functions_of(signal: Any) -> list[Any]:
    """Every Enterprise `Function` that a signal holds."""
    held = [*vars(signal).values(), getattr(type(signal), "_prior", None), getattr(type(signal), "_orf", None)]
    return [function for value in held for function in by_key(value).values() if isinstance(function, FunctionBase)]
