"""PTMCMCSampler's chain folders, out and in."""

import json
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..errors import InputError
from ..support.arrays import Array, digest
from ..support.files import PathLike, replacing
from .chain_files import COLD_CHAINS, cold_chain, effective_sizes, listed_names, owner_of, read_names, read_rows
from .description import Description
from .diagnostics import Diagnostics
from .model_chains import INDEX_COLUMN, RUNTIME_FILE, Models, Picked, pick_model
from .posterior import Posterior
from .same_prior import SAME_PRIOR, log_prior_gap

FORMAT_VERSION = 2
# Marks a folder as independent draws with no burn-in, and keeps what the text files cannot.
SIDECAR = "enterprise_hier.json"
DEFAULT_BURN = 0.25


@dataclass(frozen=True)
class Export:
    """What the sidecar of an exported chain says."""

    ess: float
    description: Description


def write_chain(posterior: Posterior, folder: PathLike, model: Any, overwrite: bool) -> None:
    """Write the PTA's own `param_names` first: Enterprise's tools take a chain's first columns for them."""
    path = Path(folder)
    if (path / COLD_CHAINS[1]).exists():
        raise InputError(f"{path} holds the chains of a parallel-tempered run. Choose another folder.")
    if not overwrite and (any(path.glob("chain_1*.txt")) or (path / "pars.txt").exists()):
        raise InputError(f"{path} already holds a chain. Pass overwrite=True to replace it.")
    if model is not None:
        _require_its_model(posterior, model)
    description = posterior.records.description
    layout = description if model is None else model.describe()
    first = layout.pta_names or layout.physical_names
    names = [*first, *(name for name in dict.fromkeys([*description.names, *posterior.samples]) if name not in first)]
    # A hyperparameter that the PTA declares has no draws if a population has replaced its members' priors.
    blank = np.full(len(next(iter(posterior.samples.values()))), np.nan)
    rows = np.column_stack([posterior.samples.get(name, blank) for name in names]).astype(float, copy=False)
    densities = np.full((len(rows), 2), np.nan) if model is None else _densities(posterior, model)
    # Independent draws are all accepted.
    columns = [*rows.T, *densities.T, *np.ones((2, len(rows)))]
    record = {
        "format_version": FORMAT_VERSION,
        "names": names,
        "rows": len(rows),
        "values": _hash(rows),
        "ess": float(posterior.ess),
        "description": description.to_dict(),
    }
    with (
        replacing(path / SIDECAR) as sidecar,
        replacing(path / "pars.txt") as pars,
        replacing(path / COLD_CHAINS[0]) as chain,
    ):
        table = pa.table({str(i): column for i, column in enumerate(columns)})
        csv.write_csv(table, chain, csv.WriteOptions(include_header=False, delimiter="\t"))
        pars.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        sidecar.write_text(json.dumps(record | {"checksum": digest(json.dumps(record))}))


def _columns(posterior: Posterior, names: list[str]) -> Array:
    return np.column_stack([posterior.draws(name) for name in names]).astype(float, copy=False)


def _hash(rows: Array) -> str:
    return digest(np.ascontiguousarray(rows, dtype="<f8"))


def _require_its_model(posterior: Posterior, model: Any) -> None:
    if not hasattr(model, "fingerprints"):
        raise InputError(f"save_chain takes the result's Model, or none, not {type(model).__name__}.")
    description = posterior.records.description
    if description.fingerprints is None and description.data:
        raise InputError(
            "A result of format version 1 does not record its likelihood, so this model cannot be checked against it. "
            "Leave the model out, or export reweight(result, model)."
        )
    if description.fingerprints is not None and not description.fingerprints.matches(model.fingerprints):
        raise InputError("This is not the result's model: its likelihood has other data, signals or correlations.")
    if not (gap := log_prior_gap(posterior, model)) < SAME_PRIOR:
        raise InputError(f"This is not the result's model: its log prior at the draws differs by up to {gap:.3g}.")


def _densities(posterior: Posterior, model: Any) -> Array:
    """The log posterior and log likelihood of each draw, shape (draws, 2)."""
    log_prior = model.log_prior(_columns(posterior, model.names))
    log_likelihood = model.log_likelihood(_columns(posterior, model.physical_names))
    return np.column_stack([log_likelihood + log_prior, log_likelihood])


