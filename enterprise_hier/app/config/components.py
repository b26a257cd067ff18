"""What the kinds of signal are made of: priors, Fourier frequencies, spectra and sets of TOAs."""

import glob
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from enterprise.signals import deterministic_signals, gp_priors, gp_signals, parameter
from pydantic import Field, PlainValidator, StrictBool, model_validator

from ...errors import InputError, nearest
from ...support.arrays import Array
from .bands import Band, Mask, by_value, selection
from .fields import Number, Prior, SignalPrior, Table, is_number, uniform

DAY, YEAR = 86400.0, 365.25 * 86400.0
MAX_COMPONENTS = 2000
ENTERPRISE_PRIORS = {
    "uniform": parameter.Uniform,
    "normal": parameter.Normal,
    "truncated_normal": parameter.TruncNormal,
    "linear_exp": parameter.LinearExp,
}


def as_parameter(prior: Prior, size: int | None = None) -> Any:
    """Enterprise's class for a parameter with this prior."""
    if prior.kind == "fixed":
        return parameter.Constant(prior.numbers[0])
    return ENTERPRISE_PRIORS[prior.kind](*prior.numbers, size=size)


def as_argument(prior: Prior) -> Any:
    """For a waveform or a basis: a fixed number as it is, and otherwise a parameter."""
    return prior.numbers[0] if prior.kind == "fixed" else as_parameter(prior)


def span_of(toas: Sequence[Array]) -> float:
    return float(max(own.max() for own in toas) - min(own.min() for own in toas))


@dataclass(frozen=True)
class Site:
    """Where a signal is built.

    `peers` are the pulsars to which the same setting applies, this one included, and `noise` holds
    the noise values.
    """

    psr: Any
    peers: Sequence[Any]
    array_span: float
    bands: Mapping[str, Band]
    noise: Mapping[str, Any]

    def toas_in(self, band: str | None) -> Mask:
        """The TOAs of a declared band or of a backend; with None, all. Some peer must have such TOAs."""
        if band is None:
            return Band().mask(self.psr)
        chosen = self.bands.get(band) or Band(backends=[glob.escape(band)])
        if any(chosen.mask(psr).any() for psr in [self.psr, *self.peers]):
            return chosen.mask(self.psr)
        if band in self.bands:
            whose = self.psr.name if len(self.peers) == 1 else "any pulsar"
            raise InputError(f"the band {band!r} holds no TOA of {whose}")
        backends = {backend for psr in self.peers for backend in by_value(psr.backend_flags)}
        raise InputError(
            f"{band!r} is neither under [signals.bands] nor a backend. "
            f"The nearest are {nearest(band, [*self.bands, *backends])}"
        )


@dataclass(frozen=True)
class Part:
    """An Enterprise signal, ready for its pulsar, with its name and what a reader should know of it."""

    name: str
    signal: Any
    note: str


class Signal(Table):
    """A kind of signal: its fields are its keys in the config, and `build` makes it for one pulsar."""

    #: Whether all pulsars share it, so that it is built once, and none can have its own.
    common: ClassVar[bool] = False

    name: Annotated[str, Field(pattern=r"^[\w.+-]+$")] | None = None
    #: Whether `enterprise-hier noise` is to find out, for each pulsar, if it is there.
    optional: StrictBool = False

    @property
    def is_open(self) -> bool:
        """Whether it leaves a choice to `enterprise-hier noise`."""
        return self.optional or isinstance(getattr(self, "components", None), tuple)

    @model_validator(mode="after")
    def _can_be_chosen(self) -> Self:
        if self.common and self.is_open:
            raise ValueError("a common signal is no one pulsar's choice: it cannot be optional, or list its components")
        return self

    @abstractmethod
    def build(self, site: Site, name: str) -> Iterator[Part]:
        """Its parts for this pulsar: usually one, whose parameters start with `name`."""


class Delay(Signal):
    """A deterministic delay, on all TOAs or on those of one band."""

    band: str | None = None

    @abstractmethod
    def waveform(self, site: Site) -> Any:
        """The delay in seconds, as an Enterprise function."""

    def build(self, site: Site, name: str) -> Iterator[Part]:
        mask = site.toas_in(self.band)
        if mask.any():
            signal = deterministic_signals.Deterministic(self.waveform(site), selection({"": mask}), name)
            yield Part(name, signal, "a deterministic delay" + _on(self.band, mask))


def _on(band: str | None, mask: Mask) -> str:
    return f", on the {mask.sum()} TOAs of {band}" if band else ""


def _count(value: Any) -> int:
    if not is_number(value) or not 1 <= value <= MAX_COMPONENTS or not float(value).is_integer():
        raise ValueError(
            f'components is a whole number from 1 to {MAX_COMPONENTS}, a list of those, or "stored", not {value!r}'
        )
    return int(value)


