"""The spectra of a result's processes: bands for any, and violins for a free one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..errors import InputError, nearest
from ..importance.weights import normalised, resample
from ..likelihood.spectra import Process
from ..likelihood.terms import Term
from ..model import Model
from ..plotting.densities import smooth_density
from ..plotting.labels import Labels, signal_label
from ..plotting.spectra import Curve, spectra_plot, violin_plot
from ..plotting.style import Width, finished
from ..results.result import Result
from ..support.arrays import Array, positions, quantiles
from ..support.files import PathLike
from .detection.products import unit_power_law
from .figures import INTERVAL
from .matching import columns, require_same_pulsars, split_likelihood

BAND_DRAWS, VIOLIN_DRAWS = 1000, 10_000
# The grid on which a power law is fitted to a free spectrum.
AMPLITUDES, INDICES = np.linspace(-19, -10, 361), np.linspace(0, 7, 71)
# A bin's posterior reaches its prior's lower bound if its draws come this near, in log10 ρ.
NEAR_BOUND = 0.15


class FreeSpectrum(NamedTuple):
    """Draws of log10 ρ, shape (draws, bins), at `frequencies` in Hz; and each bin's lowest possible value."""

    signal: str
    frequencies: Array
    draws: Array
    floors: Array


def plot_spectra(
    result: Result,
    model: Model,
    pulsars: Sequence[str] | None = None,
    *,
    path: PathLike | None = None,
    labels: Labels = None,
    width: Width | None = None,
) -> Figure:
    """The median and 90% band of each Fourier process's residual power, for `pulsars` (by default all)."""
    return finished(plot_bands(spectrum_bands(result, model, pulsars), labels, width), path)


def spectrum_bands(result: Result, model: Model, pulsars: Sequence[str] | None = None) -> dict[str, dict[str, Curve]]:
    """The band of each Fourier process with a free parameter, by pulsar and signal."""
    require_same_pulsars(result, model)
    shown = list(model.data) if pulsars is None else [pulsars] if isinstance(pulsars, str) else list(pulsars)
    if not shown:
        raise InputError("pulsars is empty. Name at least one, or leave it out for all.")
    return {
        pulsar: {
            process.label: _band(frequencies, _log_rms(process, columns(result, process.spectrum.names, BAND_DRAWS)))
            for process, frequencies in _fourier_processes(_term(model, pulsar))
        }
        for pulsar in shown
    }


def plot_bands(bands: Mapping[str, Mapping[str, Curve]], labels: Labels = None, width: Width | None = None) -> Figure:
    titled = {
        pulsar: {signal_label(signal, labels): curve for signal, curve in curves.items()}
        for pulsar, curves in bands.items()
    }
    fitting: Width = "column" if len(bands) == 1 else "page"
    return spectra_plot(titled, fitting if width is None else width)


def plot_free_spectrum(
    result: Result,
    model: Model,
    pulsar: str | None = None,
    *,
    signal: str | None = None,
    power_law: Result | tuple[float, float] | bool = True,
    path: PathLike | None = None,
    labels: Labels = None,
    width: Width = "column",
) -> Figure:
    """Violins of the common free spectrum, or of a `pulsar`'s own, with a power law over them.

    Parameters
    ----------
    signal
        The process's name, if there are several free spectra.
    power_law
        The result of a power-law model, for its median and 90% band; or (log10_A, gamma); or False for none.
        By default, a power law is fitted to the violins, as if the bins were independent.
    """
    require_same_pulsars(result, model)
    found = free_spectra(result, model, pulsar)
    if not found and pulsar is None and len(model.data) == 1:
        (pulsar,) = model.data
        found = free_spectra(result, model, pulsar)
    if not found:
        remedy = "Name a pulsar for its own." if pulsar is None else "plot_spectra shows other spectra."
        raise InputError(f"The model has no free spectrum {'of ' + pulsar if pulsar else 'in common'}. {remedy}")
    if signal not in found and (signal is not None or len(found) > 1):
        raise InputError(f"Choose a free spectrum with signal=, from {', '.join(found)}; {signal!r} names none.")
    spectrum = found[signal or next(iter(found))]
    if isinstance(power_law, Result):
        power_law = _power_law_draws(power_law, spectrum.signal, pulsar)  # type: ignore[assignment]
    return finished(plot_violins(spectrum, result.ess, power_law, labels, width), path)


def free_spectra(result: Result, model: Model, pulsar: str | None = None) -> dict[str, FreeSpectrum]:
    """The common free spectra, or a pulsar's own, by signal."""
    terms = split_likelihood(model).terms if pulsar is None else [_term(model, pulsar)]
    found, prior = {}, model.prior.hierarchy
    for term in terms:
        for process, frequencies in _fourier_processes(term):
            names = process.spectrum.names
            # Two parameters on two frequencies may be a power law.
            is_free = len(names) >= len(frequencies) and (len(names) > 2 or "rho" in names[0])
            if is_free and process.common == (pulsar is None) and process.label not in found:
                draws = _log_rms(process, columns(result, names, VIOLIN_DRAWS))
                (floors,) = _log_rms(process, np.maximum(prior.bounds[positions(names, prior.names), 0], -99)[None])
                found[process.label] = FreeSpectrum(process.label, frequencies, draws, floors)
    return found


