"""What a pulsar's EQUADs mean. The config, the published EPTA values or the keys' spelling say; it is never guessed."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from ...errors import InputError
from .noise import Entry

KIND_OF = {"tempo2": "log10_t2equad", "temponest": "log10_tnequad"}
FORMULAS = {"tempo2": "tempo2 EQUADs, EFAC² (error² + EQUAD²)", "temponest": "TempoNest EQUADs, EFAC² error² + EQUAD²"}
HOW_TO_SAY = (
    'Under [data], set equad = "tempo2" for EFAC² (σ² + EQUAD²), or equad = "temponest" for EFAC² σ² + EQUAD² '
    "(what Enterprise meant by log10_equad before version 3.3)."
)
# The EPTA's values are known to each of these numbers of decimals, since exports round them.
DECIMALS = (2, 3, 4, 5)
# Single precision, or a rounding to more decimals than those, moves a log10 EQUAD by less than this.
SLACK = 1e-6


@dataclass(frozen=True)
class Convention:
    """`name` is "tempo2" or "temponest"."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{FORMULAS[self.name]}, because {self.reason}"


def convention_of(pulsar: str, equads: Sequence[Entry], stated: str | None) -> Convention:
    """The meaning of a pulsar's fixed EQUADs. `stated` is the config's word, which wins."""
    if stated:
        return Convention(stated, "the config says so")
    spellings = sorted({entry.kind for entry in equads})
    if spellings == [KIND_OF["temponest"]]:
        return Convention("temponest", "their keys say so")
    values = {entry.label: entry.number() for entry in equads}
    agreeing = _agreement_with_epta(values)
    # Each decimal that agrees makes a coincidence ten times less likely.
    evidence = sum(agreeing)
    if len(agreeing) == len(values) and evidence >= 5:
        return Convention("temponest", "they are the EPTA's published values, which were fitted that way")
    if evidence >= (4 if 2 * len(agreeing) >= len(values) else 10):
        raise InputError(
            f"{len(agreeing)} of {pulsar}'s {len(values)} EQUADs look like the EPTA's published ones, which are "
            f"TempoNest values whatever their keys say. That leaves their meaning open. {HOW_TO_SAY}"
        )
    if spellings == [KIND_OF["tempo2"]]:
        return Convention("tempo2", "their keys say so")
    raise InputError(
        f"{pulsar}'s EQUADs are spelt {' and '.join(spellings)}, which leaves their meaning open. {HOW_TO_SAY}"
    )


def fingerprint(backend: str, log10_equad: float, decimals: int) -> str:
    return hashlib.sha256(f"{backend} {log10_equad:.{decimals}f}".encode()).hexdigest()[:10]


def _agreement_with_epta(values: Mapping[str, float]) -> list[int]:
    """For each backend that agrees with the most similar EPTA pulsar, to how many decimals it was tested."""
    tests = []
    for backend, value in values.items():
        decimals = next((count for count in DECIMALS if round(value, count) == value), DECIMALS[-1])
        tests.append((decimals, {fingerprint(backend, value + shift, decimals) for shift in (-SLACK, SLACK)}))
    by_pulsar = ([decimals for decimals, prints in tests if prints & published] for published in _published())
    return max(by_pulsar, key=sum)


@functools.cache
def _published() -> list[set[str]]:
    """For each pulsar of EPTA DR2new+, the fingerprints of its EQUADs."""
    lines = (files("enterprise_hier.app") / "epta_dr2_equads.txt").read_text(encoding="utf-8").splitlines()
    return [set(line.split()[1:]) for line in lines if not line.startswith("#")]
