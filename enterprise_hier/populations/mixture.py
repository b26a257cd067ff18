"""A mixture of populations, for outliers or pulsars with no measurable noise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..support.arrays import Array, open_unit
from .base import Composite, Population
from .roots import quantiles_from_cdf


@dataclass(frozen=True)
class MixturePopulation(Composite):
    """Each pulsar comes from one of several populations.

    Parameters
    ----------
    components
        Two or more populations of one dimension. The hyperparameters of the k-th end in `_k`.
    weight
        Hyperprior of the first component's share, within [0, 1]. With K > 2 components, K - 1 of
        them: each is a component's share of what the ones before it leave.
    """

    components: Sequence[Population]
    weight: Any

    def __post_init__(self) -> None:
        parts = self.components
        if not isinstance(parts, tuple | list) or len(parts) < 2 or not all(isinstance(p, Population) for p in parts):
            raise InputError("A mixture needs a list of at least two populations.")
        if any(part.is_optional for part in parts):
            raise InputError("A component cannot be optional. Put the whole mixture in the OptionalPopulation.")
        if len({part.dim for part in parts}) > 1:
            raise InputError("The components of a mixture must govern the same number of parameters.")
        if self.weight is not None and len(self._weight_priors()) != len(parts) - 1:
            raise InputError(f"A mixture of {len(parts)} populations needs {len(parts) - 1} hyperpriors in `weight`.")

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.components[0].dim

    @property
    def ordered(self) -> list[tuple[str, str]]:  # type: ignore[override]
        return [(f"{a}_{k}", f"{b}_{k}") for k, part in enumerate(self.components) for a, b in part.ordered]

    def hyperpriors(self) -> dict[str, Any]:
        priors = dict(zip(self._weight_slots(), self._weight_priors(), strict=True))
        for k, part in enumerate(self.components):
            priors |= {f"{slot}_{k}": prior for slot, prior in part.hyperpriors().items()}
        return priors

    def hyper_name(self, slot: str, stems: Sequence[str]) -> str:
        if slot in self._weight_slots():
            return super().hyper_name(slot, stems)
        inner, _, k = slot.rpartition("_")
        return f"{self.components[int(k)].hyper_name(inner, stems)}_{k}"

    def without_hyperpriors(self) -> Self:
        bare = tuple(part.without_hyperpriors() for part in self.components)
        return self.with_settings(components=bare, weight=None)

    def check(self, ranges: Mapping[str, Array]) -> None:
        for slot in self._weight_slots():
            low, high = ranges[slot]
            if low < 0 or high > 1:
                raise InputError(f"`{slot}` must lie between 0 and 1, but its hyperprior spans [{low:g}, {high:g}].")
        for part, own in self.split(ranges):
            part.check(own)

    def support(self, ranges: Mapping[str, Array]) -> Array:
        limits = np.array([part.support(own) for part, own in self.split(ranges)])
        return np.column_stack([limits[..., 0].min(axis=0), limits[..., 1].max(axis=0)])

    def log_prob(self, x: Array, **hyper: Any) -> Array:
        with np.errstate(divide="ignore"):
            terms = [np.log(share) + part.log_prob(x, **own) for share, part, own in self._weighted(hyper)]
        return reduce(np.logaddexp, terms)

    def cdf(self, x: Array, **hyper: Any) -> Array:
        return reduce(np.add, (share * part.cdf(x, **own) for share, part, own in self._weighted(hyper)))

    def icdf(self, u: Array, **hyper: Any) -> Array:
        if self.dim > 1:
            return self._pick_component(u, hyper)
        # The mixture's quantile lies between its components' own.
        quantiles = [part.icdf(u, **own) for part, own in self.split(hyper)]
        return quantiles_from_cdf(self, u, reduce(np.minimum, quantiles), reduce(np.maximum, quantiles), hyper)

    def _pick_component(self, u: Array, hyper: Mapping[str, Any]) -> Array:
        """The first quantile picks a component, and is then stretched to serve that one."""
        x, start = np.empty_like(u), 0.0
        for share, part, own in self._weighted(hyper):
            stretched = u.copy()
            stretched[..., 0] = open_unit((u[..., 0] - start) / np.maximum(share, 1e-300))
            picked = (u[..., 0] >= start) & (share > 0)
            x = np.where(picked[..., None], part.icdf(stretched, **own), x)
            start = start + share
        return x

    def _weight_priors(self) -> list[Any]:
        return list(self.weight) if isinstance(self.weight, tuple | list) else [self.weight]

    def _weight_slots(self) -> list[str]:
        count = len(self.components) - 1
        return ["weight"] if count == 1 else [f"weight{k}" for k in range(count)]

    def split(self, values: Mapping[str, Any]) -> Iterator[tuple[Population, dict[str, Any]]]:
        for k, part in enumerate(self.components):
            suffix = f"_{k}"
            yield part, {slot.removesuffix(suffix): v for slot, v in values.items() if slot.endswith(suffix)}

    def made_of(self, parts: Sequence[Population]) -> Self:
        return self.with_settings(components=tuple(parts))

    def _weighted(self, hyper: Mapping[str, Any]) -> Iterator[tuple[Any, Population, dict[str, Any]]]:
        """Each component with its share w_k ∏_{j<k} (1 - w_j), and its own hyperparameters."""
        left = 1.0
        fractions = [hyper[slot] for slot in self._weight_slots()] + [1.0]
        for fraction, (part, own) in zip(fractions, self.split(hyper), strict=True):
            yield left * fraction, part, own
            left = left * (1 - fraction)
