"""A quick, rough ln L for searches and proposals, never for weights.

Most columns of a steep or quiet spectrum hold far less variance than the white noise does. Leaving
one out changes ln L by about ±φ TᵀN⁻¹T, and a factorisation's cost goes as the cube of those that stay.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..support.arrays import Array, Index, chunks, positions
from ..support.compiling import compiled
from .cholesky import eliminate_tiled
from .grams import distinct_rows
from .remainders import finished
from .terms import CHUNK_VALUES, Term

# A column stays if φ TᵀN⁻¹T exceeds this.
LEAST_SIGNAL = 0.02


def rough_likelihood(term: Term) -> Callable[[Array], Array]:
    """A function of points (batch, term.names), for diagonal spectra. It keeps the last shared Gram matrix."""
    gram, block = term.whole
    inputs = positions(gram.names, term.names)
    kept = lru_cache(1)(lambda point: gram(np.frombuffer(point)[None]))

    def at(x: Array, offsets: Array, matrices: Array) -> Array:
        log_det, rest = np.empty(len(x)), np.empty((len(x), 1, 1))
        _eliminate_loud(matrices, np.arange(len(x)) % len(matrices), block.variances(x), log_det, rest)
        return finished(offsets, log_det, rest)

    def log_likelihood(x: Array) -> Array:
        if len(x) > 1 and len(distinct_rows(x[:, inputs])[0]) == 1:
            return at(x, *kept(x[0, inputs].tobytes()))
        parts = chunks(len(x), CHUNK_VALUES // (len(block.columns) + 1) ** 2)
        return np.concatenate([at(x[part], *gram(x[part][:, inputs])) for part in parts])

    return log_likelihood


@compiled(error_model="numpy")
def _eliminate_loud(matrices: Array, rows: Index, variances: Array, log_det: Array, rest: Array) -> None:
    size, first = matrices.shape[1], np.zeros(1, dtype=np.intp)
    places, memory = np.empty(size, dtype=np.intp), np.empty(size * size)
    for b, row in enumerate(rows):
        matrix, count = matrices[row], 0
        for i in range(size - 1):
            # A variance that is NaN stays, and so spoils the result as it should.
            if not variances[b, i] * matrix[i, i] < LEAST_SIGNAL:
                places[count], count = i, count + 1
        places[count] = size - 1
        loud, own = memory[: (count + 1) ** 2].reshape((1, count + 1, count + 1)), np.empty((1, count))
        for i in range(count + 1):
            source, line = matrix[places[i]], loud[0, i]
            for j in range(i, count + 1):
                line[j] = source[places[j]]
        for i in range(count):
            own[0, i] = variances[b, places[i]]
        eliminate_tiled(loud, first, own, first, log_det[b : b + 1], rest[b : b + 1])
