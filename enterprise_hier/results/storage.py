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
from ..support.arrays import Array
from ..support.files import PathLike, replacing

FORMAT_VERSION = 1
NUMBERS = ("log_evidence", "log_evidence_error", "ess")
RECORDS = ("diagnostics", "description", "seed", "versions")
# Groups that hold one value for each draw. Every other group is a table of equally long rows.
PER_DRAW = ("posterior", "sample_stats")
UNESCAPED = " +-.,:;=@#()[]{}<>&'\"!?*$^~|"


def write(fields: Mapping[str, Any], path: PathLike) -> None:
    attributes = {"format": "enterprise_hier result", "format_version": FORMAT_VERSION}
    attributes |= {name: float(fields[name]) for name in NUMBERS}
    attributes |= {name: json.dumps(fields[name], default=lambda value: value.tolist()) for name in RECORDS}
    # Built in memory, since HDF5 does not recover from a full disk.
    contents = io.BytesIO()
    with h5netcdf.File(contents, "w") as file:
        file.attrs.update(attributes)
        for name, table in {"posterior": fields["samples"], **fields["tables"]}.items():
            _write_table(file.create_group(quote(name, "_")), table, name in PER_DRAW)
    with replacing(path) as partial:
        partial.write_bytes(contents.getbuffer())


def _write_table(group: h5netcdf.Group, table: Mapping[str, Array], per_draw: bool) -> None:
    names, rows = [quote(name, UNESCAPED) for name in table], np.array(list(table.values()))
    group.attrs["names"] = json.dumps(names)
    sizes = {"chain": 1, "draw": rows.shape[1]} if per_draw else {"row": len(rows), "column": rows.shape[1]}
    group.dimensions = sizes
    for dimension, size in sizes.items() if per_draw else ():
        group.create_variable(dimension, (dimension,), data=np.arange(size))
    for name, values in zip(names, rows[:, None], strict=True) if per_draw else [("values", rows)]:
        # Checksums make a damaged file fail to load, rather than load wrongly.
        group.create_variable(name, tuple(sizes), data=values, fletcher32=True)


def read(path: PathLike) -> dict[str, Any]:
    contents = io.BytesIO(Path(path).read_bytes())
    try:
        # netCDF is HDF5, and h5py reads it several times faster than h5netcdf does.
        with h5py.File(contents) as file:
            version = np.asarray(file.attrs["format_version"]).item()
            fields = _fields(file) if version <= FORMAT_VERSION else None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not an enterprise_hier result, or it is damaged ({error}).") from error
    if fields is None:
        raise InputError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it.")
    return fields


def _fields(file: h5py.File) -> dict[str, Any]:
    tables = {}
    for name, group in file.items():
        names = json.loads(group.attrs["names"])
        rows = [group[variable][()].ravel() for variable in names] if name in PER_DRAW else group["values"][()]
        tables[unquote(name)] = dict(zip(map(unquote, names), rows, strict=True))
    fields: dict[str, Any] = {name: np.asarray(file.attrs[name]).item() for name in NUMBERS}
    fields |= {name: json.loads(file.attrs[name]) for name in RECORDS}
    return fields | {"samples": tables.pop("posterior"), "tables": tables}
