"""Posterior draws and an evidence, and the numbers to quote from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError, SamplingError, nearest
from ..populations.optional import OptionalPopulation, is_absent, was_optional
from ..support.arguments import require_level
from ..support.arrays import Array, quantiles
from .description import Description, RunFacts
from .diagnostics import Diagnostics
from .monte_carlo import MonteCarloErrors, hidden_inflation, monte_carlo_errors
from .tables import LEVELS, Groups, Tables

# Half-width of the range of spectral indices that stands for one index, and the draws needed in it.
INDEX_WINDOW = 0.3
LEAST_DRAWS_IN_WINDOW = 100
# Effective draws in which a process must be present, for its parameters to be quoted; or else half of all.
LEAST_PRESENT = 30


class Records(NamedTuple):
    description: Description
    diagnostics: Diagnostics
    tables: Tables


@dataclass(eq=False, repr=False)
class Posterior:
    """The data of a `Result`, which adds its summary, plots and files. Its attributes are described there."""

    samples: dict[str, Array]
    log_evidence: float
    log_evidence_error: float
    ess: float
    diagnostics: dict[str, Any] = field(default_factory=dict)
    description: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    tables: Groups = field(default_factory=dict)

    @cached_property
    def records(self) -> Records:
        """The three dictionaries as typed records, which is how this package reads them."""
        return Records(
            Description.from_dict(self.description),
            Diagnostics.from_dict(self.diagnostics),
            Tables.from_groups(self.tables),
        )

    def with_diagnostics(self, added: Diagnostics) -> Self:
        return replace(self, diagnostics=self.diagnostics | added.to_dict())

    def with_tables(self, added: Groups) -> Self:
        return replace(self, tables=self.tables | added)

    def with_run(self, run: RunFacts) -> Self:
        return replace(self, description=self.description | {"run": run.to_dict()})

    @property
    def shared_names(self) -> list[str]:
        """The parameters that are no single pulsar's: common ones first, then hyperparameters."""
        owners = self.records.description.owners
        shared = [name for name in self.samples if owners.get(name) is None]
        return sorted(shared, key=lambda name: name not in owners)

    def draws(self, name: str) -> Array:
        if name not in self.samples:
            raise InputError(f"The result has no parameter {name!r}. The nearest are {nearest(name, self.samples)}.")
        return self.samples[name]

    @property
    def presence(self) -> dict[str, float]:
        """For each amplitude under an `OptionalPopulation`, the probability that its process is there."""
        stored = self.records.tables.presence
        return {
            name: float(stored[name][0] if name in stored else 1 - is_absent(self.samples[name]).mean())
            for name, amplitude in self.switches.items()
            if name == amplitude
        }

    @cached_property
    def switches(self) -> dict[str, str]:
        """For each parameter of an optional process, the amplitude that says whether the process is there."""
        description = self.records.description
        optional = description.optional or {}
        if not description.prior.factors:
            # A chain does not record its priors, but an amplitude that jumps to the absent range is plain to see.
            optional = {name: [] for name, draws in self.samples.items() if "log" in name and was_optional(draws)}
        return {name: amplitude for amplitude, others in optional.items() for name in (amplitude, *others)}

    def if_present(self, name: str) -> Array:
        """The draws of `name` in which its process is there: none if those are too few, all if it is not optional."""
        draws = self.draws(name)
        if name not in self.switches:
            return draws
        present = ~is_absent(self.samples[self.switches[name]])
        return draws[present] if present.mean() >= 0.5 or present.mean() * self.ess >= LEAST_PRESENT else draws[:0]

    def select(self, patterns: str | Sequence[str]) -> list[str]:
        """The parameters that match names or glob patterns."""
        found: list[str] = []
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [name for name in self.samples if name == pattern or fnmatchcase(name, pattern)]
            if not matches:
                self.draws(pattern)
            found += matches
        return list(dict.fromkeys(found))

    def prior_quantile(self, name: str) -> Array:
        """Where each draw of a hyperparameter stands in its own marginal prior, from 0 to 1."""
        return np.interp(self.draws(name), self.records.tables.prior_quantiles[name], LEVELS)

    def interval(self, name: str, level: float = 0.9) -> tuple[float, float, float]:
        """The lower end of the central credible interval, the median and the upper end.

        For an optional process they hold given that it is present, and are NaN if it hardly ever is.
        """
        require_level(level)
        if not len(draws := self.if_present(name)):
            return np.nan, np.nan, np.nan
        low, median, high = quantiles(draws, [0.5 - level / 2, 0.5, 0.5 + level / 2])
        return float(low), float(median), float(high)

    def upper_limit(self, name: str, level: float = 0.95) -> float:
        """The upper limit under the model's own prior. PTA papers quote it under a `LinearExp` one."""
        require_level(level)
        return float(np.quantile(self.draws(name), level))

    def errors(self, name: str, levels: float | Iterable[float] = (0.05, 0.5, 0.95)) -> MonteCarloErrors:
        """The Monte Carlo errors of the `mean`, the `sd` and the `quantiles` at `levels` of `samples[name]`.

        An upper limit is the quantile at its level. The errors fall as the square root of `ess`.
        """
        levels = list(levels) if isinstance(levels, Iterable) else [levels]
        for level in levels:
            require_level(level)
        return monte_carlo_errors(self.draws(name), levels, self._inflation)

    @cached_property
    def _inflation(self) -> float:
        return hidden_inflation(self.samples.values(), self.ess)

    def amplitude_at(self, gamma: float = 13 / 3, signal: str = "gw") -> Array:
        """Draws of `signal`'s log10_A given its index: those near `gamma`, moved along their trend to it."""
        amplitude, offset = self.draws(f"{signal}_log10_A"), self.draws(f"{signal}_gamma") - gamma
        near = np.abs(offset) < INDEX_WINDOW
        if f"{signal}_log10_A" in self.switches:
            near &= ~is_absent(amplitude)
        count = min(len(np.unique(offset[near])), self.ess * near.mean() * 2)
        if count < LEAST_DRAWS_IN_WINDOW or not offset[near].min() < 0 < offset[near].max():
            raise SamplingError(
                f"Only {count:.0f} draws lie around {signal}_gamma = {gamma:.3g}. Raise ess, or fix the index."
            )
        return amplitude[near] - np.polyfit(offset[near], amplitude[near], 1)[0] * offset[near]

    def noise_dictionary(self) -> dict[str, Any]:
        """Posterior medians of the physical parameters, as Enterprise and `json.dump` take them.

        An optional process has its medians given that it is present, if that is the more probable; else it is absent.
        """
        names = self.records.description.physical_names or self.samples
        medians: dict[str, Any] = {name: float(np.median(self.samples[name])) for name in names}
        presence = self.presence
        for name, amplitude in self.switches.items():
            if presence[amplitude] >= 0.5 and len(draws := self.if_present(name)):
                medians[name] = float(np.median(draws))
            elif name == amplitude:
                medians[name] = OptionalPopulation.ABSENT
        return self.records.description.with_vectors(medians)
