"""Sums of squares of rows, kept in the upper triangles of symmetric matrices."""

import numpy as np
from scipy.linalg.blas import dsyrk

from ..support.arrays import Array, Index
from ..support.compiling import compiled


def add_squares(total: Array, rows: Array, sign: float = 1.0, keep: float = 1.0) -> None:
    """total = keep × total + sign × rowsᵀrows."""
    # BLAS's order is the transpose of ours, so its lower triangle is our upper.
    dsyrk(sign, rows.T, beta=keep, c=total.T, lower=True, overwrite_c=True)


@compiled()
def unpack(triangle: Array, matrix: Array) -> None:
    """Write a triangle that is packed row by row into `matrix`."""
    start = 0
    for i in range(len(matrix)):
        row, source = matrix[i, i:], triangle[start:]
        for j in range(len(row)):
            row[j] = source[j]
        start += len(row)


@compiled()
def add_block(total: Array, block: Array, start: int) -> None:
    """Add `block` on the diagonal of `total`, from row `start`."""
    for i in range(len(block)):
        row, source = total[start + i, start + i :], block[i, i:]
        for j in range(len(source)):
            row[j] += source[j]


@compiled()
def permute(total: Array, place: Index, matrix: Array) -> None:
    """matrix[i, j] = total[place[i], place[j]]."""
    for i in range(len(matrix)):
        row, own, others = matrix[i, i:], np.uintp(place[i]), place[i:]
        for j in range(len(row)):
            other = np.uintp(others[j])
            row[j] = total[own, other] if own <= other else total[other, own]
