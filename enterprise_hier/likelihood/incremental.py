"""The likelihood at one point after another, as MCMC asks for it."""

from functools import lru_cache

import numpy as np

from ..support.arrays import Array, positions
from .array import ArrayLikelihood
from .remainders import Remainders
from .terms import Term

# A chain returns to its current point after each of several rejected moves.
REMEMBERED = 8
FIRST = np.zeros(1, dtype=np.intp)


class _RememberedTerm:
    """A term's pure functions of their inputs' bytes, so that nothing here can go stale."""

    def __init__(self, term: Term) -> None:
        self._term = term
        self.remainder = lru_cache(REMEMBERED)(self._remainder)
        self.value = lru_cache(REMEMBERED)(self._value)

    def _remainder(self, own: bytes) -> Remainders:
        return self._term.reduce(_point(own))

    def _value(self, own: bytes, common: bytes) -> float:
        if self._term.common.is_empty:
            return self._term.log_likelihood(_point(own))[0]
        values = self._term.common.at(_point(common))
        return self._term.common.log_likelihood(self.remainder(own), FIRST, values, FIRST)[0]


class IncrementalLikelihood:
    """Recomputes only the pulsars whose parameters have moved."""

    def __init__(self, likelihood: ArrayLikelihood) -> None:
        self._likelihood = likelihood
        self._coupled = set(likelihood.common.coupled)
        joined = dict(zip(likelihood.common.coupled, likelihood.coupled.terms, strict=True)) if self._coupled else {}
        terms = [joined.get(p, term) for p, term in enumerate(likelihood.terms)]
        self._terms = [_RememberedTerm(term) for term in terms]
        self._own_inputs = [positions(term.own_names, likelihood.names) for term in terms]
        self._common_inputs = [positions(term.common_names, likelihood.names) for term in terms]

    def __call__(self, x: Array) -> Array:
        """ln L at a batch of one point."""
        likelihood, total = self._likelihood, np.zeros(1)
        own = [x[0, inputs].tobytes() for inputs in self._own_inputs]
        for p, term in enumerate(self._terms):
            if p not in self._coupled:
                total += term.value(own[p], x[0, self._common_inputs[p]].tobytes())
        if self._coupled:
            remainders = [self._terms[p].remainder(own[p]) for p in likelihood.common.coupled]
            total += likelihood.coupled.coupling.log_likelihood(likelihood.coupled.joined(remainders, x))
        return total


def _point(values: bytes) -> Array:
    return np.frombuffer(values, dtype=float)[None]
