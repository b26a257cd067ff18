"""The kinds of value that a config holds, and the base of its tables."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator, model_validator

from ...errors import nearest

# For each kind of prior, what its numbers are.
PRIOR_KINDS = {
    "uniform": ("low", "high"),
    "normal": ("mean", "sd"),
    "truncated_normal": ("mean", "sd", "low", "high"),
    "linear_exp": ("low", "high"),
    "log_uniform": ("low", "high"),
    "beta": ("a", "b"),
}


class Prior(NamedTuple):
    """One of `PRIOR_KINDS` and its numbers, or "fixed" and one number."""

    kind: str
    numbers: tuple[float, ...]


def uniform(low: float, high: float) -> Prior:
    # Whole numbers stay as they are: a checkpoint knows a prior by its text.
    return Prior("uniform", (low, high))


def fixed(value: float) -> Prior:
    return Prior("fixed", (float(value),))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def checked_prior(value: Any) -> Prior:
    """The prior that a number, or a table such as { uniform = [0, 7] }, stands for."""
    if is_number(value):
        return fixed(value)
    if not isinstance(value, dict) or len(value) != 1:
        raise ValueError("a prior is a number, or a table such as { uniform = [0, 7] }")
    ((kind, numbers),) = value.items()
    if kind not in PRIOR_KINDS:
        raise ValueError(f"unknown kind of prior {kind!r}; did you mean {nearest(kind, PRIOR_KINDS, 1)}?")
    meaning = PRIOR_KINDS[kind]
    if not isinstance(numbers, list) or len(numbers) != len(meaning) or not all(map(is_number, numbers)):
        raise ValueError(f"{kind} takes [{', '.join(meaning)}]")
    given = dict(zip(meaning, numbers, strict=True))
    if not given.get("low", 0) < given.get("high", 1):
        raise ValueError(f"reversed bounds in {kind} = {numbers}")
    if given.get("sd", 1) <= 0:
        raise ValueError(f"the sd in {kind} = {numbers} must be positive")
    return Prior(kind, tuple(map(float, numbers)))


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if not bounds[0] < bounds[1]:
        raise ValueError(f"reversed bounds in {list(bounds)}")
    return bounds


def listed(value: Any) -> Any:
    """Where a list is allowed, one item may stand alone."""
    return value if isinstance(value, list | tuple) else [value]


Texts = Annotated[list[str], BeforeValidator(listed)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Range = Annotated[tuple[Number, Number], AfterValidator(_ascending)]


def _signal_prior(value: Any) -> Prior:
    prior = checked_prior(value)
    if prior.kind in ("log_uniform", "beta"):
        raise ValueError(f"a signal cannot have a {prior.kind} prior, which Enterprise lacks")
    if not all(map(math.isfinite, prior.numbers)):
        raise ValueError("a signal's prior needs finite numbers")
    return prior


SignalPrior = Annotated[Prior, PlainValidator(_signal_prior)]


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Iterable[str]) -> None:
        super().__init__(f"unknown key {key!r}; did you mean {nearest(key, known, 1)!r}?")
        self.key = key


class Table(BaseModel):
    """A table of the config. It cannot change, and it refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKey(key, cls.model_fields)
        return given
