"""White-noise values: from JSON files or the pulsars' own, with the meaning of EQUAD never guessed."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from .pulsars import matching_files

# What each spelling says about the meaning. `log10_equad` has meant both, at different times.
EQUAD_MEANINGS = {"log10_t2equad": "tempo2", "log10_tnequad": "temponest", "log10_equad": None}
EQUAD_NAMES = {"tempo2": "log10_t2equad", "temponest": "log10_tnequad"}
WHITE_ENDINGS = ("efac", "equad", "ecorr")
HOW_TO_SAY = (
    'Under [data], set equad = "tempo2" for EFAC² (σ² + EQUAD²), or equad = "temponest" for EFAC² σ² + EQUAD² '
    "(what Enterprise meant by log10_equad before version 3.3)."
)


@dataclass(frozen=True)
class WhiteValues:
    """A pulsar's constants under Enterprise's names, its kind of EQUAD (if any), and its backends with ECORR."""

    constants: dict[str, float]
    equad: str | None
    ecorr_backends: list[str]


def read_noise_files(patterns: Sequence[str], folder: Path) -> dict[str, Any]:
    """All entries of the JSON files. A white-noise key may repeat only with the same value."""
    entries: dict[str, Any] = {}
    for path in matching_files(patterns, folder, (".json",)):
        try:
            # Pairs, since a dictionary would silently keep the last of two equal keys.
            pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the noise file {path} as JSON: {error}") from None
        if not isinstance(pairs, tuple):
            raise InputError(f"{path} must hold one JSON object, from parameter names to values.")
        for key, value in ((key.strip(), value) for key, value in pairs):
            if key.endswith(WHITE_ENDINGS) and key in entries and entries[key] != value:
                raise InputError(f"{key} has two values, {entries[key]} and (in {path.name}) {value}.")
            entries[key] = value
    return entries


def white_values(psr: Any, entries: Mapping[str, Any], equad: str | None) -> WhiteValues:
    """Fixed white noise for each of the pulsar's backends; `equad` is the meaning that the config states."""
    stems = {backend: "_".join(filter(None, [psr.name, backend])) for backend in map(str, np.unique(psr.backend_flags))}
    constants = {
        f"{stem}_efac": _number(entries, f"{stem}_efac")
        for stem in stems.values()
        if entries.get(f"{stem}_efac") is not None
    }
    _require_all(psr.name, "efac", (backend for backend, stem in stems.items() if f"{stem}_efac" not in constants))

    spelt = {stem: [s for s in EQUAD_MEANINGS if entries.get(f"{stem}_{s}") is not None] for stem in stems.values()}
    meaning = None
    if any(spelt.values()):
        _require_all(
            psr.name, "EQUAD, as its other backends have,", (b for b, stem in stems.items() if not spelt[stem])
        )
        spellings = sorted({spelling for own in spelt.values() for spelling in own})
        meaning = equad or (EQUAD_MEANINGS[spellings[0]] if len(spellings) == 1 else None)
        if meaning is None:
            raise InputError(
                f"{psr.name}'s EQUADs are spelt {' and '.join(spellings)}, which leaves their meaning open. "
                + HOW_TO_SAY
            )
        for stem, own in spelt.items():
            spelling = EQUAD_NAMES[meaning] if EQUAD_NAMES[meaning] in own else own[0]
            if spelling != EQUAD_NAMES[meaning] and len(own) > 1:
                raise InputError(f"{stem} has two EQUADs, {' and '.join(own)}. Keep one.")
            constants[f"{stem}_{EQUAD_NAMES[meaning]}"] = _number(entries, f"{stem}_{spelling}")

    with_ecorr = []
    for backend, stem in stems.items():
        keys = [f"{stem}_log10_ecorr", f"{psr.name}_basis_ecorr_{backend}_log10_ecorr"]
        if given := [key for key in keys if entries.get(key) is not None]:
            constants[keys[0]] = _number(entries, given[0])
            with_ecorr.append(backend)
    own_ecorr = [
        key
        for key, value in entries.items()
        if key.startswith(f"{psr.name}_") and key.endswith("ecorr") and value is not None
    ]
    if own_ecorr and not with_ecorr:
        raise InputError(
            f"{own_ecorr[0]} names no backend of {psr.name} ({', '.join(stems)}), so its ECORR would be lost."
        )
    return WhiteValues(constants, meaning, with_ecorr)


def _require_all(pulsar: str, what: str, missing: Iterable[str]) -> None:
    if backends := list(missing):
        raise InputError(
            f"{pulsar} has no {what} for the backend{'s' * (len(backends) > 1)} {', '.join(map(repr, backends))}. "
            'Add the values to a file under data.noise, or set white_noise = "free".'
        )


def _number(entries: Mapping[str, Any], key: str) -> float:
    try:
        value = math.nan if isinstance(entries[key], bool) else float(entries[key])
    except (TypeError, ValueError):
        value = math.nan
    # No EQUAD or ECORR is a second long; a positive value is one whose logarithm was not taken.
    if not (0 < value < math.inf if key.endswith("efac") else -math.inf < value < 0):
        wanted = "a positive number" if key.endswith("efac") else "the log10 of a time in seconds"
        raise InputError(f"{key} is {entries[key]!r}, but must be {wanted}.")
    return value
