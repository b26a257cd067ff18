"""The config of the array, under the models that were chosen."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from ...analyses.selection.choosing import Choices
from ..config.candidates import OWN_KEYS, Menu, Plain
from ..config.fields import listed
from ..config.noise import WHITE_WORD
from ..config.pulsars import SUFFIXES, matching_files
from ..config.signals import STORED_DIP
from ..plan import Plan
from .folder import BEST, MEDIANS
from .records import PulsarRecord

Records = Mapping[str, PulsarRecord]
# Keys that are no parameters, but that `components = "stored"` and stored dips read.
STORED = re.compile(rf".*(_components|{STORED_DIP})")


def noise_dictionary(records: Records, kind: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """All pulsars' "medians" or "best" values, with those of the `given` ones that signals are built from.

    A parameter that the array would share, such as `n_earth`, has no one value here, and is left out.
    """
    values = {key: value for key, value in (given or {}).items() if STORED.fullmatch(key)}
    for pulsar, record in records.items():
        values |= {key: value for key, value in getattr(record, kind).items() if key.startswith(f"{pulsar}_")}
    return values


def array_config(
    plan: Plan, menus: Mapping[str, Menu], records: Records, threshold: float, out: Path
) -> tuple[str, list[str]]:
    """A config of the pulsars that have `records`, for the folder `out`; and what its reader should know."""
    config = plan.plain
    config.pop("noise", None)
    populations, notes = config.get("populations", {}), []
    if failed := [pulsar for pulsar in menus if pulsar not in records]:
        notes.append(f"These pulsars are LEFT OUT, because their fits failed: {', '.join(failed)}.")
        _exclude(config, failed)

    choices = {pulsar: _array_choices(record, populations, threshold) for pulsar, record in records.items()}
    if averaged := [pulsar for pulsar, own in records.items() if choices[pulsar] != own.candidates[own.chosen].choices]:
        notes.append(f"An optional population decides on signals that were not chosen for {', '.join(averaged)}.")
    choose_signals(config["signals"], menus, choices)
    for key in _idle_populations(populations, records, choices):
        notes.append(f"The population {key} is left out, because no pulsar's chosen model has its parameters.")
        del populations[key]
    if any(_governed(key, table, _white_names(records)) for key, table in populations.items()):
        notes.append("The white noise stays free, because a population governs it.")
    else:
        for table in [config["signals"], *config["signals"].get("pulsars", {}).values()]:
            table.pop("white_noise", None)

    _move_paths(config, plan.path.parent, out.resolve())
    config["data"].pop("ignore_noise", None)
    config["data"]["noise"] = BEST
    head = [
        f"Written by `enterprise-hier noise` from {plan.path.name}, with a threshold of {threshold:g} in ln B.",
        f'The white noise is each pulsar\'s best point. For the medians, set noise = "{MEDIANS}".',
    ]
    return _as_toml(config, [*head, *notes]), notes


def _array_choices(record: PulsarRecord, populations: Mapping[str, Plain], threshold: float) -> Choices:
    """The chosen model, with any signal on which an optional population is to decide."""
    chosen, evidences = record.candidates[record.chosen].choices, record.evidences
    # Of several patterns, the first is the amplitude's.
    optional = {key.split(",")[0]: table for key, table in populations.items() if table.get("family") == "optional"}
    names = {label: {record.pulsar: _brought_by(label, record)} for label in chosen}
    wanted = [label for label in chosen if any(_governed(*each, names[label]) for each in optional.items())]

    def serves(own: Choices) -> bool:
        return all(own[label] is not None if label in wanted else own[label] == chosen[label] for label in chosen)

    scores = np.where([serves(own) for own in evidences.choices], evidences.scores(threshold), -np.inf)
    return evidences.choices[int(np.argmax(scores))]


def _brought_by(label: str, record: PulsarRecord) -> set[str]:
    """The parameters that no candidate has without this signal; none if it is not optional."""
    without = [set(own.parameters) for own in record.candidates if own.choices[label] is None]
    return {name for own in record.candidates for name in own.parameters}.difference(*without) if without else set()


def choose_signals(signals: Plain, menus: Mapping[str, Menu], choices: Mapping[str, Choices]) -> None:
    """Put each pulsar's own choice in the place of every key that leaves one open."""
    own_tables = signals.pop("pulsars", {})
    open_for_all = [key for key in OWN_KEYS if _is_open(signals.get(key))]
    for key in open_for_all:
        del signals[key]
    for pulsar, own_choices in choices.items():
        own, tables = own_tables.get(pulsar, {}), menus[pulsar].tables(own_choices)
        for key in OWN_KEYS:
            if not (_is_open(own[key]) if key in own else key in open_for_all):
                continue
            if key in tables:
                own[key] = _shortest(key, tables[key])
            elif key in signals:
                own[key] = False
            else:
                own.pop(key, None)
        if own:
            signals.setdefault("pulsars", {})[pulsar] = own


