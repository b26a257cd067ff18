"""A proposal with a part for each separate region of the target."""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, log_sum_exp, open_unit
from . import tuning
from .proposal import Proposal
from .weights import resample


@dataclass(frozen=True, eq=False)
class Cover:
    """q(z) = Σ_k s_k q_k(z), where `masses` are the target's shares in each part's region.

    One fitted density smooths a narrow or rare mode away. Here such a mode has a part of its own,
    and s_k ∝ √mass_k gives it draws enough to be measured.
    """

    parts: tuple[Proposal, ...]
    masses: Array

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
        return Cover(tuple(parts[k] for k in kept), masses[kept] / masses[kept].sum())

    def refitted(self, z: Array, weights: Array, rng: np.random.Generator, effective: float = np.inf) -> "Cover":
        """Each part fitted to the draws at which it is the densest, if there are enough of those."""
        if len(self.parts) == 1:
            return Cover.fit(z, weights, rng, effective, self.leading)
        owner = self._log_parts(z).argmax(axis=0)
        masses = np.bincount(owner, weights, len(self.parts)) / weights.sum()
        parts = []
        for k, part in enumerate(self.parts):
            own = weights[owner == k]
            size = min(own.sum() ** 2 / (own**2).sum(), effective * self.shares[k]) if (own**2).sum() else 0
            enough = size >= tuning.PART_DRAWS_PER_DIMENSION * (z.shape[1] + 1) or (size and masses[k] > 0.5)
            parts.append(Proposal.fit(z[owner == k], own, rng, size, self.leading) if enough else part)
        return Cover(tuple(parts), masses)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        if len(self.parts) == 1:
            return self.parts[0].sample(n, rng)
        chosen = resample(self.shares, n, rng)
        z = np.empty((n, len(self.parts[0].warps.knots)))
        for k in np.unique(chosen):
            z[chosen == k] = self.parts[k].sample(int((chosen == k).sum()), rng)
        return z

    def from_unit(self, u: Array) -> Array:
        """The first quantile chooses the part, and is stretched to serve it."""
        if len(self.parts) == 1:
            return self.parts[0].from_unit(u)
        shares = self.shares
        starts = np.cumsum(shares) - shares
        chosen = np.searchsorted(starts, u[:, 0], side="right") - 1
        stretched = np.column_stack([open_unit((u[:, 0] - starts[chosen]) / shares[chosen]), u[:, 1:]])
        z = np.empty_like(u)
        for k in np.unique(chosen):
            z[chosen == k] = self.parts[k].from_unit(stretched[chosen == k])
        return z

    def log_prob(self, z: Array) -> Array:
        return self.parts[0].log_prob(z) if len(self.parts) == 1 else log_sum_exp(self._log_parts(z), axis=0)

    def _log_parts(self, z: Array) -> Array:
        """ln(s_k q_k), shape (parts, n)."""
        return np.log(self.shares)[:, None] + np.array([part.log_prob(z) for part in self.parts])
