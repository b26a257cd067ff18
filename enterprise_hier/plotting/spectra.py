"""Spectra, as the rms residual ρ in each frequency bin; and the residuals themselves."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..support.arrays import Array
from .densities import smooth_density
from .labels import pulsar_label
from .style import BLUE, COLOURS, ORANGE, Width, even_panels, inches, panels, styled, top_legend

FREQUENCY, POWER = r"$\log_{10}(f\,/\,\mathrm{Hz})$", r"$\log_{10}(\rho\,/\,\mathrm{s})$"
# A pulsar's panel shows this many decades below its loudest process.
DECADES = 4
JULIAN_2000, DAYS_A_YEAR = 51544.5, 365.25


class Curve(NamedTuple):
    """The 5%, 50% and 95% points of log10 ρ at each log10 frequency. Logarithmic axes would be far slower."""

    log_frequencies: Array
    low: Array
    median: Array
    high: Array


@styled()
def spectra_plot(pulsars: Mapping[str, Mapping[str, Curve]], width: Width) -> Figure:
    """A panel for each pulsar, with each process under its finished label."""
    figure, axes = even_panels(len(pulsars), width, 2.2 if len(pulsars) <= 2 else 1.5, 1.6, FREQUENCY, POWER)
    colours: dict[str, str] = {}
    handles = {}
    for panel, (pulsar, curves) in zip(axes, pulsars.items(), strict=True):
        for title, curve in curves.items():
            handles[title] = _draw_curve(panel, curve, colours.setdefault(title, COLOURS[len(colours) % len(COLOURS)]))
        if curves:
            top = max(curve.high.max() for curve in curves.values())
            panel.set_ylim(top - DECADES, top + 0.3)
        panel.margins(x=0)
        panel.locator_params(nbins=5, steps=[1, 5, 10])
        panel.set_title(pulsar_label(pulsar), y=1, pad=3)
    top_legend(figure, handles)
    return figure


@styled()
def violin_plot(
    log_frequencies: Array, draws: Array, ess: float, title: str, curves: Mapping[str, Curve], width: Width
) -> Figure:
    """The posterior of log10 ρ at each frequency, from `draws` of shape (draws, frequencies), under `curves`."""
    figure, (axes,) = panels(1, width, min(0.72 * inches(width), 3.6))
    gaps = np.diff(log_frequencies)
    half_widths = 0.47 * np.minimum(np.append(gaps, gaps[-1:] if len(gaps) else 1), 0.12)
    handles = {}
    for centre, half_width, own in zip(log_frequencies, half_widths, draws.T, strict=True):
        values, density = smooth_density(own, ess)
        reach = half_width * density / density.max()
        handles[title] = axes.fill_betweenx(
            values, centre - reach, centre + reach, facecolor=(BLUE, 0.45), edgecolor=BLUE, linewidth=0.4
        )
    low, high = axes.dataLim.intervaly
    for i, (name, curve) in enumerate(curves.items()):
        handles[name] = _draw_curve(axes, curve, (ORANGE, "black")[i % 2])
    top = max([high, *(curve.high.max() for curve in curves.values())])
    axes.set(xlabel=FREQUENCY, ylabel=POWER, ylim=(low, top + 0.22 * (top - low)))
    axes.legend(handles.values(), [f" {name}" for name in handles], loc="upper right")
    return figure


@styled()
def residual_plot(pulsars: Mapping[str, Array], width: Width) -> Figure:
    """A panel for each pulsar, from rows of MJDs, and residuals and their errors in seconds."""
    figure, axes = even_panels(len(pulsars), width, 1.35, 2.2, "Year", "Residual (μs)")
    years = {pulsar: 2000 + (rows[0] - JULIAN_2000) / DAYS_A_YEAR for pulsar, rows in pulsars.items()}
    limits = min(own.min() for own in years.values()) - 0.3, max(own.max() for own in years.values()) + 0.3
    for panel, (pulsar, rows) in zip(axes, pulsars.items(), strict=True):
        residuals, errors = 1e6 * rows[1:]
        panel.vlines(years[pulsar], residuals - errors, residuals + errors, color=BLUE, alpha=0.4, linewidth=0.5)
        panel.plot(years[pulsar], residuals, "o", color=BLUE, markersize=1.5, markeredgewidth=0)
        # A few poor observations must not flatten the rest.
        reach = 1.3 * np.quantile(np.abs(residuals) + errors, 0.97)
        panel.set(xlim=limits, ylim=(-reach, reach))
        panel.locator_params(axis="x", nbins=4, integer=True)
        panel.locator_params(axis="y", nbins=4)
        panel.set_title(pulsar_label(pulsar), y=1, pad=3)
    return figure


def _draw_curve(axes: Any, curve: Curve, colour: str) -> tuple[Any, Any]:
    band = axes.fill_between(curve.log_frequencies, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
    return band, *axes.plot(curve.log_frequencies, curve.median, color=colour)