def read_chain(folder: PathLike, burn: float | None, model: int | None) -> dict[str, Any]:
    """The fields of a `Result`."""
    path = Path(folder)
    file = cold_chain(path)
    if burn is not None and not (isinstance(burn, Real) and 0 <= float(burn) < 1):
        raise InputError(f"burn is the share of the chain to drop, from 0 to below 1, not {burn!r}.")
    is_export = (path / SIDECAR).exists()
    names = read_names(path / "pars.txt", may_repeat=is_export)
    rows = read_rows(file, len(names))
    export = _read_sidecar(path / SIDECAR, names, rows) if is_export else None
    if export is None:
        _require_names_as_set_up(path, names)
    else:
        names, rows = _sampled_columns(names, rows, export.description)
    if not np.isfinite(rows).all():
        raise InputError(f"{file} holds parameter values that are not finite.")

    dropped = burn if burn is not None else 0.0 if export else DEFAULT_BURN
    rows = rows[int(dropped * len(rows)) :]
    if len(rows) < 4:
        raise InputError(f"burn={burn} leaves {len(rows)} rows of {file}, too few to summarise.")
    # Our own draws are a posterior of one model, whatever its parameters are called.
    picked = Picked(names, rows) if export and model is None else pick_model(path, names, rows, model)
    sizes = effective_sizes(picked.rows)
    slowest = int(np.argmin(sizes))
    diagnostics = Diagnostics(
        sampler="MCMC",
        sampler_reason="; ".join([f"read from a chain, less its first {dropped:.0%}", *picked.notes]),
        slowest=picked.names[slowest],
        model_odds=picked.odds or None,
    )
    owners: dict[str, str | None] = {name: owner for name in picked.names if (owner := owner_of(name))}
    description = export.description if export and model is None else Description(owners=owners)
    shuffled = np.random.default_rng(0).permutation(picked.rows)
    samples = dict(zip(picked.names, np.ascontiguousarray(shuffled.T), strict=True))
    return {
        "samples": {name: samples[name] for name in [*description.names, *samples]},
        "log_evidence": np.nan,
        "log_evidence_error": np.nan,
        "ess": min(float(sizes[slowest]), export.ess if export else np.inf),
        "diagnostics": diagnostics.to_dict(),
        "description": description.to_dict(),
    }


def _sampled_columns(names: list[str], rows: Array, description: Description) -> tuple[list[str], Array]:
    """An export less the columns that only keep the PTA's layout: a name that it lists twice, or one with no draws."""
    kept = {name: i for i, name in enumerate(names) if name in description.names or not np.isnan(rows[:, i]).all()}
    return list(kept), rows[:, list(kept.values())]


def _require_names_as_set_up(folder: Path, names: list[str]) -> None:
    """enterprise_extensions lists the parameters again in its other files, which shows damage to pars.txt."""
    priors = folder / "priors.txt"
    listed = listed_names(priors.read_text(encoding="utf-8", errors="replace")) if priors.is_file() else []
    own = [name for name in names if name != INDEX_COLUMN]
    if len(listed) == len(own) and listed != own:
        found, wanted = next(pair for pair in zip(own, listed, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"{folder / 'pars.txt'} has {found} where priors.txt has {wanted}, so one of them was changed. "
            "If pars.txt is right, delete priors.txt."
        )
    if INDEX_COLUMN not in names and (folder / RUNTIME_FILE).is_file() and len(Models.read(folder).parameters) > 1:
        raise InputError(f"{folder / RUNTIME_FILE} is a HyperModel's, but pars.txt has no {INDEX_COLUMN}.")


def _read_sidecar(file: Path, names: list[str], rows: Array) -> Export:
    """The sidecar, once it is seen to be whole and to belong to this chain and these names."""
    remedy = "Export the chain again; or delete that file to read the chain as another program's."
    try:
        record = json.loads(file.read_bytes())
        version, checksum = record["format_version"], record.pop("checksum", None)
        if version <= FORMAT_VERSION:
            export = Export(float(record["ess"]), Description.from_dict(record["description"]))
            if (version, checksum) == (1, None):
                expected, same_values = (
                    _names_in_version_1(export.description, names),
                    record["first"] == rows[0].tolist(),
                )
            elif checksum == digest(json.dumps(record)):
                expected, same_values = record["names"], record["values"] == _hash(rows)
            else:
                raise ValueError("its checksum differs")
            if not 0 < export.ess < np.inf:
                raise ValueError(f"its ess is {export.ess}")
            count = int(record["rows"])
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{file} is damaged ({str(error)[:200]}). {remedy}") from None
    if not version <= FORMAT_VERSION:
        raise InputError(f"{file} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it.")
    if names != expected:
        raise InputError(f"pars.txt no longer has the names, in the order, that {file} records. {remedy}")
    if count != len(rows) or not same_values:
        raise InputError(f"The chain's {len(rows)} rows are not the {count} that {file} records. {remedy}")
    return export


def _names_in_version_1(description: Description, names: list[str]) -> list[str]:
    """That format lists the columns only in its description, which a re-exported chain of another program lacks."""
    described = list(dict.fromkeys([*description.names, *description.hyper_names]))
    mentioned = {*description.physical_names, *description.owners, *description.replaced_priors}
    if not mentioned.issubset(described or names):
        raise ValueError(f"it describes {min(mentioned.difference(described or names))}, which is no column")
    return described or names
