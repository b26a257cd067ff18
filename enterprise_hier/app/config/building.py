"""From a checked config to a model and a sampler."""

import dataclasses
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from scipy import stats

from ...decorrelation.flows.recipe import Recipe
from ...engines.nested.engine import Nested
from ...engines.pooled.engine import Pooled
from ...errors import InputError, nearest
from ...model import Model
from ...populations import BivariateNormalPopulation, MixturePopulation, NormalPopulation, Population, UniformPopulation
from ...populations.fixed import LinearExp, Normal, Uniform
from ...priors.selection import Select
from .schema import Config, Decorrelation, Sampling, checked_prior, explained

FAMILIES = {
    "normal": NormalPopulation,
    "uniform": UniformPopulation,
    "bivariate": BivariateNormalPopulation,
    "mixture": MixturePopulation,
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


def build_model(config: Config, folder: Path) -> Model:
    """The config's model, before any decorrelation. Paths are relative to `folder`."""
    populations = {}
    for key, table in config.populations.items():
        patterns = tuple(pattern.strip() for pattern in key.split(","))
        try:
            if not isinstance(table.get("replace", False), bool):
                raise InputError("replace is true or false, without quotes")
            select = Select(
                patterns if len(patterns) > 1 else patterns[0], **{k: table[k] for k in SELECT_KEYS if k in table}
            )
            populations[select] = _population({k: v for k, v in table.items() if k not in SELECT_KEYS}, folder)
        except (ValueError, TypeError) as error:
            raise InputError(f'In [populations."{key}"]: {error}') from None
    return Model(_pta(config, folder), populations)


def build_sampler(sampling: Sampling) -> str | Nested | Pooled:
    if sampling.sampler == "auto":
        if sampling.settings:
            raise InputError('sampling.settings needs sampler = "nested" or "pooled".')
        return "auto"
    return _with_settings(Nested() if sampling.sampler == "nested" else Pooled(), sampling.settings, "sampling")


def build_recipe(decorrelation: Decorrelation) -> str | Recipe:
    base = Recipe.tuned() if decorrelation.recipe == "tuned" else Recipe()
    return (
        _with_settings(base, decorrelation.settings, "decorrelation")
        if decorrelation.settings
        else decorrelation.recipe
    )


def _with_settings(defaults: Any, settings: Mapping[str, Any], section: str) -> Any:
    known = dataclasses.asdict(defaults)
    for key in settings.keys() - known.keys():
        raise InputError(f"Unknown key {key!r} in {section}.settings; did you mean {nearest(key, known, 1)!r}?")
    try:
        return TypeAdapter(type(defaults)).validate_python(known | dict(settings))
    except ValidationError as error:
        raise InputError(f"In {section}.settings:\n{explained(error)}") from None


def _pta(config: Config, folder: Path) -> Any:
    if config.pta:
        builder = _named_object(config.pta, folder)
        try:
            return builder()
        except Exception as error:
            raise InputError(f"{config.pta} failed: {type(error).__name__}: {error}") from error
    from .noise import read_noise_files
    from .pulsars import read_pulsars
    from .signals import build_pta

    assert config.data and config.signals
    noise = read_noise_files(config.data.noise, folder) if config.data.noise else None
    return build_pta(read_pulsars(config.data, folder), config.signals, noise, config.data.equad)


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


def _population(table: Mapping[str, Any], folder: Path) -> Population:
    given = dict(table)
    family = given.pop("family", None)
    if not isinstance(family, str) or (family not in FAMILIES and ":" not in family):
        hint = f"did you mean {nearest(family, FAMILIES, 1)!r}? " if isinstance(family, str) else ""
        raise InputError(f'{hint}family must be one of {", ".join(FAMILIES)}, or "file.py:Class"')
    make = FAMILIES.get(family) or _named_object(family, folder)
    accepted = inspect.signature(make).parameters
    for key in given.keys() - accepted.keys():
        raise InputError(f"unknown key {key!r}; did you mean {nearest(key, [*accepted, *SELECT_KEYS], 1)!r}?")
    if missing := [key for key, entry in accepted.items() if key not in given and entry.default is entry.empty]:
        raise InputError(f"a {family} population also needs {', '.join(missing)}")
    components = [_population(part, folder) for part in given.pop("components")] if family == "mixture" else None
    return make(
        **{key: _setting(value) for key, value in given.items()}, **({"components": components} if components else {})
    )


def _setting(value: Any) -> Any:
    """A table is a prior; anything else stands as it is."""
    if isinstance(value, dict):
        kind, numbers = checked_prior(value)
        return DISTRIBUTIONS[kind](*numbers)
    return tuple(map(_setting, value)) if isinstance(value, list) else value
