"""The report's figures, section by section. Each is drawn only when asked for, so that it can fail alone."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..analyses.detection.pairs import Bins
from ..analyses.detection.significance import NULLS
from ..analyses.detection.statistic import plot_correlations
from ..analyses.figures import plot_populations, plot_shrinkage
from ..analyses.sensitivity import Sensitivity
from ..analyses.spectra import FreeSpectrum, plot_bands, plot_violins
from ..plotting.detection import dropout_plot, null_plot
from ..plotting.spectra import Curve, residual_plot
from ..plotting.style import Width
from ..results.result import Result
from ..support.arrays import Array
from .answers import common_names
from .findings import RESIDUALS, SPECTRA, VIOLINS, Findings, stored_matrices

CORNER_SIZE, MAX_CORNERS, MAX_BACKGROUND = 8, 4, 4
# Up to this many pulsars, their dropout factors fit in a column.
COLUMN_PULSARS = 12
CONTOURS = "Contours hold 68% and 95% of the posterior."


class Drawing(NamedTuple):
    title: str
    caption: str
    draw: Callable[[], Figure]


def background(result: Result, findings: Findings, fixed_draws: Mapping[str, Array]) -> Iterator[Drawing]:
    names = [name for name in common_names(result) if "rho" not in name][:MAX_BACKGROUND]
    if names and findings.fixed and fixed_draws:
        others = {"fixed priors": Result(dict(fixed_draws), math.nan, math.nan, findings.fixed.ess)}
        both = partial(result.plot_corner, names, others=others, title="learned priors")
        yield Drawing("Common process", CONTOURS, both)
    elif names:
        yield Drawing("Common process", CONTOURS, partial(result.plot_corner, names))
    for (signal,), rows in stored_matrices(result, VIOLINS).items():
        draw = partial(plot_violins, FreeSpectrum(signal, rows[0], rows[2:], rows[1]), result.ess)
        yield Drawing(f"Free spectrum of {signal}", "The rms residual in each frequency bin.", draw)
    if statistic := findings.statistic:
        draw = partial(plot_correlations, Bins(*np.array(statistic.bins)), {"hd": statistic.amplitude_squared})
        caption = "Pairs of pulsars in bins of angle, at a typical draw. Errors count the covariance between pairs."
        yield Drawing("Correlations", caption, draw)
    for kind, null in (("phase", findings.phase), ("sky", findings.sky)):
        if null:
            trace = np.array(null.values), np.array(null.shares)
            draw = partial(null_plot, *trace, null.snr, null.p_value, NULLS[kind], "column")
            yield Drawing(NULLS[kind].capitalize(), "The S/N with the correlations destroyed, and the real one.", draw)
    if dropout := findings.dropout:
        unknown = dict.fromkeys(dropout.refused, math.nan)
        factors, errors = dropout.factors | unknown, dropout.errors | unknown
        width: Width = "page" if len(factors) > COLUMN_PULSARS else "column"
        draw = partial(dropout_plot, factors, errors, dropout.kind, width)
        caption = f"Above 1, a pulsar supports the {dropout.kind} that the others see."
        if unknown:
            caption += f" For {', '.join(unknown)}, a run's short estimate fails: call dropout(result, model)."
        yield Drawing("Dropout factors", caption, draw)


def noise_prior(result: Result, sensitivity: Sensitivity | None) -> Iterator[Drawing]:
    tables = result.records.tables
    if tables.bands:
        caption = "Each learned prior, over the pulsars' medians and 90% intervals."
        yield Drawing("Populations", caption, partial(plot_populations, result))
    if tables.bands and tables.fixed_prior:
        caption = "Each pulsar's median and 90% interval, under its fixed prior and under the population."
        yield Drawing("Shrinkage", caption, partial(plot_shrinkage, result))
    if sensitivity:
        caption = "How far each mean moves when one hyperprior is tilted, raised to a power or has a bound moved in."
        yield Drawing("Prior sensitivity", caption, sensitivity.plot)


def pulsars(result: Result) -> Iterator[Drawing]:
    bands: dict[str, dict[str, Curve]] = defaultdict(dict)
    for (pulsar, signal), rows in stored_matrices(result, SPECTRA).items():
        bands[pulsar][signal] = Curve(*rows)
    residuals = {pulsar: rows for (pulsar,), rows in stored_matrices(result, RESIDUALS).items()}
    total = len(result.records.description.data)
    if bands:
        caption = "Each process's rms residual in a frequency bin: median and 90% band." + _some_of(len(bands), total)
        yield Drawing("Spectra", caption, partial(plot_bands, bands))
    if residuals:
        caption = "Monthly means, weighted by the TOA errors, with no noise removed." + _some_of(len(residuals), total)
        yield Drawing("Residuals", caption, partial(residual_plot, residuals, "page"))


def posterior(result: Result) -> Iterator[Drawing]:
    """Corner plots of the hyperparameters with the common parameters, and of a lone pulsar's own."""
    description = result.records.description
    shared = [name for name in result.shared_names if not name.endswith("_tilde") and "rho_" not in name]
    is_lone = len(description.data) == 1 or not result.shared_names
    own = [name for name in result.samples if name not in result.shared_names] if is_lone else []
    if not description.hyper_names and len(shared) <= MAX_BACKGROUND:
        shared = []
    groups = [names[i : i + CORNER_SIZE] for names in (shared, own) for i in range(0, len(names), CORNER_SIZE)]
    for number, names in enumerate(groups[:MAX_CORNERS], start=1):
        yield Drawing(f"Corner plot {number}", CONTOURS, partial(result.plot_corner, names))


def _some_of(shown: int, total: int) -> str:
    return f" {shown} of the {total} pulsars are shown." * (shown < total)
