"""Moves a proposal to its target in tempered steps.

Each round draws from the proposal q, and refits it to the weights (p / q)^β, with the largest
β ≤ 1 that leaves enough effective draws. That is a step along the geometric path from q to the
target p, short enough not to drop a mode by chance. A caller's loop is

    state = Adaptation(proposal)
    while not state.pace.finished:
        state = state.after(Round.of(*draw(state.proposal, state.pace.growth), state.pace), goal, rng)
"""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import SamplingError
from ..support.arrays import Array
from . import tuning
from .cover import Cover
from .weights import effective_share, tempered


@dataclass(frozen=True)
class AdaptationGoal:
    efficiency: float = tuning.GOOD_EFFICIENCY
    least_rounds: int = 1
    max_growth: int = tuning.MAX_GROWTH
    max_rounds: int = tuning.MAX_ROUNDS


@dataclass(frozen=True)
class Pace:
    """When to stop adapting, and how large the next round is.

    Attributes
    ----------
    growth
        The next round's size, as a multiple of the first one's.
    untempered, idle
        Rounds in a row that needed no tempering, and that made no progress.
    best_level, efficiency
        The highest median log weight so far, and the last round's efficiency.
    """

    rounds: int = 0
    growth: int = 1
    untempered: int = 0
    idle: int = 0
    best_level: float = -np.inf
    efficiency: float = 0.0
    finished: bool = False

    def after(self, power: float, efficiency: float, level: float, goal: AdaptationGoal) -> "Pace":
        """The pace after a round with this tempering `power`, `efficiency` and median log weight `level`."""
        rounds = self.rounds + 1
        untempered = self.untempered + 1 if power == 1 else 0
        # One untempered round after tempered ones may be luck.
        settled = untempered >= 2 or untempered == rounds
        good = settled and efficiency >= goal.efficiency
        flat = untempered >= tuning.FLAT_ROUNDS and efficiency < tuning.FLAT_GAIN * self.efficiency
        if (good or flat) and rounds >= goal.least_rounds:
            return replace(self, rounds=rounds, finished=True)

        # The typical log weight rises towards the log evidence as the proposal nears the target.
        idle = 0 if level > self.best_level + tuning.LEAST_RISE else self.idle + 1
        stalled = idle >= tuning.PATIENCE and not untempered
        if stalled and self.growth >= goal.max_growth:
            return replace(self, rounds=rounds, finished=True)
        return Pace(
            rounds=rounds,
            growth=2 * self.growth if stalled else self.growth,
            untempered=untempered,
            idle=0 if stalled else idle,
            best_level=max(self.best_level, level),
            efficiency=efficiency,
            finished=rounds >= goal.max_rounds,
        )


@dataclass(frozen=True, eq=False)
class Round:
    """Draws `z` of shape (n, dims), their `log_weights`, and those normalised after tempering by `power`."""

    z: Array
    log_weights: Array
    weights: Array
    power: float

    @classmethod
    def of(cls, z: Array, log_weights: Array, pace: Pace) -> "Round":
        if not np.isfinite(log_weights).any():
            raise SamplingError(f"The posterior density was zero at all of {len(z)} draws. Check the priors' ranges.")
        # A larger round spends half of its growth on a longer step, and half on a better fit.
        least_effective = tuning.TEMPERED_SHARE * len(z) / np.sqrt(pace.growth)
        return cls(z, log_weights, *tempered(log_weights, least_effective))

    @property
    def efficiency(self) -> float:
        return effective_share(self.log_weights)

    @property
    def level(self) -> float:
        return float(np.median(self.log_weights[np.isfinite(self.log_weights)]))


@dataclass(frozen=True, eq=False)
class Adaptation:
    """The latest proposal, and the rounds that it was fitted to."""

    proposal: Cover
    pace: Pace = Pace()
    fitted: tuple[Round, ...] = ()

    def after(self, latest: Round, goal: AdaptationGoal, rng: np.random.Generator) -> "Adaptation":
        earlier = self.fitted[-tuning.REUSED_ROUNDS :] if latest.power > tuning.REUSE_POWER else ()
        fitted = (*earlier, latest)
        proposal = self.proposal.refitted(*_joined(fitted), rng)
        return Adaptation(proposal, self.pace.after(latest.power, latest.efficiency, latest.level, goal), fitted)

    def draws(self) -> tuple[Array, Array]:
        """The draws that the proposal was fitted to, and their normalised weights."""
        z, weights = _joined(self.fitted)
        return z, weights / weights.sum()


def _joined(rounds: tuple[Round, ...]) -> tuple[Array, Array]:
    """The rounds' draws and weights, each round counting by its effective size 1 / Σ w²."""
    z = np.concatenate([each.z for each in rounds])
    weights = np.concatenate([each.weights / (each.weights**2).sum() for each in rounds])
    return z, weights
