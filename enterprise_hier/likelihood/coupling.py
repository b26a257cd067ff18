"""Common processes that are correlated between pulsars."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..support.arrays import Array, Index, chunks
from .kernels import eliminate
from .remainders import Remainders, finished
from .spectra import VARIANCE_LIMITS, Spectrum

CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Correlation:
    """The covariance φ(x) Γ between pulsars of one process; Γ has a zero diagonal.

    Each pulsar's own variance is in its term. `slots` are the process's places among the coupled columns.
    `between` is Γ, of shape (members, members), or (slots, members, members) if it depends on frequency.
    """

    spectrum: Spectrum
    between: Array
    slots: Index


class Coupling:
    """Joins pulsars' remainders through the correlations of their common processes.

    Parameters
    ----------
    members
        The terms that are coupled.
    coupled : shape (members, slots)
        Where each coupled column stands among a member's common columns.
    sizes
        How many common columns each member has.
    """

    def __init__(
        self, correlations: Sequence[Correlation], members: Index, coupled: Index, sizes: Sequence[int]
    ) -> None:
        self.correlations, self.members = tuple(correlations), members
        edges = np.concatenate([[0], np.cumsum(sizes)])
        self._spans = [slice(start, stop) for start, stop in zip(edges[:-1], edges[1:], strict=True)]
        self._size = int(edges[-1])
        self._coupled = (coupled + edges[:-1, None]).T

    def log_likelihood(
        self, remainders: Sequence[Remainders], variances: Sequence[Array], spectra: Sequence[Array], device: str
    ) -> Array:
        """The members' joint ln L, from their remainders and common variances and each correlation's φ."""
        own = np.hstack(variances)
        values = np.sum([remainder.offset for remainder in remainders], axis=0)
        step = max(CHUNK_VALUES // self._size**2, 1)
        # Every batch fills the same entries, so the zeros are written once.
        matrices = np.zeros((min(step, len(own)), self._size + 1, self._size + 1))
        for part in chunks(len(own), step):
            blocks = [remainder.matrices[part] for remainder in remainders]
            batch = matrices[: len(blocks[0])]
            log_det, scale = self._assemble(batch, blocks, own[part], [spectrum[part] for spectrum in spectra])
            each = np.arange(len(batch))
            values[part] = finished(values[part] - 0.5 * log_det, *eliminate(batch, each, scale, each, device))
        return values

    def messages(
        self, remainders: Sequence[Remainders], variances: Sequence[Array], spectra: Sequence[Array]
    ) -> list[Array]:
        """What the other pulsars say about each member's common coefficients, averaged over the batch.

        Added to a member's remainder, its message makes the uncorrelated likelihood depend on that
        pulsar's noise nearly as the correlated one does (a cavity, as in expectation propagation).
        """
        own = np.hstack(variances)
        # A message acts in proportion to the common variance, so loud draws count for more.
        loudness = np.sqrt(own / own.sum(axis=0))
        messages = [np.zeros_like(remainder.matrices[0]) for remainder in remainders]
        for b in range(len(own)):
            blocks = [remainder.matrices[[b]] for remainder in remainders]
            mean, covariance = self._posterior(blocks, own[[b]], [spectrum[[b]] for spectrum in spectra])
            for message, span, (block,) in zip(messages, self._spans, blocks, strict=True):
                # The cavity is the member's marginal posterior, less its own data and its own prior.
                precision = _inverse(covariance[span, span])
                cavity = precision - block[:-1, :-1] - np.diag(1 / own[b, span])
                message[:-1, :-1] += cavity * np.outer(loudness[b, span], loudness[b, span])
                message[:-1, -1] += (precision @ mean[span] - block[:-1, -1]) * loudness[b, span] ** 2
        for message in messages:
            values, vectors = np.linalg.eigh(message[:-1, :-1])
            message[:-1, :-1] = (vectors * np.maximum(values, 0)) @ vectors.T
            message[-1, :-1] = message[:-1, -1]
        return messages

    def _posterior(self, blocks: Sequence[Array], own: Array, spectra: Sequence[Array]) -> tuple[Array, Array]:
        """The mean and covariance of all members' common coefficients, at a batch of one point."""
        matrix = np.zeros((1, self._size + 1, self._size + 1))
        _, scale = self._assemble(matrix, blocks, own, spectra)
        covariance = _inverse(matrix[0, :-1, :-1] + np.diag(1 / scale[0]))
        return covariance @ matrix[0, :-1, -1], covariance

    def _assemble(
        self, matrices: Array, blocks: Sequence[Array], own: Array, spectra: Sequence[Array]
    ) -> tuple[Array, Array]:
        """Fill the upper triangles of the array's Gram matrices, with the off-diagonal prior precision.

        For each slot the prior covariance is Φ = D R D, with the members' own widths on the diagonal
        of D and their correlations R. `eliminate` adds the diagonal of Φ⁻¹ itself, so that is returned
        as variances (batch, size), after ln det Φ less the sum of their logarithms (batch,).
        """
        width = np.sqrt(own[:, self._coupled])
        outer = width[..., :, None] * width[..., None, :]
        diagonal = np.arange(width.shape[-1])
        correlations = self._cross_covariance(spectra, outer.shape) / outer
        correlations[..., diagonal, diagonal] = 1.0
        inverse, log_det = _invert_distinct(correlations)
        inverse_diagonal = inverse[..., diagonal, diagonal]
        scale = own.copy()
        scale[:, self._coupled] /= inverse_diagonal
        matrices[:, self._coupled[:, :, None], self._coupled[:, None, :]] = inverse / outer
        matrices[:, -1, -1] = 0.0
        for span, block in zip(self._spans, blocks, strict=True):
            matrices[:, span, span] = block[:, :-1, :-1]
            matrices[:, span, -1] = block[:, :-1, -1]
            matrices[:, -1, -1] += block[:, -1, -1]
        return (log_det + np.log(inverse_diagonal).sum(axis=-1)).sum(axis=-1), scale

    def _cross_covariance(self, spectra: Sequence[Array], shape: tuple[int, ...]) -> Array:
        """Σ φ Γ over the processes, shape (batch, slots, members, members); NaN where a φ is negative."""
        cross = np.zeros(shape)
        for correlation, spectrum in zip(self.correlations, spectra, strict=True):
            variances = np.where(spectrum < 0, np.nan, np.minimum(spectrum, VARIANCE_LIMITS[1]))
            cross[:, correlation.slots] += variances[..., None, None] * correlation.between
        return cross


def _inverse(matrix: Array) -> Array:
    return cho_solve(cho_factor(matrix), np.eye(len(matrix)))


def _invert_distinct(matrices: Array) -> tuple[Array, Array]:
    """Inverses and log determinants of (batch, slots) matrices; with one process they are all the same."""
    first = matrices[:1, :1]
    distinct = first if np.abs(matrices - first).max() < 1e-13 else matrices
    with np.errstate(invalid="ignore"):
        inverse, log_det = np.linalg.inv(distinct), np.linalg.slogdet(distinct)[1]
    return np.broadcast_to(inverse, matrices.shape), np.broadcast_to(log_det, matrices.shape[:2])
