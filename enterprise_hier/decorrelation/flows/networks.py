"""The networks of a flow, and their training."""

import copy
from typing import Any

import numpy as np
import torch
from nflows import transforms

from ...errors import SamplingError
from ...support.arrays import LOG_SQRT_2PI, Array
from .recipe import Recipe


def log_base(noise: torch.Tensor, base: str) -> torch.Tensor:
    if base == "normal":
        return -(0.5 * noise**2 + LOG_SQRT_2PI).sum(dim=1)
    # An affine flow cannot stay inside a box, so a sigmoid ends it; this is that sigmoid's slope.
    return -(noise.abs() + 2 * (-noise.abs()).exp().log1p()).sum(dim=1)


class MaskedSkewTransform(transforms.MaskedAffineAutoregressiveTransform):
    """A masked affine block followed by sinh(δ asinh(y) + ε), whose skew ε and tail weight δ are also predicted.

    A truncated population is lopsided, which no affine block can mend; a spline can, at three times the cost.
    """

    def _output_dim_multiplier(self) -> int:
        return 4

    def _elementwise_forward(self, inputs: torch.Tensor, predicted: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        log_scale, shift, log_tail, skew = self._unpacked(predicted)
        affine = inputs * log_scale.exp() + shift
        bent = affine.asinh() * log_tail.exp() + skew
        outputs = bent.sinh()
        return outputs, (log_scale + 0.5 * ((1 + outputs.square()) / (1 + affine.square())).log() + log_tail).sum(dim=1)

    def inverse(self, inputs: torch.Tensor, context: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """One column at each step, where nflows would transform all of them again."""
        outputs = torch.zeros_like(inputs)
        for i in range(self.features):
            predicted = self.autoregressive_net(outputs, context)[:, 4 * i : 4 * i + 4]
            log_scale, shift, log_tail, skew = self._unpacked(predicted)
            outputs[:, [i]] = (((inputs[:, [i]].asinh() - skew) / log_tail.exp()).sinh() - shift) / log_scale.exp()
        return outputs, -self.forward(outputs, context)[1]

    def _unpacked(self, predicted: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Soft limits keep the map finite however far out its context lies.
        limits = predicted.new_tensor([4.0, 16.0, 0.7, 2.0])
        return ((predicted.unflatten(1, (-1, 4)) / limits).tanh() * limits).unbind(dim=2)


def build_network(recipe: Recipe, features: int, context_features: int) -> Any:
    sizes = (features, recipe.hidden, context_features or None, recipe.depth)
    layers = []
    for block in range(recipe.blocks):
        if recipe.block == "affine":
            layers += [transforms.RandomPermutation(features)] * (block > 0)
            layers.append(transforms.MaskedAffineAutoregressiveTransform(*sizes))
            continue
        layer = MaskedSkewTransform(*sizes, activation=torch.nn.functional.silu)
        for parameter in layer.autoregressive_net.final_layer.parameters():
            torch.nn.init.zeros_(parameter)
        layers += [transforms.ReversePermutation(features)] * (block > 0) + [layer]
    # With the reversals undone, the untrained flow is the identity, and each output stays tied to its input.
    layers += [transforms.ReversePermutation(features)] * (recipe.block == "skew" and recipe.blocks % 2 == 0)
    return transforms.CompositeTransform(layers)


def fit_network(network: Any, data: torch.Tensor, features: int, recipe: Recipe) -> Array:
    """Train in place on rows of (x, context). Returns the history."""

    def loss(rows: torch.Tensor) -> torch.Tensor:
        noise, log_det = network(rows[:, :features], rows[:, features:] if rows.shape[1] > features else None)
        return -(log_base(noise, recipe.base) + log_det).mean()

    held = int(recipe.validation * len(data))
    validation, training = data[:held], data[held:]
    parameters = list(network.parameters())
    optimiser = torch.optim.Adam(parameters, recipe.learning_rate, fused=True)
    schedule = (
        torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, recipe.steps, pct_start=0.15)
        if recipe.steps
        else None
    )
    per_epoch = -(-len(training) // recipe.batch_size)
    between_checks = max(recipe.steps // 20, 1) if recipe.steps else per_epoch
    history: list[list[float]] = []
    best: tuple[float, int, Any] = (np.inf, 0, None)
    recent = []
    for step in range(recipe.steps or recipe.max_epochs * per_epoch):
        if step % per_epoch == 0:
            batches = training[torch.randperm(len(training))].split(recipe.batch_size)
        value = loss(batches[step % per_epoch])
        optimiser.zero_grad()
        value.backward()
        if schedule:
            torch.nn.utils.clip_grad_norm_(parameters, 2.0, foreach=True)
        optimiser.step()
        recent.append(value.item())
        if schedule:
            schedule.step()
        if (step + 1) % between_checks == 0:
            with torch.no_grad():
                history.append([(step + 1) / per_epoch, float(np.mean(recent)), loss(validation).item()])
            recent = []
            if not schedule and history[-1][2] < best[0]:
                best = (history[-1][2], len(history), copy.deepcopy(network.state_dict()))
            if not schedule and len(history) - best[1] >= recipe.patience:
                break
    if best[2] is not None:
        network.load_state_dict(best[2])
    if not all(parameter.isfinite().all() for parameter in parameters):
        raise SamplingError("A flow's training diverged. Lower the recipe's learning_rate.")
    return np.array(history)
