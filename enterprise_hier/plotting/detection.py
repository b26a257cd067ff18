"""The background paper's figures: pair correlations, null distributions and dropout factors."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from scipy import stats

from ..support.arrays import Array, chunks
from .labels import power_of_ten, pulsar_label
from .style import BLUE, COLOURS, GREY, RED, Width, inches, panels, styled

ASPECT = 0.72
# Inches for each pulsar's name, and the points that trace a null distribution.
NAME_WIDTH, TRACE_POINTS = 0.092, 400


@styled()
def correlation_plot(
    angles: Array, values: Array, errors: Array, curve_angles: Array, curves: Mapping[str, Array], width: Width
) -> Figure:
    """Binned estimates of A² Γ against angles in radians, under each titled curve and their sum."""
    figure, (axes,) = panels(1, width, ASPECT * inches(width))
    exponent = math.floor(math.log10(np.max(np.abs(values) + errors)))
    unit, degrees = 10.0**exponent, np.degrees(curve_angles)
    axes.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    for i, (title, curve) in enumerate(curves.items()):
        style = {"color": COLOURS[1 + i], "linestyle": "--"} if len(curves) > 1 else {"color": "black"}
        axes.plot(degrees, curve / unit, label=title, **style)
    if len(curves) > 1:
        axes.plot(degrees, sum(curves.values()) / unit, color="black", label="sum")
    axes.errorbar(np.degrees(angles), values / unit, errors / unit, fmt="o", color=BLUE, capsize=1.5, elinewidth=0.9)
    axes.set(xlim=(0, 180), xticks=range(0, 181, 30), xlabel=r"Separation $\xi_{ab}$ (degrees)")
    axes.set_ylabel(rf"$A^2\,\Gamma(\xi_{{ab}})$ / $10^{{{exponent}}}$")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.1 * (high - low) * (len(curves) > 1))
    axes.legend(loc="upper center", ncols=2 if len(curves) > 1 else 1)
    return figure


def survival(null: Array) -> tuple[Array, Array]:
    """Values of `null` that trace it out to its largest, and the share that reaches each."""
    spaced = np.concatenate([np.geomspace(1, len(null), TRACE_POINTS), np.linspace(1, len(null), TRACE_POINTS)])
    counts = np.unique(spaced.round().astype(int))
    return np.sort(null)[-counts], counts / len(null)


@styled()
def null_plot(values: Array, shares: Array, snr: float, p_value: float, title: str, width: Width) -> Figure:
    """A null distribution's `survival`, and the observed `snr`."""
    figure, (axes,) = panels(1, width, ASPECT * inches(width))
    limits = min(-1.0, snr - 0.5), max(values.max(), snr) + 0.5
    grid = np.linspace(*limits, 200)
    axes.step(values, shares, where="post", color=BLUE, label=f"{round(1 / shares.min()):,} {title}")
    axes.plot(grid, stats.norm.sf(grid), color=GREY, linestyle=":", label="standard normal")
    relation = r"\lesssim" if snr > values.max() else "="
    axes.axvline(snr, color=RED, label=f"observed: $p {relation} {power_of_ten(p_value)}$")
    axes.set(yscale="log", xlim=limits, ylim=(shares.min() / 2, 1.2))
    axes.set(xlabel="S/N of the optimal statistic", ylabel="Share that reach it")
    axes.legend(loc="lower left", frameon=True, edgecolor="none", framealpha=0.9)
    return figure


@styled()
def dropout_plot(factors: Mapping[str, float], errors: Mapping[str, float], kind: str, width: Width) -> Figure:
    """Pulsars from the largest factor down, in as many rows as their names need. A NaN comes last, with no point."""
    pulsars = sorted(factors, key=lambda pulsar: -np.nan_to_num(factors[pulsar], nan=-1))
    rows = math.ceil(len(pulsars) * NAME_WIDTH / (inches(width) - 0.7))
    per_row = math.ceil(len(pulsars) / rows)
    figure, axes = panels(math.ceil(len(pulsars) / per_row), width, 2.5, least_width=inches(width))
    for panel, part in zip(axes, chunks(len(pulsars), per_row), strict=True):
        values = np.clip([factors[pulsar] for pulsar in pulsars[part]], 1e-99, 1e99)
        spread = np.exp(np.nan_to_num([errors[pulsar] / max(factors[pulsar], 1e-99) for pulsar in pulsars[part]]))
        places, bars = np.arange(len(values)), [values - values / spread, values * spread - values]
        panel.axhline(1, color=GREY, linewidth=0.6, linestyle="--")
        panel.errorbar(places, values, bars, fmt="o", color=BLUE, elinewidth=0.9)
        names = [pulsar_label(pulsar) + " (none)" * math.isnan(factors[pulsar]) for pulsar in pulsars[part]]
        panel.set_xticks(places, names, rotation=90, fontsize=6.5 if per_row > 30 else 8)
        panel.set(yscale="log", xlim=(-0.7, per_row - 0.3), ylabel=f"Dropout factor\n({kind})")
        panel.grid(axis="x", color="0.93", linewidth=0.5)
    low, high = min(0.45, *(a.get_ylim()[0] for a in axes)), max(2.2, *(a.get_ylim()[1] for a in axes))
    for panel in axes:
        panel.set_ylim(low, high)
        if high / low < 1000:
            panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            panel.yaxis.set_minor_formatter(NullFormatter())
    return figure
