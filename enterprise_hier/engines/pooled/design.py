"""How one pulsar's pools are drawn, and how that follows its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...importance.cover import Cover
from ...importance.survey import Survey
from ...importance.tuning import MAX_SHARED_VARIANCE
from ...importance.weights import resample, tempered
from ...support.arrays import Array
from . import tuning


@dataclass(frozen=True, eq=False)
class Design:
    """A proposal, and the sizes of a pool.

    Attributes
    ----------
    slow_count, repeats
        Draws of the slow parameters, and draws of the fast ones for each of those.
    picks
        Points at which the common stage is evaluated, for each outer draw.
    recent, alone
        Equally weighted coordinates of the pulsar's posterior in the array, and on its own.
    survey
        Of a pulsar with many parameters: ln of its guide times its fixed priors, at recent draws.
    """

    proposal: Cover
    slow_count: int
    repeats: int
    picks: int
    recent: Array
    alone: Array
    survey: Survey | None = None

    def refitted(self, z: Array, hits: Array, rng: np.random.Generator) -> "Design":
        """Follow a pool's points `z`, weighted by their `hits`: their shares of the probes' likelihoods."""
        with np.errstate(divide="ignore"):
            latest = tempered(np.log(hits), tuning.TEMPERED_SHARE * len(hits))[0]
        equal = [np.full(len(draws), 1 / len(draws)) for draws in (self.recent, self.alone)]
        parts = zip(tuning.FIT_SHARES, [latest, *equal], strict=True)
        weights = np.concatenate([share * part for share, part in parts])
        z = np.vstack([z, self.recent, self.alone])
        recent = z[resample(weights[: -len(self.alone)], len(self.recent), rng)]
        proposal = self.proposal.refitted(z, weights, rng, effective=len(hits))
        return replace(self, proposal=proposal, recent=recent)

    def doubled(self) -> "Design":
        return replace(self, slow_count=2 * self.slow_count, picks=min(2 * self.picks, tuning.PICKS_RANGE[1]))


def picks_needed(picks: int, variance: float, allowed: float) -> int:
    """The next number of picks, given the `variance` that these add to ln L. It falls at least as 1 / picks."""
    if variance > 4 * allowed:
        wanted = 4 * picks
    elif variance > allowed:
        wanted = 2 * picks
    elif variance < allowed / 8:
        wanted = picks // 2
    else:
        wanted = picks
    return int(np.clip(wanted, *tuning.PICKS_RANGE))


def enlarged(designs: Sequence[Design], variances: Array) -> tuple[Design, ...]:
    """Double the pools that gain most for their size, until ln L's variance should be well under its limit.

    `variances` are what each pulsar adds to one batch's ln L; a doubling halves that.
    """
    designs, variances = list(designs), variances.copy()
    doublings = np.zeros(len(designs))
    while variances.sum() > tuning.VARIANCE_MARGIN * MAX_SHARED_VARIANCE:
        sizes = np.array([design.slow_count for design in designs])
        may_grow = (doublings < tuning.MAX_DOUBLINGS) & (sizes < tuning.MAX_SLOW_COUNT) & (sizes > 1)
        gains = variances / sizes * may_grow
        if not gains.any():
            break
        p = int(np.argmax(gains))
        designs[p] = designs[p].doubled()
        variances[p] /= 2
        doublings[p] += 1
    return tuple(designs)
