"""The posterior of the processes' coefficients at one point of the parameters.

Whitened data are y = A x + n, with n standard normal. The coefficients x are scaled so that their prior
precision is 1, or 0 where it is flat. Their posterior is then that of R x = z + n, with R upper triangular:

    RᵀR = AᵀA + diag(prior precision),    Rᵀz = Aᵀy.

Columns need not be distinct, since the prior tells equal ones apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpotrf

from ..support.arrays import Array

# The rounding of AᵀA is 1e-16 of its largest entry. Up to here, that is nothing beside a prior precision of 1.
LOUDEST_PRODUCT = 1e9
# Keeps columns that have no prior yet from being singular, at the size of that rounding.
RIDGE = 1e-13


class Triangle(NamedTuple):
    """R and z."""

    matrix: Array
    data: Array

    @classmethod
    def of(cls, products: Array, projections: Array, precisions: Array, rows: Callable[[], Array]) -> "Triangle":
        """From AᵀA and Aᵀy. Where those have lost too many digits, from the `rows` [A y], which is slower."""
        diagonal = products.diagonal()
        if diagonal.max(initial=0) < LOUDEST_PRODUCT:
            ridge = RIDGE * (1 + diagonal) * (precisions == 0)
            matrix, failed = dpotrf(products + np.diag(precisions + ridge))
            if not failed:
                return cls(matrix, solve_triangular(matrix, projections, trans="T"))
        prior = np.sqrt(precisions)[:, None] * np.eye(len(precisions), len(precisions) + 1)
        (upper,) = qr(np.vstack([rows(), prior]), mode="r", overwrite_a=True)
        return cls(upper[: len(precisions), :-1].copy(), upper[: len(precisions), -1].copy())

    def last(self, count: int) -> "Triangle":
        """What the data say of the last `count` coefficients, with the others integrated out."""
        start = len(self.data) - count
        return Triangle(self.matrix[start:, start:], self.data[start:])

    def draw(self, last: Array, rng: np.random.Generator) -> Array:
        """A draw of all coefficients, given the `last` ones."""
        count = len(self.data) - len(last)
        data = self.data[:count] - self.matrix[:count, count:] @ last + rng.standard_normal(count)
        return np.concatenate([solve_triangular(self.matrix[:count, :count], data), last])
