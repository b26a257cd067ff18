"""The ranks of a simulation-based calibration."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..support.arrays import Array
from .style import BLUE, GREY, RED, Width, inches, panels, styled

BINS = 10


@styled()
def rank_histograms(ranks: Sequence[tuple[str, Array]], width: Width) -> Figure:
    """One histogram under each finished label, with the band that holds 99% of uniform counts."""
    figure, axes = panels(len(ranks), width, 1.5)
    for panel, (title, own) in zip(axes, ranks, strict=True):
        panel.axhspan(*stats.binom.ppf([0.005, 0.995], len(own), 1 / BINS), color=GREY, alpha=0.2, linewidth=0)
        panel.hist(own, BINS, range=(0, 1), color=BLUE, histtype="step", linewidth=1.1)
        panel.set(title=title, xlim=(0, 1))
    figure.supxlabel("Rank of the injected value")
    return figure


@styled()
def pp_plot(ranks: Mapping[str, Array], marked: str, p_value: float, width: Width) -> Figure:
    """Every quantity's share of ranks below each level, in the pointwise 68%, 95% and 99.7% bands."""
    figure, (axes,) = panels(1, width, inches(width))
    count, grid = len(ranks[marked]), np.linspace(0, 1, 201)
    for level in (0.68, 0.95, 0.997):
        half_width = stats.norm.ppf(0.5 + level / 2) * np.sqrt(grid * (1 - grid) / count)
        axes.fill_between(grid, grid - half_width, grid + half_width, color=GREY, alpha=0.15, linewidth=0)
    for name, own in ranks.items():
        style = {"color": RED, "label": name} if name == marked else {"color": BLUE, "alpha": 0.5, "linewidth": 0.7}
        axes.plot(grid, np.searchsorted(np.sort(own), grid) / count, **style)
    axes.set(xlabel="Credible level", ylabel="Share of simulations below it", xlim=(0, 1), ylim=(0, 1))
    axes.legend(title=f"$p$ = {p_value:.2g}", loc="upper left")
    return figure
