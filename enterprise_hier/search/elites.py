"""The best point so far in each stretch of each parameter's range (Mouret and Clune 2015, arXiv:1504.04909).

The elite of a bin is the best explanation of the data that has its parameter there. So where a
process is forced to be quiet, its elite is whatever else can stand in for it, however much worse.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ..support.arrays import Array, Index


@dataclass(frozen=True, eq=False)
class Elites:
    """Points `z` and their log densities `values`, the best first."""

    z: Array
    values: Array

    @classmethod
    def among(cls, z: Array, values: Array, coordinates: Index, bins: int) -> "Elites":
        """The best of the points in each of `bins` equal shares of the prior, along each of `coordinates`."""
        order = np.argsort(-values, kind="stable")
        cells = np.minimum(ndtr(z[order][:, coordinates]) * bins, bins - 1).astype(int)
        firsts = [np.unique(column, return_index=True)[1] for column in cells.T]
        kept = order[np.unique(np.concatenate([[0], *firsts]))]
        return cls(z[kept], values[kept])

    def joined(self, z: Array, values: Array, coordinates: Index, bins: int) -> "Elites":
        return Elites.among(np.vstack([self.z, z]), np.concatenate([self.values, values]), coordinates, bins)
