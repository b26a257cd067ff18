"""PTMCMCSampler's chain folders, out and in."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from ..errors import InputError
from ..support.arrays import Array, Index
from ..support.files import PathLike, replacing
from .posterior import Posterior

FORMAT_VERSION = 1
# Marks a folder as independent draws with no burn-in, and keeps what the text files cannot.
SIDECAR = "enterprise_hier.json"
# After the parameters: log posterior, log likelihood, acceptance rate and swap rate.
EXTRA_COLUMNS = 4
DEFAULT_BURN = 0.25
LEAST_ROWS = 20
BLOCK_BYTES = 2**22


def write_chain(posterior: Posterior, folder: PathLike, model: Any, overwrite: bool) -> None:
    samples, description, ess = posterior.samples, posterior.description, posterior.ess
    densities = np.zeros((len(next(iter(samples.values()))), 2))
    if model is not None:
        x, physical = (np.column_stack(list(map(posterior.draws, n))) for n in (model.names, model.physical_names))
        densities[:] = model.log_likelihood(physical)[:, None]
        densities[:, 0] += model.log_prior(x)
    path = Path(folder)
    if not overwrite and (any(path.glob("chain_1*.txt")) or (path / "pars.txt").exists()):
        raise InputError(f"{path} already holds a chain. Pass overwrite=True to replace it.")
    names = description.get("names") or list(samples)
    names = [*names, *(name for name in samples if name not in names)]
    rows = np.column_stack([samples[name] for name in names])
    extras = np.hstack([densities, np.ones((len(rows), 2))])
    sidecar = {
        "format_version": FORMAT_VERSION,
        "rows": len(rows),
        "first": rows[0].tolist(),
        "ess": ess,
        "description": description,
    }
    with (
        replacing(path / SIDECAR) as facts,
        replacing(path / "pars.txt") as pars,
        replacing(path / "chain_1.txt") as chain,
    ):
        table = pa.table({str(i): column for i, column in enumerate([*rows.T, *extras.T])})
        csv.write_csv(table, chain, csv.WriteOptions(include_header=False, delimiter="\t"))
        pars.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        facts.write_text(json.dumps(sidecar))


def read_chain(folder: PathLike, burn: float | None, model: int | None) -> dict[str, Any]:
    """The fields of a `Result`."""
    from arviz_stats.base import array_stats

    path = Path(folder)
    files = [file for file in (path / "chain_1.txt", path / "chain_1.0.txt") if file.exists()]
    if len(files) != 1 or not (path / "pars.txt").exists():
        raise InputError(f"{path} must hold pars.txt and exactly one of chain_1.txt and chain_1.0.txt.")
    if burn is not None and not 0 <= burn < 1:
        raise InputError(f"burn is the share of the chain to drop, from 0 to below 1, not {burn}.")
    names = [line.strip() for line in (path / "pars.txt").read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    if len(set(names)) < len(names):
        raise InputError(f"{path / 'pars.txt'} lists a parameter twice.")
    rows = _rows(files[0], len(names))
    sidecar = json.loads((path / SIDECAR).read_bytes()) if (path / SIDECAR).exists() else {}
    ours = sidecar.get("rows") == len(rows) and sidecar.get("first") == rows[0].tolist()
    dropped = burn if burn is not None else 0.0 if ours else DEFAULT_BURN
    rows = rows[int(dropped * len(rows)) :]
    sizes = array_stats.ess(rows.T[:, None], method="mean")
    worst = int(np.argmin(np.where(np.ptp(rows, axis=0) > 0, sizes, 0)))
    ess = float(sizes[worst]) if np.ptp(rows[:, worst]) else 1.0
    owners = {name: match[1] for name in names if (match := re.match(r"([JB]\d{4}[+-]\d+[A-Za-z]*)_", name))}
    return {
        "samples": dict(zip(names, np.ascontiguousarray(np.random.default_rng(0).permutation(rows).T), strict=True)),
        "log_evidence": np.nan,
        "log_evidence_error": np.nan,
        "ess": min(ess, sidecar["ess"]) if ours else ess,
        "diagnostics": {
            "sampler": "MCMC",
            "sampler_reason": f"read from a chain, less its first {dropped:.0%}",
            "slowest": names[worst],
        },
        "description": sidecar["description"] if ours else {"owners": owners},
    }


def _rows(file: Path, parameters: int) -> Array:
    with file.open(encoding="utf-8-sig") as text:
        try:
            blocks = [_numbers(lines) for lines in iter(lambda: text.readlines(BLOCK_BYTES), [])]
        except ValueError as error:
            raise InputError(f"{file} is not a table of numbers: {error}") from None
    values, widths = map(np.concatenate, zip(*blocks or [_numbers([])], strict=True))
    width = int(widths[0]) if len(widths) else 0
    # A chain that is still running, or was killed, ends in part of a line.
    count = len(widths) - int(len(widths) > 1 and widths[-1] < width)
    if len(odd := np.flatnonzero(widths[:count] != width)):
        raise InputError(f"In {file}, row {odd[0] + 1} has {widths[odd[0]]} numbers and the first has {width}.")
    rows = values[: count * width].reshape(count, width)
    if len(rows) < LEAST_ROWS or rows.shape[1] != parameters + EXTRA_COLUMNS:
        raise InputError(
            f"{file} has {len(rows)} rows of {rows.shape[1]} columns. With the {parameters} names in pars.txt, "
            f"it needs at least {LEAST_ROWS} rows of {parameters + EXTRA_COLUMNS}."
        )
    if not np.isfinite(rows[:, :parameters]).all():
        raise InputError(f"{file} holds parameter values that are not finite.")
    return rows[:, :parameters]


def _numbers(lines: list[str]) -> tuple[Array, Index]:
    """The numbers in these lines, and how many each line that has any holds."""
    kept = [numbers for line in lines if (numbers := line.partition("#")[0].strip())]
    words = compute.ascii_split_whitespace(pa.array(kept, pa.large_string()))
    return words.flatten().cast(pa.float64()).to_numpy(), words.value_lengths().to_numpy()
