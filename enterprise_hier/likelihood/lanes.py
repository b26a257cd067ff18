"""Partial Cholesky factorisation of many small matrices on a CPU, one in each vector lane.

A common process leaves matrices of about 20 columns, by the million. Alone, each would spend its
time waiting for one square root after another.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..support.arrays import Array, Index
from ..support.compiling import compiled

LANES = 16


@intrinsic
def _reduce_entry(_: Any, work: Any, row: Any, other: Any, column: Any, depth: Any, scale: Any) -> Any:
    """work[row + column] = (itself - sum over k < depth of work[row + k] work[other + k]) work[scale]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        lines = builder.bitcast(data, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
        left, right, scale = (builder.gep(lines, [args[i]]) for i in (1, 2, 5))
        entry, fast = builder.gep(left, [args[3]]), ("contract",)
        total = cgutils.alloca_once_value(builder, builder.load(entry, align=8))
        with cgutils.for_range(builder, args[4]) as loop:
            factors = (builder.load(builder.gep(start, [loop.index]), align=8) for start in (left, right))
            builder.store(builder.fsub(builder.load(total), builder.fmul(*factors, flags=fast), flags=fast), total)
        builder.store(builder.fmul(builder.load(total), builder.load(scale, align=8)), entry, align=8)

    return types.void(work, *[types.intp] * 5), generate


@compiled(error_model="numpy")
def eliminate_in_lanes(
    matrices: Array, rows: Index, variances: Array, variance_rows: Index, log_det: Array, rest: Array
) -> None:
    """Fill `log_det` and `rest` as `kernels.eliminate` describes. Only upper triangles are read."""
    size, count = matrices.shape[1], variances.shape[1]
    # The packed lower triangle, then a line of ones and a line of the current pivots' scales.
    ones = size * (size + 1) // 2
    memory = np.ones((ones + 3) * LANES)
    start = (-np.int64(memory.ctypes.data) // 8) % LANES
    work = memory[start : start + (ones + 2) * LANES].reshape((ones + 2, LANES))
    phi, products = np.ones((count, LANES)), np.empty(LANES)
    for first in range(0, len(rows), LANES):
        used = min(LANES, len(rows) - first)
        for lane in range(used):
            source, variance, place = matrices[rows[first + lane]], variances[variance_rows[first + lane]], np.uintp(0)
            for i in range(np.uintp(size)):
                for j in range(i + np.uintp(1)):
                    work[place + j, lane] = source[j, i]
                place += i + np.uintp(1)
            for j in range(count):
                phi[j, lane] = variance[j]
            log_det[first + lane], products[lane] = 0.0, 1.0
        for j in range(size):
            own = j * (j + 1) // 2
            _reduce_entry(work, own, own, j, min(j, count), ones)  # type: ignore[call-arg]
            if j < count:
                for lane in range(used):
                    growth = work[own + j, lane] * phi[j, lane] + 1.0
                    work[ones + 1, lane] = math.sqrt(phi[j, lane] / growth)
                    products[lane] *= growth if growth > 0 else math.nan
                    if products[lane] > 1e150:
                        log_det[first + lane] += math.log(products[lane])
                        products[lane] = 1.0
            for i in range(j + 1, size):
                _reduce_entry(work, i * (i + 1) // 2, own, j, min(j, count), ones + (j < count))
        for lane in range(used):
            log_det[first + lane] += math.log(products[lane])
            for i in range(count, size):
                for j in range(count, i + 1):
                    value = work[i * (i + 1) // 2 + j, lane]
                    rest[first + lane, i - count, j - count] = rest[first + lane, j - count, i - count] = value
