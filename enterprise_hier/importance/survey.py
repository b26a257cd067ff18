"""The target's values at past draws, and the field that they give a proposal."""

from dataclasses import dataclass, replace

import numpy as np

from ..support.arrays import Array
from . import tuning
from .cover import Cover
from .field import Field, warped
from .pairwise import Pairwise
from .warps import Warps
from .weights import tempered


@dataclass(frozen=True, eq=False)
class Survey:
    """The latest draws `z`, shape (n, dims), with ln of a density at each; and the `warps` for the next fit."""

    z: Array
    values: Array
    warps: Warps

    @classmethod
    def about(cls, broad: Array) -> "Survey":
        """With no draws yet, for a target whose marginals are somewhat narrower than those of `broad`."""
        return cls(broad[:0], np.empty(0), _warps_of(broad))

    def joined(self, z: Array, values: Array) -> "Survey":
        room = min(tuning.SURVEY_PER_DIMENSION * z.shape[1], tuning.MAX_SURVEY)
        return Survey(np.vstack([self.z, z])[-room:], np.concatenate([self.values, values])[-room:], self.warps)


def earned_share(cover: Cover, z: Array, log_weights: Array) -> float:
    """The field's share that would have served best, judged on draws `z` from `cover` that it was not fitted to.

    Under another share the draws' density would be q', and the weights' second moment Σ w² q / q'.
    A field loses to the fitted parts where all coordinates are tied to one another.
    """
    if cover.field is None:
        return tuning.FIELD_SHARES[0]
    weights = tempered(log_weights, tuning.JUDGING_DRAWS)[0]
    log_field, log_parts = cover.field.log_prob(z), cover.log_prob_of_parts(z)

    def log_density(share: float) -> Array:
        return np.logaddexp(np.log(share) + log_field, np.log1p(-share) + log_parts)

    moments = [weights**2 @ np.exp(log_density(cover.field_share) - log_density(s)) for s in tuning.FIELD_SHARES]
    good_enough = np.array(moments) <= tuning.FIELD_BENEFIT * min(moments)
    return tuning.FIELD_SHARES[np.argmax(good_enough)]


def with_field(
    cover: Cover, survey: Survey, log_target: Array, share: float, rng: np.random.Generator
) -> tuple[Cover, Survey]:
    """`cover` with a field for its largest part, from the target at the survey's draws; and the next survey."""
    inside, dims = cover.in_largest_part(survey.z), survey.z.shape[1]
    z, log_target = survey.z[inside], np.nan_to_num(log_target[inside], nan=-np.inf, neginf=-np.inf)
    if np.isfinite(log_target).sum() < max(len(z) / 2, tuning.LEAST_SURVEY_PER_DIMENSION * dims):
        return cover, survey
    # A field that served poorly may have lost its way, and starts again from what the weights say.
    warps = survey.warps if share == tuning.FIELD_SHARES[0] else cover.parts[cover.masses.argmax()].warps
    y, log_base = warped(warps, z)
    fit = Pairwise.fit(y, log_target - log_base)

    field = Field.of(warps, fit, 1 - tuning.FIELD_FLATTENING / np.sqrt(dims), cover.leading)
    broad = Field.of(warps, fit, tuning.WARP_POWER, cover.leading).sample(tuning.WARP_DRAWS, rng)
    cover = replace(cover, field=field, field_share=share * cover.shares.max())
    return cover, replace(survey, warps=_warps_of(broad))


def _warps_of(z: Array) -> Warps:
    return Warps.fit(z, np.full(len(z), 1 / len(z)), len(z))
