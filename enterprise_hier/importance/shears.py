"""Straightens curved ridges between pairs of coordinates, such as a backend's EFAC and EQUAD.

A mixture cannot do this for many pairs at once: it would need a component for each combination.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index

KNOTS = np.array([-2.4, -1.4, -0.65, 0.0, 0.65, 1.4, 2.4])
# The least gain in nats, over a straight line, for which a pair is sheared.
LEAST_GAIN = 0.015
# Fitting 14 numbers to n draws gains about 7 / n by chance alone, and the best of many pairs this many / n.
CHANCE_GAIN = 25
# Each knot is pulled to the straight line with the weight of this many draws.
PRIOR_DRAWS = 3


@dataclass(frozen=True, eq=False)
class Shears:
    """Each child becomes (child - centre(parent)) / width(parent); both are linear between `KNOTS`."""

    children: Index
    parents: Index
    centres: Array
    log_widths: Array

    @classmethod
    def fit(cls, y: Array, weights: Array, effective: float, leading: int) -> "Shears":
        """Pair up standardised coordinates greedily. The first `leading` ones may depend only on each other."""
        dims = y.shape[1]
        covariance = np.atleast_2d(np.cov(y.T, aweights=weights, bias=True)) + 1e-9 * np.eye(dims)
        curves = [_curves(y, weights, parent, covariance, PRIOR_DRAWS / effective) for parent in range(dims)]
        centres, log_widths, gains = map(np.array, zip(*curves, strict=True))
        gains[leading:, :leading] = -np.inf
        np.fill_diagonal(gains, -np.inf)
        pairs = []
        while gains.max() > LEAST_GAIN + CHANCE_GAIN / effective:
            parent, child = np.unravel_index(np.argmax(gains), gains.shape)
            pairs.append((parent, child))
            # A child has one parent and no children, so that the pairs can be sheared in any order.
            gains[child], gains[:, child], gains[:, parent] = -np.inf, -np.inf, -np.inf
        parents, children = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return cls(children, parents, centres[parents, children], log_widths[parents, children])

    def forward(self, y: Array) -> tuple[Array, Array]:
        """The sheared points, and ln of the Jacobian."""
        sheared, log_jacobian = y.copy(), np.zeros(len(y))
        for child, centre, log_width in self._local(y):
            sheared[:, child] = (y[:, child] - centre) * np.exp(-log_width)
            log_jacobian -= log_width
        return sheared, log_jacobian

    def inverse(self, sheared: Array) -> Array:
        y = sheared.copy()
        for child, centre, log_width in self._local(sheared):
            y[:, child] = sheared[:, child] * np.exp(log_width) + centre
        return y

    def _local(self, y: Array) -> list[tuple[int, Array, Array]]:
        return [
            (child, np.interp(y[:, parent], KNOTS, centres), np.interp(y[:, parent], KNOTS, log_widths))
            for child, parent, centres, log_widths in zip(
                self.children, self.parents, self.centres, self.log_widths, strict=True
            )
        ]


def _curves(
    y: Array, weights: Array, parent: int, covariance: Array, prior_weight: float
) -> tuple[Array, Array, Array]:
    """Each coordinate's centre and ln width at the `parent`'s knots (dims, knots), and its gain over a line (dims,)."""
    hats = np.column_stack([np.interp(y[:, parent], KNOTS, unit) for unit in np.eye(len(KNOTS))])
    weighted_hats = hats.T * weights
    line_slopes = covariance[parent] / covariance[parent, parent]
    line_variances = np.maximum(np.diag(covariance) - line_slopes * covariance[parent], 1e-6)

    normal_matrix = weighted_hats @ hats + prior_weight * np.eye(len(KNOTS))
    centres = np.linalg.solve(normal_matrix, weighted_hats @ y + prior_weight * np.outer(KNOTS, line_slopes)).T
    centres = np.ascontiguousarray(centres)
    squares = (y - hats @ centres.T) ** 2
    variances = (weighted_hats @ squares + prior_weight * line_variances).T / (weighted_hats.sum(axis=1) + prior_weight)
    log_widths = np.ascontiguousarray(0.5 * np.log(variances))

    # The gain is the difference of the mean log densities under the curve and under the line.
    local = hats @ log_widths.T
    gains = 0.5 * np.log(line_variances) + 0.5 - weights @ (local + 0.5 * squares * np.exp(-2 * local))
    return centres, log_widths, gains
