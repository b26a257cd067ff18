"""What is kept of each pulsar beside its result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...analyses.selection.choosing import Evidences
from ...results.records import Record

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Candidate(Record):
    """`alone` says why it had to be fitted by an ordinary engine, if it had."""

    choices: dict[str, int | str | None]
    log_evidence: float
    log_evidence_error: float
    parameters: list[str]
    alone: str | None = None


@dataclass(frozen=True)
class PulsarRecord(Record):
    """One pulsar's candidates, and what is known of the `chosen` one.

    Attributes
    ----------
    inputs
        A hash of the data and of every setting that the evidences depend on.
    medians, best
        Noise dictionaries, with the fixed values too. A vector is there whole, and entry by entry.
    p_value, p_values
        The tests of the whitened residuals; `check_failure` says why there are none.
    """

    format_version: int
    pulsar: str
    inputs: str
    seed: int
    candidates: list[Candidate]
    chosen: int
    medians: dict[str, float | list[float]]
    best: dict[str, float | list[float]]
    posterior: list[list[str]]
    signals: dict[str, str]
    seconds: float
    p_value: float | None = None
    p_values: dict[str, float] | None = None
    check_failure: str | None = None

    @cached_property
    def evidences(self) -> Evidences:
        values, errors = np.array([[own.log_evidence, own.log_evidence_error] for own in self.candidates]).T
        return Evidences([own.choices for own in self.candidates], values, errors)