def plot_violins(
    spectrum: FreeSpectrum, ess: float, power_law: object = True, labels: Labels = None, width: Width = "column"
) -> Figure:
    """`power_law` is True to fit one, False for none, or log10_A and gamma: two numbers, or draws of both."""
    curves = {}
    if power_law is True:
        curves["power law fitted to the violins"] = _power_law_band(spectrum, *fitted_power_law(spectrum, ess))
    elif power_law is not False and power_law is not None:
        curves["power law"] = _power_law_band(spectrum, *_two_rows(power_law))
    title = f"free spectrum, {signal_label(spectrum.signal, labels)}"
    return violin_plot(np.log10(spectrum.frequencies), spectrum.draws, ess, title, curves, width)


def fitted_power_law(spectrum: FreeSpectrum, ess: float) -> tuple[Array, Array]:
    """Draws of log10_A and gamma under uniform priors, with each bin's posterior density as its likelihood."""
    amplitudes, indices = (grid.ravel() for grid in np.meshgrid(AMPLITUDES, INDICES))
    expected = _power_law(spectrum.frequencies, amplitudes, indices)
    log_likelihood = np.zeros(len(expected))
    for own, draws, floor in zip(expected.T, spectrum.draws.T, spectrum.floors, strict=True):
        values, density = smooth_density(draws, ess)
        log_likelihood += np.log(np.interp(own, values, density) + 1e-6 * density.max())
        # Beyond the draws the density falls fast, except below a prior's bound, where it would have gone on.
        below = 0 if values[0] < floor + NEAR_BOUND else np.maximum(values[0] - own, 0)
        log_likelihood -= 20 * (below + np.maximum(own - values[-1], 0)) / np.ptp(values)
    rng = np.random.default_rng(0)
    chosen = resample(normalised(log_likelihood), 4 * BAND_DRAWS, rng)
    spread = rng.uniform(-0.5, 0.5, (2, len(chosen))) * [np.diff(AMPLITUDES[:2]), np.diff(INDICES[:2])]
    return amplitudes[chosen] + spread[0], indices[chosen] + spread[1]


def _power_law_draws(result: Result, signal: str, pulsar: str | None) -> tuple[Array, Array]:
    """log10_A and gamma of the signal of that name, or else of the only common power law."""
    common = [name.removesuffix("_log10_A") for name in result.shared_names if name.endswith("_log10_A")]
    prefix = f"{pulsar}_{signal}" if pulsar else common[0] if len(common) == 1 else signal
    if f"{prefix}_log10_A" in result.samples and f"{prefix}_gamma" not in result.samples:
        raise InputError(f"The index of {prefix} was fixed: pass power_law=(its draws of log10_A, that index).")
    return result.draws(f"{prefix}_log10_A"), result.draws(f"{prefix}_gamma")


def _two_rows(power_law: object) -> tuple[Array, Array]:
    try:
        amplitudes, indices = np.broadcast_arrays(*(np.ravel(values).astype(float) for values in power_law))  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        amplitudes = indices = np.empty(0)
    if not len(amplitudes) or not np.isfinite([amplitudes, indices]).all():
        raise InputError("power_law must be a Result, a pair (log10_A, gamma) of numbers or of draws, True or False.")
    return amplitudes, indices


def _power_law(frequencies: Array, amplitudes: Array, indices: Array) -> Array:
    """log10 ρ, shape (points, frequencies)."""
    return amplitudes[:, None] + np.log10(unit_power_law(np.repeat(frequencies, 2), indices)[:, ::2]) / 2


def _power_law_band(spectrum: FreeSpectrum, amplitudes: Array, indices: Array) -> Curve:
    return _band(spectrum.frequencies, _power_law(spectrum.frequencies, amplitudes, indices))


def _band(frequencies: Array, log_rms: Array) -> Curve:
    return Curve(np.log10(frequencies), *quantiles(log_rms.T, INTERVAL))


def _log_rms(process: Process, x: Array) -> Array:
    return np.log10(np.maximum(process.spectrum(x)[:, ::2], 1e-300)) / 2


def _fourier_processes(term: Term) -> list[tuple[Process, Array]]:
    """Those with a free parameter, each with its distinct frequencies."""
    return [
        (process, process.frequencies[::2])
        for process in term.processes
        if process.frequencies is not None and process.spectrum.names and not process.dense
    ]


def _term(model: Model, pulsar: str) -> Term:
    terms = {term.pulsar: term for term in split_likelihood(model).terms}
    if not isinstance(pulsar, str) or pulsar not in terms:
        raise InputError(f"{pulsar!r} is not a pulsar of the model. The nearest are {nearest(str(pulsar), terms)}.")
    return terms[pulsar]
