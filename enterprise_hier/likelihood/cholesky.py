"""Partial Cholesky factorisation on a CPU, for the sizes that pulsars have (20 to 600).

At these sizes LAPACK spends most of its time packing panels. Updating 8 x 8 tiles in vector
registers is two to five times faster, stops after any number of columns, and uses no BLAS threads.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from ..support.arrays import Array, Index
from ..support.compiling import compiled

TILE = 8


@intrinsic
def _update_tile(_: Any, work: Any, row: Any, column: Any, depth: Any, steps: Any) -> Any:
    """Update the tile of `work` at (row, column); numba alone does not keep it in registers.

    tile -= work[:depth, row:row + 8].T @ work[:depth, column:column + 8]; then, unless `steps` is
    None, each line i in turn becomes (line i - sum of steps[j, i] line j over j < i) steps[i, i].
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        matrix = context.make_array(signature.args[0])(context, builder, args[0])
        stride = builder.extract_value(matrix.shape, 1)
        vector = ir.VectorType(ir.DoubleType(), TILE)
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), TILE), [0] * TILE)
        fast = ("contract",)

        def at(i: Any, j: Any) -> Any:
            return builder.gep(matrix.data, [builder.add(builder.mul(i, stride), j)])

        def line(i: Any) -> Any:
            return builder.bitcast(at(i, args[2]), vector.as_pointer())

        def times(pointer: Any, offset: int, values: Any) -> Any:
            scalar = builder.load(builder.gep(pointer, [stride.type(offset)]))
            single = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.fmul(builder.shuffle_vector(single, single, lanes), values, flags=fast)

        places = [line(builder.add(args[1], stride.type(i))) for i in range(TILE)]
        sums = [cgutils.alloca_once_value(builder, builder.load(p, align=8)) for p in places]
        with cgutils.for_range(builder, args[3]) as loop:
            right, left = builder.load(line(loop.index), align=8), at(loop.index, args[1])
            for i, total in enumerate(sums):
                builder.store(builder.fsub(builder.load(total), times(left, i, right), flags=fast), total)
        lines = [builder.load(total) for total in sums]
        if signature.args[4] != types.none:
            factors = context.make_array(signature.args[4])(context, builder, args[4]).data
            for i in range(TILE):
                for j in range(i):
                    lines[i] = builder.fsub(lines[i], times(factors, j * TILE + i, lines[j]), flags=fast)
                lines[i] = times(factors, i * TILE + i, lines[i])
        for values, place in zip(lines, places, strict=True):
            builder.store(values, place, align=8)

    return types.void(work, types.intp, types.intp, types.intp, steps), generate


@njit(inline="always")
def _factor_diagonal(work: Array, top: int, pivots: int, variances: Array, steps: Array) -> float:
    """Eliminate a diagonal tile's first `pivots` columns, and note in `steps` how it was done."""
    log_det, product = 0.0, 1.0
    for i in range(TILE):
        if i >= pivots:
            for j in range(i, TILE):
                steps[i, j] = 1.0 if i == j else 0.0
            continue
        variance = variances[top + i]
        pivot = work[top + i, top + i] + 1.0 / variance
        scale = 1.0 / math.sqrt(pivot) if pivot > 0 else math.nan
        product *= pivot * variance if pivot > 0 else math.nan
        if product > 1e150:
            log_det, product = log_det + math.log(product), 1.0
        for j in range(TILE):
            steps[i, j] = work[top + i, top + j] * scale
        for k in range(i + 1, TILE):
            factor = steps[i, k]
            for j in range(TILE):
                work[top + k, top + j] -= factor * steps[i, j]
        steps[i, i] = scale
    return log_det + math.log(product)


@compiled(error_model="numpy", fastmath={"contract"})
def eliminate_tiled(
    matrices: Array, rows: Index, variances: Array, variance_rows: Index, log_det: Array, rest: Array
) -> None:
    """Fill `log_det` and `rest` as `kernels.eliminate` describes. Only upper triangles are read."""
    size, count = matrices.shape[1], variances.shape[1]
    padded = (size + TILE - 1) // TILE * TILE
    # Rows start on cache lines, an odd number of lines apart, so that a column spreads over the cache.
    stride = padded | TILE
    memory = np.empty(padded * stride + TILE)
    start = (-np.int64(memory.ctypes.data) // 8) % TILE
    work = memory[start : start + padded * stride].reshape((padded, stride))
    steps = np.empty((TILE, TILE))
    for b in range(len(rows)):
        source, variance, total = matrices[rows[b]], variances[variance_rows[b]], 0.0
        for top in range(0, padded, TILE):
            for i in range(top, top + TILE):
                filled = size if i < size else top
                for j in range(np.uintp(top), np.uintp(filled)):
                    work[i, j] = source[i, j]
                for j in range(np.uintp(filled), np.uintp(padded)):
                    work[i, j] = 0.0
            depth = min(top, count)
            _update_tile(work, top, top, depth, None)  # type: ignore[call-arg]
            total += _factor_diagonal(work, top, count - top, variance, steps)
            for column in range(top + TILE, padded, TILE):
                _update_tile(work, top, column, depth, steps)
        log_det[b] = total
        for i in range(size - count):
            for j in range(i, size - count):
                rest[b, i, j] = rest[b, j, i] = work[count + i, count + j]


@compiled()
def mirror(matrices: Array) -> None:
    """Copy each upper triangle to the lower, in strips that stay in the cache."""
    size = matrices.shape[1]
    for matrix in matrices:
        for top in range(0, size, TILE):
            for j in range(top, size):
                for i in range(top, min(top + TILE, j)):
                    matrix[j, i] = matrix[i, j]