def _components(value: Any) -> int | str | tuple[int, ...]:
    if isinstance(value, list) and value:
        counts = tuple(sorted({_count(each) for each in value}))
        return counts if len(counts) > 1 else counts[0]
    return value if value == "stored" else _count(value)


Components = Annotated[Any, PlainValidator(_components)]


class Process(Signal):
    """A Gaussian process on the sines and cosines of n frequencies, from 1/T to n/T, where T is a span.

    Either `components` gives n, or `shortest_period` (in days) gives n = floor(T / period). With
    both, the n frequencies reach from 1/T to 1/period.
    """

    #: Under which key, after the pulsar's name, the EPTA's noise values keep n.
    stored_as: ClassVar[str | None] = None

    components: Components | None = None
    shortest_period: Annotated[Number, Field(gt=0, allow_inf_nan=False)] | None = None
    spacing: Literal["linear", "log"] = "linear"
    span: Literal["array", "pulsar", "band"] = "array"
    band: str | None = None
    spectrum: Literal["powerlaw", "free"] = "powerlaw"
    log10_A: SignalPrior = uniform(-20, -10)
    gamma: SignalPrior = uniform(0, 7)
    log10_rho: SignalPrior = uniform(-10, -4)

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.components is None and self.shortest_period is None:
            raise ValueError("a process needs components, or shortest_period in days")
        if self.components == "stored" and not self.stored_as:
            raise ValueError("no noise dictionary stores the components of this signal; give a number")
        for key in ("log10_rho",) if self.spectrum == "powerlaw" else ("log10_A", "gamma"):
            if key in self.model_fields_set:
                raise ValueError(f"{key} has no meaning for spectrum = {self.spectrum!r}")
        if self.log10_rho.kind == "fixed":
            raise ValueError("log10_rho needs a prior, not a number")
        return self

    @abstractmethod
    def basis(self, site: Site, frequencies: Array) -> Any:
        """The basis at these frequencies (Hz), as an Enterprise function."""

    def build(self, site: Site, name: str) -> Iterator[Part]:
        mask = site.toas_in(self.band)
        if not mask.any() or (self.components == "stored" and not self._stored_count(site)):
            return
        span = self._span(site, mask)
        frequencies = self._frequencies(site, span)
        signal = self.signal(site, name, frequencies, mask)
        yield Part(name, signal, self._in_words(frequencies, span) + _on(self.band, mask))

    def signal(self, site: Site, name: str, frequencies: Array, mask: Mask) -> Any:
        if self.spectrum == "free":
            variances = gp_priors.free_spectrum(log10_rho=as_parameter(self.log10_rho, len(frequencies)))
        else:
            variances = gp_priors.powerlaw(log10_A=as_parameter(self.log10_A), gamma=as_parameter(self.gamma))
        return gp_signals.BasisGP(variances, self.basis(site, frequencies), selection=selection({"": mask}), name=name)

    def _span(self, site: Site, mask: Mask) -> float:
        toas = site.psr.toas
        span = {"array": site.array_span, "pulsar": span_of([toas]), "band": span_of([toas[mask]])}[self.span]
        if span < DAY:
            raise InputError(f"the {self.span}'s TOAs span less than a day")
        return span

    def _stored_count(self, site: Site) -> int:
        """The pulsar's stored number of frequencies; 0 if it has no such process."""
        key = f"{site.psr.name}_{self.stored_as}"
        if key not in site.noise:
            raise InputError(f'components = "stored", but there is no {key} among the noise values')
        try:
            return _count(site.noise[key]) if site.noise[key] else 0
        except ValueError as error:
            raise InputError(f"{key} cannot be used: {error}") from None

    def _frequencies(self, site: Site, span: float) -> Array:
        periods = span / (self.shortest_period * DAY) if self.shortest_period else None
        if periods is not None and not 1 <= periods < MAX_COMPONENTS + 1:
            raise InputError(
                f"shortest_period = {self.shortest_period:g} days fits {periods:.4g} times into the span "
                f"of {span / DAY:.0f} days; it must fit from 1 to {MAX_COMPONENTS} times"
            )
        count = self._stored_count(site) if self.components == "stored" else int(self.components or periods or 0)
        # The highest frequency, in units of 1 / span.
        highest = periods if periods and self.components else count
        if self.spacing == "log":
            return np.geomspace(1, highest, count) / span
        return np.linspace(1, highest, count) / span

    def _in_words(self, frequencies: Array, span: float) -> str:
        kind = "frequency" if len(frequencies) == 1 else "frequencies"
        spaced = " log-spaced" if self.spacing == "log" else ""
        low, high = 1e9 * frequencies[[0, -1]]
        return (
            f"{len(frequencies)}{spaced} {kind} from {low:.4g} to {high:.4g} nHz, "
            f"over the {self.span}'s span of {span / YEAR:.2f} years"
        )