def _is_open(value: Any) -> bool:
    tables = [table for table in listed(value) if isinstance(table, dict)]
    return any("optional" in table or isinstance(table.get("components"), list) for table in tables)


def _shortest(key: str, tables: Sequence[Plain]) -> Plain | Sequence[Plain]:
    """A lone signal needs no list, and is named by its key anyway."""
    return {k: value for k, value in tables[0].items() if (k, value) != ("name", key)} if len(tables) == 1 else tables


def _idle_populations(populations: Mapping[str, Plain], records: Records, choices: Mapping[str, Choices]) -> list[str]:
    """Those that match some candidate's parameters, but none in the array. One that matches nothing is an error."""
    possible = {p: {name for own in record.candidates for name in own.parameters} for p, record in records.items()}
    actual = {
        p: next(c.parameters for c in record.candidates if c.choices == choices[p]) for p, record in records.items()
    }
    return [key for key, t in populations.items() if _governed(key, t, possible) and not _governed(key, t, actual)]


def _white_names(records: Records) -> dict[str, list[str]]:
    return {pulsar: list(filter(WHITE_WORD.search, own.candidates[0].parameters)) for pulsar, own in records.items()}


def _governed(key: str, table: Plain, names: Mapping[str, Collection[str]]) -> bool:
    """Whether a population matches any of these parameters, which are listed by pulsar."""
    pulsars = [pulsar for pulsar in listed(table.get("pulsars", list(names))) if pulsar in names]
    patterns = [pattern.strip() for pattern in key.split(",")]
    return any(fnmatchcase(name, pattern) for pulsar in pulsars for name in names[pulsar] for pattern in patterns)


def _exclude(config: Plain, failed: list[str]) -> None:
    config["data"]["exclude"] = [*listed(config["data"].get("exclude", [])), *failed]
    populations = config.get("populations", {})
    for key, table in list(populations.items()):
        if "pulsars" in table:
            table["pulsars"] = [pulsar for pulsar in listed(table["pulsars"]) if pulsar not in failed]
        if table.get("pulsars") == []:
            del populations[key]
    groups = [[pulsar for pulsar in group if pulsar not in failed] for group in config.pop("same_pulsar", [])]
    if kept := [group for group in groups if len(group) > 1]:
        config["same_pulsar"] = kept


def _move_paths(config: Plain, old: Path, new: Path) -> None:
    """Make every path start from the folder `new`. The pulsars are listed by file, since no other has a noise model."""

    def moved(path: str | Path) -> str:
        return Path(os.path.relpath(old / Path(path).expanduser(), new)).as_posix()

    def within_population(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            if "par" in value:
                value = value | {"par": list(map(str, matching_files(listed(value["par"]), old, [".par"])))}
            return {inner: within_population(each, inner) for inner, each in value.items()}
        if isinstance(value, list):
            return [within_population(each, key) for each in value]
        if key == "family" and ":" in value:
            file, _, name = value.rpartition(":")
            return f"{moved(file)}:{name}"
        is_file = key == "par" or (key == "values" and str(value).lower().endswith(".json"))
        return moved(value) if is_file else value

    data = config["data"]
    data["pulsars"] = list(map(moved, matching_files(listed(data["pulsars"]), old, SUFFIXES)))
    for table, key in ((data, "tim"), (config.get("decorrelation", {}), "flows")):
        if key in table:
            table[key] = moved(table[key])
    for key, table in config.get("populations", {}).items():
        config["populations"][key] = within_population(table, "")


def _as_toml(config: Plain, comments: Sequence[str]) -> str:
    """Laid out as the manual's configs are: a section for each pulsar and population, and a line for each signal."""
    document = tomlkit.document()
    for comment in comments:
        document.add(tomlkit.comment("".join(letter if letter.isprintable() else " " for letter in comment)))
    for key, value in sorted(config.items(), key=lambda pair: isinstance(pair[1], dict)):
        document.add(key, _section(value, key == "populations") if isinstance(value, dict) else _inline(value))
    return tomlkit.dumps(document)


def _section(plain: Plain, holds_sections: bool) -> Any:
    section = tomlkit.table(is_super_table=holds_sections and bool(plain))
    tables = [key for key, value in plain.items() if isinstance(value, dict)]
    is_section = {key: key in tables and (holds_sections or key in ("pulsars", "bands")) for key in plain}
    for key in sorted(plain, key=is_section.__getitem__):
        section.add(
            key,
            _section(plain[key], key == "pulsars" and not holds_sections) if is_section[key] else _inline(plain[key]),
        )
    return section


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(len(value) > 3 and all(isinstance(each, str) and "/" in each for each in value))
    return value
