"""The result file: netCDF, laid out as ArviZ expects."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from .errors import InputError
from .files import PathLike, replacing

FORMAT_VERSION = 1
NUMBERS = ("log_evidence", "log_evidence_error", "ess")
RECORDS = ("diagnostics", "description", "seed", "versions")
# Groups that hold one value for each draw. Every other group is a table of equally long rows.
PER_DRAW = ("posterior", "sample_stats")
UNESCAPED = " +-.,:;=@#()[]{}<>&'\"!?*$^~|"


def write(fields: Mapping[str, Any], path: PathLike) -> None:
    import xarray as xr

    attributes = {"format": "enterprise_hier result", "format_version": FORMAT_VERSION}
    attributes |= {name: float(fields[name]) for name in NUMBERS}
    attributes |= {name: json.dumps(fields[name], default=lambda value: value.tolist()) for name in RECORDS}
    groups = {"/": xr.Dataset(attrs=attributes)}
    for group, table in {"posterior": fields["samples"], **fields["tables"]}.items():
        names, rows = [quote(name, UNESCAPED) for name in table], np.array(list(table.values()))
        if group in PER_DRAW:
            variables = {name: (("chain", "draw"), row[None]) for name, row in zip(names, rows, strict=True)}
            dataset = xr.Dataset(variables, {"chain": [0], "draw": np.arange(rows.shape[1])})
        else:
            dataset = xr.Dataset({"values": (("row", "column"), rows)})
        groups[quote(group, "_")] = dataset.assign_attrs(names=json.dumps(names))
    # Checksums make a damaged file fail to load, rather than load wrongly.
    encoding = {
        f"/{name}": {v: {"fletcher32": True} for v in group.data_vars} for name, group in groups.items() if name != "/"
    }
    # Built in memory, since HDF5 does not recover from a full disk.
    contents = io.BytesIO()
    xr.DataTree.from_dict(groups).to_netcdf(contents, engine="h5netcdf", encoding=encoding)
    with replacing(path) as partial:
        partial.write_bytes(contents.getbuffer())


def read(path: PathLike) -> dict[str, Any]:
    contents = io.BytesIO(Path(path).read_bytes())
    try:
        # netCDF is HDF5, and h5py reads it several times faster than xarray does.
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
