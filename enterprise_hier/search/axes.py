"""A first picture of a mode: the product of the target's slices along each axis through one point."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from ..support.arrays import Array
from .layout import Target

# Each slice is evaluated at these distances on either side of the point, from a needle's width to the prior's.
DISTANCES = np.concatenate([np.geomspace(2e-5, 0.08, 7), [0.2, 0.45, 0.9, 1.6, 2.6, 4]])
# Between those, ln p is interpolated at this many points, and is taken to fall no further than this.
REFINEMENT, FLOOR = 16, -50.0


@dataclass(frozen=True, eq=False)
class Axes:
    """ln p at the point, and along each axis ln p less that (`drops`) on a `grid`, both of shape (dims, points)."""

    value: float
    grid: Array
    drops: Array

    @classmethod
    def through(cls, point: Array, target: Target) -> "Axes":
        dims, offsets = len(point), np.concatenate([-DISTANCES[::-1], DISTANCES])
        z = point + (np.eye(dims)[:, None] * offsets[:, None]).reshape(-1, dims)
        values = target(np.vstack([point, z]))
        with np.errstate(invalid="ignore"):
            drops = np.fmax(values[1:] - values[0], FLOOR).clip(max=-FLOOR).reshape(dims, -1)
        offsets, drops = np.insert(offsets, len(DISTANCES), 0), np.insert(drops, len(DISTANCES), 0, axis=1)
        places = np.arange(len(offsets))
        fine = np.linspace(0, places[-1], REFINEMENT * places[-1] + 1)
        grid = point[:, None] + np.interp(fine, places, offsets)
        return cls(float(values[0]), grid, np.array([np.interp(fine, places, row) for row in drops]))

    @property
    def log_mass(self) -> float:
        """ln of the target's integral, if it were the product of its slices. A ridge has more."""
        return self.value + float(np.log(np.trapezoid(np.exp(self.drops), self.grid)).sum())

    def sample(self, count: int, power: float, rng: np.random.Generator) -> Array:
        """Draws from the product of the slices, raised to `power`."""
        sums = cumulative_trapezoid(np.exp(power * self.drops), self.grid, initial=0)
        columns = [np.interp(own[-1] * rng.random(count), own, grid) for own, grid in zip(sums, self.grid, strict=True)]
        return np.column_stack(columns)
