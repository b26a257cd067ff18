"""Priors over all of a model's parameters. They need no data."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..populations import Distribution, Population
from ..populations.identity import identity
from ..support.arguments import generator
from ..support.arrays import Array, Index, Seed, open_unit, positions

# Enough to give the scale and the range of an amplitude that is present.
PRESENT_DRAWS = 1024


@dataclass(frozen=True, eq=False)
class Factor:
    """Parameters drawn independently from one population.

    Attributes
    ----------
    members
        For each draw, the names of its `population.dim` parameters.
    hyper
        For each of the population's hyperparameters, a parameter's name or a fixed number.
    label
        What users call the population, one word for each dimension; empty for an ordinary prior.
    """

    population: Population
    members: tuple[tuple[str, ...], ...]
    hyper: Mapping[str, str | float] = field(default_factory=dict)
    label: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for member in self.members for name in member]

    @property
    def parents(self) -> list[str]:
        return [source for source in self.hyper.values() if isinstance(source, str)]

    @property
    def identity(self) -> str:
        """The population, in words that no other has."""
        return identity(self.population, self.hyper)

    def restricted(self, names: Collection[str]) -> "Factor":
        kept = [i for i, member in enumerate(self.members) if member[0] in names]
        return replace(self, population=self.population.for_members(kept), members=tuple(self.members[i] for i in kept))

    def all_present(self) -> "Factor":
        """This factor, given that no member is absent."""
        return replace(self, hyper={**self.hyper, **self.population.always_present()})

    def columns(self, names: Sequence[str]) -> Index:
        """The members' positions in `names`, shaped as the population takes its values."""
        found = positions(self.names, names)
        return found if self.population.dim == 1 else found.reshape(-1, self.population.dim)

    def hyper_values(self, x: Array, place: Mapping[str, int]) -> dict[str, Any]:
        """Keyword arguments for the population, from points `x` whose columns `place` names."""
        return {slot: x[..., place[s], None] if isinstance(s, str) else s for slot, s in self.hyper.items()}

    def describe(self) -> dict[str, Any]:
        return {
            "distribution": self.identity,
            "members": [list(member) for member in self.members],
            "hyperparameters": dict(self.hyper),
            "label": list(self.label),
            "fills_support": bool(self.population.fills_support),
        }


class Prior(ABC):
    """A normalised density on arrays of shape (..., names), and a way to draw from it."""

    names: tuple[str, ...]
    #: Lower and upper limit of each parameter, shape (names, 2).
    bounds: Array
    #: The hierarchy of populations that this prior is, or stands for.
    hierarchy: "Hierarchy"

    @abstractmethod
    def log_prob(self, x: Array) -> Array: ...

    @abstractmethod
    def from_unit(self, u: Array) -> Array:
        """Map the unit cube to the prior, or to something close that `log_correction` makes exact."""

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    def log_drawn(self, x: Array) -> Array:
        """ln of the density of `from_unit`'s draws."""
        return self.log_prob(x)

    def log_correction(self, x: Array) -> Array:
        """ln of the prior's density over that of `from_unit`'s draws."""
        return np.zeros(x.shape[:-1])

    def exact_from_unit(self, u: Array) -> Array:
        """Map the unit cube to the prior itself, for samplers that take no correction."""
        return self.from_sampled(self.sampled_as.from_unit(u))

    def sample(self, n: int, seed: Seed = None) -> Array:
        return self.exact_from_unit(generator(seed).random((n, len(self.names))))

    @property
    def is_hierarchy(self) -> bool:
        """Whether this is `hierarchy` itself, a product of factors, and not that in other coordinates."""
        return self is self.hierarchy

    @property
    def sampled_as(self) -> "Prior":
        """The same distribution in the coordinates where it is simplest to sample."""
        return self

    @property
    def all_present(self) -> "Prior":
        """This prior, with every optional process present."""
        return self

    def to_sampled(self, x: Array) -> Array:
        """Points in the coordinates of `sampled_as`."""
        return x

    def from_sampled(self, sampled: Array) -> Array:
        return sampled

    def from_hierarchy(self, x: Array) -> Array:
        """Points of `hierarchy` in this prior's coordinates."""
        return x

    def outputs(self, sampled: Array) -> dict[str, Array]:
        """What a result holds for points in the coordinates of `sampled_as`."""
        return dict(zip(self.names, np.ascontiguousarray(sampled.T), strict=True))


