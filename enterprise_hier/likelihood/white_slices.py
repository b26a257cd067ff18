"""How ln L depends on each backend's EFAC and EQUAD, nearly, from one factorisation.

With C the covariance of all noise, α = C⁻¹r and c = diag C⁻¹, adding δ to the variance of TOA i alone gives exactly

    2 Δln L = δ αᵢ² / (1 + δ cᵢ) - ln(1 + δ cᵢ).

Summed over a backend's TOAs, that has the slope of the true slice and a little less curvature. It
serves proposals, never weights.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from ..support.arrays import Array, Index, positions
from ..support.compiling import compiled
from .kernels import mirrored
from .moving import MovingGram
from .terms import Term
from .white import WhiteGram, WhiteNoise

# Factors multiplied before each logarithm, which costs more than all the rest. So many cannot overflow.
FACTORS = 8


class Anchor(NamedTuple):
    """At one point, for each TOA: its white variance, α² and c."""

    variances: Array
    alpha_squared: Array
    diagonal: Array


@dataclass(frozen=True, eq=False)
class WhiteSlices:
    """`own` (backends, 1 or 2) says where each backend's free EFAC and EQUAD stand among the `noise`'s names."""

    term: Term
    noise: WhiteNoise
    own: Index

    @classmethod
    def of(cls, term: Term) -> "WhiteSlices | None":
        """None unless every backend has as many free parameters, one or two, and shares none of them."""
        gram = term.whole[0]
        noise = gram.noise if isinstance(gram, WhiteGram | MovingGram) else None
        if not isinstance(noise, WhiteNoise):
            return None
        used = [np.unique(noise.terms[covering > 0]) for covering in noise.covers.T]
        own = [places[places < len(noise.names)] for places in used]
        together = np.concatenate(own)
        if {len(places) for places in own} not in ({1}, {2}) or len(set(together)) < len(together):
            return None
        return cls(term, noise, np.array(own))

    @property
    def names(self) -> tuple[str, ...]:
        """Backend by backend."""
        return tuple(self.noise.names[i] for i in self.own.ravel())

    def anchor(self, x: Array) -> Anchor | None:
        """At one point of shape (term.names,); None where the factorisation fails."""
        gram, block = self.term.whole
        point = x[None, positions(gram.names, self.term.names)]
        precision = self.noise(x[None, positions(self.noise.names, self.term.names)])
        matrix = mirrored(gram(point)[1].copy())[0]
        try:
            factor = cholesky(matrix[:-1, :-1] + np.diag(1 / block.variances(x[None])[0]), lower=True)
        except (LinAlgError, ValueError):
            return None
        # C⁻¹ = N⁻¹ - VᵀV, where V = L⁻¹TᵀN⁻¹ and LLᵀ = TᵀN⁻¹T + 1/φ.
        solved = precision.solve(_rows(gram, point)[None])[0]
        v = solve_triangular(factor, solved[:-1], lower=True, check_finite=False)
        alpha = solved[-1] - solve_triangular(factor, matrix[:-1, -1], lower=True, check_finite=False) @ v
        weights = precision.weights[0]
        in_epochs = np.bincount(precision.epochs.toas, precision.z[0] ** 2, len(weights))
        diagonal = weights - in_epochs - np.einsum("ki,ki->i", v, v)
        return Anchor(1 / weights, alpha**2, diagonal.clip(0, weights * (1 - 1e-9)))

    def gains(self, anchors: list[Anchor], values: Array) -> Array:
        """Δln L from each backend alone, shape (anchors, backends, points), at `values` (points, names)."""
        x = np.zeros((len(values), len(self.noise.names)))
        x[:, self.own.ravel()] = values
        scale, floor = (np.ascontiguousarray(each.T) for each in self.noise.scales_and_floors(x))
        order = np.argsort(self.noise.group, kind="stable")
        edges = np.searchsorted(self.noise.group[order], np.arange(len(self.own) + 1))
        errors = self.noise.errors[order] ** 2
        return np.array([_gains(edges, errors, *(each[order] for each in anchor), scale, floor) for anchor in anchors])


def _rows(gram: object, point: Array) -> Array:
    """[T r]ᵀ at one point, shape (columns + 1, TOAs)."""
    if isinstance(gram, WhiteGram):
        return gram.columns.T
    assert isinstance(gram, MovingGram)
    motion = gram.motion
    bases = [basis(point[:, positions(basis.names, gram.names)])[0] for basis in motion.bases]
    delays = [delay(point[:, positions(delay.names, gram.names)])[0] for delay in motion.delays]
    return np.vstack([np.vstack([gram.columns.T, *bases])[gram.order], motion.residuals - sum(delays)])


@compiled(error_model="numpy", fastmath={"contract"})
def _gains(
    edges: Index, errors: Array, variances: Array, alpha_squared: Array, diagonal: Array, scale: Array, floor: Array
) -> Array:
    """The module's sum over each backend's TOAs, which run from one of the `edges` to the next."""
    gains, product = np.zeros(scale.shape), np.empty(scale.shape[1])
    for b in range(len(scale)):
        total, scales, floors = gains[b], scale[b], floor[b]
        for start in range(edges[b], edges[b + 1], FACTORS):
            product[:] = 1.0
            for i in range(start, min(start + FACTORS, edges[b + 1])):
                error, variance, squared, c = errors[i], variances[i], alpha_squared[i], diagonal[i]
                for j in range(len(total)):
                    change = scales[j] * error + floors[j] - variance
                    growth = 1 + change * c
                    total[j] += change * squared / growth
                    product[j] *= growth
            for j in range(len(total)):
                total[j] -= math.log(product[j])
    return gains / 2
