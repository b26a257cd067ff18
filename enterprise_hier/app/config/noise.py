"""Noise values: reading them, and finding every white-noise key that speaks of a pulsar."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from .names import NAME, same_star, split_name, starts_with_short_name
from .pulsars import matching_files

# Any key that holds one of these words is about white noise, however it is spelt.
WHITE_WORD = re.compile(r"efac|equad|ecorr|jitter|dmjump|(?<![a-z])tne[fq](?![a-z])", re.IGNORECASE)
STARTS_WITH_KIND = re.compile(rf"[\W_]*((log(10)?|basis|t2|tn|dm)[\W_]?)*({WHITE_WORD.pattern})", re.IGNORECASE)
EQUAD_KINDS = ("log10_t2equad", "log10_tnequad", "log10_equad")
DM_KINDS = ("dmefac", "log10_dmequad", "dmjump")
KINDS = ("efac", *EQUAD_KINDS, "log10_ecorr", *DM_KINDS)
# What follows the pulsar's name and an underscore in a key that Enterprise wrote.
LABEL_AND_KIND = re.compile(rf"(?:(.*)_)?({'|'.join(KINDS)})")
TO_IGNORE = "To leave such keys out, list them, or a pattern, under data.ignore_noise."


@dataclass(frozen=True)
class Entry:
    """One white-noise value: its `kind`, one of `KINDS`, and the `label` of its backend or band."""

    key: str
    label: str
    kind: str
    value: Any

    def number(self) -> float:
        try:
            value = math.nan if isinstance(self.value, bool) else float(self.value)
        except (TypeError, ValueError):
            value = math.nan
        if self.kind.endswith("efac"):
            valid, wanted = value > 0, "a positive number"
        elif self.kind in DM_KINDS:
            valid, wanted = True, "a number"
        else:
            # No EQUAD or ECORR is a second long; a positive value is one whose logarithm was not taken.
            valid, wanted = value < 0, "the log10 of a time in seconds"
        if not (valid and math.isfinite(value)):
            raise InputError(f"{self.key} is {self.value!r}, but must be {wanted}.")
        return value


def read_noise_files(patterns: Sequence[str], folder: Path) -> dict[str, Any]:
    """All entries of the JSON files. A white-noise key may repeat only with the same value."""
    values: dict[str, Any] = {}
    for path in matching_files(patterns, folder, (".json",)):
        for key, value in _read_pairs(path):
            if isinstance(value, tuple | list) and WHITE_WORD.search(repr(value)):
                raise InputError(f"In {path}, {key!r} holds noise values. They must stand at the top level.")
            if WHITE_WORD.search(key) and key in values and values[key] != value:
                raise InputError(f"{key} has two values, {values[key]} and (in {path.name}) {value}.")
            values[key] = value
    return values


def _read_pairs(path: Path) -> list[tuple[str, Any]]:
    try:
        # Pairs, since a dictionary would silently keep the last of two equal keys.
        pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the noise file {path} as JSON: {error}") from None
    if not isinstance(pairs, tuple):
        raise InputError(f"{path} must hold one JSON object, from parameter names to values.")
    return [(key.strip(), value) for key, value in pairs]


def white_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are about white noise. A null stands for no value."""
    return {key: value for key, value in values.items() if value is not None and WHITE_WORD.search(key)}


def entries_of(pulsar: str, labels: Collection[str], white: Mapping[str, Any], names: Set[str]) -> list[Entry]:
    """The pulsar's entries among the `white` values. A key that may be meant for it, but is not its own, is refused.

    `labels` are its backends and bands, and `names` those of all pulsars that were read.
    """
    entries, strays = [], []
    for key, value in white.items():
        owner = _owner(key, names)
        if owner == pulsar:
            entries.append(_entry(key, key.removeprefix(f"{pulsar}_"), value))
        elif owner is None:
            strays.append(key)
    for key in strays:
        if _is_meant_for(key, pulsar, labels, entries, strays):
            raise InputError(
                f"The noise key {key} seems to be meant for {pulsar}, but does not start with '{pulsar}_', "
                f"so it would be lost. Rename it. {TO_IGNORE}"
            )
    return entries


def _owner(key: str, names: Set[str]) -> str | None:
    """Of J1713+0747 and J1713+0747_gbt, the longer name owns a key that starts with both."""
    start = key
    while "_" in start:
        start = start.rpartition("_")[0]
        if start in names:
            return start
    return None


def _entry(key: str, rest: str, value: Any) -> Entry:
    parsed = _label_and_kind(rest)
    if parsed is None:
        raise InputError(
            f"The noise key {key} is spelt in no known way, so it would be lost. "
            f"Keys are <pulsar>_<backend or band>_<kind>, and the kinds are {', '.join(KINDS)}. {TO_IGNORE}"
        )
    return Entry(key, *parsed, value)


def _label_and_kind(rest: str) -> tuple[str, str] | None:
    match = LABEL_AND_KIND.fullmatch(rest)
    if match is None:
        return None
    label, kind = match[1] or "", match[2]
    return re.sub("^basis_ecorr(_|$)", "", label) if kind == "log10_ecorr" else label, kind


def _is_meant_for(key: str, pulsar: str, labels: Collection[str], own: Sequence[Entry], strays: Sequence[str]) -> bool:
    """Whether a key that no pulsar owns would be missed by this one."""
    name, rest = split_name(key)
    if name is None:
        if _as_word(pulsar).search(key) or starts_with_short_name(key, pulsar):
            return True
        inside = NAME.search(key)
        return same_star(inside[0], pulsar) if inside else _names_no_pulsar(key, labels)
    if not same_star(name, pulsar):
        return False
    # A release's file may also hold other data sets of this star, such as J1713+0747gbt, with EFACs of their own.
    has_efacs = any(other.startswith(f"{name}_") and other.endswith("_efac") for other in strays)
    if not (has_efacs and any(entry.kind == "efac" for entry in own)) or name.lower() == pulsar.lower():
        return True
    label, kind = _label_and_kind(rest) or ("", "")
    given = {entry.kind for entry in own if entry.label == label}
    is_given = kind in given or (kind in EQUAD_KINDS and not given.isdisjoint(EQUAD_KINDS))
    return label in labels and not is_given


def _names_no_pulsar(key: str, labels: Collection[str]) -> bool:
    """Whether a key starts with its kind, as the old `jitter_q-L1` does, or with one of `labels` and then its kind."""
    rests = [key, *(key.removeprefix(label) for label in labels)]
    return any(STARTS_WITH_KIND.match(rest) for rest in rests)


def _as_word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.IGNORECASE)
