"""The kinds of signal that a config can name.

To add one, subclass `Delay`, `Process` or `Signal`, and enter it in `SIGNALS` at the end of this
file. The config's keys, its errors and the building of the PTA all follow from that table.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from enterprise.signals import gp_bases, gp_priors, gp_signals, parameter
from enterprise_extensions import chromatic, model_orfs
from enterprise_extensions.chromatic import solar_wind
from pydantic import BeforeValidator, Field, model_validator

from ...errors import InputError
from ...support.arrays import Array
from .bands import Mask
from .components import DAY, Delay, Part, Process, Signal, Site, as_argument, as_parameter
from .fields import SignalPrior, Texts, fixed, uniform

REFERENCE_MHZ = 1400
# How the EPTA's noise values name a dip: by its chromatic index and its window of start times.
STORED_DIP = r"_expd-([\d.]+)_(\d+)_(\d+)_t0"
# An MJD's prior, for which [first, last] is short.
Epoch = Annotated[SignalPrior, BeforeValidator(lambda value: {"uniform": value} if isinstance(value, list) else value)]
Sign = Literal["negative", "positive", "free"]
SIGNS = {"negative": fixed(-1), "positive": fixed(1), "free": uniform(-1, 1)}


class RedNoise(Process):
    stored_as = "red_components"

    log10_A: SignalPrior = uniform(-20, -11)

    def basis(self, site: Site, frequencies: Array) -> Any:
        return gp_bases.createfourierdesignmatrix_red(modes=frequencies)


class Dispersion(Process):
    stored_as = "dm_gp_components"

    convention: Literal["enterprise", "temponest"] = "enterprise"

    def basis(self, site: Site, frequencies: Array) -> Any:
        if self.convention == "temponest":
            return gp_bases.createfourierdesignmatrix_dm_tn(modes=frequencies)
        return gp_bases.createfourierdesignmatrix_dm(modes=frequencies)


class Chromatic(Process):
    """A process that scales as (1400 MHz / ν)^index."""

    stored_as: ClassVar[str | None] = "chrom_components"

    index: SignalPrior = fixed(4)

    def basis(self, site: Site, frequencies: Array) -> Any:
        return gp_bases.createfourierdesignmatrix_chromatic(modes=frequencies, idx=as_argument(self.index))


class BandNoise(Chromatic):
    """A process of its own in each of some bands or backends, named `<name>_<band>`."""

    stored_as = None

    bands: Annotated[Texts, Field(min_length=1)]
    index: SignalPrior = fixed(0)
    log10_A: SignalPrior = uniform(-20, -11)

    @model_validator(mode="before")
    @classmethod
    def _names_bands(cls, given: Any) -> Any:
        if isinstance(given, dict) and "band" in given:
            raise ValueError("this signal takes bands, not band")
        return given

    def build(self, site: Site, name: str) -> Iterator[Part]:
        for band in self.bands:
            yield from Process.build(self.model_copy(update={"band": band}), site, f"{name}_{band}")


class SolarWindProcess(Process):
    """Changes in the solar wind's electron density at the Earth, in cm⁻³."""

    log10_A: SignalPrior = uniform(-10, 1)
    gamma: SignalPrior = uniform(-2, 1)
    log10_rho: SignalPrior = uniform(-4, 2)

    def basis(self, site: Site, frequencies: Array) -> Any:
        _require_planets(site.psr)
        return solar_wind.createfourierdesignmatrix_solar_dm(modes=frequencies)


class SolarWind(Delay):
    """A steady, spherical wind with `n_earth` electrons per cm³ at the Earth, beyond the timing model's."""

    n_earth: SignalPrior = uniform(0, 30)
    shared: bool = True

    def waveform(self, site: Site) -> Any:
        _require_planets(site.psr)
        density = as_argument(self.n_earth)
        is_shared = self.shared and self.n_earth.kind != "fixed"
        return solar_wind.solar_wind(n_earth=density("n_earth") if is_shared else density)


class Annual(Delay):
    """A sin(2π t / yr + phase) (1400 MHz / ν)^index."""

    log10_Amp: SignalPrior = uniform(-10, -2)
    phase: SignalPrior = uniform(0, 2 * np.pi)
    index: SignalPrior = fixed(2)

    def waveform(self, site: Site) -> Any:
        return chromatic.chrom_yearly_sinusoid(
            log10_Amp=as_argument(self.log10_Amp), phase=as_argument(self.phase), idx=as_argument(self.index)
        )


