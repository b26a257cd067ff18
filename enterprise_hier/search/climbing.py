"""Climbs: one coordinate at a time, which needs no gradient and crosses steps; or along ridges."""

import numpy as np
from scipy.optimize import minimize

from ..importance.chart import EDGE
from ..support.arrays import Array, Index
from . import tuning
from .elites import Elites
from .layout import Target


def climb(target: Target, start: Elites, coordinates: Index, strides: Array, rounds: int) -> Elites:
    """The summits that the points reach by moving `coordinates`, whose first `strides` are given."""
    z, values = start.z.copy(), start.values.copy()
    strides = np.tile(strides, (len(z), 1))
    last_move, idle = np.zeros_like(z), np.zeros(len(z))
    for _ in range(rounds):
        active = np.flatnonzero(idle < 2)
        if not len(active) or not len(coordinates):
            break
        steps, gains, strides[active] = _axis_steps(target, z[active], values[active], coordinates, strides[active])
        trials = np.clip(z[active, None] + _combined(steps, gains, last_move[active], coordinates), -EDGE, EDGE)
        found = target(trials.reshape(-1, z.shape[1])).reshape(len(active), -1)
        best, rows = found.argmax(axis=1), np.arange(len(active))
        gained = np.nan_to_num(found[rows, best] - values[active])
        better = gained > 0
        last_move[active] = better[:, None] * (trials[rows, best] - z[active])
        z[active] += last_move[active]
        values[active] = np.where(better, found[rows, best], values[active])
        idle[active] = np.where(gained > tuning.LEAST_GAIN, 0, idle[active] + 1)
    return Elites(z, values)


def along_ridges(target: Target, start: Array, coordinates: Index) -> Array:
    """The summit that L-BFGS reaches by moving `coordinates`. Unlike `climb`, it learns how they are tied."""
    nudges = tuning.NUDGE * np.eye(len(start))[coordinates]

    def placed(moved: Array) -> Array:
        z = start.copy()
        z[coordinates] = moved
        return z

    def loss_and_slopes(moved: Array) -> tuple[float, Array]:
        z = placed(moved)
        values = target(np.vstack([z, z - nudges, z + nudges]))
        if not np.isfinite(values).all():
            return np.inf, np.zeros(len(moved))
        before, after = values[1:].reshape(2, -1)
        return -values[0], (before - after) / (2 * tuning.NUDGE)

    bounds = [(-tuning.RIDGE_REACH, tuning.RIDGE_REACH)] * len(coordinates)
    options = {"maxfun": tuning.MAX_RIDGE_STEPS, "maxcor": tuning.MAX_RIDGE_STEPS // 2}
    return placed(minimize(loss_and_slopes, start[coordinates], jac=True, bounds=bounds, options=options).x)


def _axis_steps(
    target: Target, z: Array, values: Array, coordinates: Index, strides: Array
) -> tuple[Array, Array, Array]:
    """For each point and coordinate: its best step alone (0 if none gains), that step's gain, and the next stride."""
    offsets = strides[..., None] * tuning.CLIMB_STEPS
    trials = np.tile(z[:, None, None], (1, *offsets.shape[1:], 1))
    for i, coordinate in enumerate(coordinates):
        trials[:, i, :, coordinate] += offsets[:, i]
    found = target(trials.reshape(-1, z.shape[1])).reshape(offsets.shape)
    with np.errstate(invalid="ignore"):
        rises = np.nan_to_num(found - values[:, None, None], posinf=1e300, neginf=-1e300)
    gains = rises.max(axis=2)
    steps = np.take_along_axis(offsets, rises.argmax(axis=2)[..., None], axis=2)[..., 0] * (gains > 0)
    # Where even the shortest step falls far, the peak is narrower than the stride.
    shorter = np.where(gains < -tuning.LEAST_GAIN, strides / 8, strides)
    return steps, gains, np.where(gains > 0, np.minimum(np.abs(steps), 1), shorter)


def _combined(steps: Array, gains: Array, last_move: Array, coordinates: Index) -> Array:
    """Moves to try, shape (points, moves, dims).

    All the steps at once suit independent coordinates; half of each suits rivals; the best alone is
    sure to gain; and adding the last move follows a ridge.
    """
    together, alone = np.zeros_like(last_move), np.zeros_like(last_move)
    together[:, coordinates] = steps
    alone[:, coordinates] = steps * (np.arange(len(coordinates)) == gains.argmax(axis=1)[:, None])
    along = together / 2 + last_move
    return np.stack([together, together / 2, together / 4, alone, along, 2 * along, 4 * along], axis=1)
