"""How often data without correlations would give the optimal statistic's S/N."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from ...errors import InputError
from ...model import Model
from ...results.result import Result
from ...support.arguments import generator, whole_number
from ...support.arrays import Array, chunks
from ...support.files import PathLike
from ..matching import Point, physical_points
from .nulls import Averages, PhaseShifts, SkyScrambles
from .orfs import ORFS, TITLES, orf_names
from .products import MAX_DRAWS, Search
from .statistic import distinct_patterns
from .threads import in_threads

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...plotting.style import Width

NULLS = {"phase": "phase shifts", "sky": "sky scrambles"}
COUNT_RANGE = (10, 100_000_000)
# Each block has its own seed, so the threads do not change the result.
BLOCK = 2500
# Values within rounding of the observed one count as reaching it.
TIE = 1e-5


@dataclass(frozen=True, eq=False)
class Significance:
    """What `significance` returns.

    Attributes
    ----------
    snr
        The observed S/N: its mean over `draws` points.
    null
        The same mean under each shift or scramble.
    independent
        For sky scrambles, how many orthogonal ones the array has room for; NaN for phase shifts.
    """

    kind: str
    orf: str
    draws: int
    snr: float
    null: Array
    independent: float

    @property
    def exceeding(self) -> int:
        """How many of `null` reach `snr`."""
        return int((self.null >= self.snr - TIE).sum())

    @property
    def resolution(self) -> float:
        """The smallest p-value that this many shifts can give."""
        return 1 / (len(self.null) + 1)

    @property
    def p_value(self) -> float:
        """The share that reach `snr`, with the real data counted as one of them. It is never zero."""
        return (self.exceeding + 1) * self.resolution

    @property
    def interval(self) -> tuple[float, float]:
        """The Clopper-Pearson 90% interval of the p-value that endless shifts would give."""
        low, high = stats.binomtest(self.exceeding, len(self.null)).proportion_ci(0.9)
        return float(low), float(high)

    @property
    def sigma(self) -> float:
        """The one-sided Gaussian equivalent of `p_value`."""
        return float(stats.norm.isf(min(self.p_value, 1 - self.resolution)))

    def __str__(self) -> str:
        what = f"mean {TITLES[self.orf]} S/N of {self.draws:,} draws" if self.draws > 1 else f"{TITLES[self.orf]} S/N"
        text = f"{self.exceeding:,} of {len(self.null):,} {NULLS[self.kind]} reach the {what}, {self.snr:.2f}: "
        low, high = self.interval
        if self.exceeding:
            text += f"p = {self.p_value:.2g} ({self.sigma:.1f}σ; 90% interval {low:.2g} to {high:.2g})."
        else:
            text += f"p is below about {high:.1g}, which is as far as this many can tell."
        if self.kind == "sky":
            text += f" The array has room for about {self.independent:.0f} independent scrambles."
        return text

    def plot(self, path: PathLike | None = None, *, width: "Width" = "column") -> "Figure":
        """The share of the null distribution above each S/N, with the observed one marked."""
        from ...plotting.detection import null_plot, survival
        from ...plotting.style import finished

        return finished(null_plot(*survival(self.null), self.snr, self.p_value, NULLS[self.kind], width), path)


def significance(
    result: Result | Point,
    model: Model,
    null: str = "phase",
    count: int = 10_000,
    *,
    orf: str = "hd",
    draws: int = 1000,
    signal: str | None = None,
    gamma: float | None = None,
    seed: int | None = 0,
    workers: int | None = None,
) -> Significance:
    """The optimal statistic's S/N against `count` phase shifts (`null="phase"`) or sky scrambles (`"sky"`).

    Given a result, each shift is applied to all of its first `draws`, and the mean S/N is compared with the
    observed mean. The noise is not fitted again, since no shift changes an uncorrelated model's posterior.
    The other arguments are `optimal_statistic`'s.
    """
    if not isinstance(null, str) or null not in NULLS:
        raise InputError(f"null must be 'phase' or 'sky', not {null!r}.")
    if not isinstance(orf, str):
        raise InputError(f"significance tests one correlation at a time, such as orf='hd', not {orf!r}.")
    orfs, search = orf_names(orf), Search.of(model, signal, gamma)
    if null == "sky" and "monopole" in orf:
        raise InputError("A monopole is the same wherever the pulsars are, so no scramble changes it. Use 'phase'.")
    count = whole_number("count", count, *COUNT_RANGE)
    draws = whole_number("draws", draws, 1, MAX_DRAWS)
    x, (pattern,) = physical_points(result, model, draws), distinct_patterns(orfs, search.cosines)

    rng, averages = generator(seed), Averages.of(search, x, pattern, workers)
    source = PhaseShifts(averages, pattern) if null == "phase" else SkyScrambles(averages, ORFS[orf])
    sizes = [part.stop - part.start for part in chunks(count, BLOCK)]
    blocks = zip(sizes, rng.spawn(len(sizes)), strict=True)
    values = np.concatenate(in_threads(lambda block: source.draw(*block), blocks, workers))
    independent = source.independent(rng) if isinstance(source, SkyScrambles) else np.nan
    return Significance(null, orf, len(x), float(averages.cross @ pattern), values, independent)
