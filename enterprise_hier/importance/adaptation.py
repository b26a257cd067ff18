"""Moves a proposal to its target in tempered steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..errors import SamplingError
from ..support.arrays import Array
from .proposal import Proposal
from .weights import effective_size, tempered

MAX_ROUNDS = 150
MAX_GROWTH = 16
# Rounds without progress after which more draws are taken in each.
PATIENCE = 4


@dataclass(frozen=True, eq=False)
class Adapted:
    """The last proposal, the weighted draws that it was fitted to, and how much larger the rounds had become."""

    proposal: Proposal
    z: Array
    weights: Array
    growth: int


def adapt(
    proposal: Proposal,
    trial: Callable[[Proposal, int], tuple[Array, Array]],
    rng: np.random.Generator,
    good_enough: float,
    observe: Callable[[Array, float], None] = lambda weights, power: None,
    least_rounds: int = 1,
    max_growth: int = MAX_GROWTH,
) -> Adapted:
    """Refit `proposal` until its weights are `good_enough` efficient, or no longer improve.

    `trial(proposal, growth)` returns draws and their log weights, `growth` times the usual number.
    Each fit is to the weights raised to a power that leaves enough effective draws. That is a step
    along the geometric path to the target, short enough not to drop a mode by chance. `observe`
    is shown each round's tempered weights, and that power.
    """
    kept: list[tuple[Array, Array]] = []
    growth, idle, settled, best, previous = 1, 0, 0, -np.inf, 0.0
    for rounds in range(1, MAX_ROUNDS + 1):
        z, log_weights = trial(proposal, growth)
        if not np.isfinite(log_weights).any():
            raise SamplingError(f"The posterior density was zero at all of {len(z)} draws. Check the priors' ranges.")
        weights, power = tempered(log_weights, 0.12 * len(z) / np.sqrt(growth))
        observe(weights, power)
        efficiency = effective_size(log_weights) / len(z)
        # Close to the target, earlier rounds describe it too. Each counts by its effective size.
        kept = [*(kept[-3:] if power > 0.6 else []), (z, weights / (weights**2).sum())]
        pooled_z, pooled_weights = map(np.concatenate, zip(*kept, strict=True))
        proposal = Proposal.fit(pooled_z, pooled_weights, rng, leading=proposal.leading)

        settled = settled + 1 if power == 1 else 0
        flat = settled >= 3 and efficiency < 1.15 * previous
        if ((settled >= 2 or settled == rounds) and efficiency >= good_enough or flat) and rounds >= least_rounds:
            break
        # The typical log weight rises towards the log evidence as the proposal nears the target.
        level = float(np.median(log_weights[np.isfinite(log_weights)]))
        idle = 0 if level > best + 0.25 else idle + 1
        best, previous = max(best, level), efficiency
        if idle >= PATIENCE and not settled:
            if growth >= max_growth:
                break
            growth, idle = 2 * growth, 0
    return Adapted(proposal, pooled_z, pooled_weights / pooled_weights.sum(), growth)
