"""Draw from the hierarchy, project, and train the two flows."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from ..errors import InputError
from ..model import Model
from ..priors.hierarchy import Hierarchy
from ..support.arguments import generator
from ..support.arrays import Array, Seed
from ..support.files import PathLike
from .flow_files import read_flows, write_flows
from .flows.flow import Flow
from .flows.recipe import Recipe
from .prior import DecorrelatedPrior, Fidelity, Flows, governed_block
from .projections import KINDS, PROJECTION_DRAWS, fit_projection

MAX_DIMENSIONS = 300


class DecorrelatedModel(Model):
    """A model in the coordinates (Λ̃, θ), as `decorrelate` returns it."""

    @property
    def prior(self) -> DecorrelatedPrior:
        return cast(DecorrelatedPrior, self.parts.prior)

    @classmethod
    def of(cls, model: Model, flows: Flows, exact: bool) -> Self:
        return cls(replace(model.parts, prior=DecorrelatedPrior(model.prior.hierarchy, flows, exact)))

    @property
    def fidelity(self) -> Fidelity:
        return self.prior.fidelity

    def uncorrected(self) -> "DecorrelatedModel":
        """The model whose prior is the flows as they are, to reproduce the paper. Its results carry their error."""
        return self.of(self, self.prior.flows, exact=False)

    def to_tilde(self, x: Array) -> Array:
        """Points (..., names) of the original model, in this one's coordinates."""
        return self.prior.from_hierarchy(np.reshape(x, (-1, len(self.names))).astype(float)).reshape(np.shape(x))

    def from_tilde(self, x: Array) -> Array:
        """Points (..., names) of this model, in the original one's coordinates."""
        return self.prior.to_hierarchy(np.reshape(x, (-1, len(self.names))).astype(float)).reshape(np.shape(x))

    def save_flows(self, path: PathLike) -> None:
        write_flows(self.prior.flows, self.prior.block, path)

    @classmethod
    def load(cls, path: PathLike, model: Model) -> Self:
        """`model` with saved flows, which must have been trained for its populations and their members."""
        return cls.of(model, read_flows(path, governed_block(model.prior.hierarchy)), exact=True)


def decorrelate(
    model: Model, *, projection: str = "centred", recipe: str | Recipe = "tuned", seed: Seed = None
) -> DecorrelatedModel:
    """The same model with hyperparameters Λ̃ that are uncorrelated with θ, its prior carried by two flows.

    Only the prior is used. Results are corrected to the exact prior, so the posterior of θ and the
    evidence are those of `model`.

    Parameters
    ----------
    projection
        "centred" (least squares with an intercept), "uncentred" (as printed in the paper) or
        "nonlinear" (a conditional flow, which also removes dependence in spread).
    recipe
        "tuned", "paper" or a `Recipe`.
    """
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}.")
    if projection not in KINDS:
        raise InputError(f"projection must be one of {KINDS}, not {projection!r}.")
    block = governed_block(model.prior.hierarchy)
    size = len(block.names)
    if size > MAX_DIMENSIONS:
        raise InputError(f"Flows for {size} parameters are beyond the limit of {MAX_DIMENSIONS}.")
    chosen = {"paper": Recipe(), "tuned": _tuned_for(size)}.get(recipe) if isinstance(recipe, str) else recipe
    if not isinstance(chosen, Recipe):
        raise InputError(f"recipe must be 'tuned', 'paper' or a Recipe, not {recipe!r}.")
    with threadpool_limits(1):
        flows = _train(block, projection, chosen, generator(seed))
    return DecorrelatedModel.of(model, flows, exact=True)


def _train(block: Hierarchy, kind: str, recipe: Recipe, rng: np.random.Generator) -> Flows:
    """Fit the projection, then q(Λ̃), then q(θ|Λ̃), to draws (Λ, θ) from `block`."""
    count = len(block.hyper_names)
    projection_seed, tilde_seed, theta_seed = rng.integers(2**32, size=3).tolist()
    x = block.sample(PROJECTION_DRAWS, rng)
    projection = fit_projection(kind, x[:, count:], x[:, :count], block.bounds[:count], projection_seed)

    hyper, theta = np.hsplit(_enough(block, x, recipe.draws, rng), [count])
    tilde, _ = projection.forward(theta, hyper)
    # Once its marginals are normal, Λ̃ has little left to learn.
    brief = replace(recipe, steps=max(recipe.steps // 4, 10)) if recipe.steps else recipe
    unbounded, no_context = np.tile([-np.inf, np.inf], (count, 1)), tilde[:, :0]
    push_forward = Flow.train(tilde, unbounded, no_context, brief, tilde_seed)
    pull_backward = Flow.train(theta, block.bounds[count:], tilde, recipe, theta_seed)

    if recipe.rescale == "normal":
        # The likelihood sees only θ, so its marginals decide the error of an uncorrected evidence.
        size = len(block.names)
        u = qmc.Sobol(size, rng=rng).random(2**16 if size <= 24 else 2**13)
        u_theta, u_tilde = np.hsplit(u, [size - count])
        drawn = pull_backward.icdf(u_theta, push_forward.icdf(u_tilde, u[:, :0]))
        pull_backward = pull_backward.matched(drawn, theta)
    return Flows(kind, projection, push_forward, pull_backward)


def _tuned_for(size: int) -> Recipe:
    tuned = Recipe.tuned()
    return replace(tuned, hidden=max(tuned.hidden, min(4 * size, 128), size))


def _enough(block: Hierarchy, x: Array, draws: int, rng: np.random.Generator) -> Array:
    return x[:draws] if draws <= len(x) else np.vstack([x, block.sample(draws - len(x), rng)])
