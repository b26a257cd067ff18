"""PTMCMCSampler jumps for a hierarchy.

Each proposal is reversible with respect to the prior, so it is accepted on the likelihood ratio alone.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ...priors.hierarchy import Family, Hierarchy, Prior
from ...support.arrays import Array, Index, open_unit, positions

Jump = Callable[[Array, int, float], tuple[Array, float]]

CANDIDATES = 32


class HierarchyJumps:
    """Moves along a hierarchy's funnel, which steps in one parameter at a time cross only slowly."""

    def __init__(
        self,
        prior: Prior,
        signals: Sequence[Sequence[str]],
        log_prior: Callable[[Array], float],
        rng: np.random.Generator,
    ) -> None:
        self._prior, self._log_prior, self._rng = prior, log_prior, rng
        exact = prior.sampled_as
        governed = {name for factor in prior.hierarchy.factors if factor.parents for name in factor.names}
        self._signals = [members for names in signals if (members := governed.intersection(names))]
        families = exact.hierarchy.families() if exact.is_hierarchy else []
        self._families = [_Moves(exact.hierarchy, family) for family in families]
        self._switches = [_Redraw.of(exact, amplitude, signals) for amplitude in prior.hierarchy.optional]

    def weighted(self) -> list[tuple[Jump, int]]:
        """Each jump with its weight, beside the 20 that PTMCMCSampler gives each of its own."""
        switching: list[tuple[Jump, int]] = [(self.process_on_or_off, 20)] if self._switches else []
        if not self._families:
            return switching
        return [
            *switching,
            (self.hyperparameters_given_members, 5),
            (self.hyperparameters_with_members, 4),
            (self.signal_from_populations, 10),
        ]

    def hyperparameters_given_members(self, x: Array, iteration: int, beta: float) -> tuple[Array, float]:
        """Redraw every population's hyperparameters given its members. This costs no likelihood call."""
        return self._jump(x, self._families, _Moves.redraw_hyperparameters)

    def hyperparameters_with_members(self, x: Array, iteration: int, beta: float) -> tuple[Array, float]:
        """Move one population's hyperparameters, with each member keeping its quantile."""
        return self._jump(x, [self._families[self._rng.integers(len(self._families))]], _Moves.carry_members)

    def signal_from_populations(self, x: Array, iteration: int, beta: float) -> tuple[Array, float]:
        """Redraw the hyperparameters, and then one signal's parameters, such as an amplitude and its index."""
        names = list(self._signals[self._rng.integers(len(self._signals))])
        # Many well-measured parameters, such as EFACs, are never all accepted at once.
        names = names if len(names) <= 3 else [sorted(names)[self._rng.integers(len(names))]]
        families = [family for family in self._families if family.members.intersection(names)]
        return self._jump(x, families, lambda family, values, rng: family.refresh(values, names, rng))

    def process_on_or_off(self, x: Array, iteration: int, beta: float) -> tuple[Array, float]:
        """Redraw one optional process from its prior. No step is likely to cross from present to absent."""
        return self._jump(x, [self._switches[self._rng.integers(len(self._switches))]], _Redraw.__call__)

    def _jump(
        self, x: Array, families: Sequence["_Moves | _Redraw"], move: Callable[..., Array]
    ) -> tuple[Array, float]:
        before = self._log_prior(x)
        if before == -np.inf:
            return x.copy(), 0.0
        point = self._prior.to_sampled(np.array([x], dtype=float))[0]
        with np.errstate(all="ignore"):
            for family in families:
                point[family.columns] = move(family, point[family.columns], self._rng)
        proposed = self._prior.from_sampled(point[None])[0]
        after = self._log_prior(proposed)
        return (proposed, before - after) if after > -np.inf else (x.copy(), 0.0)


class _Moves:
    """Moves of one family's values: its hyperparameters, then its members."""

    def __init__(self, prior: Hierarchy, family: Family) -> None:
        self._family, self._hyper = family, family.hyper
        self._joint = prior.restricted([*family.hyper.names, *family.member_names])
        self.columns = [prior.place[name] for name in self._joint.names]
        self.members = set(family.member_names)
        self._stock: Array = np.empty((0, len(family.hyper.names)))

    def redraw_hyperparameters(self, x: Array, rng: np.random.Generator) -> Array:
        """Choose among the current value and draws from the hyperprior, by the members' density."""
        count = len(self._hyper.names)
        if len(self._stock) < CANDIDATES:
            self._stock = self._hyper.sample(256 * CANDIDATES, rng)
        candidates, self._stock = np.vstack([x[:count], self._stock[:CANDIDATES]]), self._stock[CANDIDATES:]
        scores = self._family.log_members(x[count:], candidates) + rng.gumbel(size=len(candidates))
        return np.concatenate([candidates[np.argmax(scores)], x[count:]])

    def carry_members(self, x: Array, rng: np.random.Generator) -> Array:
        """A Crank-Nicolson step of any length in the hyperparameters' normal scores."""
        u, count = self._joint.to_unit(x), len(self._hyper.names)
        if np.isnan(u).any():
            return x
        step = 10 ** rng.uniform(-2, 0) * (rng.random(count) < 0.7)
        u[:count] = ndtr(np.sqrt(1 - step**2) * ndtri(open_unit(u[:count])) + step * rng.standard_normal(count))
        return self._joint.from_unit(u)

    def refresh(self, x: Array, names: Collection[str], rng: np.random.Generator) -> Array:
        """Redraw the hyperparameters, the members in `names`, and the hyperparameters again, which is reversible."""
        x = self.redraw_hyperparameters(x, rng)
        return self.redraw_hyperparameters(_redrawn(x, names, self._joint, rng), rng)


@dataclass(frozen=True, eq=False)
class _Redraw:
    """Draws `names` given their hyperparameters. `prior` is of those two, which stand in these `columns`."""

    names: list[str]
    prior: Hierarchy
    columns: Index

    @classmethod
    def of(cls, prior: Prior, amplitude: str, signals: Sequence[Sequence[str]]) -> "_Redraw":
        """For an amplitude, with the rest of its signal if that is small, such as an index."""
        exact = prior.hierarchy
        small = [names for names in signals if amplitude in names and len(names) <= 3 and prior.is_hierarchy]
        names = [name for name in (small[0] if small else [amplitude]) if name not in exact.hyper_names]
        own = exact.restricted(exact.ancestors(names))
        return cls(names, own, positions(own.names, exact.names))

    def __call__(self, x: Array, rng: np.random.Generator) -> Array:
        return _redrawn(x, self.names, self.prior, rng)


def _redrawn(x: Array, names: Collection[str], prior: Hierarchy, rng: np.random.Generator) -> Array:
    """`x`, with each member that has one of `names` drawn anew given its hyperparameters."""
    for factor in prior.factors:
        if chosen := [member[0] for member in factor.members if not set(member).isdisjoint(names)]:
            part = factor.restricted(chosen)
            columns = part.columns(prior.names)
            x[columns] = part.population.icdf(open_unit(rng.random(columns.shape)), **part.hyper_values(x, prior.place))
    return x
