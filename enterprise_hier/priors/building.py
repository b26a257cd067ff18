"""Assembles a `Hierarchy` from priors and populations, and checks that they fit together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..populations import Distribution
from ..populations.fixed import Truncated
from ..populations.tabulated import OrderedPair
from .hierarchy import Factor, Hierarchy


class HierarchyBuilder:
    def __init__(self) -> None:
        self._roots: dict[str, Distribution] = {}
        self._shareable: set[str] = set()
        self._merged: dict[Any, Factor] = {}

    def add_root(self, name: str, distribution: Distribution, shareable: bool) -> None:
        """Give `name` a fixed prior. Only a `shareable` parameter may be added again."""
        if name in self._roots and not (shareable and name in self._shareable):
            raise InputError(f"Two parameters would be named {name}. Give one population another name with Select.")
        known = self._roots.setdefault(name, distribution)
        if known.describe() != distribution.describe():
            raise InputError(f"{name} is given two priors: {known.describe()} and {distribution.describe()}.")
        if shareable:
            self._shareable.add(name)

    def add_factor(self, factor: Factor) -> None:
        """Add a factor, or its members to an earlier one with the same population and hyperparameters."""
        key = (factor.population.describe(), tuple(factor.hyper.items()), factor.label)
        members = (*self._merged[key].members, *factor.members) if key in self._merged else factor.members
        self._merged[key] = replace(factor, members=members)

    @property
    def _factors(self) -> list[Factor]:
        return list(self._merged.values())

    def build(self, physical_names: Sequence[str]) -> Hierarchy:
        """The prior, over the hyperparameters (in order of first use) and then `physical_names`."""
        physical = set(physical_names)
        parents = dict.fromkeys(name for factor in self._factors for name in factor.parents)
        names = [name for name in parents if name not in physical] + list(physical_names)
        for name in {name for factor in self._factors for name in factor.names} & set(self._roots):
            raise InputError(f"Two parameters would be named {name}. Give one population another name with Select.")
        free = self._assemble(self._roots, [], names)
        for factor in self._factors:
            try:
                factor.population.check(free.ranges(factor))
            except InputError as error:
                raise InputError(
                    f"In the population of {', '.join(factor.label or factor.members[0])}: {error}"
                ) from None
        roots, pairs = dict(self._roots), {}
        for factor in self._factors:
            ranges = free.ranges(factor)
            for lower, upper in factor.population.ordered:
                edges = factor.hyper[lower], factor.hyper[upper]
                if ranges[lower][1] > ranges[upper][0] and edges not in pairs:
                    pairs[edges] = _condition_on_order(roots, *edges)
        return self._assemble(roots, [pair for pair in pairs.values() if pair], names)

    def _assemble(self, roots: Mapping[str, Distribution], pairs: list[Factor], names: Sequence[str]) -> Hierarchy:
        # Equal priors are evaluated together: an array has a hundred parameters and a few distinct priors.
        groups: dict[Distribution, list[tuple[str]]] = {}
        for name, distribution in roots.items():
            groups.setdefault(distribution, []).append((name,))
        fixed = [Factor(distribution, tuple(members)) for distribution, members in groups.items()]
        return Hierarchy([*fixed, *pairs, *self._factors], names)


def _condition_on_order(roots: dict[str, Distribution], lower: str | float, upper: str | float) -> Factor | None:
    """Condition two overlapping edges on lower < upper, taking from `roots` those that become a pair."""
    for edge in (lower, upper):
        if isinstance(edge, str) and edge not in roots:
            raise InputError(
                f"{edge} may cross the other edge of its population, and is itself shared or governed. "
                "Give the two edges hyperpriors that do not overlap."
            )
    if isinstance(lower, str) and isinstance(upper, str):
        return Factor(OrderedPair(roots.pop(lower), roots.pop(upper)), ((lower, upper),))
    if isinstance(lower, str):
        roots[lower] = Truncated(roots[lower].bounds[0], float(upper), roots[lower])
    elif isinstance(upper, str):
        roots[upper] = Truncated(lower, roots[upper].bounds[1], roots[upper])
    return None
