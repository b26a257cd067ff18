"""From a checked config to a model and a sampler."""

import dataclasses
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from scipy import stats

from ...bridge.reading.sky import pulsars_of
from ...decorrelation.flows.recipe import Recipe
from ...engines.engine import Engine
from ...engines.registry import ENGINES, engine_named
from ...errors import InputError, nearest
from ...model import Model
from ...populations import (
    BivariateNormalPopulation,
    MixturePopulation,
    NormalPopulation,
    OptionalPopulation,
    Population,
    Trend,
    UniformPopulation,
)
from ...populations.fixed import LinearExp, Normal, Uniform
from ...priors.selection import Select
from .assembly import Assembly, Notes, assemble
from .fields import checked_prior
from .noise import read_noise_files
from .pulsars import read_pulsars
from .schema import Config, Decorrelation, Sampling, explained
from .trends import Catalogue, TrendTable

FAMILIES = {
    "normal": NormalPopulation,
    "uniform": UniformPopulation,
    "bivariate": BivariateNormalPopulation,
    "mixture": MixturePopulation,
    "optional": OptionalPopulation,
}
DISTRIBUTIONS: dict[str, Callable[..., Any]] = {
    "fixed": float,
    "uniform": Uniform,
    "normal": Normal,
    "truncated_normal": lambda mean, sd, low, high: Normal(mean, sd, (low, high)),
    "linear_exp": LinearExp,
    "log_uniform": stats.loguniform,
    "beta": stats.beta,
}
SELECT_KEYS = ("pulsars", "name", "replace")


@dataclasses.dataclass(frozen=True)
class Built:
    """A config's model, before any decorrelation, and what the config's signals came to."""

    model: Model
    notes: Notes


def build_model(config: Config, folder: Path) -> Built:
    """Paths are relative to `folder`."""
    # Reading the pulsars is slow, so it waits until the populations are checked, unless a trend needs them.
    assembly = cache(partial(_assembly, config, folder))
    populations = build_populations(config, folder, lambda: pulsars_of(assembly().pta))
    return Built(Model(assembly().pta, populations, same_pulsar=config.same_pulsar), assembly().notes)


def build_populations(config: Config, folder: Path, pulsars: Callable[[], Sequence[Any]]) -> dict[Select, Population]:
    """`pulsars` is called only if a trend reads their properties."""
    catalogue = Catalogue(folder, pulsars, config.data.pulsars if config.data else ())
    return dict(_selected_population(key, table, catalogue) for key, table in config.populations.items())


def build_sampler(sampling: Sampling) -> str | Engine:
    if sampling.sampler != "auto":
        return _with_settings(engine_named(sampling.sampler), sampling.settings, "sampling")
    if sampling.settings:
        names = " or ".join(f'"{engine.name}"' for engine in ENGINES)
        raise InputError(f"sampling.settings needs sampler = {names}.")
    return "auto"


def build_recipe(decorrelation: Decorrelation) -> str | Recipe:
    base = Recipe.tuned() if decorrelation.recipe == "tuned" else Recipe()
    if not decorrelation.settings:
        return decorrelation.recipe
    return _with_settings(base, decorrelation.settings, "decorrelation")


def _with_settings(defaults: Any, settings: Mapping[str, Any], section: str) -> Any:
    known = dataclasses.asdict(defaults)
    for key in settings.keys() - known.keys():
        raise InputError(f"Unknown key {key!r} in {section}.settings; did you mean {nearest(key, known, 1)!r}?")
    try:
        return TypeAdapter(type(defaults)).validate_python(known | dict(settings))
    except ValidationError as error:
        raise InputError(f"In {section}.settings:\n{explained(error)}") from None


def _assembly(config: Config, folder: Path) -> Assembly:
    if config.data and config.signals:
        noise = read_noise_files(config.data.noise, folder) if config.data.noise else None
        return assemble(read_pulsars(config.data, folder), config.signals, config.data, noise)
    builder = _named_object(config.pta or "", folder)
    try:
        return Assembly(builder(), notes={})
    except Exception as error:
        raise InputError(f"{config.pta} failed: {type(error).__name__}: {error}") from error


