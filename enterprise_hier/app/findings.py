"""What the report needs of the model, as a result keeps it: so the page can be made again from the file alone."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..results.records import Record
from ..results.result import Result
from ..support.arrays import Array

#: Matrices, each under a tuple of names.
Matrices = dict[tuple[str, ...], Array]

KEY = "findings"
# Groups of a result's tables.
SPECTRA, VIOLINS, RESIDUALS, FIXED_DRAWS = "report_spectra", "report_violins", "report_residuals", "report_fixed"


@dataclass(frozen=True)
class StatisticFacts(Record):
    """The Hellings-Downs optimal statistic. Each S/N is a mean and an sd over the posterior."""

    signal: str
    snr: tuple[float, float]
    #: Of each correlation, when they are fitted together; empty if the pairs are too few.
    joint_snr: dict[str, tuple[float, float]]
    #: The rows of `Bins`, and the A² that fits the same draw.
    bins: list[list[float]]
    amplitude_squared: float


@dataclass(frozen=True)
class NullFacts(Record):
    """A `Significance`, with its null distribution as `shares` that reach `values`."""

    words: str
    snr: float
    p_value: float
    exceeding: int
    values: list[float]
    shares: list[float]


@dataclass(frozen=True)
class DropoutFacts(Record):
    kind: str
    factors: dict[str, float]
    errors: dict[str, float]
    refused: dict[str, str]


@dataclass(frozen=True)
class FixedFacts(Record):
    """The short run under the PTA's own priors."""

    log_evidence: float
    log_evidence_error: float
    ess: float
    log_bayes_factor: float | None = None
    log_bayes_factor_error: float | None = None
    phase: NullFacts | None = None


@dataclass(frozen=True)
class Findings(Record):
    """A part that does not apply is None. So is one that could not be made, and `failures` says why, by its title."""

    statistic: StatisticFacts | None = None
    phase: NullFacts | None = None
    sky: NullFacts | None = None
    dropout: DropoutFacts | None = None
    fixed: FixedFacts | None = None
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result) -> "Findings | None":
        """None for a result that the command did not write."""
        return cls.from_dict(result.description[KEY]) if KEY in result.description else None

    def added_to(self, result: Result, groups: Mapping[str, Matrices]) -> Result:
        tables = {group: _packed(matrices) for group, matrices in groups.items() if matrices}
        return replace(result, description=result.description | {KEY: self.to_dict()}).with_tables(tables)


def stored_matrices(result: Result, group: str) -> Matrices:
    """The matrices that `Findings.added_to` was given."""
    found = {}
    for names, row in result.tables.get(group, {}).items():
        rows, columns = row[:2].astype(int)
        found[tuple(json.loads(names))] = row[2 : 2 + rows * columns].reshape(rows, columns)
    return found


def _packed(matrices: Matrices) -> dict[str, Array]:
    """Each matrix as its shape and its values, padded: a table's rows are equally long."""
    size = max(matrix.size for matrix in matrices.values())
    return {
        json.dumps(names): np.concatenate([matrix.shape, matrix.ravel(), np.zeros(size - matrix.size)])
        for names, matrix in matrices.items()
    }
