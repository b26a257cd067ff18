"""A process that only some pulsars have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import InputError
from ..support.arrays import IMPOSSIBLE, Array, open_unit
from .base import Composite, Distribution, Population
from .fixed import Normal, Uniform
from .roots import invert

#: The log amplitudes that stand for no process. Part of the file format. Delays there are 1e-20 of any TOA's error,
#: and Enterprise can still invert the variances. A range, unlike one value, has a density, which every sampler needs.
ABSENT = Uniform(-41.0, -40.0)


def is_absent(log_amplitude: Any) -> Any:
    return log_amplitude <= ABSENT.high


def was_optional(draws: Array) -> bool:
    """Whether some draws are in the absent range, and none in the decades on either side of it."""
    distance = np.abs(draws - np.clip(draws, *ABSENT.bounds))
    return bool((distance == 0).any() and not ((distance > 0) & (distance < 5)).any())


@dataclass(frozen=True)
class OptionalPopulation(Composite):
    r"""A process that is present in a `share` of the pulsars, and absent from the rest.

    :math:`\pi(x) = s \, \pi_1(x) + (1 - s) \, \pi_0(x)`, where :math:`\pi_0` puts the log amplitude between
    -41 and -40. The likelihood there is that of no process, so this is the sum over all 2^N models.

    Parameters
    ----------
    population
        That of the log amplitude where the process is present. Of several parameters, the amplitude comes first.
    share
        Hyperprior of the share, within [0, 1].

    Attributes
    ----------
    ABSENT
        A log amplitude that stands for no process, as in `simulate`'s `truth`.
    """

    population: Population
    share: Any
    _slots: tuple[str, ...] = field(init=False, repr=False)

    ABSENT: ClassVar[float] = -40.5
    is_optional = True

    def __post_init__(self) -> None:
        if not isinstance(self.population, Population):
            raise InputError(
                f"OptionalPopulation needs a population, such as UniformPopulation(-18, -11), not {self.population!r}."
            )
        if self.population.is_optional:
            raise InputError("This population is optional already.")
        slots = tuple(self.population.hyperpriors())
        if "share" in slots:
            raise InputError(f"{type(self.population).__name__} has a hyperparameter `share` too. Rename that one.")
        object.__setattr__(self, "_slots", slots)

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.population.dim

    @property
    def ordered(self) -> Sequence[tuple[str, str]]:  # type: ignore[override]
        return self.population.ordered

    def hyperpriors(self) -> dict[str, Any]:
        return self.population.hyperpriors() | {"share": self.share}

    def hyper_name(self, slot: str, stems: Sequence[str]) -> str:
        return f"{stems[0]}_share" if slot == "share" else self.population.hyper_name(slot, stems)

    def without_hyperpriors(self) -> Self:
        return self.with_settings(population=self.population.without_hyperpriors(), share=None)

    def split(self, values: Mapping[str, Any]) -> list[tuple[Population, dict[str, Any]]]:
        return [(self.population, _but_share(values))]

    def made_of(self, parts: Sequence[Population]) -> Self:
        return self.with_settings(population=parts[0])

    def always_present(self) -> dict[str, float]:
        return {"share": 1.0}

    def check(self, ranges: Mapping[str, Array]) -> None:
        low, high = ranges["share"]
        if low < 0 or high > 1:
            raise InputError(f"`share` must lie between 0 and 1, but its hyperprior spans [{low:g}, {high:g}].")
        self.population.check(_but_share(ranges))

    def support(self, ranges: Mapping[str, Array]) -> Array:
        limits = np.array(self.population.support(_but_share(ranges)))
        if ranges["share"][0] < 1:
            limits[0] = min(limits[0, 0], ABSENT.low), max(limits[0, 1], ABSENT.high)
        return limits

    def log_prob(self, x: Array, share: Any, **hyper: Any) -> Array:
        return np.logaddexp(*self._log_terms(x, share, hyper))

    def presence(self, x: Array, share: Any, **hyper: Any) -> Array:
        """The probability that the process is there, given x. It is 0 or 1 unless π₁ itself reaches to -40."""
        present, absent = self._log_terms(x, share, hyper)
        return np.exp(present - np.logaddexp(present, absent))

    def log_table(self, x: Array, share: Any, **hyper: Any) -> Array | tuple[Array, Array]:  # type: ignore[override]
        """Where π₀ and π₁ do not overlap, an exponential family stays one: each value takes its own side's factors."""
        limits = self._fixed_limits
        table = None if is_absent(limits[0, 0]) else self.population.log_table(self._inside(x), **hyper)
        if not isinstance(table, tuple):
            return self.log_prob(x, share, **hyper)
        natural, statistics = table
        values = x.reshape(len(x), -1)
        present: Any = ((values >= limits[:, 0]) & (values <= limits[:, 1])).all(axis=1)
        log_absent = np.where(present, 0.0, np.maximum(self._log_absent(x), IMPOSSIBLE))
        rows = max(len(natural), np.size(share))
        with np.errstate(divide="ignore"):
            log_shares = [np.maximum(np.log(part), IMPOSSIBLE) for part in (share, 1 - share)]
        columns = [np.broadcast_to(column, (rows, 1)) for column in (*log_shares, 1.0)]
        return (
            np.hstack([np.broadcast_to(natural, (rows, natural.shape[1])), *columns]),
            np.column_stack([statistics * present[:, None], present, ~present, log_absent]),
        )

    def cdf(self, x: Array, share: Any, **hyper: Any) -> Array:
        return share * self._present_cdf(x, hyper) + (1 - share) * ABSENT.cdf(x)

    def icdf(self, u: Array, share: Any, **hyper: Any) -> Array:
        if self.dim > 1:
            return self._pick_side(u, share, hyper)
        # The levels at which the absent range starts and stops.
        below, reached = (self._present_cdf(np.full(u.shape, edge), hyper) for edge in ABSENT.bounds)
        start, stop = share * below, share * reached + (1 - share)
        inside = (u >= start) & (u < stop)
        level = np.where(u < start, u, u - (1 - share)) / np.maximum(share, 1e-300)
        present = self.population.icdf(open_unit(np.where(inside, 0.5, level)), **hyper)
        absent = ABSENT.icdf(open_unit((u - start) / np.maximum(stop - start, 1e-300)))
        if (inside & (reached - below > 1e-12)).any():

            def cdf(x: Array, share: Any, *values: Any) -> Array:
                return self.cdf(x, share, **dict(zip(hyper, values, strict=True)))

            absent = invert(cdf, u, *ABSENT.bounds, share, *hyper.values())
        return np.where(inside, absent, present)

    def _pick_side(self, u: Array, share: Any, hyper: Mapping[str, Any]) -> Array:
        """The first quantile says whether the process is there, and is then stretched to serve that side."""
        first, lacking = u[..., 0], 1 - share
        is_there = first >= lacking
        stretched = u.copy()
        level = np.where(is_there, (first - lacking) / np.maximum(share, 1e-300), first / np.maximum(lacking, 1e-300))
        stretched[..., 0] = open_unit(level)
        absent = np.stack([each.icdf(stretched[..., axis]) for axis, each in enumerate(self._when_absent)], axis=-1)
        return np.where(is_there[..., None], self.population.icdf(stretched, **hyper), absent)

    def _log_terms(self, x: Array, share: Any, hyper: Mapping[str, Any]) -> tuple[Array, Array]:
        """ln(s π₁) and ln[(1 - s) π₀]."""
        with np.errstate(all="ignore"):
            present = np.log(share) + self.population.log_prob(x, **hyper)
            # A user's formula may overflow so far from its mass.
            return np.where(np.isnan(present), -np.inf, present), np.log1p(-share) + self._log_absent(x)

    def _log_absent(self, x: Array) -> Array:
        if self.dim == 1:
            return ABSENT.log_prob(x)
        return np.sum([each.log_prob(x[..., axis]) for axis, each in enumerate(self._when_absent)], axis=0)

    def _present_cdf(self, x: Array, hyper: Mapping[str, Any]) -> Array:
        """F₁, which is asked only within its own bounds."""
        low, high = self._fixed_limits[0]
        if (x <= low).all():
            return np.zeros(x.shape)
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.population.cdf(np.clip(x, low, high), **hyper))

    def _inside(self, x: Array) -> Array:
        return np.clip(x, *self._fixed_limits.T)

    @property
    def _fixed_limits(self) -> Array:
        """Limits of π₁, shape (dim, 2), that hold whatever its hyperparameters are."""
        anywhere = np.array([-np.inf, np.inf])
        with np.errstate(invalid="ignore"):
            limits = self.population.support(dict.fromkeys(self._slots, anywhere))
        return np.where(np.isnan(limits), anywhere, limits)

    @property
    def _when_absent(self) -> list[Distribution]:
        """π₀ of each parameter. Beyond the amplitude any fixed density will do, since nothing depends on those."""
        return [ABSENT, *(_broad(low, high) for low, high in self._fixed_limits[1:].tolist())]


@dataclass(frozen=True)
class OrAbsent(Distribution):
    """A fixed density for a log amplitude that may be absent: `present` half the time."""

    present: Distribution

    fills_support = False

    @cached_property
    def _mixed(self) -> OptionalPopulation:
        return OptionalPopulation(self.present, None)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.present.bounds
        return min(low, ABSENT.low), high

    def log_prob(self, x: Array) -> Array:
        return self._mixed.log_prob(x, 0.5)

    def cdf(self, x: Array) -> Array:
        return self._mixed.cdf(x, 0.5)

    def icdf(self, u: Array) -> Array:
        return self._mixed.icdf(np.asarray(u), 0.5)


def _but_share(values: Mapping[str, Any]) -> dict[str, Any]:
    return {slot: value for slot, value in values.items() if slot != "share"}


def _broad(low: float, high: float) -> Distribution:
    """Uniform within finite limits; otherwise of the scale of a spectral index."""
    if np.isfinite([low, high]).all():
        return Uniform(low, high)
    return Normal(float(np.clip(3.0, low, high)), 2.0, (low, high))
