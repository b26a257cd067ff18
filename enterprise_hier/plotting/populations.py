"""Populations, and what they do to each pulsar's estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter1d

from ..support.arrays import Array
from .style import BLUE, GREY, ORANGE, Width, panels, styled, top_legend

# Inches for each pulsar's row. Beyond MAX_NAMED members, a population's plot has no room to name them.
ROW_HEIGHT, MAX_NAMED = 0.115, 80
# A band is a quantile of a few hundred curves, and is smoothed over this many points of its grid.
BAND_SMOOTHING = 2.5


@dataclass(frozen=True, eq=False)
class Members:
    """One population's members. Intervals have shape (members, 3): the 5%, 50% and 95% points.

    Attributes
    ----------
    label, names
        Finished labels of the parameter, and of each member.
    pooled, own, own_within
        Under the population; under the fixed priors; and under those, kept within the population's bounds.
    shared_range
        The values that both priors allow.
    presence
        The probability that each member's process is there, given which `pooled` holds; NaN if it always is.
    """

    label: str
    names: list[str]
    pooled: Array
    own: Array
    own_within: Array
    shared_range: tuple[float, float]
    presence: Array

    @property
    def tick_labels(self) -> list[str]:
        pairs = zip(self.names, self.presence, strict=True)
        return [name if np.isnan(chance) else f"{name} ({chance:.2f})" for name, chance in pairs]


class Against(NamedTuple):
    """A population's 5%, 50% and 95% points at each of its members' `values` of a property."""

    members: Members
    label: str
    values: Array
    low: Array
    median: Array
    high: Array


@styled()
def population_plot(
    populations: Sequence[tuple[Members, Sequence[Array]]], width: Width, trends: Sequence[Against] = ()
) -> Figure:
    """Each population's band (values, low, median, high), over its members' intervals; then the `trends`."""
    most = max(len(members.names) for members, _ in populations)
    rows_height = max(0.085 * most, 0.5) if most <= MAX_NAMED else 1.5
    figure, axes = panels(len(populations) + len(trends), width, 2.0 + rows_height, least_width=3.2)
    handles = {}
    for panel, (members, (values, *band)) in zip(axes, populations, strict=False):
        low, median, high = gaussian_filter1d(np.array(band), BAND_SMOOTHING * len(values) / 200, mode="nearest")
        shade = panel.fill_between(values, low, high, color=BLUE, alpha=0.25, linewidth=0)
        handles["population: median and 90% band"] = (shade, *panel.plot(values, median, color=BLUE))
        top = min(high.max(), 4 * median.max())
        intervals, under = (members.own, "fixed priors") if len(members.own) else (members.pooled, "the population")
        order, depth = np.argsort(intervals[:, 1]), top * rows_height / 1.3
        heights = -depth * (np.arange(len(order)) + 1) / (len(order) + 1)
        handles[f"pulsars, under {under}"] = _draw_intervals(panel, intervals[order], heights, GREY)
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set(xlabel=members.label, ylim=(-depth, 1.05 * top))
        panel.set_ylabel("Density")
        panel.yaxis.set_label_coords(-0.1, (depth + top / 2) / (depth + top))
        panel.set_yticks([tick for tick in panel.get_yticks() if 0 <= tick <= top])
        if len(order) <= MAX_NAMED:
            panel.set_yticks(heights, [members.tick_labels[i] for i in order], minor=True, fontsize=6)
    for panel, trend in zip(axes[len(populations) :], trends, strict=True):
        handles |= _draw_trend(panel, trend)
    top_legend(figure, handles | _presence_note([members for members, _ in populations]))
    return figure


def _draw_trend(axes: Any, trend: Against) -> dict[str, Any]:
    """Members that probably lack the process are faint."""
    order, members = np.argsort(trend.values), trend.members
    values, low, median, high = (row[order] for row in (trend.values, trend.low, trend.median, trend.high))
    shade = axes.fill_between(values, low, high, color=ORANGE, alpha=0.25, linewidth=0)
    line = axes.plot(values, median, color=ORANGE)
    intervals = members.own if len(members.own) else members.pooled
    colours = to_rgba_array(GREY, np.nan_to_num(members.presence, nan=1.0).clip(0.15, 1))
    axes.vlines(trend.values, intervals[:, 0], intervals[:, 2], color=colours, linewidth=0.9)
    axes.scatter(trend.values, intervals[:, 1], s=5, c=colours)
    axes.set(xlabel=trend.label, ylabel=members.label)
    return {"a new pulsar: median and 90% range": (shade, *line)}


def _presence_note(populations: Sequence[Members]) -> dict[str, Any]:
    has_optional = any(np.isfinite(members.presence).any() for members in populations)
    return {"if present (in brackets: its probability)": Patch(visible=False)} if has_optional else {}


@styled()
def shrinkage_plot(populations: Sequence[Members], width: Width) -> Figure:
    """Each member's interval under both priors. Where only one of them reaches, the panel is shaded."""
    most = max(len(members.names) for members in populations)
    figure, axes = panels(len(populations), width, min(1.1 + max(ROW_HEIGHT * most, 0.9), 60), least_width=1.3)
    handles: dict[str, Any] = {}
    previous = None
    for panel, members in zip(axes, populations, strict=True):
        rows = -np.arange(len(members.names), dtype=float)
        is_cut = not np.array_equal(members.own, members.own_within)
        title = "fixed prior, within the population's bounds" if is_cut else "fixed prior"
        handles[title] = _draw_intervals(panel, members.own_within, rows + 0.18, ORANGE)
        handles["population"] = _draw_intervals(panel, members.pooled, rows - 0.18, BLUE)
        if is_cut:
            whole = panel.hlines(rows + 0.18, *members.own[:, ::2].T, color=ORANGE, linewidth=0.6, linestyle=":")
            handles["fixed prior, over its whole range"] = whole
        if _shade_outside(panel, members.shared_range):
            handles["allowed by one prior only"] = Patch(color="0.92")
        is_named = members.tick_labels != previous or panel.get_subplotspec().is_first_col()
        panel.set_yticks(*((rows, members.tick_labels) if is_named else ([],)))
        panel.tick_params(axis="y", labelsize=7, length=0)
        panel.locator_params(axis="x", nbins=4)
        panel.set(xlabel=members.label, ylim=(0.3 - len(rows), 0.7))
        previous = members.tick_labels
    if "fixed prior, within the population's bounds" in handles:
        handles.pop("fixed prior", None)
    top_legend(figure, handles | _presence_note(populations))
    return figure


def _shade_outside(axes: Any, allowed: tuple[float, float]) -> bool:
    """Shade what the data reach outside `allowed`, and say whether there is any."""
    (least, most), (left, right) = axes.dataLim.intervalx, axes.get_xlim()
    parts = [(left, allowed[0])] * int(least < allowed[0]) + [(allowed[1], right)] * int(most > allowed[1])
    for start, stop in parts:
        axes.axvspan(start, stop, color="0.92", linewidth=0, zorder=0)
    axes.set_xlim(left, right)
    return bool(parts)


def _draw_intervals(axes: Any, intervals: Array, heights: Array, colour: str) -> tuple[Any, Any]:
    bars = axes.hlines(heights, intervals[:, 0], intervals[:, 2], color=colour, linewidth=0.9)
    return bars, *axes.plot(intervals[:, 1], heights, "o", color=colour, markersize=2.2)