def _named_object(reference: str, folder: Path) -> Any:
    """What "file.py:name" names. The file may import its neighbours."""
    file, _, name = reference.rpartition(":")
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise InputError(f'{reference!r} must be "file.py:name", and there is no file {path}.')
    # It stays on the path, as a script's folder does, so that workers find those neighbours too.
    sys.path.insert(0, str(path.parent))
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} failed: {type(error).__name__}: {error}") from error
    if name not in defined:
        raise InputError(f"{path} defines no {name!r}. The nearest are {nearest(name, defined)}.")
    return defined[name]


def _selected_population(key: str, table: Mapping[str, Any], catalogue: Catalogue) -> tuple[Select, Population]:
    """One [populations."pattern, ..."] table, as the parameters that it governs and their population."""
    patterns = tuple(pattern.strip() for pattern in key.split(","))
    of_selection = {name: value for name, value in table.items() if name in SELECT_KEYS}
    of_population = {name: value for name, value in table.items() if name not in SELECT_KEYS}
    try:
        if not isinstance(table.get("replace", False), bool):
            raise InputError("replace is true or false, without quotes")
        select = Select(patterns if len(patterns) > 1 else patterns[0], **of_selection)
        return select, _population(of_population, catalogue)
    except (ValueError, TypeError) as error:
        raise InputError(f'In [populations."{key}"]: {error}') from None


def _population(table: Any, catalogue: Catalogue) -> Population:
    if not isinstance(table, Mapping):
        raise InputError(f'a population is a table such as {{ family = "normal", ... }}, not {table!r}')
    given = dict(table)
    family = given.pop("family", None)
    make = _family(family, catalogue.folder)
    accepted = inspect.signature(make).parameters
    for key in given.keys() - accepted.keys():
        raise InputError(f"unknown key {key!r}; did you mean {nearest(key, [*accepted, *SELECT_KEYS], 1)!r}?")
    required = [key for key, entry in accepted.items() if entry.default is entry.empty]
    if missing := [key for key in required if key not in given]:
        raise InputError(f"a {family} population also needs {', '.join(missing)}")
    arguments: dict[str, Any] = {}
    if family == "mixture":
        arguments["components"] = [_population(part, catalogue) for part in given.pop("components")]
    if family == "optional":
        arguments["population"] = _population(given.pop("population"), catalogue)
    arguments |= {key: _setting(value, catalogue) for key, value in given.items()}
    return make(**arguments)


def _family(family: Any, folder: Path) -> Callable[..., Population]:
    if not isinstance(family, str) or (family not in FAMILIES and ":" not in family):
        hint = f"did you mean {nearest(family, FAMILIES, 1)!r}? " if isinstance(family, str) else ""
        raise InputError(f'{hint}family must be one of {", ".join(FAMILIES)}, or "file.py:Class"')
    return FAMILIES.get(family) or _named_object(family, folder)


def _setting(value: Any, catalogue: Catalogue) -> Any:
    """A table is a trend or a prior; anything else stands as it is."""
    if isinstance(value, dict) and value.keys() & TrendTable.model_fields.keys():
        return _trend(value, catalogue)
    if isinstance(value, dict):
        kind, numbers = checked_prior(value)
        return DISTRIBUTIONS[kind](*numbers)
    return tuple(_setting(item, catalogue) for item in value) if isinstance(value, list) else value


def _trend(table: Mapping[str, Any], catalogue: Catalogue) -> Trend:
    try:
        trend = TrendTable.model_validate(table)
    except ValidationError as error:
        raise InputError(f"in its trend:\n{explained(error)}") from None
    return Trend(_setting(trend.intercept, catalogue), _setting(trend.slope, catalogue), catalogue.values(trend))
