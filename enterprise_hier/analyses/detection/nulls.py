"""The S/N of the optimal statistic with its correlations destroyed: by phase shifts, or by sky scrambles.

Both start from `Averages`, so a whole posterior costs no more than one point.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...support.arrays import Array, chunks
from .products import Products, Search

# Values that one step works on: few enough to stay in the processor's cache.
CACHED_VALUES = 2**16
POINTS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Averages:
    """Means over the points, each in units of its own statistic's error. At one point they are its `Products`.

    Attributes
    ----------
    spectra : shape (frequencies, pulsars, pulsars)
        w_a w_b*, where w = u_sin + i u_cos. Summed over frequencies, its real part is `cross`.
    z : shape (pulsars, columns, columns)
    """

    spectra: Array
    z: Array

    @classmethod
    def of(cls, search: Search, x: Array, pattern: Array, workers: int | None) -> "Averages":
        def sums(products: Products) -> tuple[Array, Array]:
            error = (products.weight @ pattern**2) ** -0.5
            w = (products.u[..., ::2] + 1j * products.u[..., 1::2]).transpose(2, 1, 0).copy()
            return (w * error) @ w.conj().mT, np.einsum("b,bpij->pij", error, products.z)

        spectra, z = np.zeros(()), np.zeros(())
        for part in chunks(len(x), POINTS_AT_ONCE):
            for own_spectra, own_z in search.each_batch(sums, x[part], workers):
                spectra, z = spectra + own_spectra, z + own_z
        # A mean of products is not the product of means: this keeps the unshifted S/N at its posterior mean.
        variance = cls(spectra, z).weight @ pattern**2
        return cls(spectra / len(x), z / np.sqrt(variance))

    @property
    def cross(self) -> Array:
        return self.spectra.real.sum(axis=0)[np.triu_indices(len(self.z), 1)]

    @property
    def weight(self) -> Array:
        return np.tensordot(self.z, self.z, axes=((1, 2), (1, 2)))[np.triu_indices(len(self.z), 1)]


class PhaseShifts:
    """Turns each pulsar's sine and cosine of each frequency by a random angle ψ, in the correlations alone.

    w_f becomes w_f exp(iψ_f), and z turns with it. In terms of H_fg = ⟨w_f w_g*⟩ and K_fg = ⟨w_f w_g⟩,

        tr(z_a z_b) = ½ Σ_fg Re(H_a H_b* + K_a K_b*),

    where H_fg turns by ψ_f - ψ_g and K_fg by ψ_f + ψ_g. So each shift has its own exact normalisation.
    """

    def __init__(self, averages: Averages, pattern: Array) -> None:
        pulsars = len(averages.z)
        between = np.zeros((pulsars, pulsars))
        between[np.triu_indices(pulsars, 1)] = pattern
        z = averages.z.transpose(1, 2, 0)
        sin_sin, sin_cos, cos_sin, cos_cos = z[::2, ::2], z[::2, 1::2], z[1::2, ::2], z[1::2, 1::2]
        # Only g ≥ f is summed, so the terms with g = f keep their factor of ½.
        halves = np.where(np.eye(len(sin_sin)), np.sqrt(0.5), 1.0)[..., None]
        # Single precision leaves the S/N right to 1e-6, and is twice as fast.
        self._h = (halves * (sin_sin + cos_cos + 1j * (cos_sin - sin_cos))).astype(np.complex64)
        self._k = (halves * (sin_sin - cos_cos + 1j * (cos_sin + sin_cos))).astype(np.complex64)
        self._spectra = (averages.spectra * between).astype(np.complex64)
        self._squares = (between**2).astype(np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        shape = self._h.shape[1:]
        sizes = [part.stop - part.start for part in chunks(count, max(CACHED_VALUES // (shape[0] * shape[1]), 16))]
        return np.concatenate([self.snr(2 * np.pi * rng.random((*shape, size), np.float32)) for size in sizes])

    def snr(self, angles: Array) -> Array:
        """The S/N under each set of `angles`, shape (frequencies, pulsars, shifts)."""
        turns = np.empty(angles.shape, np.complex64)
        turns.real, turns.imag = np.cos(angles), np.sin(angles)
        back = turns.conj()
        signal = (turns * (self._spectra @ back)).real.sum(axis=(0, 1))
        variance = np.zeros(angles.shape[-1])
        for f, turn in enumerate(turns):
            for moments, others in ((self._h, back), (self._k, turns)):
                turned = moments[f, f:, :, None] * others[f:]
                turned *= turn
                parts = turned.view(np.float32)
                sums = np.einsum("gan,gan->n", parts, self._squares @ parts)
                variance += sums[::2] + sums[1::2]
        return signal / np.sqrt(variance)


class SkyScrambles:
    """Moves every pulsar to a random place, in the correlations alone.

    No scramble is rejected for resembling the real sky or another one. Those are the ones that share a chance
    fluctuation with the real sky, so without them the p-value would be too small.
    """

    def __init__(self, averages: Averages, orf: Callable[[Array], Array]) -> None:
        self._cross, self._weight, self._orf, self._pulsars = averages.cross, averages.weight, orf, len(averages.z)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        sizes = [part.stop - part.start for part in chunks(count, CACHED_VALUES // self._pulsars**2)]
        return np.concatenate([self.snr(self._patterns(size, rng)) for size in sizes])

    def snr(self, patterns: Array) -> Array:
        """The S/N under each of `patterns`, shape (scrambles, pairs)."""
        return patterns @ self._cross / np.sqrt(patterns**2 @ self._weight)

    def independent(self, rng: np.random.Generator, trials: int = 400) -> float:
        """How many orthogonal scrambles the array has room for: 1 over the mean squared overlap of two."""
        weighted = np.concatenate([self._patterns(1, rng) for _ in range(trials)]) * np.sqrt(self._weight)
        weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
        overlaps = (weighted @ weighted.T)[np.triu_indices(trials, 1)]
        return float(1 / np.mean(overlaps**2))

    def _patterns(self, count: int, rng: np.random.Generator) -> Array:
        directions = rng.standard_normal((count, self._pulsars, 3))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        first, second = np.triu_indices(self._pulsars, 1)
        return self._orf((directions @ directions.mT)[:, first, second])
