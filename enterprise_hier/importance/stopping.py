"""When an estimate is done, and what to do if it is not."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from . import tuning
from .estimates import Estimate, SharedError


@dataclass(frozen=True)
class Goal:
    """The effective size and error of ln Z to reach. Weights under `least_efficiency` are refused at once."""

    ess: float
    evidence_error: float
    least_efficiency: float = 0.0


@dataclass(frozen=True)
class Effort:
    """What has been spent on an estimate, and the least number of batches that was asked for."""

    batches: int
    least_batches: int
    refits: int


class Action(Enum):
    FINISH = auto()
    DRAW_MORE = auto()
    REFIT = auto()
    REFUSE = auto()


def shortfall(found: Estimate, goal: Goal) -> float:
    """The factor by which the draws must grow to meet the goal."""
    return max(goal.ess / found.ess, (found.log_evidence_error / goal.evidence_error) ** 2)


def next_action(found: Estimate, shared: SharedError, goal: Goal, effort: Effort) -> Action:
    checks, missing = found.checks, shortfall(found, goal)
    if checks.efficiency < goal.least_efficiency:
        return Action.REFUSE
    noisy = shared.of_log_likelihood > tuning.MAX_SHARED_VARIANCE
    if missing <= 1 and _is_steady(found, goal, effort) and not noisy:
        return Action.FINISH
    poor = checks.efficiency < tuning.POOR_EFFICIENCY or not checks.tail_is_safe
    if effort.refits < tuning.MAX_REFITS and (noisy or (poor and missing > tuning.REFIT_SHORTFALL)):
        return Action.REFIT
    too_long = checks.draws > tuning.MAX_DRAWS_PER_SAMPLE * max(goal.ess, 1000)
    too_large = 2 * found.values.size > tuning.MAX_VALUES
    return Action.REFUSE if noisy or too_long or too_large else Action.DRAW_MORE


def batches_wanted(found: Estimate, goal: Goal, effort: Effort) -> int:
    """How many batches to have in all before looking again."""
    least = tuning.LEAST_STEP if _is_steady(found, goal, effort) else tuning.TAIL_STEP
    factor = np.clip(tuning.DRAWING_MARGIN * shortfall(found, goal), least, tuning.LARGEST_STEP)
    return math.ceil(effort.batches * factor)


def _is_steady(found: Estimate, goal: Goal, effort: Effort) -> bool:
    """Whether the weights' tail is harmless, and the standard deviations are known well enough."""
    precise = found.checks.sd_error <= max(tuning.SD_ERROR, 2 / math.sqrt(goal.ess))
    tried_enough = effort.batches >= tuning.SD_EFFORT * effort.least_batches
    return found.checks.tail_is_safe and (precise or tried_enough)


def refusal(found: Estimate, shared: SharedError, goal: Goal) -> str:
    checks = found.checks
    if checks.efficiency < goal.least_efficiency:
        return f"the weights are {checks.efficiency:.1%} efficient, and {goal.least_efficiency:.1%} is needed"
    message = (
        f"No trustworthy estimate after {checks.draws} draws: ESS {found.ess:.0f} of the {goal.ess:.0f} needed, "
        f"ln Z error {found.log_evidence_error:.2g}, Pareto k {checks.pareto_k:.2f}"
    )
    if shared.of_log_likelihood:
        worst = ", ".join(shared.limiting_pulsars)
        message += f", variance of ln L {shared.of_log_likelihood:.2g} (mostly from {worst})"
    return message + (
        ". Keep the hyperpriors of widths away from zero, fix parameters that the data do not constrain, "
        "or run MCMC on model.as_pta()."
    )
