"""The result file: netCDF, laid out as ArviZ expects."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5netcdf
import h5py
import numpy as np

from ..errors import InputError
from ..support.arrays import Array, digest
from ..support.files import PathLike, replacing
from .posterior import Posterior
from .tables import Groups

# Version 1 has no `checksum`, and its descriptions no fingerprints.
FORMAT_VERSION = 2
NUMBERS = ("log_evidence", "log_evidence_error", "ess")
RECORDS = ("diagnostics", "description", "seed", "versions")
# Groups that hold one value for each draw. Every other group is a table of equally long rows.
PER_DRAW = ("posterior", "sample_stats")
UNESCAPED = " +-.,:;=@#()[]{}<>&'\"!?*$^~|"


def write(posterior: Posterior, path: PathLike) -> None:
    numbers = {name: float(getattr(posterior, name)) for name in NUMBERS}
    texts = {name: json.dumps(getattr(posterior, name), default=lambda value: value.tolist()) for name in RECORDS}
    groups = {"posterior": posterior.samples, **posterior.tables}
    texts |= {"format": "enterprise_hier result", "checksum": _checksum(numbers, texts, groups)}
    # Built in memory, since HDF5 does not recover from a full disk.
    contents = io.BytesIO()
    with h5netcdf.File(contents, "w") as file:
        file.attrs.update(numbers, format_version=FORMAT_VERSION)
        file.attrs.update({name: _fixed_length(text) for name, text in texts.items()})
        for name, table in groups.items():
            _write_table(file.create_group(quote(name, "_")), table, name in PER_DRAW)
    with replacing(path) as partial:
        partial.write_bytes(contents.getbuffer())


def _fixed_length(text: str) -> np.bytes_:
    """HDF5 keeps strings of variable length in a heap with no checksum, and can hang if that is damaged."""
    return np.bytes_(text)


def _checksum(numbers: Mapping[str, float], texts: Mapping[str, str], groups: Groups) -> str:
    """Of all but the arrays' values, which HDF5 checks itself."""
    layout = {group: [(name, len(values)) for name, values in table.items()] for group, table in groups.items()}
    return digest(numbers, texts, layout)


def _write_table(group: h5netcdf.Group, table: Mapping[str, Array], per_draw: bool) -> None:
    names = [quote(name, UNESCAPED) for name in table]
    rows = np.array(list(table.values()))
    group.attrs["names"] = _fixed_length(json.dumps(names))
    if not per_draw:
        group.dimensions = {"row": len(rows), "column": rows.shape[1]}
        group.create_variable("values", ("row", "column"), data=rows, fletcher32=True)
        return
    sizes = {"chain": 1, "draw": rows.shape[1]}
    group.dimensions = sizes
    for dimension, size in sizes.items():
        group.create_variable(dimension, (dimension,), data=np.arange(size))
    for name, values in zip(names, rows, strict=True):
        group.create_variable(name, tuple(sizes), data=values[None], fletcher32=True)


def read(path: PathLike) -> dict[str, Any]:
    """The fields of a `Result`."""
    contents = io.BytesIO(Path(path).read_bytes())
    try:
        # netCDF is HDF5, and h5py reads it several times faster than h5netcdf does.
        with h5py.File(contents) as file:
            version = np.asarray(file.attrs["format_version"]).item()
            fields = _fields(file, version) if version <= FORMAT_VERSION else None
    except Exception as error:  # HDF5 reports damage in many ways, through h5py and through the file object.
        raise InputError(f"{path} is not an enterprise_hier result, or it is damaged ({error}).") from error
    if fields is None:
        raise InputError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it.")
    return fields


def _fields(file: h5py.File, version: int) -> dict[str, Any]:
    numbers = {name: np.asarray(file.attrs[name]).item() for name in NUMBERS}
    texts = {name: _text(file.attrs[name]) for name in RECORDS}
    groups = {unquote(name): _read_table(group, name in PER_DRAW) for name, group in file.items()}
    if version > 1 and _text(file.attrs["checksum"]) != _checksum(numbers, texts, groups):
        raise ValueError("its attributes do not match their checksum")
    records = {name: json.loads(text) for name, text in texts.items()}
    if version == 1 and "pareto_k" in records["diagnostics"]:
        # That release fitted the weights' logarithms, which says nothing about their tail.
        records["diagnostics"]["pareto_k_of_log_weights"] = records["diagnostics"].pop("pareto_k")
    fields: dict[str, Any] = numbers | records | {"samples": groups.pop("posterior"), "tables": groups}
    _check_consistent(Posterior(**fields))
    return fields


def _text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute


def _read_table(group: h5py.Group, per_draw: bool) -> dict[str, Array]:
    names = json.loads(group.attrs["names"])
    rows = [_values(group[name]).ravel() for name in names] if per_draw else _values(group["values"])
    return dict(zip(map(unquote, names), rows, strict=True))


def _values(array: h5py.Dataset) -> Array:
    """HDF5 would read a chunk that a damaged index has lost as zeros, and skip a checksum that it marks as absent."""
    if array.chunks:
        for chunk in array.iter_chunks():
            skipped_filters, _ = array.id.read_direct_chunk(tuple(part.start for part in chunk))
            if skipped_filters:
                raise ValueError(f"{array.name} has lost a checksum")
    return array[()]


def _check_consistent(posterior: Posterior) -> None:
    """The records must have their types and agree with the draws: all that can be checked of version 1."""
    description = posterior.records.description
    in_prior = [name for factor in description.prior.factors for name in factor.names]
    named = [*description.names, *description.physical_names, *description.hyper_names, *in_prior]
    if unknown := sorted(set(named) - posterior.samples.keys()):
        raise ValueError(f"it describes {unknown[0]}, of which it has no draws")
