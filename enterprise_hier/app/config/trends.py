"""A config's trends, and where each pulsar's property comes from."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictBool, model_validator

from ...errors import InputError, nearest
from .fields import Number, Table, Texts, is_number, listed
from .pulsars import SUFFIXES, matching_files

Values = dict[str, float]
PROPERTIES = ("dm", "period", "spin_down")


class TrendTable(Table):
    """`slope`, `values`, `log10` and `pivot` each have one entry, or a list with one for each property."""

    intercept: Any
    slope: Annotated[list[Any], BeforeValidator(listed)]
    values: Annotated[list[str | dict[str, Number]], BeforeValidator(listed)]
    log10: Annotated[list[StrictBool], BeforeValidator(listed)] | None = None
    pivot: Annotated[list[Number], BeforeValidator(listed)] | None = None
    par: Texts | None = None

    @model_validator(mode="after")
    def _complete(self) -> "TrendTable":
        if any(len(each) != len(self.slope) for each in (self.values, self.log10, self.pivot) if each is not None):
            raise ValueError("slope, values, log10 and pivot need one entry for each property")
        if self.pivot is None and (any(self.log10 or ()) or any(each in PROPERTIES for each in self.values)):
            raise ValueError("pivot is needed: the property's value at which the intercept holds, such as its median")
        for log10, pivot in zip(self.log10 or (), self.pivot or (), strict=False):
            if log10 and not 0 < pivot < math.inf:
                raise ValueError(f"with log10, pivot is a value of the property itself, so it cannot be {pivot:g}")
        return self


@dataclass(frozen=True)
class Catalogue:
    """Where properties are looked up: files from `folder`, the `pulsars` once they are read, and `[data] pulsars`."""

    folder: Path
    pulsars: Callable[[], Sequence[Any]]
    data_files: Sequence[str]

    def values(self, trend: TrendTable) -> dict[str, list[float]]:
        """For each pulsar, value - pivot or log10(value / pivot) of each property; NaN where that is unknown."""
        count = len(trend.slope)
        each = zip(trend.values, trend.log10 or [False] * count, trend.pivot or [0.0] * count, strict=True)
        columns = [_centred(self._read(source, trend.par), log10, pivot) for source, log10, pivot in each]
        names = dict.fromkeys(name for column in columns for name in column)
        return {name: [column.get(name, math.nan) for column in columns] for name in names}

    def _read(self, source: str | Values, par: Sequence[str] | None) -> Values:
        if isinstance(source, dict):
            return source
        if source.lower().endswith(".json"):
            return _from_json(self.folder / Path(source).expanduser())
        if source not in PROPERTIES:
            raise InputError(
                f"values is a table, a .json file or one of {', '.join(PROPERTIES)}, not {source!r}; "
                f"did you mean {nearest(source, PROPERTIES, 1)!r}?"
            )
        if source == "dm" and not par:
            return {psr.name: float(psr.dm) for psr in self.pulsars() if getattr(psr, "dm", None) is not None}
        paths = matching_files(par or self.data_files, self.folder, [".par"] if par else SUFFIXES)
        if not (pars := [path for path in paths if par or path.suffix.lower() == ".par"]):
            raise InputError(f'only par files hold a pulsar\'s {source}. Name them with par = "folder", or give values')
        return _from_par_files(pars, source)


def _centred(values: Values, log10: bool, pivot: float) -> Values:
    if not log10:
        return {name: value - pivot for name, value in values.items()}
    return {name: math.log10(value / pivot) if value > 0 else math.nan for name, value in values.items()}


def _from_json(path: Path) -> Values:
    try:
        values = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(values, dict) or not all(v is None or is_number(v) or v != v for v in values.values()):
        raise InputError(f"{path} must map each pulsar's name to one number")
    return {name: math.nan if value is None else float(value) for name, value in values.items()}


def _from_par_files(paths: Sequence[Path], wanted: str) -> Values:
    found: Values = {}
    for path in paths:
        lines = (line.split() for line in path.read_text(encoding="utf-8", errors="replace").splitlines())
        entries = {words[0].upper(): words[1] for words in lines if len(words) > 1}
        value = _properties(entries, path)[wanted]
        for name in {entries[key] for key in ("PSRJ", "PSRB", "PSR") if key in entries}:
            # Enterprise adds the J that a par file may leave out.
            known = name if name[0] in "JB" else f"J{name}"
            if known in found and not math.isclose(found[known], value, rel_tol=0.01):
                raise InputError(f"{path} and another par file disagree on the {wanted} of {known}")
            found[known] = value
    return found


def _properties(entries: Mapping[str, str], path: Path) -> Values:
    """DM, the period P in seconds, and the observed dP/dt = -F1 / F0²."""
    try:
        # Par files may write exponents as Fortran does.
        dm, f0, f1, p0, p1 = (
            float(entries.get(key, "nan").upper().replace("D", "E")) for key in ("DM", "F0", "F1", "P0", "P1")
        )
        return dict(zip(PROPERTIES, (dm, 1 / f0, -f1 / f0**2) if "F0" in entries else (dm, p0, p1), strict=True))
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"cannot read the spin and DM in {path}: {error}") from None
