"""A stand-in for the correlated likelihood, whose matrix does not grow with the number of pulsars.

A correlation is a few modes of the sky, and a weak rest: Γ = U Uᵀ - diag(U Uᵀ) + R, off the diagonal.
Given the modes' coefficients b, which are standard normal, pulsars are independent. With their data
u and z filtered by the variance that the modes leave, and S = U √φ,

    ln L = ln L(apart) + (tᵀA⁻¹t - ln det A) / 2,    A = 1 + Sᵀ z S,    t = Sᵀ u.

The rest C = φ R then enters to second order. With v = u - z S A⁻¹ t, and w = C v, it adds

    vᵀw / 2 - wᵀ(z - z S A⁻¹ Sᵀ z) w / 2 + tr(C z C z) / 4.

That leaves out what the modes and the rest do to ln det together, which is costly, and nearly in
proportion to the last trace. So that trace's weight is fitted to a few exact values.

Each frequency keeps as many modes as the array can measure there. With all of them, R = 0 and this is exact.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotrs

from ..support.arrays import Array, Index, chunks
from .coupling import Coupling, SharedPart
from .joined import Joined
from .spectra import VARIANCE_LIMITS

# A frequency's modes are rounded up to one of these counts, since each count in use costs a few matrix products.
# The first holds the quadrupole, so that a search is not misled where the signal is far louder than the posterior's.
RANKS = (5, 8, 12, 21, 32, 45, 60, 90, 130, 200)
# A mode with under this share of the first one's eigenvalue is rounding: a monopole has one mode, a dipole three.
ROUNDING = 1e-9
# Differences between traces that are smaller than this say nothing of their weight.
LEAST_TRACE = 1e-4
# Values of the members' matrices that are worked on at once: few enough for the cache.
CHUNK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Band:
    """The frequencies of one correlation that keep the same modes.

    Attributes
    ----------
    correlation, places, slots
        Which correlation; the band's places in its spectrum; and among all coupled columns.
    modes, rest
        U (members, rank) and R (members, members).
    least_variance
        What a pulsar's variance must be, in units of φ, for Γ to be a covariance.
    """

    correlation: int
    places: Index
    slots: Index
    modes: Array
    rest: Array
    least_variance: float

    @property
    def size(self) -> int:
        return len(self.slots) * self.modes.shape[1]


def strengths(joined: Joined) -> list[Array]:
    """For each correlation, φ z averaged over the points, shape (members, its slots)."""
    z, covariance = np.einsum("bpkk->bpk", joined.filtered(joined.variances)[1]), joined.covariance
    pairs = zip(covariance.spectra, covariance.slots, strict=True)
    return [np.nan_to_num(z[:, :, slots] * phi[:, None]).mean(axis=0) for phi, slots in pairs]


def choose_bands(exact: Coupling, typical: Sequence[Array], threshold: float) -> list[Band]:
    """Keep each mode whose squared signal-to-noise ratio, at the `typical` strengths, is over `threshold`."""
    bands = []
    for j, (correlation, strength) in enumerate(zip(exact.correlations, typical, strict=True)):
        for between, places in correlation.patterns:
            least_variance = -float(np.linalg.eigvalsh(between)[0])
            modes = _modes(between + least_variance * np.eye(len(between)), strength[:, places].sum(axis=1))
            measured = (strength[:, places].T @ modes**2 > threshold).sum(axis=1)
            ladder = np.array([*RANKS, len(between)]).clip(max=modes.shape[1])
            ranks = ladder[np.searchsorted(ladder, measured)]
            for rank in np.unique(ranks[ranks > 0]):
                kept, own = modes[:, :rank], places[ranks == rank]
                rest = (between - kept @ kept.T) * (1 - np.eye(len(between)))
                bands.append(Band(j, own, correlation.slots[own], kept, rest, least_variance))
    return bands


def _modes(covariance: Array, weights: Array) -> Array:
    """U with U Uᵀ = `covariance`, whose first columns are those that pulsars of these `weights` measure best."""
    roots = np.sqrt(weights / weights.max() + ROUNDING**0.5) if weights.max() > 0 else np.ones(len(weights))
    values, vectors = np.linalg.eigh(covariance * np.outer(roots, roots))
    order = np.flatnonzero(values > ROUNDING * values[-1])[::-1]
    return vectors[:, order] * np.sqrt(values[order]) / roots[:, None]


class Surrogate(Coupling):
    """The `exact` coupling, in which only these `bands` of modes are integrated out exactly."""

    def __init__(self, exact: Coupling, bands: Sequence[Band], trace_weight: float = 0.25) -> None:
        super().__init__(exact.correlations, exact.members, exact.places)
        self.bands, self.trace_weight = tuple(bands), trace_weight
        edges = np.cumsum([0, *(band.size for band in bands)])
        self._spans = [slice(start, stop) for start, stop in zip(edges[:-1], edges[1:], strict=True)]

    @property
    def size(self) -> int:
        return sum(band.size for band in self.bands)

    def log_likelihood(self, joined: Joined, device: str = "cpu") -> Array:
        values, servable = np.empty(len(joined)), self._can_serve(joined)
        for part in chunks(len(joined), CHUNK_VALUES // joined.matrices[0].size):
            rows = part if servable[part].all() else part.start + np.flatnonzero(servable[part])
            if len(chosen := joined[rows]):
                with np.errstate(all="ignore"):
                    values[rows] = _Solution(self, chosen).log_likelihood(device)
        for row in np.flatnonzero(~servable):
            values[row] = super().log_likelihood(joined[row : row + 1], device)[0]
        return np.where(values < np.inf, values, -np.inf)

    def shared_part(self, joined: Joined) -> SharedPart:
        return _Solution(self, joined).shared_part() if self._can_serve(joined).all() else super().shared_part(joined)

    def _can_serve(self, joined: Joined) -> NDArray[np.bool_]:
        """Where every pulsar has the variance that the modes take from it. Only an indefinite Γ can ask for more."""
        needed = np.zeros_like(joined.variances[:, 0])
        for band in self.bands:
            needed[:, band.slots] += band.least_variance * joined.covariance.spectra[band.correlation][:, band.places]
        return np.logical_not((joined.variances < needed[:, None]).any(axis=(1, 2)))

    def spans(self) -> Iterator[tuple[Band, slice]]:
        """Each band, and where its coefficients stand in b: slot by slot, and mode by mode within a slot."""
        return zip(self.bands, self._spans, strict=True)

    @cached_property
    def pairs(self) -> list[tuple[int, int, Array, Array]]:
        """For each pair of bands: the products of their modes (members, rank × rank), and of their rests."""
        found: list[tuple[int, int, Array, Array]] = []
        for (g, first), (h, second) in combinations_with_replacement(enumerate(self.bands), 2):
            products = first.modes[:, :, None] * second.modes[:, None, :]
            found.append((g, h, products.reshape(len(products), -1), first.rest * second.rest))
        return found

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "pairs"}


def calibrated(surrogate: Surrogate, joined: Joined, exact: Array) -> tuple[Surrogate, float]:
    """With the trace's weight fitted to the `exact` ln L at these points, and the scatter of the gaps that are left."""
    without, with_one = (Surrogate(surrogate, surrogate.bands, weight).log_likelihood(joined) for weight in (0.0, 1.0))
    with np.errstate(invalid="ignore"):
        gaps, traces = (values - values.mean() for values in (exact - without, with_one - without))
    if not np.isfinite([gaps, traces]).all():
        return surrogate, np.inf
    # The default counts as one more point, which decides where the traces hardly differ.
    weight = (gaps @ traces + LEAST_TRACE**2 * surrogate.trace_weight) / (traces @ traces + LEAST_TRACE**2)
    return Surrogate(surrogate, surrogate.bands, float(weight)), float((gaps - weight * traces).std(ddof=2))


