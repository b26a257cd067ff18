"""What every population and every fixed distribution provides."""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..support.arrays import Array, digest
from .roots import quantiles_from_cdf

# What a class derives from one of its methods, and which is void once a subclass overrides that method.
SHORTCUTS = {"log_table": "log_prob", "support": "log_prob", "fills_support": "log_prob", "icdf": "cdf"}


class Population:
    """A distribution of pulsars' parameters whose shape is learned from the array.

    A subclass is a dataclass. It lists in `hyperparameters` the fields that hold hyperpriors, and
    defines `log_prob` and `cdf` (or `icdf` too, where that has a closed form). These take each
    hyperparameter by name, as a number or with shape (..., 1), and values `x` of shape
    (..., members), or (..., members, dim) if `dim` > 1. A multivariate one needs `icdf` and no `cdf`.

    A subclass of another population inherits none of the shortcuts that rest on a method which it
    overrides. `Model` checks every class that is not ours for consistency and normalisation.

    Attributes
    ----------
    positive
        Hyperparameters, such as widths, whose hyperprior must not reach below zero.
    ordered
        Pairs of hyperparameters whose hyperprior is conditioned on first < second.
    fills_support
        Whether the density is positive on all of `support` for every value of the hyperparameters.
    is_optional
        Whether its first parameter is the amplitude of a process that may be absent. Then it has `presence`.
    """

    hyperparameters: Sequence[str] = ()
    positive: Sequence[str] = ()
    ordered: Sequence[tuple[str, str]] = ()
    fills_support = False
    is_optional = False
    dim = 1

    log_prob: Callable[..., Array]
    cdf: Callable[..., Array]
    presence: Callable[..., Array]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for shortcut, basis in SHORTCUTS.items():
            owner = next(kind for kind in cls.__mro__ if shortcut in vars(kind))
            assumed = getattr(owner, basis, None)
            if assumed is not None and assumed is not getattr(cls, basis):
                setattr(cls, shortcut, vars(Population)[shortcut])

    @property
    def is_stock(self) -> bool:
        return type(self).__module__.startswith(f"{__package__}.")

    @property
    def is_described_whole(self) -> bool:
        """Whether `describe()` of a stock population shows all that its density depends on."""
        return True

    def icdf(self, u: Array, *args: Any, **hyper: Any) -> Array:
        """Values at the quantiles `u`; by default, the roots of `cdf`."""
        low, high = getattr(self, "bounds", (-np.inf, np.inf))
        return quantiles_from_cdf(self, u, low, high, hyper)

    def log_table(self, x: Array, **hyper: Any) -> Array | tuple[Array, Array]:
        """Log density of each of N values under each of M hyperparameter draws, shape (M, N).

        An exponential family returns two factors instead, (M, k) and (N, k), whose product it is.
        """
        return self.log_prob(x, **hyper)

    def support(self, ranges: Mapping[str, Array]) -> Array:
        """Limits of the values, shape (dim, 2), given each hyperparameter's limits."""
        limits = np.array(getattr(self, "bounds", (-np.inf, np.inf)), dtype=float)
        return np.broadcast_to(limits.reshape(-1, 2), (self.dim, 2))

    def check(self, ranges: Mapping[str, Array]) -> None:
        """Refuse hyperpriors whose limits `ranges` allow a meaningless population."""
        for slot in self.positive:
            low, high = ranges[slot]
            if low < 0 or high <= 0:
                raise InputError(
                    f"`{slot}` must be positive, but its hyperprior reaches {low:g}. "
                    "Use a uniform or truncated hyperprior that starts at or above zero."
                )
        for lower, upper in self.ordered:
            if ranges[lower][0] >= ranges[upper][1]:
                raise InputError(
                    f"Reversed bounds: `{lower}` is at least {ranges[lower][0]:g} "
                    f"and `{upper}` at most {ranges[upper][1]:g}."
                )

    def for_members(self, kept: Sequence[int]) -> Self:
        """The population of those of its members that stand at the places `kept`."""
        return self

    def always_present(self) -> dict[str, float]:
        """The values of hyperparameters under which no member is absent."""
        return {}

    def hyperpriors(self) -> dict[str, Any]:
        return {slot: getattr(self, slot) for slot in self.hyperparameters}

    def hyper_name(self, slot: str, stems: Sequence[str]) -> str:
        """The name of a hyperparameter, from the names (one for each dimension) of what it governs."""
        return f"{shared_stem(stems)}_{slot}"

    def without_hyperpriors(self) -> Self:
        """A copy that pickles: hyperpriors may be Enterprise objects, which do not."""
        return self.with_settings(**dict.fromkeys(self.hyperparameters))

    def with_settings(self, **changes: Any) -> Self:
        """A copy of the same class with other settings, which its constructor does not see."""
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def settings(self) -> dict[str, Any]:
        """What the population was made with: a dataclass's fields, or else all attributes."""
        if not dataclasses.is_dataclass(self):
            return dict(vars(self))
        return {field.name: getattr(self, field.name, None) for field in dataclasses.fields(self)}

    def with_parts(self) -> Iterator["Population"]:
        """This population, and all those that it is made of."""
        yield self
        for value in self.settings().values():
            for item in value if isinstance(value, tuple | list) else [value]:
                if isinstance(item, Population):
                    yield from item.with_parts()

    def describe(self) -> str:
        """The population in a few words. `identity` tells apart those that have the same."""
        shown = {name: value for name, value in vars(self).items() if value is not None and name[0] != "_"}
        cached = [name for name in shown if isinstance(getattr(type(self), name, None), cached_property)]
        settings = (f"{name}={_show(value)}" for name, value in shown.items() if name not in cached)
        return f"{type(self).__name__}({', '.join(settings)})"


class Composite(Population):
    """A population that is made of others, which may be users'."""

    def split(self, values: Mapping[str, Any]) -> Iterable[tuple[Population, dict[str, Any]]]:
        """Each part, with the entries of `values` that are its own, under its own names for them."""
        raise NotImplementedError

    def made_of(self, parts: Sequence[Population]) -> Self:
        raise NotImplementedError


class Distribution(Population):
    """A fixed distribution of one parameter: a population with nothing to learn."""

    fills_support = True

    @property
    def bounds(self) -> tuple[float, float]:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class NamedHyperprior:
    """A hyperprior that keeps its name, so that several populations can share the hyperparameter."""

    name: str
    distribution: Distribution


def shared_stem(stems: Sequence[str]) -> str:
    """The words that all of `stems` start with, or else all of them joined."""
    words = zip(*(stem.split("_") for stem in stems), strict=False)
    shared = []
    for first, *others in words:
        if any(other != first for other in others):
            break
        shared.append(first)
    return "_".join(shared or stems)


def checked_bounds(bounds: Any) -> tuple[float, float]:
    try:
        low, high = (float(limit) for limit in bounds)
    except (TypeError, ValueError):
        raise InputError(f"bounds must be two numbers (they may be infinite), not {bounds!r}.") from None
    if not low < high:
        raise InputError(f"Reversed bounds ({low:g}, {high:g}): the lower one must come first and be smaller.")
    return low, high


def _show(value: Any) -> str:
    if isinstance(value, Population):
        return value.describe()
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_show, value))})"
    if isinstance(value, np.ndarray):
        return f"<{value.size} values {digest(value.astype(np.float32))[:8]}>"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    # An object's address differs in every process.
    return f"{value:.12g}" if isinstance(value, float) else re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
