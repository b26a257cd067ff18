"""Free white noise of the stock forms, and the Gram matrix of fixed columns under it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..support.arrays import Array, Index, chunks
from .by_sessions import BySessions, factorising_cost, find_sessions
from .by_shapes import WEIGHT_TOLERANCE, ByShapes
from .grams import Gram, Ridge, distinct_rows
from .precision import Epochs, Precision

# TOAs' weights held at once.
CHUNK_VALUES = 2**21
# MCMC's moves often leave the white noise as it was, at this point or a recent one.
REMEMBERED = 4


@dataclass(frozen=True, eq=False)
class WhiteNoise:
    """N = diag(scale σ² + floor) + ECORR, from EFACs, EQUADs and ECORRs that are free or fixed.

    Attributes
    ----------
    constants
        Fixed values. The indices below point into the free values (`names`) followed by these.
    terms
        For each white-noise term (rows), where its EFAC, its tempo2 EQUAD and its TempoNest EQUAD
        stand. It adds efac² (σ² + t2equad²) + tnequad² to the TOAs that it covers.
    covers, group
        Whether each term covers each group of TOAs, shape (terms, groups); each TOA's group.
    ecorr, ecorr_covers
        Where each ECORR stands; how often it is added to each of the `epochs`, shape (ECORRs, epochs).
    """

    names: tuple[str, ...]
    constants: Array
    errors: Array
    terms: Index
    covers: Array
    group: Index
    epochs: Epochs
    ecorr: Index
    ecorr_covers: Array

    def __call__(self, x: Array) -> Precision:
        """N⁻¹ at points of shape (batch, names)."""
        return self._remembered(x.tobytes()) if len(x) == 1 else self._evaluate(x)

    def ridges(self) -> list[Ridge]:
        """The free EFACs that have a free EQUAD on the very same TOAs. No parameter is in two of them."""
        ridges, taken = [], set()
        for (efac, t2equad, _), covers in zip(self.terms, self.covers, strict=True):
            tnequads = self.terms[(self.covers == covers).all(axis=1), 2]
            free = [each for each in (t2equad, *tnequads) if each < len(self.names) and each not in taken]
            errors = self.errors[covers[self.group] > 0]
            if efac < len(self.names) and efac not in taken and free and len(errors):
                typical = float(np.exp(np.log(errors).mean()))
                ridges.append(Ridge(self.names[efac], self.names[free[0]], typical, bool(free[0] == t2equad)))
                taken |= {efac, free[0]}
        return ridges

    def __getstate__(self) -> dict[str, Any]:
        return _without_caches(self)

    @cached_property
    def _remembered(self) -> Any:
        return _remembering(self._evaluate)

    def scales_and_floors(self, x: Array) -> tuple[Array, Array]:
        """Those of each group, both of shape (batch, groups)."""
        return self._scales_and_floors(*self._values(x))

    def _values(self, x: Array) -> tuple[Array, Array]:
        """The free and the fixed values, and each as the variance whose root it is the log10 of."""
        values = np.empty((len(x), x.shape[1] + len(self.constants)))
        values[:, : x.shape[1]], values[:, x.shape[1] :] = x, self.constants
        return values, 100.0 ** np.minimum(values, 50)

    def _scales_and_floors(self, values: Array, squared: Array) -> tuple[Array, Array]:
        efac, t2equad, tnequad = self.terms.T
        factor = values[:, efac] ** 2
        return factor @ self.covers, (factor * squared[:, t2equad] + squared[:, tnequad]) @ self.covers

    def _evaluate(self, x: Array) -> Precision:
        values, squared = self._values(x)
        scale, floor = self._scales_and_floors(values, squared)
        variances = scale.take(self.group, axis=1) * self.errors**2 + floor.take(self.group, axis=1)
        return Precision.of(variances, self.epochs, squared[:, self.ecorr] @ self.ecorr_covers)


@dataclass(frozen=True, eq=False)
class WhiteGram(Gram):
    """The Gram matrix of `columns` (TOAs, n), the residuals last, under free white noise."""

    noise: WhiteNoise
    columns: Array
    tolerance: float = WEIGHT_TOLERANCE

    @property
    def names(self) -> tuple[str, ...]:
        return self.noise.names

    @property
    def ridges(self) -> list[Ridge]:
        return self.noise.ridges()

    def __call__(self, x: Array) -> tuple[Array, Array]:
        if len(x) == 1:
            return self._remembered(x.tobytes())
        first, rows = distinct_rows(x)
        if len(first) == len(x):
            return self._evaluate(x)
        offsets, matrices = self(x[first])
        return offsets[rows], matrices[rows]

    def select(self, columns: Index) -> "WhiteGram":
        return replace(self, columns=self.columns.take(np.append(columns, -1), axis=1))

    def within(self, tolerance: float) -> "WhiteGram":
        return replace(self, tolerance=tolerance)

    def __getstate__(self) -> dict[str, Any]:
        return _without_caches(self)

    @cached_property
    def _remembered(self) -> Any:
        return _remembering(self._evaluate)

    @cached_property
    def _methods(self) -> list[ByShapes | BySessions]:
        noise = self.noise
        by_shapes = ByShapes(self.columns, noise.errors, noise.group, noise.epochs, self.tolerance)
        sessions = find_sessions(noise.epochs, len(self.columns))
        least_cost = factorising_cost(sessions) + sum(map(len, sessions)) * self.columns.shape[1] ** 2
        if least_cost >= by_shapes.cost(1):
            return [by_shapes]
        return [by_shapes, BySessions(self.columns, noise.errors, sessions)]

    def _evaluate(self, x: Array) -> tuple[Array, Array]:
        toas, size = self.columns.shape
        offsets, matrices = np.empty(len(x)), np.empty((len(x), size, size))
        for part in chunks(len(x), CHUNK_VALUES // toas):
            precision = self.noise(x[part])
            offsets[part] = -0.5 * precision.log_det
            cheapest = min(self._methods, key=lambda method: method.cost(part.stop - part.start))
            cheapest.fill(matrices[part], precision)
        return offsets, matrices


def _remembering(evaluate: Callable[[Array], Any]) -> Callable[[bytes], Any]:
    """`evaluate` as a function of one point's bytes, with its latest results kept."""
    return lru_cache(REMEMBERED)(lambda point: evaluate(np.frombuffer(point)[None]))


def _without_caches(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}
