"""Tables of values, as colour."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..support.arrays import Array
from .style import WIDTHS, Width, inches, panels, styled

# Inches for one cell, and the most cells in which the values are written.
CELL_WIDTH, CELL_HEIGHT, MAX_WRITTEN = 0.36, 0.19, 600


@styled()
def heatmaps(
    tables: Mapping[str, Array],
    rows: Sequence[str],
    columns: Sequence[str],
    xlabel: str = "",
    top: float = 1.0,
    width: Width | None = None,
) -> Figure:
    """Each titled table of values from 0 to `top`, side by side, under finished labels."""
    needed = 1.7 + CELL_WIDTH * len(columns) * len(tables)
    fitting = next((size for size in WIDTHS.values() if size >= needed), min(needed, 40))
    across = fitting if width is None else inches(width)
    figure, axes = panels(len(tables), across, min(1.4 + CELL_HEIGHT * len(rows), 60), least_width=0.5)
    for panel, (title, values) in zip(axes, tables.items(), strict=True):
        # A mesh, unlike an image, stays sharp in a PDF.
        edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
        mesh = panel.pcolormesh(*edges, values, cmap="Blues", vmin=0, vmax=top)
        panel.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor")
        panel.set_yticks(*((range(len(rows)), rows) if panel is axes[0] else ([],)))
        panel.tick_params(length=0)
        panel.set(title=title, xlabel=xlabel, ylim=(len(rows) - 0.5, -0.5))
        if values.size > MAX_WRITTEN:
            figure.colorbar(mesh, ax=panel)
        else:
            _write_values(panel, values, top)
    return figure


def _write_values(axes: Any, values: Array, top: float) -> None:
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.6 * top else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=colour, in_layout=False)
