"""Straightens curved ridges between pairs of coordinates, such as a backend's EFAC and EQUAD.

A mixture cannot do this for many pairs at once: it would need a component for each combination.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index

KNOTS = np.array([-2.4, -1.4, -0.65, 0.0, 0.65, 1.4, 2.4])
# The least gain in nats, over a straight line, for which a pair is sheared.
LEAST_GAIN = 0.015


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
        centres, log_widths = np.empty((2, dims, dims, len(KNOTS)))
        gains = np.empty((dims, dims))
        covariance = np.atleast_2d(np.cov(y.T, aweights=weights, bias=True)) + 1e-9 * np.eye(dims)
        prior_count = 3 / effective
        for j in range(dims):
            hats = np.column_stack([np.interp(y[:, j], KNOTS, unit) for unit in np.eye(len(KNOTS))])
            weighted, slopes = hats.T * weights, covariance[j] / covariance[j, j]
            linear = np.maximum(np.diag(covariance) - slopes * covariance[j], 1e-6)
            line = prior_count * np.outer(KNOTS, slopes)
            centres[j] = np.linalg.solve(weighted @ hats + prior_count * np.eye(len(KNOTS)), weighted @ y + line).T
            squares = (y - hats @ centres[j].T) ** 2
            log_widths[j] = 0.5 * np.log(
                (weighted @ squares + prior_count * linear).T / (weighted.sum(axis=1) + prior_count)
            )
            local = hats @ log_widths[j].T
            gains[j] = 0.5 * np.log(linear) + 0.5 - weights @ (local + 0.5 * squares * np.exp(-2 * local))
        gains[leading:, :leading] = -np.inf
        np.fill_diagonal(gains, -np.inf)
        pairs = []
        # Fitting 14 numbers gains about 7 / effective by chance alone, and the best of many pairs a few times that.
        while gains.max() > LEAST_GAIN + 25 / effective:
            parent, child = np.unravel_index(np.argmax(gains), gains.shape)
            pairs.append((parent, child))
            gains[child], gains[:, child], gains[:, parent] = -np.inf, -np.inf, -np.inf
        parents, children = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return cls(children, parents, centres[parents, children], log_widths[parents, children])

    def forward(self, y: Array) -> Array:
        """Shear `y` in place, and return ln of the Jacobian."""
        log_jacobian = np.zeros(len(y))
        for child, centre, log_width in self._local(y):
            y[:, child] = (y[:, child] - centre) * np.exp(-log_width)
            log_jacobian -= log_width
        return log_jacobian

    def undo(self, y: Array) -> None:
        for child, centre, log_width in self._local(y):
            y[:, child] = y[:, child] * np.exp(log_width) + centre

    def _local(self, y: Array) -> list[tuple[int, Array, Array]]:
        return [
            (child, np.interp(y[:, parent], KNOTS, centres), np.interp(y[:, parent], KNOTS, log_widths))
            for child, parent, centres, log_widths in zip(
                self.children, self.parents, self.centres, self.log_widths, strict=True
            )
        ]
