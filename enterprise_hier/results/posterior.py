"""Posterior draws and an evidence, and the numbers to quote from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError, SamplingError, nearest
from ..support.arguments import require_level
from ..support.arrays import Array, quantiles
from .description import Description, RunFacts
from .diagnostics import Diagnostics
from .tables import LEVELS, Groups, Tables

# Half-width of the range of spectral indices that stands for one index, and the draws needed in it.
INDEX_WINDOW = 0.3
LEAST_DRAWS_IN_WINDOW = 100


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
        """The lower end of the central credible interval, the median and the upper end."""
        require_level(level)
        low, median, high = quantiles(self.draws(name), [0.5 - level / 2, 0.5, 0.5 + level / 2])
        return float(low), float(median), float(high)

    def upper_limit(self, name: str, level: float = 0.95) -> float:
        """The upper limit under the model's own prior. PTA papers quote it under a `LinearExp` one."""
        require_level(level)
        return float(np.quantile(self.draws(name), level))

    def amplitude_at(self, gamma: float = 13 / 3, signal: str = "gw") -> Array:
        """Draws of `signal`'s log10_A given its index: those near `gamma`, moved along their trend to it."""
        amplitude, offset = self.draws(f"{signal}_log10_A"), self.draws(f"{signal}_gamma") - gamma
        near = np.abs(offset) < INDEX_WINDOW
        count = min(len(np.unique(offset[near])), self.ess * near.mean() * 2)
        if count < LEAST_DRAWS_IN_WINDOW or not offset[near].min() < 0 < offset[near].max():
            raise SamplingError(
                f"Only {count:.0f} draws lie around {signal}_gamma = {gamma:.3g}. Raise ess, or fix the index."
            )
        return amplitude[near] - np.polyfit(offset[near], amplitude[near], 1)[0] * offset[near]

    def noise_dictionary(self) -> dict[str, Any]:
        """Posterior medians of the physical parameters, as Enterprise and `json.dump` take them."""
        names = self.records.description.physical_names or self.samples
        medians: dict[str, Any] = {name: float(np.median(self.samples[name])) for name in names}
        for vector, size in self.records.description.vectors.items():
            medians[vector] = [medians[f"{vector}_{i}"] for i in range(size)]
        return medians
