"""A proposal for all EFACs and EQUADs, from a grid for each backend.

Given the signals, backends are nearly independent. So a few two-dimensional grids do what would
take a fitted proposal tens of thousands of draws. All is in the prior's quantiles u.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from ...importance.weights import resample
from ...support.arrays import Array, Index, log_sum_exp, open_unit
from . import tuning

#: From points u (points, backends × k) to Δln L (anchors, backends, points).
Gains = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class WhiteGrids:
    """q(u) = Σ_m s_m Π_b q_mb(u_b), where each q_mb is constant within a cell.

    Attributes
    ----------
    edges : shape (backends, k, cells + 1)
        For each of a backend's k parameters.
    masses : shape (1 + anchors, backends, cells ** k)
        The mean of the anchors' slices, and then each of them.
    """

    edges: Array
    masses: Array

    @classmethod
    def fit(cls, gains: Gains, shape: tuple[int, ...], earlier: "WhiteGrids | None" = None) -> "WhiteGrids":
        """For `shape` (backends, k). The cells close in on the slices from the prior, or from an `earlier` grid."""
        edges = earlier.edges if earlier else np.tile(np.linspace(0, 1, tuning.CELLS + 1), (*shape, 1))
        for power in tuning.WARM_POWERS if earlier else tuning.COLD_POWERS:
            edges = _placed(edges, _masses(power * gains(_centres(edges)), edges).mean(axis=0))
        log_slices = gains(_centres(edges))
        broad = _masses(tuning.BROAD_POWER * log_slices, edges).mean(axis=0)
        share = tuning.BROAD_SHARE / max(shape[0], 2)
        each = (1 - share) * _masses(log_slices, edges) + share * (0.98 * broad + 0.02 * _volumes(edges))
        return cls(edges, np.concatenate([each.mean(axis=0, keepdims=True), each]))

    @property
    def shares(self) -> Array:
        anchors = len(self.masses) - 1
        return np.array([1 - tuning.JOINT_SHARE, *[tuning.JOINT_SHARE / anchors] * anchors])

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draws of shape (n, backends × k)."""
        backends, k, _ = self.edges.shape
        chosen, cells = resample(self.shares, n, rng), np.empty((n, backends), dtype=np.intp)
        for m in np.unique(chosen):
            for b in range(backends):
                cells[chosen == m, b] = resample(self.masses[m, b], int((chosen == m).sum()), rng)
        return self._within(cells, rng.random((n, backends, k)))

    def log_prob(self, u: Array) -> Array:
        backends, k, _ = self.edges.shape
        inner_edges = self.edges.reshape(backends * k, -1)[:, 1:-1]
        along = np.array(
            [np.searchsorted(own, column, side="right") for own, column in zip(inner_edges, u.T, strict=True)]
        )
        cells = np.ravel_multi_index(tuple(along.reshape(backends, k, -1).swapaxes(0, 1)), (tuning.CELLS,) * k)
        log_densities = np.log(self.masses / _volumes(self.edges))[:, np.arange(backends)[:, None], cells]
        return log_sum_exp(np.log(self.shares)[:, None] + log_densities.sum(axis=1), axis=0)

    def summit(self) -> Array:
        """The middle of each backend's densest cell."""
        return self._within((self.masses[0] / _volumes(self.edges)).argmax(axis=1)[None], 0.5)[0]

    def quantiles(self, level: float) -> Array:
        """Of each parameter's marginal."""
        marginals = _marginals(self.masses[0], self.edges.shape[1]).reshape(-1, tuning.CELLS)
        pairs = zip(marginals, self.edges.reshape(len(marginals), -1), strict=True)
        return np.array([np.interp(level, np.cumsum([0, *masses]), edges) for masses, edges in pairs])

    def _within(self, cells: Index, fractions: Array | float) -> Array:
        """Points at these `fractions` of the `cells` (n, backends)."""
        backends, k, _ = self.edges.shape
        along = np.stack(np.unravel_index(cells, (tuning.CELLS,) * k), axis=-1)
        low, high = (self.edges[np.arange(backends)[:, None], np.arange(k), along + step] for step in (0, 1))
        return open_unit(low + fractions * (high - low)).reshape(len(cells), -1)


def _on_cells(along_each: Array) -> Array:
    """Values along each parameter (backends, k, cells), repeated for every cell: (backends, k, cells ** k)."""
    k = along_each.shape[1]
    return along_each[:, np.arange(k)[:, None], np.indices((tuning.CELLS,) * k).reshape(k, -1)]


def _volumes(edges: Array) -> Array:
    return _on_cells(np.diff(edges)).prod(axis=1)


def _centres(edges: Array) -> Array:
    """Shape (cells ** k, backends × k)."""
    centres = _on_cells(_middles(edges))
    return open_unit(centres.reshape(-1, centres.shape[-1]).T)


def _masses(log_densities: Array, edges: Array) -> Array:
    log_masses = np.nan_to_num(log_densities, nan=-1e100, posinf=-1e100, neginf=-1e100) + np.log(_volumes(edges))
    masses = np.exp(log_masses - log_masses.max(axis=-1, keepdims=True))
    return masses / masses.sum(axis=-1, keepdims=True)


def _marginals(masses: Array, k: int) -> Array:
    """From (backends, cells ** k) to (backends, k, cells)."""
    table = masses.reshape(len(masses), tuning.CELLS, -1)
    sums: Sequence[Array] = [table.sum(axis=2), table.sum(axis=1)]
    return np.stack(sums[:k], axis=1)


def _placed(edges: Array, masses: Array) -> Array:
    """New edges at the quantiles of the marginals. A cell's neighbours count too, since a peak may lie between."""
    marginals = _marginals(masses, edges.shape[1])
    spread = marginals + 0.3 * maximum_filter1d(marginals, 3, axis=-1)
    shares = spread / spread.sum(axis=-1, keepdims=True)
    wanted = (1 - tuning.PRIOR_CELLS) * shares + tuning.PRIOR_CELLS * np.diff(edges)
    rows = zip(edges.reshape(-1, tuning.CELLS + 1), wanted.reshape(-1, tuning.CELLS), strict=True)
    return np.array([_graded(_even(old, own)) for old, own in rows]).reshape(edges.shape)


def _graded(edges: Array) -> Array:
    """Edges whose cells widen only gradually. The middle of a wide cell beside a peak would miss the peak's tail."""
    fine = np.interp(np.linspace(0, tuning.CELLS, 8 * tuning.CELLS + 1), np.arange(tuning.CELLS + 1), edges)
    distances = np.abs(_middles(fine)[:, None] - _middles(edges))
    widths = (np.diff(edges) + tuning.GRADING * distances).min(axis=1).clip(min=tuning.NARROWEST_CELL)
    return _even(fine, np.diff(fine) / widths)


def _even(edges: Array, amounts: Array) -> Array:
    """Edges from 0 to 1 that share out evenly the `amounts` between the given ones."""
    sums = np.cumsum([0, *amounts])
    return np.interp(np.linspace(0, sums[-1], tuning.CELLS + 1), sums, edges)


def _middles(edges: Array) -> Array:
    return (edges[..., 1:] + edges[..., :-1]) / 2
