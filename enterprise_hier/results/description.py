"""What a result records of its model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..likelihood.fingerprint import Fingerprint
from .records import Record


@dataclass(frozen=True)
class FactorFacts(Record):
    """One population or fixed prior; see `Factor`."""

    distribution: str
    members: list[list[str]]
    hyperparameters: dict[str, str | float]
    label: list[str]
    fills_support: bool

    @property
    def names(self) -> list[str]:
        return [name for member in self.members for name in member]


@dataclass(frozen=True)
class DecorrelationFacts(Record):
    projection: str
    exact: bool
    recipe: dict[str, Any]
    #: A hash of the trained flows.
    flows: str


@dataclass(frozen=True)
class PriorFacts(Record):
    factors: list[FactorFacts] = field(default_factory=list)
    decorrelation: DecorrelationFacts | None = None


@dataclass(frozen=True)
class PulsarFacts(Record):
    """What identifies one pulsar's data and signals."""

    toas: int
    #: A hash of the residuals.
    residuals: str
    #: The timing model's size and ln of the volume that its columns span, which set a constant in ln Z.
    timing_columns: int
    timing_log_volume: float
    signals: list[str]


@dataclass(frozen=True)
class Fingerprints(Record):
    """What identifies a likelihood, by its structure and data.

    Attributes
    ----------
    timing, terms
        For each pulsar: the space of its timing model, and its whole likelihood without correlations.
    correlations
        All that ties the pulsars together beyond that.
    independent
        Whether nothing does, so that the likelihood is the product of its terms.
    """

    timing: dict[str, Fingerprint]
    terms: dict[str, Fingerprint]
    correlations: Fingerprint
    independent: bool

    def matches(self, other: "Fingerprints") -> bool:
        """Whether both are of the same likelihood."""
        same_terms = self.terms.keys() == other.terms.keys() and not self.changed_pulsars(other)
        return same_terms and self.correlations.matches(other.correlations)

    def changed_pulsars(self, other: "Fingerprints") -> list[str]:
        """Those of these pulsars whose likelihood `other` does not have."""
        return [p for p, term in self.terms.items() if p not in other.terms or not term.matches(other.terms[p])]


@dataclass(frozen=True)
class RunFacts(Record):
    """How the command was called."""

    command: str
    config_path: str
    config: str
    #: How the config's signals were built, in words: each basis's span and frequencies, and the EQUAD convention.
    signals: list[str] | None = None


@dataclass(frozen=True)
class Description(Record):
    """A model in plain data. Of another program's chain, only `owners` is known.

    Attributes
    ----------
    names, physical_names, hyper_names
        All of the model's parameters; those that the likelihood sees; those that a population depends on.
    pta_names
        The `param_names` of the user's own PTA, which has the hyperparameters too if it declares them.
    sampled_names
        `names` in the coordinates that were sampled, which for a decorrelated model are Λ and not Λ̃.
    owners
        Each physical parameter's pulsar, or None for a common one.
    vectors
        The size of each vector parameter.
    replaced_priors
        The Enterprise prior that each governed parameter no longer has.
    fingerprints
        Files of format version 1 have none.
    optional
        The amplitude of each process that may be absent, with that process's other parameters.
    """

    names: list[str] = field(default_factory=list)
    physical_names: list[str] = field(default_factory=list)
    hyper_names: list[str] = field(default_factory=list)
    pta_names: list[str] = field(default_factory=list)
    owners: dict[str, str | None] = field(default_factory=dict)
    vectors: dict[str, int] = field(default_factory=dict)
    prior: PriorFacts = field(default_factory=PriorFacts)
    replaced_priors: dict[str, str] = field(default_factory=dict)
    data: dict[str, PulsarFacts] = field(default_factory=dict)
    sampled_names: list[str] = field(default_factory=list)
    fingerprints: Fingerprints | None = None
    run: RunFacts | None = None
    optional: dict[str, list[str]] | None = None

    def with_vectors(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values` by name, and each vector whole beside its entries, since Enterprise reads only that."""
        wholes = {vector: [values[f"{vector}_{i}"] for i in range(size)] for vector, size in self.vectors.items()}
        return {**values, **wholes}
