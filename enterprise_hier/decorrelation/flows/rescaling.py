"""The fixed maps in front of a flow."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from ...support.arrays import LOG_SQRT_2PI, Array, open_unit, quantiles, warp

LINEAR_DRAWS = 50_000


def to_real(x: Array, bounds: Array) -> tuple[Array, Array]:
    """Map columns with two limits by the probit, and with one by the logarithm. Also ln |dy/dx| of each row."""
    (low, high), (has_low, has_high) = bounds.T, np.isfinite(bounds.T)
    y, log_slope = x.copy(), np.zeros(len(x))
    with np.errstate(all="ignore"):
        for i in np.flatnonzero(has_low | has_high):
            if has_low[i] and has_high[i]:
                share = (x[:, i] - low[i]) / (high[i] - low[i])
                y[:, i] = np.where((share >= 0) & (share <= 1), ndtri(open_unit(share)), np.nan)
                log_slope += 0.5 * y[:, i] ** 2 + LOG_SQRT_2PI - np.log(high[i] - low[i])
            else:
                y[:, i] = np.log(x[:, i] - low[i]) if has_low[i] else -np.log(high[i] - x[:, i])
                log_slope -= y[:, i] if has_low[i] else -y[:, i]
    return y, log_slope


def from_real(y: Array, bounds: Array) -> Array:
    (low, high), (has_low, has_high) = bounds.T, np.isfinite(bounds.T)
    with np.errstate(all="ignore"):
        one_sided = np.where(has_low, low + np.exp(y), np.where(has_high, high - np.exp(-y), y))
        return np.where(has_low & has_high, np.minimum(low + (high - low) * ndtr(y), high), one_sided)


def _normalising(x: Array) -> tuple[Array, Array]:
    """The knots and images of the warps that make each column's marginal a standard normal."""
    reach = -ndtri(min(30 / len(x), 0.1))
    scores = np.linspace(-reach, reach, int(np.clip(np.sqrt(len(x)) / 10, 3, 49)))
    return quantiles(x.T, ndtr(scores)).T, np.tile(scores, (x.shape[1], 1))


def _standardising(x: Array) -> tuple[Array, Array]:
    return x.mean(axis=0)[:, None] + np.outer(x.std(axis=0), [-1, 1]), np.tile([-1.0, 1.0], (x.shape[1], 1))


def _unit(x: Array) -> tuple[Array, Array]:
    return np.column_stack([x.min(axis=0), x.max(axis=0)]), np.tile([0.0, 1.0], (x.shape[1], 1))


@dataclass(frozen=True, eq=False)
class Rescaling:
    """The fixed map in front of a flow: y = (warp(to_real(x)) - c @ trend) @ matrix, c = warp(context) @ whitening."""

    bounds: Array
    knots: Array
    images: Array
    trend: Array
    matrix: Array
    context_knots: Array
    context_images: Array
    whitening: Array

    @classmethod
    def fit(cls, x: Array, bounds: Array, context: Array, kind: str) -> "Rescaling":
        size, given = x.shape[1], context.shape[1]
        if kind == "unit":
            unbounded = np.tile([-np.inf, np.inf], (size, 1))
            return cls(unbounded, *_unit(x), np.zeros((given, size)), np.eye(size), *_unit(context), np.eye(given))
        real = to_real(x, bounds)[0]
        # A conditional is not made normal by making its marginal so.
        warps = _standardising(real) if given else _normalising(real)
        context_warps = _standardising(context)
        warped, _ = warp(real[:LINEAR_DRAWS], *warps)
        standard_context, _ = warp(context[:LINEAR_DRAWS], *context_warps)
        whitening = _whitening(standard_context)
        white_context = standard_context @ whitening
        # Least squares: the white context's covariance is the identity.
        trend = white_context.T @ warped / len(warped)
        matrix = _whitening(warped - white_context @ trend)
        return cls(bounds, *warps, trend, matrix, *context_warps, whitening)

    def matched(self, drawn: Array, wanted: Array) -> "Rescaling":
        """The rescaling under which a flow that gave `drawn` has the marginals of `wanted` instead."""
        levels = ndtr(np.linspace(-3.2, 3.2, int(np.sqrt(min(len(drawn), len(wanted))) / 12) + 2))
        before, after = (quantiles(to_real(x, self.bounds)[0].T, levels) for x in (drawn, wanted))
        return replace(self, knots=after.T, images=warp(before, self.knots, self.images)[0].T)

    def context(self, context: Array) -> Array:
        return warp(context, self.context_knots, self.context_images)[0] @ self.whitening

    def forward(self, x: Array, white_context: Array) -> tuple[Array, Array]:
        """y, shape (rows, size), and ln |dy/dx| of each row."""
        real, log_probit = to_real(x, self.bounds)
        warped, log_warp = warp(real, self.knots, self.images)
        residual = warped - white_context @ self.trend
        log_whitening = np.log(np.diag(self.matrix)).sum()
        return residual @ self.matrix, log_probit + log_warp + log_whitening

    def inverse(self, y: Array, white_context: Array) -> Array:
        normal = y @ np.linalg.inv(self.matrix) + white_context @ self.trend
        return from_real(warp(normal, self.images, self.knots)[0], self.bounds)


def _whitening(centred: Array) -> Array:
    """An upper triangular matrix, so that each whitened column is mostly the column that it was."""
    return np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(centred))).T
