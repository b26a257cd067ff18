"""Hyperparameters that follow a property of each pulsar."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..errors import InputError, nearest
from ..support.arrays import Array, digest
from .base import Population


@dataclass(frozen=True, eq=False)
class Trend:
    """A hyperprior that depends on a property of each pulsar: intercept + slope × value.

    Parameters
    ----------
    intercept
        Hyperprior of the hyperparameter where the property is 0. It keeps the name, such as `<name>_mu`.
    slope
        Hyperprior of `<name>_mu_slope`; or one for each property, of `<name>_mu_slope_0`, `_1`, ...
    values
        Maps each pulsar's name to a number, or to one for each slope. They are used as they are, so centre them.
    """

    intercept: Any
    slope: Any
    values: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not hasattr(self.values, "items"):
            raise InputError(f"A Trend's values map each pulsar's name to a number, not {type(self.values).__name__}.")
        if not self.slopes:
            raise InputError("A Trend needs at least one slope.")
        rows = {getattr(key, "name", key): _row(key, value, len(self.slopes)) for key, value in self.values.items()}
        object.__setattr__(self, "values", rows)

    @property
    def slopes(self) -> list[Any]:
        return list(self.slope) if isinstance(self.slope, tuple | list | np.ndarray) else [self.slope]

    def of(self, pulsars: Sequence[str]) -> Array:
        """The properties of `pulsars`, shape (pulsars, slopes)."""
        if missing := [pulsar for pulsar in dict.fromkeys(pulsars) if pulsar not in self.values]:
            spare = [str(name) for name in self.values if name not in pulsars]
            hint = f" (the nearest name it has is {nearest(missing[0], spare, 1)})" if spare else ""
            raise InputError(f"the Trend has no value for {', '.join(missing)}{hint}. {LEAVE_OUT}")
        if unknown := [pulsar for pulsar in dict.fromkeys(pulsars) if not np.isfinite(self.values[pulsar]).all()]:
            raise InputError(f"the Trend's value is not finite for {', '.join(unknown)}. {LEAVE_OUT}")
        return np.array([self.values[pulsar] for pulsar in pulsars])


LEAVE_OUT = "Give one, or choose the population's pulsars with Select(..., pulsars=)."


def _row(pulsar: Any, value: Any, count: int) -> tuple[float, ...]:
    """One pulsar's properties. None and NaN stand for unknown ones, which matter only if that pulsar is used."""
    if value is None:
        return (np.nan,) * count
    entries = np.array(value, dtype=object).ravel().tolist()
    if not all(entry is None or isinstance(entry, numbers.Real | np.bool_) for entry in entries):
        raise InputError(f"A Trend's values must be numbers, but that of {pulsar} is {value!r}.")
    if len(entries) != count:
        raise InputError(f"A Trend needs as many values as slopes ({count}), but {pulsar} has {len(entries)}.")
    return tuple(np.nan if entry is None else float(entry) for entry in entries)


