"""One pulsar's residuals, its processes and what they leave, against time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from ..support.arrays import Array
from .labels import Labels, power_of_ten, pulsar_label, signal_label
from .style import COLOURS, GREY, RED, Plot, Width, inches, styled, top_legend

# The radio bands' limits in MHz, and their colours.
BAND_EDGES = (500, 960, 2048)
BAND_COLOURS = (RED, COLOURS[1], COLOURS[0], COLOURS[2])
BAND_NAMES = ("below 500 MHz", "500 to 960 MHz", "960 to 2048 MHz", "above 2048 MHz")
LEVELS = (0.05, 0.5, 0.95)
# Intervals are pale but opaque: hundreds of translucent ones would add up to hide the points.
TINT = 0.3
PANEL_HEIGHT, MICROSECOND = 1.0, 1e-6
# With more TOAs, the points of a vector figure are stored as an image.
MAX_VECTOR_TOAS = 1000


@styled()
def reconstruction_plot(
    pulsar: str, data: Array, delays: Mapping[str, Array], p_value: float, labels: Labels, width: Width
) -> Figure:
    """`data` has rows of MJDs, radio frequencies, residuals, errors and whitened residuals; `delays` rows of draws."""
    mjds, frequencies, residuals, errors, whitened = data
    bands, count = np.digitize(frequencies, BAND_EDGES), len(delays) + 2
    figure = Plot(figsize=(inches(width), PANEL_HEIGHT * count + 0.7), layout="constrained")
    axes = figure.subplots(count, sharex=True)
    _points(axes[0], mjds, bands, np.array([residuals - errors, residuals, residuals + errors]) / MICROSECOND)
    _name(axes[0], f"{pulsar_label(pulsar)}: residuals", "µs")
    for panel, (name, draws) in zip(axes[1:], delays.items(), strict=False):
        _points(panel, mjds, bands, np.quantile(draws, LEVELS, axis=0) / MICROSECOND)
        _name(panel, f"{signal_label(name, labels)}: median and 90% interval", "µs")
    _points(axes[-1], mjds, bands, np.array([whitened] * 3))
    # A right model has a residual beyond these lines once in twenty data sets.
    for limit in np.array([-1, 1]) * stats.norm.isf(0.025 / len(whitened)):
        axes[-1].axhline(limit, color=GREY, linewidth=0.6, linestyle="--")
    chance = f"= {power_of_ten(p_value)}" if p_value > 1e-10 else "< 10^{-10}"
    _name(axes[-1], f"whitened residuals: $p {chance}$", r"$\sigma$")
    axes[-1].set_xlabel("MJD")
    figure.align_ylabels()
    keys = {BAND_NAMES[b]: Line2D([], [], color=BAND_COLOURS[b], marker="o", linestyle="") for b in np.unique(bands)}
    top_legend(figure, keys)
    return figure


def _points(axes: Any, mjds: Array, bands: Any, values: Array) -> None:
    """`values` has rows of lower ends, middles and upper ends."""
    low, middle, high = values
    colours, as_image = to_rgba_array(BAND_COLOURS)[bands], len(mjds) > MAX_VECTOR_TOAS
    axes.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    axes.vlines(mjds, low, high, colors=1 - TINT * (1 - colours), linewidth=0.6, rasterized=as_image)
    axes.scatter(mjds, middle, s=2.5, c=colours, linewidths=0, zorder=3, rasterized=as_image)


def _name(axes: Any, title: str, unit: str) -> None:
    axes.set_title(title, loc="left", pad=2.5)
    axes.set_ylabel(unit)