class _Solution:
    """The module's equations at a batch of points. Vectors over members have the shape (batch, members, slots)."""

    def __init__(self, surrogate: Surrogate, joined: Joined) -> None:
        self._surrogate, self._joined = surrogate, joined
        self._widths = [
            np.sqrt(joined.covariance.spectra[band.correlation][:, band.places]) for band in surrogate.bands
        ]
        self._taken = np.zeros_like(joined.variances)
        for band, widths in zip(surrogate.bands, self._widths, strict=True):
            self._taken[:, :, band.slots] += (band.modes**2).sum(axis=1)[:, None] * widths[:, None] ** 2
        self._left = np.maximum(joined.variances - self._taken, VARIANCE_LIMITS[0])
        self._u, self._z = joined.filtered(self._left)
        matrices, self._trace = self._assembled()
        # LAPACK's order is the transpose of ours, so its lower triangle is our upper.
        factors = [dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True) for matrix in matrices]
        self._factors = [np.full_like(factor, np.nan) if failed else factor for factor, failed in factors]
        self._t = self._on_modes(self._u)
        self._b = self._solved(self._t)
        self._mean = self._on_pulsars(self._b)
        self._v = self._u - self._weighted(self._mean)
        self._w = self._through_rest(self._v)

    def log_likelihood(self, device: str) -> Array:
        log_det = np.array([2 * np.log(factor.diagonal()).sum() for factor in self._factors])
        of_modes = 0.5 * (_dot(self._t, self._b) - log_det)
        weighted = self._weighted(self._w)
        on_modes = self._on_modes(weighted)
        curvature = _dot(self._w, weighted) - _dot(on_modes, self._solved(on_modes))
        of_rest = 0.5 * (_dot(self._v, self._w) - curvature) + self._surrogate.trace_weight * self._trace
        return self._joined.apart(self._left, device) + of_modes + of_rest

    def shared_part(self) -> SharedPart:
        """For a batch of one point, y = S b has the covariance S A⁻¹ Sᵀ."""
        surrogate = self._surrogate
        inverse = dpotrs(self._factors[0], np.eye(surrogate.size), lower=True)[0]
        covariance, spans = np.zeros_like(self._z[0]), [span for _, span in surrogate.spans()]
        for g, h, products, _ in surrogate.pairs:
            first, second = surrogate.bands[g], surrogate.bands[h]
            block = inverse[spans[g], spans[h]].reshape(len(first.slots), -1, len(second.slots), second.modes.shape[1])
            by_modes = block.transpose(1, 3, 0, 2).reshape(products.shape[1], -1)
            own = (products @ by_modes).reshape(-1, *block.shape[::2]) * np.outer(self._widths[g], self._widths[h])
            covariance[:, first.slots[:, None], second.slots] += own
            if g != h:
                covariance[:, second.slots[:, None], first.slots] += own.swapaxes(1, 2)
        return SharedPart(self._mean[0], covariance, self._taken[0], self._u[0], self._z[0], self._w[0])

    def _assembled(self) -> tuple[Array, Array]:
        """The upper triangle of A, and tr(C z C z)."""
        surrogate, (batch, members, _) = self._surrogate, self._u.shape
        z, spans = np.ascontiguousarray(self._z.transpose(0, 2, 3, 1)), [span for _, span in surrogate.spans()]
        matrices, trace = np.zeros((batch, surrogate.size, surrogate.size)), np.zeros(batch)
        for g, h, products, rests in surrogate.pairs:
            first, second = surrogate.bands[g], surrogate.bands[h]
            block = z[:, first.slots[:, None], second.slots]
            block *= (self._widths[g][:, :, None] * self._widths[h][:, None, :])[..., None]
            rows = block.reshape(-1, members)
            ranks = first.modes.shape[1], second.modes.shape[1]
            summed = (rows @ products).reshape(*block.shape[:3], *ranks).swapaxes(2, 3)
            matrices[:, spans[g], spans[h]].reshape(summed.shape)[...] = summed
            trace += (1 if g == h else 2) * _dot((rows @ rests).reshape(block.shape), block)
        np.einsum("bii->bi", matrices)[...] += 1.0
        return matrices, trace

    def _solved(self, vectors: Array) -> Array:
        """A⁻¹ times each point's vector."""
        pairs = zip(self._factors, vectors, strict=True)
        return np.array([dpotrs(factor, vector, lower=True)[0] for factor, vector in pairs])

    def _weighted(self, vectors: Array) -> Array:
        """z times the vectors."""
        return (self._z @ vectors[..., None])[..., 0]

    def _on_modes(self, vectors: Array) -> Array:
        """Sᵀ times the vectors."""
        found = np.empty((len(vectors), self._surrogate.size))
        for (band, span), widths in zip(self._surrogate.spans(), self._widths, strict=True):
            own = (vectors[:, :, band.slots] * widths[:, None]).swapaxes(1, 2) @ band.modes
            found[:, span] = own.reshape(len(vectors), -1)
        return found

    def _on_pulsars(self, coefficients: Array) -> Array:
        """S times the modes' coefficients."""
        found = np.zeros_like(self._u)
        for (band, span), widths in zip(self._surrogate.spans(), self._widths, strict=True):
            own = coefficients[:, span].reshape(*widths.shape, -1) * widths[..., None]
            found[:, :, band.slots] += band.modes @ own.swapaxes(1, 2)
        return found

    def _through_rest(self, vectors: Array) -> Array:
        """C times the vectors."""
        found = np.zeros_like(vectors)
        for band, widths in zip(self._surrogate.bands, self._widths, strict=True):
            found[:, :, band.slots] += band.rest @ (vectors[:, :, band.slots] * widths[:, None] ** 2)
        return found


def _dot(first: Array, second: Array) -> Array:
    """Each point's sum of products."""
    return np.einsum("bi,bi->b", first.reshape(len(first), -1), second.reshape(len(first), -1))
