"""The correlation of each pair of pulsars, and their averages in bins of angle."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...support.arguments import whole_number
from ...support.arrays import Array, Index

DEFAULT_BINS = 15
# The largest covariance matrix that is formed has this many rows.
MAX_PAIRS = 3000


class Bins(NamedTuple):
    """Weighted means of the pairs in each bin. `errors` count the covariance between pairs."""

    angles: Array
    correlations: Array
    errors: Array
    counts: Index


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each pair's estimate of A² Γ_ab at one point, in enterprise_extensions' order of pairs.

    Attributes
    ----------
    angles, correlations, errors : shape (pairs,)
        Its `xi` in radians, `rho` and `sig`. These errors hold if there are no correlations.
    """

    pulsars: list[str]
    angles: Array
    correlations: Array
    errors: Array
    #: Each pulsar's z, the common spectrum over the template, and the correlations that the covariance assumes.
    _z: Array = field(repr=False)
    _spectrum: Array = field(repr=False)
    _assumed: Array = field(repr=False)

    def __len__(self) -> int:
        return len(self.angles)

    @property
    def names(self) -> list[tuple[str, str]]:
        return [(self.pulsars[a], self.pulsars[b]) for a, b in zip(*self._members, strict=True)]

    @property
    def _members(self) -> tuple[Index, ...]:
        return np.triu_indices(len(self.pulsars), 1)

    def binned(self, bins: int | None = None) -> Bins:
        """Means in `bins` (by default up to 15) that hold equally many pairs.

        Each is the mean of least variance: with C the covariance of its pairs, the weights are C⁻¹1.
        """
        least = math.ceil(len(self) / MAX_PAIRS)
        if bins is None:
            bins = max(min(DEFAULT_BINS, math.ceil(math.sqrt(len(self)))), least)
        bins = whole_number("bins", bins, least, len(self))
        rows = []
        for chosen in np.array_split(np.argsort(self.angles), bins):
            errors = self.errors[chosen]
            # In units of each pair's own error, which spans many decades from pair to pair.
            weights = np.linalg.solve(self.covariance(chosen) / np.outer(errors, errors), 1 / errors) / errors
            error, weights = weights.sum() ** -0.5, weights / weights.sum()
            rows.append((weights @ self.angles[chosen], weights @ self.correlations[chosen], error, len(chosen)))
        return Bins(*map(np.array, zip(*rows, strict=True)))

    def covariance(self, chosen: Index | slice = slice(None)) -> Array:
        """The covariance of the `chosen` pairs' correlations, if the whole common process φ is correlated by Γ.

        With S_ac = cov(u_a, u_c) = δ_ac z_a + Γ_ac z_a φ z_c, and Γ_aa = 0, Isserlis' theorem gives

            cov(u_a·u_b, u_c·u_d) = tr(S_ca S_bd) + tr(S_da S_bc).
        """
        a, b = (members[chosen] for members in self._members)
        if len(a) > MAX_PAIRS:
            raise InputError(f"A covariance matrix holds at most {MAX_PAIRS:,} pairs, not {len(a):,}. Choose some.")
        variances = self.errors[chosen] ** 2
        traces = self._traces(a, b, a, b) + self._traces(a, b, b, a)
        return traces * np.outer(variances, variances)

    def _traces(self, a: Index, b: Index, c: Index, d: Index) -> Array:
        """tr(S_ca S_bd), for pairs (a, b) in rows and (c, d) in columns."""
        z, phi = self._z, self._spectrum
        between = np.zeros((len(z), len(z)))
        between[self._members] = self._assumed
        between += between.T
        product = z[a] @ z[b]
        # The four terms in which S_ca and S_bd are each a pulsar's own covariance, or that between two.
        both_own = np.trace(product, axis1=1, axis2=2)[:, None]
        first_own = _inner(product * phi, z)[:, d]
        second_own = _inner(phi[:, None] * product, z)[:, c]
        neither_own = _inner(phi[:, None] * product * phi, z[c] @ z[d])
        same_ac, same_bd = a[:, None] == c, b[:, None] == d
        gamma_ac, gamma_bd = between[np.ix_(a, c)], between[np.ix_(b, d)]
        with_same = same_ac * (same_bd * both_own + gamma_bd * first_own)
        return with_same + gamma_ac * (same_bd * second_own + gamma_bd * neither_own)


def _inner(first: Array, second: Array) -> Array:
    """tr(A Bᵀ) for each matrix A of `first` and B of `second`."""
    return first.reshape(len(first), -1) @ second.reshape(len(second), -1).T
