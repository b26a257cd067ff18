"""Reads pulsars from feather files, par and tim files, or pickles."""

import contextlib
import glob
import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from enterprise import pulsar as enterprise_pulsar

from ...errors import InputError, nearest
from .fields import Table, Texts

SUFFIXES = (".feather", ".par", ".pkl", ".pickle")


class Data(Table):
    pulsars: Texts
    exclude: Texts = []
    noise: Texts = []
    ignore_noise: Texts = []
    equad: Literal["tempo2", "temponest"] | None = None
    allow_pickle: bool = False
    tim: str | None = None
    timing_package: Literal["pint", "tempo2"] | None = None
    ephemeris: str | None = None


def matching_files(patterns: Sequence[str], folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files that names, glob patterns or folders stand for, relative to `folder`."""
    found: list[Path] = []
    for pattern in patterns:
        path = folder / Path(pattern).expanduser()
        if path.is_dir():
            own = [file for file in path.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith(".")]
        else:
            own = (
                [path]
                if path.exists()
                else [folder / name for name in glob.glob(str(Path(pattern).expanduser()), root_dir=folder)]
            )
        if not own:
            raise InputError(f"No file matches {pattern!r} (looked from {folder}).")
        found += sorted(own)
    return list(dict.fromkeys(found))


def read_pulsars(data: Data, folder: Path) -> list[Any]:
    """The config's pulsars, in order of name."""
    sources: dict[str, Path] = {}
    psrs = []
    for path in matching_files(data.pulsars, folder, SUFFIXES):
        for psr in _read_any(path, data, folder):
            if psr.name in sources:
                raise InputError(f"{psr.name} is given twice, by {sources[psr.name]} and by {path}.")
            sources[psr.name] = path
            psrs.append(psr)
    for name in data.exclude:
        if name not in sources:
            raise InputError(
                f"data.exclude names {name!r}, which is no pulsar. The nearest are {nearest(name, sources)}."
            )
    kept = sorted((psr for psr in psrs if psr.name not in data.exclude), key=lambda psr: psr.name)
    if not kept:
        raise InputError("No pulsar is left to analyse.")
    return kept


def read_feather(path: Path) -> Any:
    # Enterprise prints a line for each optional field that a file lacks.
    with contextlib.redirect_stdout(io.StringIO()):
        return enterprise_pulsar.FeatherPulsar.read_feather(str(path))


def _read_any(path: Path, data: Data, folder: Path) -> list[Any]:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a pulsar file; those end in {', '.join(SUFFIXES)}.")
    if suffix in (".pkl", ".pickle") and not data.allow_pickle:
        raise InputError(
            f"{path} is a pickle, and loading one runs code from it. "
            "If you trust it, set allow_pickle = true under [data]."
        )
    try:
        if suffix == ".feather":
            psrs = [read_feather(path)]
        elif suffix == ".par":
            psrs = [_read_par_and_tim(path, data, folder)]
        else:
            loaded = pickle.loads(path.read_bytes())
            psrs = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
    except InputError:
        raise
    except Exception as error:  # Three libraries read these files, and each fails in its own ways.
        raise InputError(f"Cannot read a pulsar from {path}: {type(error).__name__}: {error}") from error
    if not all(hasattr(psr, "name") and hasattr(psr, "residuals") for psr in psrs):
        raise InputError(f"{path} does not hold Enterprise pulsars.")
    return psrs


def _read_par_and_tim(par: Path, data: Data, folder: Path) -> Any:
    if enterprise_pulsar.pint is None and enterprise_pulsar.t2 is None:
        raise InputError(f"Reading {par.name} needs PINT or libstempo: pip install 'enterprise-hier[pint]'.")
    place = folder / Path(data.tim).expanduser() if data.tim else par.parent
    # Data releases name a tim file as its par file, or start both names with the pulsar's.
    pulsar = glob.escape(par.stem.split("_")[0].split(".")[0])
    tims = [tim for tim in [place / f"{par.stem}.tim"] if tim.exists()] or sorted(place.glob(f"{pulsar}[._]*tim"))
    if len(tims) != 1:
        raise InputError(
            f"{par.name} needs one tim file in {place}, and {len(tims)} could be it. "
            f"Name it {par.stem}.tim, or set data.tim."
        )
    return enterprise_pulsar.Pulsar(
        str(par.resolve()), str(tims[0].resolve()), ephem=data.ephemeris, timing_package=data.timing_package
    )