class Hierarchy(Prior):
    """The exact prior: a product of factors, each conditional on its hyperparameters."""

    def __init__(self, factors: Iterable[Factor], names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.place = {name: i for i, name in enumerate(names)}
        self.factors = _parents_first([factor for factor in factors if factor.members])
        self._columns = [factor.columns(names) for factor in self.factors]
        self.bounds = np.empty((len(names), 2))
        for factor, columns in zip(self.factors, self._columns, strict=True):
            self.bounds[columns] = factor.population.support(self.ranges(factor))

    @property
    def hierarchy(self) -> "Hierarchy":  # type: ignore[override]
        return self

    @property
    def hyper_names(self) -> tuple[str, ...]:
        parents = {name for factor in self.factors for name in factor.parents}
        return tuple(name for name in self.names if name in parents)

    @property
    def optional(self) -> list[str]:
        """The amplitudes of the processes that may be absent."""
        return [member[0] for factor in self.factors if factor.population.is_optional for member in factor.members]

    @property
    def all_present(self) -> "Hierarchy":
        return Hierarchy((factor.all_present() for factor in self.factors), self.names) if self.optional else self

    def present_ranges(self, draws: Array) -> tuple[Array, Array]:
        """`bounds` and `draws` from the prior, with those of each optional amplitude as they are when it is present."""
        if not self.optional:
            return self.bounds, draws
        bounds, present = self._when_present
        draws, columns = draws.copy(), positions(self.optional, self.names)
        draws[:, columns] = present[np.arange(len(draws)) % len(present)][:, columns]
        return bounds, draws

    @cached_property
    def _when_present(self) -> tuple[Array, Array]:
        present = self.all_present
        return present.bounds, present.sample(PRESENT_DRAWS, 0)

    def ranges(self, factor: Factor) -> dict[str, Array]:
        """The limits of each of a factor's hyperparameters."""
        return {
            slot: self.bounds[self.place[source]] if isinstance(source, str) else np.array([source, source])
            for slot, source in factor.hyper.items()
        }

    def log_prob(self, x: Array) -> Array:
        total = np.zeros(x.shape[:-1])
        # Outside their own prior, hyperparameters can make a population meaningless.
        with np.errstate(all="ignore"):
            for factor, columns in zip(self.factors, self._columns, strict=True):
                total += factor.population.log_prob(x[..., columns], **factor.hyper_values(x, self.place)).sum(axis=-1)
        return np.where(total < np.inf, total, -np.inf)

    def from_unit(self, u: Array, given: Mapping[str, float] | None = None) -> Array:
        """Draws at the quantiles `u`. Parameters in `given` take those values, and their dependants follow them."""
        u = open_unit(u)
        x = np.empty_like(u)
        for factor, columns in zip(self.factors, self._columns, strict=True):
            x[..., columns] = factor.population.icdf(u[..., columns], **factor.hyper_values(x, self.place))
            for name, value in (given or {}).items():
                x[..., self.place[name]] = value
        return x

    def to_unit(self, x: Array) -> Array:
        """Each parameter's quantile given its hyperparameters; NaN under a multivariate population."""
        u = np.full_like(x, np.nan)
        with np.errstate(all="ignore"):
            for factor, columns in zip(self.factors, self._columns, strict=True):
                if factor.population.dim == 1:
                    u[..., columns] = factor.population.cdf(x[..., columns], **factor.hyper_values(x, self.place))
        return u

    def restricted(self, names: Sequence[str]) -> "Hierarchy":
        """The marginal prior of `names`, which must include their own hyperparameters."""
        wanted = set(names)
        return Hierarchy((factor.restricted(wanted) for factor in self.factors), names)

    def ancestors(self, names: Collection[str]) -> list[str]:
        """`names`, with every parameter that their priors depend on or are joint with."""
        found = set(names)
        for factor in reversed(self.factors):
            for member in factor.members:
                if found.intersection(member):
                    found.update(member, factor.parents)
        return [name for name in self.names if name in found]

    def families(self) -> list["Family"]:
        """The independent parts of the hierarchy that have exactly two levels."""
        found: dict[tuple[str, ...], Family] = {}
        for factor in self.factors:
            hypers, sharing = self._linked(factor)
            members = {name for other in sharing for name in other.names}
            if hypers and members.isdisjoint(self.hyper_names):
                found[tuple(hypers)] = Family(self.restricted(hypers), tuple(sharing))
        return list(found.values())

    def _linked(self, factor: Factor) -> tuple[list[str], list[Factor]]:
        """The hyperparameters and the factors that are joined to `factor` through shared hyperparameters."""
        hypers = self.ancestors(factor.parents)
        while True:
            sharing = [other for other in self.factors if set(hypers).intersection(other.parents)]
            larger = self.ancestors([name for other in sharing for name in other.parents])
            if larger == hypers:
                return hypers, sharing
            hypers = larger

    def roots(self) -> dict[str, Distribution]:
        """The parameters that have a fixed prior of their own."""
        return {name: f.population for f in self.factors if isinstance(f.population, Distribution) for name in f.names}

    def describe(self) -> dict[str, Any]:
        return {"factors": [factor.describe() for factor in self.factors]}


@dataclass(frozen=True, eq=False)
class Family:
    """Hyperparameters, with their prior, and every factor that depends on them."""

    hyper: Hierarchy
    factors: tuple[Factor, ...]

    @property
    def member_names(self) -> list[str]:
        return [name for factor in self.factors for name in factor.names]

    def log_members(self, members: Array, hyper: Array) -> Array:
        """ln π(members | hyper), for arrays (..., member_names) and (..., hyper.names) that broadcast."""
        total, start = np.zeros(()), 0
        with np.errstate(all="ignore"):
            for factor in self.factors:
                stop = start + len(factor.names)
                values = members[..., start:stop]
                if factor.population.dim > 1:
                    values = values.reshape(*values.shape[:-1], -1, factor.population.dim)
                log_each = factor.population.log_prob(values, **factor.hyper_values(hyper, self.hyper.place))
                total, start = total + log_each.sum(axis=-1), stop
        return np.where(total < np.inf, total, -np.inf)


def _parents_first(factors: list[Factor]) -> list[Factor]:
    ordered: list[Factor] = []
    known: set[str] = set()
    while factors:
        ready = [factor for factor in factors if known.issuperset(factor.parents)]
        if not ready:
            raise InputError(f"The prior of {factors[0].names[0]} depends on itself, through {factors[0].parents}.")
        ordered += ready
        known.update(name for factor in ready for name in factor.names)
        factors = [factor for factor in factors if not known.issuperset(factor.names)]
    return ordered
