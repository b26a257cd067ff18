"""Assembles a `Hierarchy` from priors and populations, and checks that they fit together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..populations import Distribution
from ..populations.checking import check_population
from ..populations.fixed import Truncated
from ..populations.identity import identity
from ..populations.members import for_each_member
from ..populations.tabulated import OrderedPair
from ..populations.trend import Trended
from .hierarchy import Factor, Hierarchy
from .trends import check_scales

# A user's population is checked at its hyperpriors' medians, and at mixtures of these quantiles of them.
TRIAL_LEVELS = (0.01, 0.2, 0.4, 0.6, 0.8, 0.99)
TRIAL_ROUNDS = 2


class HierarchyBuilder:
    def __init__(self) -> None:
        self._roots: dict[str, Distribution] = {}
        self._shareable: set[str] = set()
        self._merged: dict[Any, Factor] = {}

    def add_root(self, name: str, distribution: Distribution, shareable: bool) -> None:
        """Give `name` a fixed prior. Only a `shareable` parameter may be added again."""
        if name in self._roots and not (shareable and name in self._shareable):
            raise _name_clash(name)
        known = self._roots.setdefault(name, distribution)
        if known is not distribution and identity(known) != identity(distribution):
            raise InputError(f"{name} is given two priors: {identity(known)} and {identity(distribution)}.")
        if shareable:
            self._shareable.add(name)

    def add_factor(self, factor: Factor) -> None:
        """Add a factor, or its members to an earlier one with the same population and hyperparameters."""
        # A trend's values are those of its own members, so it can take in no others.
        apart = factor.members if isinstance(factor.population, Trended) else ()
        key = (factor.identity, tuple(factor.hyper.items()), factor.label, apart)
        members = (*self._merged[key].members, *factor.members) if key in self._merged else factor.members
        self._merged[key] = replace(factor, members=members)

    def build(self, physical_names: Sequence[str]) -> Hierarchy:
        """The prior, over the hyperparameters (in order of first use) and then `physical_names`."""
        factors, physical = list(self._merged.values()), set(physical_names)
        parents = dict.fromkeys(name for factor in factors for name in factor.parents)
        names = [name for name in parents if name not in physical] + list(physical_names)
        if clashes := {name for factor in factors for name in factor.names} & set(self._roots):
            raise _name_clash(min(clashes))

        unordered = Hierarchy([*_grouped(self._roots), *factors], names)
        for factor in factors:
            with _naming(factor):
                factor.population.check(unordered.ranges(factor))
        hyperpriors = _ordered(self._roots, factors, unordered)

        whole = Hierarchy([*hyperpriors, *factors], names)
        # Parents come first, so each population is checked under hyperparameters that are themselves sound.
        checked = {factor: _checked(factor, whole) for factor in whole.factors if factor in factors}
        final = _labelled_apart([part for factor in factors for part in checked.get(factor, ())])
        for factor, parts in checked.items():
            with _naming(factor):
                check_scales(factor, parts, whole)
        return Hierarchy([*hyperpriors, *final], names)


def _name_clash(name: str) -> InputError:
    return InputError(f"Two parameters would be named {name}. Give one population another name with Select.")


@contextmanager
def _naming(factor: Factor) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        what = ", ".join(factor.label or factor.members[0])
        raise InputError(f"In the population of {what}: {error}") from error.__cause__


def _grouped(roots: Mapping[str, Distribution]) -> list[Factor]:
    """Equal priors are evaluated together: an array has a hundred parameters and a few distinct priors."""
    groups: dict[Distribution, list[tuple[str]]] = {}
    for name, distribution in roots.items():
        groups.setdefault(distribution, []).append((name,))
    return [Factor(distribution, tuple(members)) for distribution, members in groups.items()]


def _ordered(roots: Mapping[str, Distribution], factors: Sequence[Factor], unordered: Hierarchy) -> list[Factor]:
    """The fixed priors, with each pair of a population's edges that could cross conditioned on their order."""
    remaining, pairs = dict(roots), {}
    for factor in factors:
        ranges = unordered.ranges(factor)
        for lower, upper in factor.population.ordered:
            edges = factor.hyper[lower], factor.hyper[upper]
            if ranges[lower][1] > ranges[upper][0] and edges not in pairs:
                pairs[edges] = _condition_on_order(remaining, *edges)
    return [*_grouped(remaining), *(pair for pair in pairs.values() if pair)]


def _checked(factor: Factor, prior: Hierarchy) -> list[Factor]:
    """`factor` once its population has passed its checks; one factor for each member, if it tells them apart."""
    if all(part.is_stock for part in factor.population.with_parts()):
        return [factor]
    hyperprior = prior.restricted(prior.ancestors(factor.parents))
    levels = np.tile(np.array(TRIAL_LEVELS)[:, None], (TRIAL_ROUNDS, len(hyperprior.names)))
    u = np.vstack([np.full(len(hyperprior.names), 0.5), np.random.default_rng(0).permuted(levels, axis=0)])
    hyper = factor.hyper_values(hyperprior.from_unit(u), hyperprior.place)
    with _naming(factor):
        populations = for_each_member(factor.population, len(factor.members), hyper)
        for population in populations:
            check_population(population, hyper, prior.ranges(factor))
    if len(populations) == 1:
        return [factor]
    pairs = zip(populations, factor.members, strict=True)
    return [replace(factor, population=population, members=(member,)) for population, member in pairs]


def _labelled_apart(factors: Sequence[Factor]) -> list[Factor]:
    """A result keeps one table for each label, so labels that repeat are numbered."""
    uses = Counter(label for factor in factors for label in factor.label)
    taken = set(uses)

    def unique(label: str) -> str:
        if uses[label] == 1:
            return label
        number = 1
        while (numbered := f"{label} ({number})") in taken:
            number += 1
        taken.add(numbered)
        return numbered

    return [replace(factor, label=tuple(map(unique, factor.label))) for factor in factors]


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
