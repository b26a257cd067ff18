"""Invertible maps (θ, Λ) → (θ, Λ̃)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import SamplingError
from ..support.arrays import Array
from .flows.flow import Flow
from .flows.recipe import Recipe
from .flows.rescaling import from_real, to_real

KINDS = ("centred", "uncentred", "nonlinear")
# The same for every recipe, which must not change what Λ̃ means.
PROJECTION_DRAWS = 200_000
NONLINEAR_RECIPE = Recipe.tuned(draws=PROJECTION_DRAWS, steps=600)


@dataclass(frozen=True, eq=False)
class LinearProjection:
    """Λ̃ = to_real(Λ) - intercept - θ B: the residual of least squares over the whole sample.

    The paper's equations 3 and 4 are the case with no limits in `bounds` and no intercept.
    """

    bounds: Array
    intercept: Array
    slopes: Array

    @classmethod
    def fit(cls, theta: Array, hyper: Array, bounds: Array, centred: bool) -> "LinearProjection":
        bounds = bounds if centred else np.tile([-np.inf, np.inf], (len(bounds), 1))
        y = to_real(hyper, bounds)[0]
        theta_mean, y_mean = centred * theta.mean(axis=0), centred * y.mean(axis=0)
        design = theta - theta_mean
        slopes = np.linalg.solve(design.T @ design, design.T @ (y - y_mean))
        projection = cls(bounds, y_mean - theta_mean @ slopes, slopes)
        if not (largest := orthogonality(design, projection.forward(theta, hyper)[0])) < 1e-6:
            raise SamplingError(
                f"The projection left θ and Λ̃ at a cosine of {largest:.2g}. Are the hyperpriors heavy-tailed?"
            )
        return projection

    def forward(self, theta: Array, hyper: Array) -> tuple[Array, Array]:
        """Λ̃, and ln |dΛ̃/dΛ|."""
        y, log_slope = to_real(hyper, self.bounds)
        return y - self.intercept - theta @ self.slopes, log_slope

    def inverse(self, theta: Array, tilde: Array) -> Array:
        return from_real(tilde + self.intercept + theta @ self.slopes, self.bounds)

    def to_arrays(self) -> dict[str, Array]:
        return dict(vars(self))


@dataclass(frozen=True, eq=False)
class FlowProjection:
    """Λ̃ is the standard normal to which a flow maps Λ given θ: independent of θ in spread as well as mean."""

    flow: Flow

    def forward(self, theta: Array, hyper: Array) -> tuple[Array, Array]:
        return self.flow.to_noise(hyper, theta)

    def inverse(self, theta: Array, tilde: Array) -> Array:
        return self.flow.from_noise(tilde, theta)

    def to_arrays(self) -> dict[str, Array]:
        return self.flow.to_arrays()


Projection = LinearProjection | FlowProjection


def fit_projection(kind: str, theta: Array, hyper: Array, bounds: Array, seed: int) -> Projection:
    if kind == "nonlinear":
        return FlowProjection(Flow.train(hyper, bounds, theta, NONLINEAR_RECIPE, seed))
    return LinearProjection.fit(theta, hyper, bounds, centred=kind == "centred")


def load_projection(kind: str, recipe: Recipe, arrays: Mapping[str, Array]) -> Projection:
    return FlowProjection(Flow.from_arrays(recipe, arrays)) if kind == "nonlinear" else LinearProjection(**arrays)


def orthogonality(theta: Array, tilde: Array) -> float:
    """The largest cosine between a column of θ and one of Λ̃: the paper's step 4."""
    return float(np.abs(theta.T @ tilde / np.outer(np.linalg.norm(theta, axis=0), np.linalg.norm(tilde, axis=0))).max())
