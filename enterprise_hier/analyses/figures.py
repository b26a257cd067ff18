"""The plots that analysts read: populations, shrinkage and noise spectra."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..errors import InputError, nearest
from ..model import Model
from ..plotting.figures import BLUE, COLOURS, GREY, ORANGE, even_panels, finished, panels, plain
from ..results.result import Result
from ..support.arrays import Array, quantiles
from ..support.files import PathLike

INTERVAL = (0.05, 0.5, 0.95)
SPECTRUM_DRAWS = 500


def interval_table(result: Result) -> dict[str, Array]:
    """The 5%, 50% and 95% points of each physical parameter. Under "fixed_prior" in `tables`, plots use it."""
    return {
        name: quantiles(result.samples[name], INTERVAL)
        for name in result.records.description.physical_names or result.samples
    }


def plot_populations(result: Result, fixed: Result | None = None, *, path: PathLike | None = None) -> Figure:
    """Each population's density with its 90% band, over the pulsars' medians and 90% intervals.

    With `fixed`, the result of the same PTA with no populations, the intervals are the pulsars' own.
    """
    own, populations = _own_estimates(result, fixed), list(_populations(result))
    estimates = own or interval_table(result)
    figure, axes = panels(len(populations), columns=2, size=(5.0, 3.4))
    for panel, (label, names) in zip(axes, populations, strict=True):
        band = result.records.tables.bands[label]
        panel.fill_between(
            band.value, band.low, band.high, color=BLUE, alpha=0.25, linewidth=0, label="population, 90% band"
        )
        panel.plot(band.value, band.median, color=BLUE)
        points = np.array(sorted((estimates[name] for name in names), key=lambda interval: interval[1]))
        top = min(band.high.max(), 2.5 * band.median.max())
        heights = -top * (0.06 + 0.5 * (np.arange(len(points)) + 0.5) / len(points))
        _intervals(panel, points, heights, GREY, "pulsars, under " + ("fixed priors" if own else "the population"))
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set(xlabel=plain(label), ylabel="density", ylim=(-0.62 * top, 1.05 * top))
        panel.set_yticks([tick for tick in panel.get_yticks() if 0 <= tick <= top])
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return finished(figure, path)


def plot_shrinkage(result: Result, fixed: Result | None = None, *, path: PathLike | None = None) -> Figure:
    """Each pulsar's median and 90% interval under its fixed prior and under the population.

    `fixed` is the result with no populations: `reweight(result, model.with_populations(None))`.
    A result that the command line wrote has those intervals stored.
    """
    own, populations = _own_estimates(result, fixed), list(_populations(result))
    if not own:
        raise InputError("plot_shrinkage needs `fixed`, such as reweight(result, model.with_populations(None)).")
    pooled, owners = interval_table(result), result.records.description.owners
    figure, axes = panels(
        len(populations), size=(3.3, min(1.3 + 0.24 * max(len(names) for _, names in populations), 60))
    )
    previous = None
    for i, (panel, (label, names)) in enumerate(zip(axes, populations, strict=True)):
        rows = -np.arange(len(names), dtype=float)
        _intervals(panel, np.array([own[name] for name in names]), rows + 0.17, ORANGE, "fixed prior")
        _intervals(panel, np.array([pooled[name] for name in names]), rows - 0.17, BLUE, "hierarchical")
        pulsars = [owners[name] or "" for name in names]
        ticks = [plain(text) for text in (pulsars if all(pulsars) and len(set(pulsars)) == len(names) else names)]
        panel.set_yticks(rows, [""] * len(rows) if ticks == previous and i % 4 else ticks, fontsize=8)
        panel.set(xlabel=plain(label), ylim=(-len(names) + 0.3, 0.7))
        previous = ticks
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return finished(figure, path)


def plot_spectra(
    result: Result, model: Model, pulsars: Sequence[str] | None = None, *, path: PathLike | None = None
) -> Figure:
    """The median and 90% band of each Fourier process's residual power, for `pulsars` (by default all)."""
    if (likelihood := model.likelihood.by_pulsar) is None:
        raise InputError("plot_spectra needs a model whose likelihood has a term for each pulsar.")
    terms = {term.pulsar: term for term in likelihood.terms}
    shown = list(terms) if pulsars is None else [pulsars] if isinstance(pulsars, str) else list(pulsars)
    for pulsar in shown:
        if pulsar not in terms:
            raise InputError(f"{pulsar!r} is not a pulsar of the model. The nearest are {nearest(pulsar, terms)}.")
    figure, axes = even_panels(
        len(shown), columns=max(5, math.isqrt(len(shown))), size=(2.8, 2.3) if len(shown) > 2 else (5.0, 3.6)
    )
    colours: dict[str, str] = {}
    lines = {}
    for panel, pulsar in zip(axes, shown, strict=True):
        tops = []
        for process in terms[pulsar].processes:
            if process.frequencies is None or not process.spectrum.names:
                continue
            x = np.column_stack([result.draws(name)[:SPECTRUM_DRAWS] for name in process.spectrum.names])
            # Logarithms on linear axes, since ticks on logarithmic ones take most of the time.
            low, median, high = np.log10(np.quantile(process.spectrum(x)[:, ::2], INTERVAL, axis=0)) / 2
            frequencies = np.log10(process.frequencies[::2])
            colour = colours.setdefault(process.label, COLOURS[len(colours) % len(COLOURS)])
            panel.fill_between(frequencies, low, high, color=colour, alpha=0.25, linewidth=0)
            (lines[plain(process.label)],) = panel.plot(frequencies, median, color=colour)
            tops.append(high.max())
        if tops:
            panel.set_ylim(max(tops) - 4, max(tops) + 0.3)
        panel.locator_params(nbins=5, steps=[1, 5, 10])
        panel.set_title(plain(pulsar), fontsize=10, y=1)
    width, height = figure.get_size_inches()
    figure.supxlabel("log10 frequency (Hz)", fontsize=10, y=0.08 / height)
    figure.supylabel("log10 rms residual in each bin (s)", fontsize=10, x=0.08 / width)
    top = (0.5, 1 - 0.02 / height)
    figure.legend(
        lines.values(),
        lines.keys(),
        loc="upper center",
        bbox_to_anchor=top,
        borderaxespad=0,
        ncols=max(len(lines), 1),
        frameon=False,
    )
    return finished(figure, path)


def _populations(result: Result) -> Iterator[tuple[str, list[str]]]:
    """Each population's label and members, one dimension at a time."""
    description, _, tables = result.records
    if not tables.bands:
        raise InputError("The result has no populations to plot.")
    for factor in description.prior.factors:
        for axis, label in enumerate(factor.label):
            if label in tables.bands:
                yield label, [member[axis] for member in factor.members]


def _own_estimates(result: Result, fixed: Result | None) -> Mapping[str, Array]:
    own = interval_table(fixed) if fixed else result.records.tables.fixed_prior
    if own and (missing := [name for _, names in _populations(result) for name in names if name not in own]):
        raise InputError(f"The fixed-prior result has no {missing[0]}; it must be of the same PTA.")
    return own


def _intervals(axes: Any, intervals: Array, heights: Array, colour: str, label: str) -> None:
    axes.hlines(heights, intervals[:, 0], intervals[:, 2], color=colour, linewidth=1)
    axes.plot(intervals[:, 1], heights, "o", color=colour, markersize=2.8, label=label)
