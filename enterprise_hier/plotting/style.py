"""The one style of all figures. They are made without pyplot, so no window opens and nothing global changes."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
from matplotlib.figure import Figure

from ..errors import InputError
from ..support.files import PathLike, replacing

# Okabe and Ito's colours, which readers with any colour vision tell apart.
BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d55e00", "#666666"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", RED, GREY)

#: A journal's "column" or "page", or inches.
Width = Literal["column", "page"] | float
WIDTHS, WIDTH_RANGE = {"column": 3.4, "page": 7.1}, (2, 40)
FORMATS = ("pdf", "svg", "eps", "ps", "png", "jpg", "jpeg", "tif", "tiff", "webp")

STYLE = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.labelsize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "axes.linewidth": 0.6,
    "axes.formatter.use_mathtext": True,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.direction": "in" for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.minor.size": 1.3 for axis in "xy"},
    "savefig.dpi": 200,
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style in place of the user's, for the length of a block or of a function that it decorates."""
    with matplotlib.style.context(["default", STYLE]):
        yield


class Plot(Figure):
    """A figure that keeps its style when drawn later, and that a notebook shows even if pyplot was never used."""

    def draw(self, renderer: Any) -> None:
        with styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=140)
        return image.getvalue()


def inches(width: Width) -> float:
    if isinstance(width, str) and width in WIDTHS:
        return WIDTHS[width]
    if isinstance(width, Real) and WIDTH_RANGE[0] <= float(width) <= WIDTH_RANGE[1]:
        return float(width)
    raise InputError(f"width must be 'column', 'page' or {WIDTH_RANGE[0]} to {WIDTH_RANGE[1]} inches, not {width!r}.")


def finished(figure: Figure, path: PathLike | None) -> Figure:
    """`figure`, saved to `path` if there is one, in the format that its suffix names."""
    if path is not None:
        kind = Path(path).suffix[1:].lower() or "png"
        if kind not in FORMATS:
            raise InputError(f"A figure's name must end in one of .{', .'.join(FORMATS)}, which {path} does not.")
        with replacing(path) as partial:
            figure.savefig(partial, format=kind)
    return figure


def panels(count: int, width: Width, height: float, least_width: float = 1.7) -> tuple[Figure, list[Any]]:
    """A figure of `count` panels, each `height` inches high, with as many in a row as `least_width` allows."""
    rows, columns = _grid(count, inches(width), least_width)
    figure = Plot(figsize=(inches(width), height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[i]) for i in range(count)]


def even_panels(
    count: int, width: Width, height: float, least_width: float, xlabel: str, ylabel: str
) -> tuple[Figure, list[Any]]:
    """`panels` that share their labels, with fixed margins: they may be too many to lay out by their contents."""
    across = inches(width)
    rows, columns = _grid(count, across, least_width)
    down = height * rows + 0.5
    figure = Plot(figsize=(across, down))
    margins = {"left": 0.55 / across, "right": 1 - 0.08 / across, "bottom": 0.42 / down, "top": 1 - 0.45 / down}
    grid = figure.add_gridspec(rows, columns, wspace=0.45 * columns / across, hspace=0.42 / (height - 0.42), **margins)
    figure.supxlabel(xlabel, x=0.5 + 0.24 / across, y=0.04 / down)
    figure.supylabel(ylabel, x=0.04 / across)
    return figure, [figure.add_subplot(grid[i]) for i in range(count)]


def top_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """One legend above all panels, in as few rows as fit."""
    if not handles:
        return
    entry = 0.45 + 0.055 * max(map(len, handles))
    columns = max(min(int(figure.get_figwidth() / entry), len(handles)), 1)
    place: Any = "outside upper center" if figure.get_layout_engine() else "upper center"
    # Matplotlib hides a label that starts with an underscore, so each starts with a space.
    labels = [f" {label}" for label in handles]
    figure.legend(handles.values(), labels, loc=place, ncols=columns, borderaxespad=0.1, handletextpad=0.3)


def _grid(count: int, width: float, least_width: float) -> tuple[int, int]:
    """Rows and columns, with the last row as full as it can be."""
    rows = math.ceil(count / max(int(width / least_width), 1))
    return rows, math.ceil(count / rows)
