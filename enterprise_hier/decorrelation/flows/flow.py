"""A trained flow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import logit, ndtri

from ...support.arrays import Array, chunks, open_unit, with_prefix
from ...support.torch_state import private_torch
from .networks import build_network, fit_network, log_base
from .recipe import Recipe
from .rescaling import Rescaling


class Flow:
    """A trained density of x given a context, which has no columns for an unconditional flow.

    Attributes
    ----------
    history : shape (evaluations, 3)
        Epochs done, and the training and validation losses in the units of x.
    """

    def __init__(self, recipe: Recipe, rescaling: Rescaling, network: Any, history: Array) -> None:
        self.recipe, self.rescaling, self.history = recipe, rescaling, history
        self._network = network.double().eval().requires_grad_(False)

    @classmethod
    def train(cls, x: Array, bounds: Array, context: Array, recipe: Recipe, seed: int) -> "Flow":
        rescaling = Rescaling.fit(x, bounds, context, recipe.rescale)
        white = rescaling.context(context)
        y, log_slope = rescaling.forward(x, white)
        with private_torch(seed):
            network = build_network(recipe, x.shape[1], context.shape[1])
            history = fit_network(network, torch.tensor(np.hstack([y, white]), dtype=torch.float32), x.shape[1], recipe)
        history[:, 1:] -= log_slope.mean()
        return cls(recipe, rescaling, network, history)

    def to_noise(self, x: Array, context: Array) -> tuple[Array, Array]:
        """The base variable, and ln |d noise / dx|."""
        white = self.rescaling.context(context)
        y, log_slope = self.rescaling.forward(x, white)
        noise, log_det = self._apply(self._network.forward, y, white)
        return noise, log_det + log_slope

    def from_noise(self, noise: Array, context: Array) -> Array:
        white = self.rescaling.context(context)
        return self.rescaling.inverse(self._apply(self._network.inverse, noise, white)[0], white)

    def log_prob(self, x: Array, context: Array) -> Array:
        noise, log_det = self.to_noise(x, context)
        values = log_base(torch.from_numpy(noise), self.recipe.base).numpy() + log_det
        return np.where(values < np.inf, values, -np.inf)

    def icdf(self, u: Array, context: Array) -> Array:
        """The inverse CDF, which nflows does not offer: the base's quantiles through the inverse transform."""
        return self.from_noise((ndtri if self.recipe.base == "normal" else logit)(open_unit(u)), context)

    def matched(self, drawn: Array, wanted: Array) -> "Flow":
        return Flow(self.recipe, self.rescaling.matched(drawn, wanted), self._network, self.history)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {f"rescaling.{name}": value for name, value in vars(self.rescaling).items()} | {
            "history": self.history
        }
        return arrays | {f"network.{name}": value.numpy() for name, value in self._network.state_dict().items()}

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Mapping[str, Array]) -> "Flow":
        rescaling = Rescaling(**with_prefix(arrays, "rescaling."))
        with private_torch(0):
            network = build_network(recipe, len(rescaling.knots), len(rescaling.context_knots)).double()
        network.load_state_dict({name: torch.tensor(value) for name, value in with_prefix(arrays, "network.").items()})
        return cls(recipe, rescaling, network, arrays["history"])

    def _apply(self, direction: Any, values: Array, context: Array) -> tuple[Array, Array]:
        outputs, log_det = np.empty_like(values), np.empty(len(values))
        for part in chunks(len(values), 2048):
            given = torch.tensor(context[part]) if context.shape[1] else None
            outputs[part], log_det[part] = (t.numpy() for t in direction(torch.tensor(values[part]), given))
        return outputs, log_det
