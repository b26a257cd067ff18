"""What the other pulsars say about one pulsar's common coefficients (a cavity, as in expectation propagation).

Added to that pulsar's remainder, a message makes its uncorrelated likelihood depend on its own noise
nearly as the correlated one does. It has the form of data, exp(hᵀa - aᵀJa / 2), which makes it nearly
independent of the signal's loudness. Messages only shape proposals: no weight assumes that they are right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array
from .array import ArrayLikelihood
from .coupling import SharedPart

# The others may leave a pulsar as little as this share of its prior variance: under positive correlations, and under
# indefinite ones, which could leave it a negative share.
LEAST_SHARES = {True: 1e-8, False: 0.1}
# Data cannot speak of a process whose variance is under this share of its covariance between pulsars.
LEAST_VARIANCE = 0.05
# A message is widened by this many times the scatter of what it predicts from point to point. One would match the
# average over the points; two gives the weights their least variance.
WIDENING = 2.0


@dataclass(frozen=True, eq=False)
class Heard:
    """The messages at a batch of points, in units of the common variances φ.

    Attributes
    ----------
    precisions : shape (members, slots, slots)
        The sum of √φ J √φ over the points.
    pulls, variances : shape (batch, members, slots)
        √φ h, and φ.
    """

    precisions: Array
    pulls: Array
    variances: Array


def listen(likelihood: ArrayLikelihood, x: Array, device: str) -> Heard:
    """The coupled pulsars' messages at points of shape (batch, names)."""
    common, coupling = likelihood.common, likelihood.coupled.coupling
    pairs = zip(common.coupled, coupling.places, strict=True)
    variances = np.stack([common.at(p, x).variances[:, places] for p, places in pairs], axis=1)
    found = []
    for part, joined in likelihood.coupled.batches(x, device):
        for b, own in enumerate(variances[part]):
            point = joined[b : b + 1]
            audible = own > LEAST_VARIANCE * np.abs(point.covariance.between()[0]).max(axis=2).T
            mean, covariance = _cavity(coupling.shared_part(point), own, audible)
            found.append(_as_data(mean, covariance, LEAST_SHARES[coupling.is_positive]))
    precisions, pulls = map(np.array, zip(*found, strict=True))
    return Heard(precisions.sum(axis=0), pulls, variances)


def messages(likelihood: ArrayLikelihood, heard: Sequence[Heard]) -> dict[int, Array]:
    """For the place of each coupled pulsar, one message for all that it `heard`, in the shape of its remainders.

    A message acts in proportion to φ, so loud points count for more.
    """
    pulls, variances = np.vstack([each.pulls for each in heard]), np.vstack([each.variances for each in heard])
    widths = np.sqrt(variances.mean(axis=0))
    loudness = np.sqrt(variances) / widths
    pull = (pulls * loudness).mean(axis=0)
    precision = np.sum([each.precisions for each in heard], axis=0) / len(pulls)
    covariance = np.linalg.inv(precision + np.eye(widths.shape[1]))
    strays = covariance @ (pulls - loudness * pull).transpose(1, 2, 0)
    widened = covariance + WIDENING * strays @ strays.swapaxes(1, 2) / len(pulls)
    precision, pull = _as_data((covariance @ pull[..., None])[..., 0], widened, LEAST_SHARES[True])

    common = likelihood.common
    found: dict[int, Array] = {}
    for i, (p, places) in enumerate(zip(common.coupled, likelihood.coupled.coupling.places, strict=True)):
        found[p] = np.zeros((common.pulsars[p].size,) * 2)
        found[p][np.ix_(places, places)] = precision[i] / np.outer(widths[i], widths[i])
        found[p][places, -1] = found[p][-1, places] = pull[i] / widths[i]
    return found


def _cavity(part: SharedPart, variances: Array, audible: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The mean and covariance that the others give each pulsar's common coefficients, in units of their widths.

    Take a pulsar's own data out of the posterior N(m, V) of y, and what is left has the covariance
    (1 - V z)⁻¹ V and the mean (1 - V z)⁻¹ (m - V u). To that is added the variance that y leaves.
    """
    widths = np.sqrt(np.where(audible, variances, np.maximum(variances, np.abs(part.covariance).max(axis=2))))
    outer, identity = widths[:, :, None] * widths[:, None, :], np.eye(widths.shape[1])
    covariance, z, u = part.covariance / outer, part.z * outer, (part.u * widths)[..., None]
    sides = np.concatenate([covariance, (part.mean / widths)[..., None] - covariance @ u], axis=2)
    cavity = np.linalg.solve(identity - covariance @ z, sides)
    change = cavity[..., :-1] - identity * (part.variances / widths**2)[..., None]
    both_audible = audible[:, :, None] & audible[:, None, :]
    return (cavity[..., -1] + part.pull / widths) * audible, identity + change * both_audible


def _as_data(mean: Array, covariance: Array, least_share: float) -> tuple[Array, Array]:
    """J = K⁻¹ - 1 and h = K⁻¹ μ, which turn a standard normal into N(μ, K)."""
    shares, directions = np.linalg.eigh(covariance)
    precision = (directions / shares.clip(least_share, 1.0)[:, None]) @ directions.swapaxes(1, 2)
    return precision - np.eye(mean.shape[1]), (precision @ mean[..., None])[..., 0]
