"""Figures from arrays. They are made without pyplot, so no window opens and nothing global changes."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ..support.arrays import Array, quantiles
from ..support.files import PathLike, replacing

BLUE, ORANGE, RED, GREY = "#1f6fb2", "#e08214", "#c0392b", "#777777"
COLOURS = (BLUE, ORANGE, "#2e8b57", "#8e44ad", RED, GREY)
BINS = 36


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never used."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plain(text: str, width: int = 200) -> str:
    """A user's text as a label: never mathtext, and broken at underscores if long."""
    words = textwrap.wrap(text.replace(" ", "\0").replace("_", "_ "), width, break_on_hyphens=False)
    return "\n".join(words).replace("_ ", "_").replace("\0", " ").replace("$", r"\$")


def finished(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        with replacing(path) as partial:
            figure.savefig(partial, format=Path(path).suffix[1:] or "png", dpi=130)
    return figure


def panels(count: int, columns: int = 4, size: tuple[float, float] = (3.2, 2.6)) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Plot(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def even_panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    """`panels` with fixed margins, for when they are too many to lay out by their contents."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = size[0] * columns + 0.4, size[1] * rows + 0.7
    figure = Plot(figsize=(width, height))
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width, "bottom": 0.6 / height, "top": 1 - 0.65 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.6 / size[0], hspace=0.8 / size[1], **margins)
    return figure, [figure.add_subplot(grid[i]) for i in range(count)]


def histogram(axes: Any, draws: Array, colour: str, label: str | None = None, limits: Any = None, **style: Any) -> None:
    density, edges = np.histogram(draws, BINS, range=limits or span([draws]), density=True)
    axes.stairs(density, edges, color=colour, label=label and plain(label), **({"linewidth": 1.3} | style))
    axes.set_yticks([])


def span(sets: Sequence[Array], include: float | None = None) -> tuple[float, float]:
    """A range that shows nearly all of each set of draws."""
    ends = [
        *(end for draws in sets for end in quantiles(draws, [0.001, 0.999])),
        *([] if include is None else [include]),
    ]
    low, high = min(ends), max(ends)
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def contours(axes: Any, x: Array, y: Array, limits: Sequence[tuple[float, float]], colour: str) -> None:
    """The regions that hold 68% and 95% of the draws."""
    counts, *edges = np.histogram2d(x, y, BINS, range=limits)
    density = gaussian_filter(counts, 1.0, mode="nearest").T
    ranked = np.sort(density.ravel())[::-1]
    levels = np.unique(
        [*ranked[np.searchsorted(np.cumsum(ranked), np.array([0.95, 0.68]) * ranked.sum())], 1.01 * ranked[0]]
    )
    centres = [np.concatenate([edge[:1], (edge[:-1] + edge[1:]) / 2, edge[-1:]]) for edge in edges]
    density = np.pad(density, 1, mode="edge")
    if len(levels) > 1:
        axes.contourf(*centres, density, levels, colors=[(colour, 0.25), (colour, 0.6)])
        axes.contour(*centres, density, levels[:-1], colors=colour, linewidths=0.7)


def corner_plot(samples: Mapping[str, Array], truth: Mapping[str, float]) -> Figure:
    names, count = list(samples), len(samples)
    side, margin = 1.35 * max(count, 2), 1.15
    figure = Plot(figsize=(side + margin + 0.2,) * 2)
    start, stop = margin / (side + margin + 0.2), 1 - 0.2 / (side + margin + 0.2)
    grid = figure.add_gridspec(count, count, left=start, bottom=start, right=stop, top=stop, wspace=0.06, hspace=0.06)
    # Bins stop where the draws do, or a posterior would seem to fall away at its prior's bound.
    binned = {name: span([samples[name]]) for name in names}
    limits = {name: _padded(span([samples[name]], truth.get(name)), name in truth) for name in names}
    for row, down in enumerate(names):
        for column, across in enumerate(names[: row + 1]):
            axes = figure.add_subplot(grid[row, column], xlim=limits[across])
            axes.locator_params(nbins=4, prune="both")
            axes.tick_params(labelsize=7)
            if row == column:
                histogram(axes, samples[across], BLUE, limits=binned[across])
            else:
                contours(axes, samples[across], samples[down], [binned[across], binned[down]], BLUE)
                axes.set_ylim(limits[down])
                if down in truth:
                    axes.axhline(truth[down], color=RED, linewidth=0.9)
            if across in truth:
                axes.axvline(truth[across], color=RED, linewidth=0.9)
            if row == count - 1:
                axes.set_xlabel(plain(across, 20), fontsize=8)
                axes.tick_params(axis="x", rotation=45)
            else:
                axes.set_xticks([])
            if column == 0 and row:
                axes.set_ylabel(plain(down, 20), fontsize=8)
            else:
                axes.set_yticks([])
    return figure


def overlaid(
    sets: Mapping[str, Mapping[str, Array]], names: Sequence[str], truth: Mapping[str, float] | None = None
) -> Figure:
    """One panel for each parameter, with a histogram from each labelled set that has it."""
    figure, axes = panels(len(names))
    # Matplotlib hides a label that starts with an underscore, so each starts with a space.
    handles = {}
    for panel, name in zip(axes, names, strict=True):
        limits = span([samples[name] for samples in sets.values() if name in samples], (truth or {}).get(name))
        for i, (label, samples) in enumerate(sets.items()):
            if name in samples:
                histogram(panel, samples[name], COLOURS[i % len(COLOURS)], limits=limits)
                handles[" " + plain(label)] = panel.patches[-1]
        if truth and name in truth:
            panel.axvline(truth[name], color=RED, linewidth=1)
        panel.set_xlabel(plain(name, 34), fontsize=9)
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=min(len(axes), 4), frameon=False)
    return figure


def heatmap(
    axes: Any, values: Array, rows: Sequence[str], columns: Sequence[str], title: str, top: float = 1.0
) -> None:
    """A table of values from 0 to `top`, written out where there is room."""
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
    axes.set_xticks(range(len(columns)), [plain(name) for name in columns], rotation=40, ha="right", fontsize=8)
    axes.set_yticks(range(len(rows)), [plain(name) for name in rows], fontsize=8)
    axes.set_title(title, fontsize=10)
    if values.size > 600:
        axes.figure.colorbar(image, ax=axes)
        return
    for (i, j), value in np.ndenumerate(values):
        axes.text(
            j, i, f"{value:.2f}", ha="center", va="center", fontsize=7, color="white" if value > 0.6 * top else "black"
        )


def table_size(rows: int, columns: int) -> tuple[float, float]:
    """Inches for a heatmap and its labels."""
    return 2.6 + 0.5 * columns, min(2.0 + 0.27 * rows, 60)


def _padded(limits: tuple[float, float], pad: bool) -> tuple[float, float]:
    margin = 0.02 * (limits[1] - limits[0]) * pad
    return limits[0] - margin, limits[1] + margin
