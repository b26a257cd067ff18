"""The optimal statistic: a weighted least-squares fit of correlation patterns to the pairs of pulsars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import rankdata

from ...errors import InputError
from ...model import Model
from ...results.result import Result
from ...results.summary import text_table
from ...support.arguments import whole_number
from ...support.arrays import Array, positions
from ...support.files import PathLike
from ..matching import Point, physical_points
from .orfs import ORFS, TITLES, orf_names
from .pairs import Bins, Pairs
from .products import MAX_DRAWS, Products, Search, unit_power_law

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...plotting.style import Width

# Below this share of the largest eigenvalue, the patterns cannot be told apart.
LEAST_EIGENVALUE = 1e-10


@dataclass(frozen=True, eq=False)
class OptimalStatistic:
    """What `optimal_statistic` returns.

    Attributes
    ----------
    amplitude_squared, error, snr : shape (draws,), or (draws, orfs) if `orf` was a list
        Â² at one cycle a year; its standard deviation if there are no correlations; and their ratio.
    gamma : shape (draws,)
        The index of the template.
    typical, pairs
        The draw nearest to the medians of the S/N and of the common parameters, and its pair correlations.
    """

    signal: str
    orfs: tuple[str, ...]
    amplitude_squared: Array
    error: Array
    gamma: Array
    typical: int
    pairs: Pairs

    @property
    def snr(self) -> Array:
        return self.amplitude_squared / self.error

    def __str__(self) -> str:
        snr, squares = (values.reshape(len(values), -1).T for values in (self.snr, self.amplitude_squared))
        rows = (
            [TITLES[orf], f"{own.mean():.2f}", f"{own.std():.2f}", f"{np.median(square):.3g}"]
            for orf, own, square in zip(self.orfs, snr, squares, strict=True)
        )
        table = text_table(rows, ["correlation", "mean S/N", "sd", "median A²"])
        return f"Optimal statistic of {self.signal} at {len(self.gamma)} point(s)\n\n{table}"

    def plot(self, path: PathLike | None = None, *, bins: int | None = None, width: "Width" = "column") -> "Figure":
        """The Hellings-Downs plot: the typical draw's binned pairs, under the curves that were fitted to them."""
        fitted = dict(zip(self.orfs, np.atleast_1d(self.amplitude_squared[self.typical]), strict=True))
        return plot_correlations(self.pairs.binned(bins), fitted, path, width)


def plot_correlations(
    bins: Bins, fitted: dict[str, float], path: PathLike | None = None, width: "Width" = "column"
) -> "Figure":
    """Binned pairs, with each pattern in `fitted` at its A²."""
    from ...plotting.detection import correlation_plot
    from ...plotting.style import finished

    angles = np.linspace(0, np.pi, 181)
    curves = {TITLES[orf]: square * ORFS[orf](np.cos(angles)) for orf, square in fitted.items()}
    return finished(correlation_plot(bins.angles, bins.correlations, bins.errors, angles, curves, width), path)


def optimal_statistic(
    result: Result | Point,
    model: Model,
    orf: str | Sequence[str] = "hd",
    draws: int = 1000,
    *,
    signal: str | None = None,
    gamma: float | None = None,
    workers: int | None = None,
) -> OptimalStatistic:
    """The optimal statistic at each of a result's first `draws`, or at one point given as a dictionary.

        Â² = Σ Γ_ab cross_ab / Σ Γ_ab² weight_ab,    error = (Σ Γ_ab² weight_ab)^-½    (see `Products`)

    Parameters
    ----------
    orf
        "hd", "monopole", "dipole", "gw_monopole", "gw_dipole" or "st". A list is fitted jointly.
    signal
        The common process's name, if there are several.
    gamma
        The index of the power law that serves as the template. By default each draw's own, or 13/3 if
        the common process is no power law.
    workers
        How many threads to use; by default one for each core.
    """
    orfs, search = orf_names(orf), Search.of(model, signal, gamma)
    draws = whole_number("draws", draws, 1, MAX_DRAWS)
    x, patterns = physical_points(result, model, draws), distinct_patterns(orfs, search.cosines)
    fits = search.each_batch(lambda products: fit(products, patterns), x, workers)
    squares, errors = map(np.concatenate, zip(*fits, strict=True))
    indices = search.indices(x)

    leading = orfs.index("hd") if "hd" in orfs else 0
    common = x[:, positions(search.process.first.spectrum.names, model.physical_names)]
    typical = _most_typical((squares / errors)[:, leading], common)
    pairs = _pairs(search, x[[typical]], indices[[typical]], patterns[leading])
    if isinstance(orf, str):
        squares, errors = squares[:, 0], errors[:, 0]
    return OptimalStatistic(search.process.label, orfs, squares, errors, indices, typical, pairs)


def distinct_patterns(orfs: Sequence[str], cosines: Array) -> Array:
    """Each Γ at each pair, shape (orfs, pairs)."""
    patterns = np.array([ORFS[orf](cosines) for orf in orfs])
    overlaps = np.linalg.eigvalsh(patterns @ patterns.T)
    if overlaps[0] <= LEAST_EIGENVALUE * overlaps[-1]:
        raise InputError(f"{len(cosines)} pair(s) of pulsars cannot tell {', '.join(orfs)} apart. Fit fewer.")
    return patterns


def fit(products: Products, patterns: Array) -> tuple[Array, Array]:
    """Each pattern's Â² and its error, shape (batch, orfs)."""
    covariance = np.linalg.inv((products.weight[:, None] * patterns) @ patterns.T)
    squares = np.einsum("bij,bj->bi", covariance, products.cross @ patterns.T)
    return squares, np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))


def _most_typical(snr: Array, common: Array) -> int:
    """The draw whose ranks are nearest to the middle, with the S/N counting as much as all the parameters."""
    offsets = rankdata(np.column_stack([snr, common]), axis=0) - (len(snr) + 1) / 2
    return int(np.argmin(offsets[:, 0] ** 2 + (offsets[:, 1:] ** 2).sum(axis=1) / max(common.shape[1], 1)))


def _pairs(search: Search, point: Array, index: Array, assumed: Array) -> Pairs:
    products = search.products(point, index)
    (cross,), (weight,), (z,) = products.cross, products.weight, products.z
    (spectrum,) = search.process.variances(point) / unit_power_law(search.frequencies, index)
    return Pairs(search.process.pulsars, np.arccos(search.cosines), cross / weight, weight**-0.5, z, spectrum, assumed)
