"""Posteriors: corner plots, and one parameter's under several models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import InputError
from ..support.arrays import Array
from .densities import Limits, draw_contours, draw_density, span
from .labels import Labels, label, plain
from .style import COLOURS, GREY, RED, WIDTHS, Plot, Width, finished, inches, panels, styled, top_legend

__all__ = ["corner_plot", "finished", "overlaid"]

Samples = Mapping[str, Array]

# The spectral index of a background from circular binaries.
BINARIES_INDEX = 13 / 3
LEAST_PANEL = 0.78


@styled()
def corner_plot(
    sets: Mapping[str, tuple[Samples, float]],
    names: Sequence[str],
    truth: Mapping[str, float],
    labels: Labels = None,
    width: Width | None = None,
) -> Figure:
    """Contours and marginals of `names`, from each titled set of samples and its ESS. One set needs no title."""
    count = len(names)
    texts = {name: label(name, labels, 16) for name in names}
    margin = 0.52 + 0.13 * max(text.count("\n") for text in texts.values()) + 0.1 * (count > 2)
    fitting = WIDTHS["column"] if count <= 3 else max(WIDTHS["page"], margin + LEAST_PANEL * count)
    side = fitting if width is None else inches(width)
    figure = Plot(figsize=(side, side))
    start, stop = margin / side, 1 - 0.08 / side
    grid = figure.add_gridspec(count, count, left=start, bottom=start, right=stop, top=stop, wspace=0.06, hspace=0.06)
    limits = {name: _limits([own[name] for own, _ in sets.values() if name in own], name, truth) for name in names}
    handles = {}
    for row, down in enumerate(names):
        for column, across in enumerate(names[: row + 1]):
            axes = figure.add_subplot(grid[row, column])
            for i, (title, (samples, ess)) in enumerate(sets.items()):
                colour = COLOURS[i % len(COLOURS)]
                if row == column and across in samples:
                    handles[plain(title, 24)] = draw_density(axes, samples[across], colour, ess)
                elif across in samples and down in samples:
                    draw_contours(axes, samples[across], samples[down], colour, ess)
            handles |= _marks(axes.axvline, across, truth)
            if row != column:
                _marks(axes.axhline, down, truth)
            axes.set(xlim=limits[across], ylim=(0, None) if row == column else limits[down])
            xlabel = texts[across] if row == count - 1 else None
            _corner_axes(axes, xlabel, texts[down] if column == 0 and row else None, (side - margin) / count)
    shown = {f" {title}": handle for title, handle in handles.items() if title}
    if shown:
        figure.legend(shown.values(), shown.keys(), loc="upper right", handletextpad=0.3)
    return figure


@styled()
def overlaid(
    sets: Mapping[str, Samples],
    names: Sequence[str],
    truth: Mapping[str, float] | None = None,
    labels: Labels = None,
    width: Width | None = None,
) -> Figure:
    """One panel for each parameter, with its density in each titled set that has it."""
    fitting: Width = "column" if len(names) == 1 else "page"
    figure, axes = panels(len(names), fitting if width is None else width, 2.1 if len(names) <= 4 else 1.6)
    handles: dict[str, Any] = {}
    marks: dict[str, Any] = {}
    for panel, name in zip(axes, names, strict=True):
        for i, (title, samples) in enumerate(sets.items()):
            if name in samples:
                handles[plain(title)] = draw_density(panel, samples[name], COLOURS[i % len(COLOURS)], fill=0.08)
        marks |= _marks(panel.axvline, name, truth or {})
        limits = _limits([samples[name] for samples in sets.values() if name in samples], name, truth or {})
        panel.set(xlabel=label(name, labels, 28), xlim=limits, ylim=(0, None))
        panel.locator_params(axis="x", nbins=4)
    top_legend(figure, handles | marks)
    return figure


def _is_background_index(name: str) -> bool:
    words = name.lower().split("_")
    return "gamma" in (words[0], words[-1]) and bool({"gw", "gwb", "crn", "curn"} & {words[0], words[-1]})


def _injected(name: str, truth: Mapping[str, float]) -> list[float]:
    """The value of `name`, if it has one. As in the corner package, None stands for none; so does NaN."""
    value = truth.get(name)
    try:
        values = [] if value is None else [np.asarray(value, dtype=float).item()]
    except (TypeError, ValueError):
        raise InputError(f"truth[{name!r}] must be one number, not {value!r}.") from None
    return list(filter(np.isfinite, values))


def _marks(line: Any, name: str, truth: Mapping[str, float]) -> dict[str, Any]:
    """Draws the lines that mark values of `name`, and returns them by their titles."""
    lines = {}
    if _is_background_index(name):
        lines[r"$\gamma = 13/3$"] = line(BINARIES_INDEX, color=GREY, linewidth=0.8, linestyle="--", zorder=3)
    for value in _injected(name, truth):
        lines["injected"] = line(value, color=RED, linewidth=0.8)
    return lines


def _limits(sets: Sequence[Array], name: str, truth: Mapping[str, float]) -> Limits:
    """The draws' range, widened to show what is marked."""
    low, high = span(sets)
    marked = np.array([BINARIES_INDEX] * _is_background_index(name) + _injected(name, truth))
    margin = 0.04 * (high - low)
    return (marked - margin).min(initial=low), (marked + margin).max(initial=high)


def _corner_axes(axes: Any, xlabel: str | None, ylabel: str | None, size: float) -> None:
    """Ticks and labels for a panel `size` inches wide. Only the outer ones have any."""
    small = size < 1.1
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4 if small else 5, steps=[1, 2, 5, 10], prune="both"))
    axes.tick_params(labelsize=7 if small else 8)
    if xlabel is None:
        axes.set_xticks([])
    else:
        axes.set_xlabel(xlabel, fontsize=8 if small else 9)
        axes.tick_params(axis="x", rotation=45 if small else 0)
        axes.xaxis.set_label_coords(0.5, -(0.36 if small else 0.22) / size)
    if ylabel is None:
        axes.set_yticks([])
    else:
        axes.set_ylabel(ylabel, fontsize=8 if small else 9)
        axes.yaxis.set_label_coords(-0.37 / size, 0.5)
