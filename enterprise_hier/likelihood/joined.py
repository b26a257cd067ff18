"""The coupled pulsars side by side, on the columns through which they are correlated."""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array, Index
from .kernels import eliminate
from .remainders import finished


@dataclass(frozen=True, eq=False)
class Covariance:
    """The prior covariance of the members' coefficients on the coupled columns, or slots, at a batch of points.

    Attributes
    ----------
    variances : shape (batch, members, slots)
        The totals of all processes, the pulsars' own too.
    spectra, overlaps, slots
        For each correlation: φ (batch, its slots); Γ (batch or 1, its slots or 1, members, members); its slots.
    """

    variances: Array
    spectra: tuple[Array, ...]
    overlaps: tuple[Array, ...]
    slots: tuple[Index, ...]

    def __getitem__(self, rows: slice | Index) -> "Covariance":
        overlaps = tuple(overlap[rows] if len(overlap) > 1 else overlap for overlap in self.overlaps)
        return Covariance(self.variances[rows], tuple(phi[rows] for phi in self.spectra), overlaps, self.slots)

    def between(self) -> Array:
        """Σ φ Γ over the processes, shape (batch, slots, members, members)."""
        batch, members, slots = self.variances.shape
        total = np.zeros((batch, slots, members, members))
        for spectrum, overlap, own in zip(self.spectra, self.overlaps, self.slots, strict=True):
            total[:, own] += spectrum[..., None, None] * overlap
        return total

    def correlations(self) -> tuple[Array, Index]:
        """The distinct matrices R - 1 of correlations, and which holds at each (point, slot).

        A frequency's sine and cosine have the same, which halves the work.
        """
        widths = np.sqrt(self.variances).swapaxes(1, 2)
        matrices = (self.between() / widths[..., :, None] / widths[..., None, :]).reshape(-1, *widths.shape[2:] * 2)
        is_new = np.append(True, (matrices[1:] != matrices[:-1]).any(axis=(1, 2)))
        return matrices[is_new], (np.cumsum(is_new) - 1).reshape(widths.shape[:2])


@dataclass(frozen=True, eq=False)
class Joined:
    """The members' remainders on the slots alone, and the covariance that is yet to be integrated over.

    Attributes
    ----------
    offset : shape (batch,)
    matrices : shape (batch, members, slots + 1, slots + 1)
    """

    offset: Array
    matrices: Array
    covariance: Covariance

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: slice | Index) -> "Joined":
        return Joined(self.offset[rows], self.matrices[rows], self.covariance[rows])

    @property
    def variances(self) -> Array:
        return self.covariance.variances

    def apart(self, variances: Array, device: str) -> Array:
        """ln L if the members were uncorrelated, with these `variances`."""
        matrices, flat = self._flat(variances)
        each = np.arange(len(flat))
        log_det, rest = eliminate(matrices, each, flat, each, device)
        return finished(self.offset, log_det.reshape(len(self), -1).sum(axis=1), self._summed(rest))

    def filtered(self, variances: Array) -> tuple[Array, Array]:
        """u = FᵀP⁻¹r and z = FᵀP⁻¹F, where P is a member's covariance with these `variances`.

        Their shapes are (batch, members, slots[, slots]).
        """
        from .sweeping import sweep

        matrices, flat = self._flat(variances)
        slots = flat.shape[1]
        u, z = np.empty(flat.shape), np.empty((*flat.shape, slots))
        sweep(matrices, flat, np.arange(slots, dtype=np.uintp), np.ones(flat.shape), u, z)
        return u.reshape(variances.shape), z.reshape(*variances.shape, slots)

    def _flat(self, variances: Array) -> tuple[Array, Array]:
        slots = variances.shape[2]
        return self.matrices.reshape(-1, slots + 1, slots + 1), np.ascontiguousarray(variances).reshape(-1, slots)

    def _summed(self, rest: Array) -> Array:
        return rest.reshape(len(self), -1, 1, 1).sum(axis=1)