class Dip(Delay):
    """±A exp(-(t - t0) / τ) (1400 MHz / ν)^index from t0 on, with τ in days."""

    t0: Epoch | None = None
    stored: bool = False
    log10_Amp: SignalPrior = uniform(-10, -2)
    log10_tau: SignalPrior = uniform(0, 2.5)
    index: SignalPrior = fixed(2)
    sign: Sign = "negative"

    @model_validator(mode="after")
    def _has_window(self) -> Self:
        if self.stored == (self.t0 is not None):
            raise ValueError("a dip needs either t0 = [first MJD, last MJD] or stored = true")
        if self.stored and "index" in self.model_fields_set:
            raise ValueError("a stored dip has its own index")
        return self

    def waveform(self, site: Site) -> Any:
        assert self.t0 is not None
        return chromatic.chrom_exp_decay(
            log10_Amp=as_argument(self.log10_Amp),
            t0=as_argument(self.t0),
            log10_tau=as_argument(self.log10_tau),
            sign_param=as_argument(SIGNS[self.sign]),
            idx=as_argument(self.index),
        )

    def build(self, site: Site, name: str) -> Iterator[Part]:
        if not self.stored:
            yield from super().build(site, name)
            return
        pattern = re.escape(site.psr.name) + STORED_DIP
        matches = [match for key in sorted(site.noise) if (match := re.fullmatch(pattern, key))]
        for number, match in enumerate(matches, start=1):
            index, first, last = map(float, match.groups())
            one = self.model_copy(update={"stored": False, "index": fixed(index), "t0": uniform(first, last)})
            yield from one.build(site, f"{name}{number}" if len(matches) > 1 else name)


@parameter.function
def gaussian_event(
    toas: Array,
    freqs: Array,
    log10_Amp: float = -7,
    sign_param: float = 1,
    t0: float = 55000,
    log10_sigma: float = 2,
    idx: float = 2,
) -> Array:
    widths = (toas / DAY - t0) / 10**log10_sigma
    return np.sign(sign_param) * 10**log10_Amp * np.exp(-(widths**2) / 2) * (REFERENCE_MHZ / freqs) ** idx


class GaussianEvent(Delay):
    """±A exp(-(t - t0)² / 2σ²) (1400 MHz / ν)^index, with σ in days."""

    t0: Epoch
    log10_Amp: SignalPrior = uniform(-10, -2)
    log10_sigma: SignalPrior = uniform(0, 3)
    index: SignalPrior = fixed(2)
    sign: Sign = "positive"

    def waveform(self, site: Site) -> Any:
        return gaussian_event(
            log10_Amp=as_argument(self.log10_Amp),
            t0=as_argument(self.t0),
            log10_sigma=as_argument(self.log10_sigma),
            sign_param=as_argument(SIGNS[self.sign]),
            idx=as_argument(self.index),
        )


class Common(Process):
    """A process with one spectrum in all pulsars, and perhaps correlated between them."""

    common = True

    span: Literal["array"] = "array"
    band: None = None
    log10_A: SignalPrior = uniform(-18, -11)
    correlation: Literal["none", "hd", "monopole", "dipole"] = "none"

    def basis(self, site: Site, frequencies: Array) -> Any:
        return gp_bases.createfourierdesignmatrix_red(modes=frequencies)

    def signal(self, site: Site, name: str, frequencies: Array, mask: Mask) -> Any:
        variances, basis = self._variances(name, len(frequencies)), self.basis(site, frequencies)
        if self.correlation == "none":
            return gp_signals.BasisGP(variances, basis, name=name)
        return gp_signals.BasisCommonGP(variances, basis, self._correlations(name), name=name)

    def _variances(self, name: str, count: int) -> Any:
        if self.spectrum == "free":
            return gp_priors.free_spectrum(log10_rho=as_parameter(self.log10_rho, count)(f"{name}_log10_rho"))
        amplitude = as_parameter(self.log10_A)(f"{name}_log10_A")
        index = as_parameter(self.gamma)(f"{name}_gamma")
        return gp_priors.powerlaw(log10_A=amplitude, gamma=index)

    def _correlations(self, name: str) -> Any:
        return getattr(model_orfs, f"{self.correlation}_orf")()


def _require_planets(psr: Any) -> None:
    """Refuse a pulsar that does not say where the Earth and the Sun were."""
    earth, sun = getattr(psr, "planetssb", None), getattr(psr, "sunssb", None)
    if earth is None or sun is None or not (np.linalg.norm(earth[:, 2, :3] - sun[:, :3], axis=1) > 0).all():
        raise InputError("the pulsar's file lacks the positions of the Earth and the Sun (planetssb, sunssb)")


# Each key of [signals], in the order in which the signals are added to a pulsar.
SIGNALS: dict[str, type[Signal]] = {
    "red_noise": RedNoise,
    "dm_gp": Dispersion,
    "chrom_gp": Chromatic,
    "band_noise": BandNoise,
    "system_noise": BandNoise,
    "solar_wind_gp": SolarWindProcess,
    "solar_wind": SolarWind,
    "annual_dm": Annual,
    "dip": Dip,
    "gaussian_event": GaussianEvent,
    "gw": Common,
}
