"""The tables of a config file, and clear errors for any key that is wrong."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, TypeAdapter, ValidationError, create_model, model_validator

from ...engines.registry import ENGINES
from ...errors import InputError
from .bands import Band
from .components import Signal
from .fields import Number, Table, UnknownKey, Whole
from .pulsars import Data
from .signals import SIGNALS
from .white import WhiteSettings


def _signal_keys(common: bool) -> dict[str, Any]:
    """The fields for the signals that all pulsars share, or for the others."""
    return {key: (_several(kind), ()) for key, kind in SIGNALS.items() if kind.common == common}


def _several(kind: type[Signal]) -> Any:
    """A signal's key holds a table, a list of tables, true for the defaults, or false for no such signal."""

    def validate(value: Any) -> tuple[Signal, ...]:
        if value is False:
            return ()
        if isinstance(value, list):
            return TypeAdapter(tuple[kind, ...]).validate_python(value)  # type: ignore[valid-type]
        return (kind.model_validate({} if value is True else value),)

    return Annotated[Any, PlainValidator(validate)]


PulsarSignals: Any = create_model("PulsarSignals", __base__=WhiteSettings, **_signal_keys(common=False))
ArraySignals: Any = create_model("ArraySignals", __base__=PulsarSignals, **_signal_keys(common=True))


class Signals(ArraySignals):
    """The settings of the white noise and each key of `SIGNALS`, for all pulsars and for single ones."""

    bands: dict[Annotated[str, Field(pattern=r"^[\w.+-]+$")], Band] = {}
    pulsars: dict[str, PulsarSignals] = {}

    def is_own(self, pulsar: str, key: str) -> bool:
        return pulsar in self.pulsars and key in self.pulsars[pulsar].model_fields_set

    def of(self, pulsar: str, key: str) -> Any:
        """The pulsar's own setting if it has one, and otherwise that of all pulsars."""
        return getattr(self.pulsars[pulsar] if self.is_own(pulsar, key) else self, key)

    def open_keys(self) -> list[str]:
        """Those under which a signal is optional, or has a list of components."""
        tables = [self, *self.pulsars.values()]
        return [key for key in SIGNALS if any(each.is_open for table in tables for each in getattr(table, key, ()))]

    def white_settings(self, pulsar: str) -> WhiteSettings:
        return WhiteSettings.model_construct(**{key: self.of(pulsar, key) for key in WhiteSettings.model_fields})


class Decorrelation(Table):
    projection: Literal["centred", "uncentred", "nonlinear"] = "centred"
    recipe: Literal["tuned", "paper"] = "tuned"
    settings: dict[str, Any] = {}
    exact: bool = True
    flows: str | None = None


def _known_sampler(name: str) -> str:
    names = ["auto", *(engine.name for engine in ENGINES)]
    if name not in names:
        raise ValueError(f"{name!r} is none of {', '.join(names)}")
    return name


class Sampling(Table):
    sampler: Annotated[str, AfterValidator(_known_sampler)] = "auto"
    settings: dict[str, Any] = {}
    ess: Number = 1000
    seed: Whole | None = Field(default=None, ge=0)
    workers: Whole | None = Field(default=None, ge=1)
    scheduler: str | None = None
    mpi: bool = False
    device: str = "cpu"


class Noise(Table):
    #: The ln B that an optional signal must reach. 3 is odds of 20 to 1.
    threshold: Number = Field(default=3, allow_inf_nan=False)


class Report(Table):
    shrinkage: bool = True


class Config(Table):
    pta: str | None = None
    same_pulsar: list[Annotated[list[str], Field(min_length=2)]] = []
    data: Data | None = None
    signals: Signals | None = None
    populations: dict[str, dict[str, Any]] = {}
    decorrelation: Decorrelation | None = None
    sampling: Sampling = Sampling.model_construct()
    noise: Noise = Noise.model_construct()
    report: Report = Report.model_construct()

    @model_validator(mode="before")
    @classmethod
    def _noise_files_are_data(cls, given: Any) -> Any:
        if isinstance(given, dict) and not isinstance(given.get("noise", {}), dict):
            raise ValueError("noise, as a key that names files, belongs under [data]")
        return given

    @model_validator(mode="after")
    def _one_source(self) -> "Config":
        if (self.pta is None) != (self.data is not None) or (self.data is None) != (self.signals is None):
            raise ValueError('give either both [data] and [signals], or pta = "file.py:function"')
        return self


# Where a key that stands in the wrong table belongs.
HOMES: dict[str, type[Table]] = {
    "under [data]": Data,
    "at the top of the file, before any [section]": Config,
    "under [sampling]": Sampling,
    "under [signals]": Signals,
    "under [noise]": Noise,
}


def read_config(path: Path) -> tuple[Config, str]:
    """The checked config, and the file's text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return Config.model_validate(tomllib.loads(text)), text
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise InputError(f"In {path}:\n{explained(error)}") from None


def explained(error: ValidationError) -> str:
    """A line for each fault: where it is, and what is wrong."""
    lines = []
    for fault in error.errors():
        place = ".".join(map(str, fault["loc"])) or "top level"
        lines.append(f"  {place}: {_in_words(fault)}")
    return "\n".join(lines)


def _in_words(fault: Mapping[str, Any]) -> str:
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        for home, table in HOMES.items():
            if cause.key in table.model_fields:
                return f"unknown key {cause.key!r}; it belongs {home}"
    return str(fault["msg"]).removeprefix("Value error, ")
