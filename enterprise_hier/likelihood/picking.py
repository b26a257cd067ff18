"""Systematic sampling along each row of a table, on a CPU."""

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Array, Index
from ..support.compiling import compiled


@compiled()
def pick_rows(weights: NDArray[np.float32], levels: Array, picked: Index) -> None:
    """Fill `picked` with the first column at which each row's running sum passes each of its rising `levels`."""
    for row in range(len(weights)):
        column, last, total = -1, weights.shape[1] - 1, 0.0
        for k in range(levels.shape[1]):
            level = levels[row, k]
            # Eight columns at a stride, since a running sum is otherwise bound by the latency of addition.
            while column + 8 < last:
                w = weights[row, column + 1 : column + 9]
                ahead = total + (((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7])))
                if ahead > level:
                    break
                column, total = column + 8, ahead
            while total <= level and column < last:
                column += 1
                total += weights[row, column]
            picked[row, k] = column
