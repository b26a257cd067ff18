"""A proposal with a part for each separate region of the target."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, log_sum_exp, open_unit
from . import tuning
from .field import Field
from .proposal import Proposal
from .weights import resample


@dataclass(frozen=True, eq=False)
class Cover:
    """q(z) = Σ_k s_k q_k(z), where `masses` are the target's shares in each part's region.

    One fitted density smooths a narrow or rare mode away. Here such a mode has a part of its own,
    and s_k ∝ √mass_k gives it draws enough to be measured.

    In many dimensions a `field` takes a share of all draws, and the parts guard its tails.
    """

    parts: tuple[Proposal, ...]
    masses: Array
    field: Field | None = None
    field_share: float = 0.0

    @classmethod
    def fit(
        cls, z: Array, weights: Array, rng: np.random.Generator, effective: float = np.inf, leading: int = 0
    ) -> "Cover":
        """A single part; see `Proposal.fit`."""
        return cls((Proposal.fit(z, weights, rng, effective, leading),), np.ones(1))

    @property
    def leading(self) -> int:
        return self.parts[0].leading

    @property
    def shares(self) -> Array:
        shares = np.maximum(np.sqrt(self.masses), tuning.LEAST_PART_SHARE)
        return shares / shares.sum()

    def with_part(self, part: Proposal, mass: float) -> "Cover":
        """With a part for a region that holds this share of the target. Parts that are left with nothing go."""
        masses = np.append((1 - mass) * self.masses, mass)
        kept = np.flatnonzero(masses > tuning.EMPTY_PART)
        parts = (*self.parts, part)
        field_share = max((1 - mass) * self.field_share, tuning.LEAST_PART_SHARE)
        return Cover(tuple(parts[k] for k in kept), masses[kept] / masses[kept].sum(), self.field, field_share)

    def refitted(self, z: Array, weights: Array, rng: np.random.Generator, effective: float = np.inf) -> "Cover":
        """Each part fitted to the draws at which it is the densest, if there are enough of those."""
        if len(self.parts) == 1:
            return replace(self, parts=(Proposal.fit(z, weights, rng, effective, self.leading),))
        owner = self._log_parts(z).argmax(axis=0)
        masses = np.bincount(owner, weights, len(self.parts)) / weights.sum()
        parts = []
        for k, part in enumerate(self.parts):
            own = weights[owner == k]
            size = min(own.sum() ** 2 / (own**2).sum(), effective * self.shares[k]) if (own**2).sum() else 0
            enough = size >= tuning.PART_DRAWS_PER_DIMENSION * (z.shape[1] + 1) or (size and masses[k] > 0.5)
            parts.append(Proposal.fit(z[owner == k], own, rng, size, self.leading) if enough else part)
        return replace(self, parts=tuple(parts), masses=masses)

    def in_largest_part(self, z: Array) -> NDArray[np.bool_]:
        """Where the part with the most mass is the densest."""
        if len(self.parts) == 1:
            return np.ones(len(z), dtype=bool)
        return self._log_parts(z).argmax(axis=0) == self.masses.argmax()

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        sources, shares = self._sources()
        if len(sources) == 1:
            return sources[0].sample(n, rng)
        chosen = resample(shares, n, rng)
        z = np.empty((n, len(self.parts[0].warps.knots)))
        for k in np.unique(chosen):
            z[chosen == k] = sources[k].sample(int((chosen == k).sum()), rng)
        return z

    def from_unit(self, u: Array) -> Array:
        """The first quantile chooses the source, and is stretched to serve it."""
        sources, shares = self._sources()
        if len(sources) == 1:
            return sources[0].from_unit(u)
        starts = np.cumsum(shares) - shares
        chosen = np.searchsorted(starts, u[:, 0], side="right") - 1
        stretched = np.column_stack([open_unit((u[:, 0] - starts[chosen]) / shares[chosen]), u[:, 1:]])
        z = np.empty_like(u)
        for k in np.unique(chosen):
            z[chosen == k] = sources[k].from_unit(stretched[chosen == k])
        return z

    def log_prob(self, z: Array) -> Array:
        if self.field is None:
            return self.log_prob_of_parts(z)
        of_field = np.log(self.field_share) + self.field.log_prob(z)
        return np.logaddexp(of_field, np.log1p(-self.field_share) + self.log_prob_of_parts(z))

    def log_prob_of_parts(self, z: Array) -> Array:
        return self.parts[0].log_prob(z) if len(self.parts) == 1 else log_sum_exp(self._log_parts(z), axis=0)

    def _sources(self) -> tuple[tuple[Proposal | Field, ...], Array]:
        """What draws come from, and the share of each."""
        if self.field is None:
            return self.parts, self.shares
        return (*self.parts, self.field), np.append((1 - self.field_share) * self.shares, self.field_share)

    def _log_parts(self, z: Array) -> Array:
        """ln(s_k q_k), shape (parts, n)."""
        return np.log(self.shares)[:, None] + np.array([part.log_prob(z) for part in self.parts])
