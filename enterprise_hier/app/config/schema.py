"""The keys of a config file, and clear errors for any that are wrong."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ...errors import InputError, nearest

# For each kind of prior, what its numbers are.
PRIOR_KINDS = {
    "uniform": ("low", "high"),
    "normal": ("mean", "sd"),
    "truncated_normal": ("mean", "sd", "low", "high"),
    "linear_exp": ("low", "high"),
    "log_uniform": ("low", "high"),
    "beta": ("a", "b"),
}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def checked_prior(value: Any) -> tuple[str, tuple[float, ...]]:
    """A number or a table such as { uniform = [0, 7] }, as its kind and its numbers."""
    if _is_number(value):
        return "fixed", (float(value),)
    if not isinstance(value, dict) or len(value) != 1:
        raise ValueError("a prior is a number, or a table such as { uniform = [0, 7] }")
    ((kind, numbers),) = value.items()
    if kind not in PRIOR_KINDS:
        raise ValueError(f"unknown kind of prior {kind!r}; did you mean {nearest(kind, PRIOR_KINDS, 1)}?")
    meaning = PRIOR_KINDS[kind]
    if not isinstance(numbers, list) or len(numbers) != len(meaning) or not all(map(_is_number, numbers)):
        raise ValueError(f"{kind} takes [{', '.join(meaning)}]")
    given = dict(zip(meaning, numbers, strict=True))
    if not given.get("low", 0) < given.get("high", 1):
        raise ValueError(f"reversed bounds in {kind} = {numbers}")
    return kind, tuple(map(float, numbers))


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


def _components(value: Any) -> Any:
    if value == "stored":
        return value
    if not _is_number(value) or not float(value).is_integer() or not 1 <= value <= 2000:
        raise ValueError('components is a whole number from 1 to 2000, or "stored"')
    return int(value)


PriorSpec = Annotated[Any, AfterValidator(checked_prior)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                homes = [name for name, table in _sections().items() if key in table.model_fields and table is not cls]
                hint = f"it belongs {homes[0]}" if homes else f"did you mean {nearest(key, cls.model_fields, 1)!r}?"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given


class Data(Table):
    pulsars: Texts
    exclude: Texts = []
    noise: Texts = []
    equad: Literal["tempo2", "temponest"] | None = None
    allow_pickle: bool = False
    tim: str | None = None
    timing_package: Literal["pint", "tempo2"] | None = None
    ephemeris: str | None = None


class Process(Table):
    components: Annotated[Any, AfterValidator(_components)]
    spectrum: Literal["powerlaw", "free"] = "powerlaw"
    span: Literal["array", "pulsar"] = "array"
    log10_A: PriorSpec = None
    gamma: PriorSpec = None
    log10_rho: PriorSpec = None

    @model_validator(mode="after")
    def _priors_fit_spectrum(self) -> "Process":
        for key in ("log10_rho",) if self.spectrum == "powerlaw" else ("log10_A", "gamma"):
            if getattr(self, key) is not None:
                raise ValueError(f"{key} has no meaning for spectrum = {self.spectrum!r}")
        return self


class Dispersion(Process):
    convention: Literal["enterprise", "temponest"] = "enterprise"


class Chromatic(Process):
    index: float = 4.0


class Common(Process):
    span: Literal["array"] = "array"
    correlation: Literal["none", "hd", "monopole", "dipole"] = "none"


class Dip(Table):
    t0: tuple[float, float] | None = None
    index: float = 2.0
    stored: bool = False

    @model_validator(mode="after")
    def _has_window(self) -> "Dip":
        if self.stored == (self.t0 is not None) or (self.t0 and self.t0[0] >= self.t0[1]):
            raise ValueError("a dip needs either t0 = [first MJD, last MJD] or stored = true")
        return self


# `signal = false` switches a signal off.
Off = BeforeValidator(lambda value: None if value is False else value)


class PulsarSignals(Table):
    white_noise: Literal["fixed", "free"] = "fixed"
    red_noise: Annotated[Process | None, Off] = None
    dm_gp: Annotated[Dispersion | None, Off] = None
    chrom_gp: Annotated[Chromatic | None, Off] = None
    dip: Annotated[Dip | None, Off] = None


class Signals(PulsarSignals):
    gw: Annotated[Common | None, Off] = None
    pulsars: dict[str, PulsarSignals] = {}


class Decorrelation(Table):
    projection: Literal["centred", "uncentred", "nonlinear"] = "centred"
    recipe: Literal["tuned", "paper"] = "tuned"
    settings: dict[str, Any] = {}
    exact: bool = True
    flows: str | None = None


class Sampling(Table):
    sampler: Literal["auto", "nested", "pooled"] = "auto"
    settings: dict[str, Any] = {}
    ess: Annotated[float, BeforeValidator(_not_boolean)] = 1000
    seed: Whole | None = Field(default=None, ge=0)
    workers: Whole | None = Field(default=None, ge=1)
    scheduler: str | None = None
    mpi: bool = False
    device: str = "cpu"


class Report(Table):
    shrinkage: bool = True


class Config(Table):
    pta: str | None = None
    data: Data | None = None
    signals: Signals | None = None
    populations: dict[str, dict[str, Any]] = {}
    decorrelation: Decorrelation | None = None
    sampling: Sampling = Sampling.model_construct()
    report: Report = Report.model_construct()

    @model_validator(mode="after")
    def _one_source(self) -> "Config":
        if (self.pta is None) != (self.data is not None) or (self.data is None) != (self.signals is None):
            raise ValueError('give either both [data] and [signals], or pta = "file.py:function"')
        return self


def _sections() -> dict[str, type[Table]]:
    tables: dict[str, type[Table]] = {"under [data]": Data, "under [sampling]": Sampling, "under [signals]": Signals}
    return {"at the top of the file, before any [section]": Config} | tables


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
    lines = (
        f"  {'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    )
    return "\n".join(lines)
