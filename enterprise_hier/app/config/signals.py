"""The kinds of signal that a config can name.

To add one, subclass `Delay`, `Process` or `Signal`, and enter it in `SIGNALS` at the end of this
file. The config's keys, its errors and the building of the PTA all follow from that table.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from enterprise.signals import deterministic_signals, gp_bases, gp_priors, gp_signals, parameter
from enterprise_extensions import chromatic, dropout, model_orfs
from enterprise_extensions.chromatic import solar_wind
from pydantic import BeforeValidator, Field, model_validator

from ...errors import InputError
from ...support.arrays import Array
from .bands import Mask
from .components import DAY, Delay, Part, Process, Signal, Site, as_argument, as_parameter
from .fields import Number, Prior, SignalPrior, Texts, Whole, fixed, uniform

REFERENCE_MHZ = 1400
# Their places in a pulsar's `planetssb`.
EARTH, OUTER_PLANETS = 2, [4, 5, 6, 7]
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

    def build(self, site: Site, name: str) -> Iterator[Part]:
        unusual = "span" not in self.model_fields_set and len(site.peers) > 1
        aside = ' (enterprise_extensions takes each pulsar\'s own: span = "pulsar")' if unusual else ""
        for part in super().build(site, name):
            yield replace(part, note=part.note + aside)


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
        _require_planets(site.psr, [EARTH])
        return solar_wind.createfourierdesignmatrix_solar_dm(modes=frequencies)


class SolarWind(Delay):
    """A steady, spherical wind with `n_earth` electrons per cm³ at the Earth, beyond the timing model's."""

    n_earth: SignalPrior = uniform(0, 30)
    shared: bool = True

    def waveform(self, site: Site) -> Any:
        _require_planets(site.psr, [EARTH])
        is_shared = self.shared and self.n_earth.kind != "fixed"
        return solar_wind.solar_wind(n_earth=_shared_density(self.n_earth) if is_shared else as_argument(self.n_earth))


@functools.cache
def _shared_density(prior: Prior) -> Any:
    """Enterprise takes a parameter for one only if all pulsars hold the very same object."""
    return as_parameter(prior)("n_earth")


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
    correlation: Literal["none", "hd", "monopole", "dipole", "binned", "legendre"] = "none"
    #: Without the correlation of each pulsar with itself, which another process must then supply.
    zero_diagonal: bool = False
    #: The edges, in degrees, of the angles between pulsars that share a correlation.
    bins: list[Number] = [1e-3, 30, 50, 80, 100, 120, 150, 180]
    lmax: Annotated[Whole, Field(ge=0, le=20)] = 5
    #: So many of the lowest frequencies are left uncorrelated.
    uncorrelated_components: Annotated[Whole, Field(ge=0)] = 0
    #: Whether each pulsar has a switch, `k_drop`, that takes the process out of it when below 0.5.
    dropout: bool = False

    @model_validator(mode="after")
    def _keys_fit_correlation(self) -> Self:
        applies = {
            "zero_diagonal": self.correlation != "none",
            "bins": self.correlation == "binned",
            "lmax": self.correlation == "legendre",
            "uncorrelated_components": self.correlation == "hd" and not self.zero_diagonal,
            "dropout": self.correlation == "none" and self.spectrum == "powerlaw",
        }
        for key in sorted(self.model_fields_set & applies.keys()):
            if not applies[key]:
                raise ValueError(f"{key} has no meaning with this correlation and spectrum")
        if len(self.bins) < 2 or min(np.diff(self.bins)) <= 0 or not 0 <= self.bins[0] < 0.01 or self.bins[-1] != 180:
            raise ValueError("bins must rise from 0 to 180 degrees")
        return self

    def basis(self, site: Site, frequencies: Array) -> Any:
        return gp_bases.createfourierdesignmatrix_red(modes=frequencies)

    def signal(self, site: Site, name: str, frequencies: Array, mask: Mask) -> Any:
        count = len(frequencies)
        variances, basis = self._variances(name, count), self.basis(site, frequencies)
        if self.correlation == "none":
            return gp_signals.BasisGP(variances, basis, name=name)
        return gp_signals.BasisCommonGP(variances, basis, self._correlations(name, count), name=name)

    def _variances(self, name: str, count: int) -> Any:
        if self.spectrum == "free":
            return gp_priors.free_spectrum(log10_rho=as_parameter(self.log10_rho, count)(f"{name}_log10_rho"))
        amplitude = as_parameter(self.log10_A)(f"{name}_log10_A")
        index = as_parameter(self.gamma)(f"{name}_gamma")
        if self.dropout:
            return dropout.dropout_powerlaw(log10_A=amplitude, gamma=index, k_drop=parameter.Uniform(0, 1))
        return gp_priors.powerlaw(log10_A=amplitude, gamma=index)

    def _correlations(self, name: str, count: int) -> Any:
        """enterprise_extensions' function, with the names and priors that its blocks give the parameters."""
        diagonal = {"diag": 1e-20} if self.zero_diagonal else {}
        suffix = "_zero_diag" if self.zero_diagonal else ""
        if self.correlation == "binned":
            values = parameter.Uniform(-1.0, 1.0, size=len(self.bins) - 1)(f"{name}_orf_bin{suffix}")
            return model_orfs.bin_orf(params=values, bins=np.array(self.bins), **diagonal)
        if self.correlation == "legendre":
            coefficients = parameter.Uniform(-1.0, 1.0, size=self.lmax + 1)(f"{name}_orf_legendre{suffix}")
            return model_orfs.legendre_orf(params=coefficients, **diagonal)
        if self.uncorrelated_components >= count:
            raise InputError(f"uncorrelated_components must be less than the {count} components")
        if self.uncorrelated_components:
            return model_orfs.freq_hd(params=[count, self.uncorrelated_components])
        return getattr(model_orfs, f"{self.correlation}_orf")(**diagonal)


class BayesEphem(Signal):
    """Errors of the solar system's ephemeris: a drift of its frame, the outer planets' masses and Jupiter's orbit."""

    common = True

    name: None = None
    model: Literal["setIII", "setIII_1980", "orbel", "orbel-v2"] = "setIII"
    saturn_orbit: bool = False

    def build(self, site: Site, name: str) -> Iterator[Part]:
        for psr in site.peers:
            _require_planets(psr, OUTER_PLANETS)
        signal = deterministic_signals.PhysicalEphemerisSignal(model=self.model, sat_orb_elements=self.saturn_orbit)
        yield Part("bayesephem", signal, f"a deterministic delay, in the model {self.model}")


def _require_planets(psr: Any, planets: list[int]) -> None:
    """Refuse a pulsar that does not say where these planets and the Sun were."""
    places, sun = getattr(psr, "planetssb", None), getattr(psr, "sunssb", None)
    if places is not None and sun is not None:
        distances = np.linalg.norm(places[:, planets, :3] - sun[:, None, :3], axis=2)
        if (distances > 0).all():
            return
    raise InputError(f"{psr.name}'s file lacks the positions of the planets and the Sun (planetssb, sunssb)")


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
    "bayesephem": BayesEphem,
}
