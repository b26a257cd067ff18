"""Which parameters each population governs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..errors import InputError, nearest
from ..populations import Population


@dataclass(frozen=True)
class Select:
    """A key of `Model`'s populations, for when a bare pattern does not say enough.

    Parameters
    ----------
    pattern
        A glob pattern over the PTA's `param_names`, or one for each dimension of the population.
    pulsars
        Match only these pulsars' parameters.
    name
        What the hyperparameters' names start with; by default, the pattern less its wildcards.
    replace
        Allow the population to replace a prior that is not uniform, such as `LinearExp`.
    """

    pattern: str | tuple[str, ...]
    pulsars: Sequence[str] | None = None
    name: str | tuple[str, ...] | None = None
    replace: bool = False

    def __post_init__(self) -> None:
        for field in ("pattern", "name"):
            if isinstance(getattr(self, field), list):
                object.__setattr__(self, field, tuple(getattr(self, field)))
        if not self.patterns or not all(isinstance(pattern, str) for pattern in self.patterns):
            raise InputError(f"A population's key is a pattern, a tuple of patterns or a Select, not {self.pattern!r}.")
        if self.pulsars is not None:
            given: Any = [self.pulsars] if isinstance(self.pulsars, str) else self.pulsars
            object.__setattr__(self, "pulsars", tuple(getattr(pulsar, "name", pulsar) for pulsar in given))

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.pattern if isinstance(self.pattern, tuple) else (self.pattern,)

    @property
    def label(self) -> tuple[str, ...]:
        """The population's name in each of its dimensions."""
        stems = tuple(_stem(pattern) for pattern in self.patterns)
        if isinstance(self.name, str):
            return (self.name,) if len(stems) == 1 else tuple(f"{self.name}_{stem}" for stem in stems)
        label = self.name or stems
        if len(label) != len(stems) or not all(label):
            raise InputError(
                f"The population under {self.pattern!r} needs a name for each pattern: Select(..., name=)."
            )
        return label

    def members(self, owners: Mapping[str, str | None], pulsars: Sequence[str]) -> list[tuple[str, ...]]:
        """The matching parameters, given each one's pulsar (None for a common parameter)."""
        for pulsar in self.pulsars or ():
            if pulsar not in pulsars:
                raise InputError(f"{pulsar!r} is not a pulsar of the PTA. The nearest are {nearest(pulsar, pulsars)}.")
        matches = [self._matches(pattern, owners) for pattern in self.patterns]
        for other, pattern in zip(matches[1:], self.patterns[1:], strict=True):
            first, second = ([str(owners[name]) for name in names] for names in (matches[0], other))
            if first != second:
                odd = sorted(set(first) ^ set(second)) or "some pulsars"
                raise InputError(
                    f"{self.patterns[0]!r} and {pattern!r} do not pair up for {odd}. "
                    "Choose the pulsars that have both with Select(..., pulsars=)."
                )
        return list(zip(*matches, strict=True))

    def _matches(self, pattern: str, owners: Mapping[str, str | None]) -> list[str]:
        allowed = [name for name, owner in owners.items() if self.pulsars is None or owner in self.pulsars]
        found = [name for name in allowed if fnmatchcase(name, pattern)]
        if not found:
            among = "" if self.pulsars is None else f" of {list(self.pulsars)}"
            raise InputError(
                f"The pattern {pattern!r} matches no free parameter{among}. "
                f"The nearest names are {nearest(pattern, allowed or owners)}."
            )
        common = [name for name in found if owners[name] is None]
        if common and len(common) < len(found):
            own = next(name for name in found if owners[name])
            raise InputError(
                f"The pattern {pattern!r} catches both pulsars' parameters ({own}) and common ones "
                f"({', '.join(common[:3])}). Narrow it, for example to '*{own.removeprefix(str(owners[own]))}'."
            )
        return found


def assign(
    populations: Mapping[Any, Population], owners: Mapping[str, str | None], pulsars: Sequence[str]
) -> list[tuple[Select, Population, list[tuple[str, ...]]]]:
    """Each key as a `Select`, with its population and members. No parameter may be claimed twice."""
    if not isinstance(populations, Mapping):
        raise InputError("populations must be a dictionary from patterns to populations.")
    claims: dict[str, Select] = {}
    assigned = []
    for key, population in populations.items():
        select = key if isinstance(key, Select) else Select(key)
        if not isinstance(population, Population):
            raise InputError(f"The value under {select.pattern!r} is {population!r}, which is not a population.")
        if population.dim != len(select.patterns):
            raise InputError(
                f"{type(population).__name__} governs {population.dim} parameters of each pulsar, "
                f"but its key {select.pattern!r} has {len(select.patterns)} patterns."
            )
        members = select.members(owners, pulsars)
        for name in (name for member in members for name in member):
            if name in claims:
                raise InputError(f"{name} is claimed by two patterns: {claims[name].pattern!r} and {select.pattern!r}.")
            claims[name] = select
        assigned.append((select, population, members))
    return assigned


def _stem(pattern: str) -> str:
    return re.sub(r"_*(?:(?:\*|\?|\[.*?\])_*)+", "_", pattern).strip("_")
