"""The engines, in the order in which they are tried, and the choice among them."""

from typing import NamedTuple

from ..errors import InputError
from ..model import Model
from .engine import Engine
from .nested.engine import Nested
from .pooled.engine import Pooled

ENGINES: tuple[type[Engine], ...] = (Pooled, Nested)

MCMC = "Run MCMC on model.as_pta() instead."


class Choice(NamedTuple):
    engine: Engine
    reason: str


def engine_named(name: object) -> Engine:
    """The engine of this name, with its default settings."""
    for engine in ENGINES:
        if engine.name == name:
            return engine()
    options = ["'auto'", *(repr(engine.name) for engine in ENGINES), *(f"{e.__name__}(...)" for e in ENGINES)]
    raise InputError(f"sampler must be one of {', '.join(options)}, not {name!r}.")


def choose(model: Model, sampler: str | Engine = "auto") -> Choice:
    """The engine that `sample` would use, and why."""
    return candidates(model, sampler)[0]


def candidates(model: Model, sampler: str | Engine) -> list[Choice]:
    """The engines to try in turn. Raises an InputError, with the reasons, if there is none."""
    able, obstacles = [], []
    for engine in (kind() for kind in ENGINES):
        if obstacle := engine.obstacle(model.prior, model.likelihood):
            obstacles.append(obstacle)
        else:
            able.append(Choice(engine, "; ".join(obstacles) or engine.merit))
    if sampler == "auto":
        claimed = [Choice(engine, claim) for engine, _ in able if (claim := engine.claim(model.prior))]
        if not able:
            raise InputError(f"{_sentence('; and '.join(obstacles))} {MCMC}")
        return claimed or able

    asked = sampler if isinstance(sampler, Engine) else engine_named(sampler)
    if obstacle := asked.obstacle(model.prior, model.likelihood):
        raise InputError(f"{_sentence(obstacle)} " + (f"Use {able[0].engine.name!r}." if able else MCMC))
    return [Choice(asked, "it was asked for")]


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
