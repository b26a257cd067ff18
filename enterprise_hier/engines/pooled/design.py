"""How one pulsar's pools are drawn, and how that follows its posterior."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...importance.proposal import Proposal
from ...importance.shears import Shears
from ...importance.weights import resample, tempered
from ...support.arrays import Array, Index, with_prefix

# The proposal is fitted to the latest pool, to earlier ones, and to the pulsar's broad posterior on its own.
FIT_SHARES = (0.3, 0.6, 0.1)
FIRST_PICKS, PICKS_RANGE = 16, (8, 256)
# A probe gets this many interleaved sets of picks, whose scatter measures the noise of picking.
PROBE_SETS = 4


@dataclass(frozen=True, eq=False)
class Design:
    """A proposal, and the sizes of a pool.

    Attributes
    ----------
    slow_count, repeats
        Draws of the slow parameters, and draws of the fast ones for each of those.
    picks
        Points at which the common process is evaluated, for each outer draw.
    recent, alone
        Equally weighted coordinates of its posterior in the array, and on its own.
    """

    proposal: Proposal
    slow_count: int
    repeats: int
    picks: int
    recent: Array
    alone: Array

    def refitted(self, z: Array, picked: Index, shares: Array, noise: float, rng: np.random.Generator) -> "Design":
        """Follow the points of `z` that the probes picked, with picks enough to add under `noise` to var(ln L)."""
        hits = np.bincount(picked.ravel(), shares.ravel(), minlength=len(z))
        if not hits.any():
            return self
        with np.errstate(divide="ignore"):
            weights = tempered(np.log(hits), 0.05 * len(hits))[0]
        parts = weights, *(np.full(len(draws), 1 / len(draws)) for draws in (self.recent, self.alone))
        z = np.vstack([z, self.recent, self.alone])
        mixed = np.concatenate([share * part for share, part in zip(FIT_SHARES, parts, strict=True)])
        recent = z[resample(mixed[: -len(self.alone)], len(self.recent), rng)]
        variance = PROBE_SETS**2 * shares.reshape(len(shares), -1, PROBE_SETS).sum(axis=1).var(axis=1, ddof=1).mean()
        picks = self.picks * (
            4 if variance > 4 * noise else 2 if variance > noise else 0.5 if variance < noise / 8 else 1
        )
        proposal = Proposal.fit(z, mixed, rng, effective=len(hits), leading=self.proposal.leading)
        return dataclasses.replace(self, proposal=proposal, recent=recent, picks=int(np.clip(picks, *PICKS_RANGE)))

    def to_arrays(self) -> dict[str, Any]:
        parts = {"design": self, "proposal": self.proposal, "shears": self.proposal.shears}
        fields = ((f"{part}.{name}", value) for part, owner in parts.items() for name, value in vars(owner).items())
        return {name: np.asarray(value) for name, value in fields if not dataclasses.is_dataclass(value)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Design":
        plain = {name: value if np.ndim(value) else int(value) for name, value in arrays.items()}
        proposal = Proposal(shears=Shears(**with_prefix(plain, "shears.")), **with_prefix(plain, "proposal."))
        return cls(proposal, **with_prefix(plain, "design."))