@dataclass(frozen=True, eq=False)
class Trended(Population):
    """`population`, with h + Σ_k slope_k × value_k in place of each hyperparameter h that has a `Trend`.

    Attributes
    ----------
    pulsars
        Each member's pulsar.
    properties
        For each such h, the members' values, shape (members, slopes). One row serves any number of members.
    """

    population: Population
    pulsars: tuple[str, ...]
    properties: Mapping[str, Array]

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.population.dim

    @property
    def fills_support(self) -> bool:  # type: ignore[override]
        return self.population.fills_support

    @property
    def is_optional(self) -> bool:  # type: ignore[override]
        return self.population.is_optional

    @property
    def ordered(self) -> list[tuple[str, str]]:  # type: ignore[override]
        """`check` refuses edges that a trend could make cross, so those need no conditioning."""
        return [pair for pair in self.population.ordered if self.properties.keys().isdisjoint(pair)]

    def slope_slots(self, slot: str) -> list[str]:
        return slope_names(slot, self.properties[slot].shape[1])

    def at_members(self, hyper: Mapping[str, Any]) -> dict[str, Any]:
        """The inner population's hyperparameters: those with a trend have shape (..., members)."""
        found = dict(hyper)
        for slot, values in self.properties.items():
            for slope, column in zip(self.slope_slots(slot), values.T, strict=True):
                found[slot] = found[slot] + found.pop(slope) * column
        return found

    def reach(self, ranges: Mapping[str, Array]) -> dict[str, Array]:
        """The limits of the inner population's hyperparameters, over all members."""
        found = dict(ranges)
        for slot, values in self.properties.items():
            slopes = np.array([found.pop(slope) for slope in self.slope_slots(slot)])
            with np.errstate(invalid="ignore"):
                ends = np.where(values[..., None] == 0, 0.0, values[..., None] * slopes)
            found[slot] = found[slot] + [ends.min(axis=2).sum(axis=1).min(), ends.max(axis=2).sum(axis=1).max()]
        return found

    def for_members(self, kept: Sequence[int]) -> Self:
        if len(self.pulsars) == 1 or not len(kept):
            return self
        rows = list(kept[:1] if len({self.pulsars[i] for i in kept}) == 1 else kept)
        properties = {slot: values[rows] for slot, values in self.properties.items()}
        return self.with_settings(pulsars=tuple(self.pulsars[i] for i in rows), properties=properties)

    def always_present(self) -> dict[str, float]:
        fixed = self.population.always_present()
        return fixed | {slope: 0.0 for slot in fixed if slot in self.properties for slope in self.slope_slots(slot)}

    def check(self, ranges: Mapping[str, Array]) -> None:
        reach = self.reach(ranges)
        try:
            self.population.check(reach)
        except InputError as error:
            raise InputError(f"{error} With a Trend, that is the span of intercept + slope × value.") from None
        for lower, upper in self.population.ordered:
            if (lower, upper) not in self.ordered and reach[lower][1] >= reach[upper][0]:
                raise InputError(
                    f"With its Trend, `{lower}` reaches {reach[lower][1]:g} and `{upper}` {reach[upper][0]:g}, so "
                    "they could cross. Narrow their hyperpriors, or put the Trend on a NormalPopulation's mean."
                )

    def support(self, ranges: Mapping[str, Array]) -> Array:
        return self.population.support(self.reach(ranges))

    def log_prob(self, x: Array, **hyper: Any) -> Array:
        return self.population.log_prob(x, **self.at_members(hyper))

    def log_table(self, x: Array, **hyper: Any) -> Array | tuple[Array, Array]:
        """For one pulsar's members only, as `for_members` leaves them."""
        assert len(self.pulsars) == 1
        own = self.at_members(hyper)
        return self.population.log_table(x, **{slot: np.reshape(value, (-1, 1)) for slot, value in own.items()})

    def cdf(self, x: Array, **hyper: Any) -> Array:
        return self.population.cdf(x, **self.at_members(hyper))

    def icdf(self, u: Array, **hyper: Any) -> Array:
        return self.population.icdf(u, **self.at_members(hyper))

    def presence(self, x: Array, **hyper: Any) -> Array:
        return self.population.presence(x, **self.at_members(hyper))

    def describe(self) -> str:
        def spans(values: Array) -> str:
            return " and ".join(f"[{column.min():.3g}, {column.max():.3g}]" for column in values.T)

        trends = "; ".join(f"{slot} follows values in {spans(values)}" for slot, values in self.properties.items())
        # As text, since processors differ in a logarithm's last digits.
        exact = {slot: [f"{value:.10g}" for value in values.flat] for slot, values in self.properties.items()}
        return f"{self.population.describe()}, whose {trends} <{digest(self.pulsars, exact)[:8]}>"


def slope_names(name: str, count: int) -> list[str]:
    return [f"{name}_slope"] if count == 1 else [f"{name}_slope_{k}" for k in range(count)]
