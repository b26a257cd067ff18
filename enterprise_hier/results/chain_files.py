"""The text files that PTMCMCSampler and enterprise_extensions leave in a chain's folder."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import InputError
from ..support.arrays import Array, Index

# The chain at temperature 1, alone or as the coldest of several. Hotter ones are no posterior.
COLD_CHAINS = ("chain_1.txt", "chain_1.0.txt")
# After the parameters: log posterior, log likelihood, acceptance rate and swap rate.
EXTRA_COLUMNS = 4
LEAST_ROWS = 20
BLOCK_BYTES = 2**22


def cold_chain(folder: Path) -> Path:
    files = [folder / name for name in COLD_CHAINS if (folder / name).is_file()]
    if len(files) != 1 or not (folder / "pars.txt").is_file():
        raise InputError(
            f"{folder} must hold pars.txt and exactly one of {' and '.join(COLD_CHAINS)}, the chain at temperature 1."
        )
    return files[0]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is damaged, or is not text in UTF-8 ({error}).") from None


def read_names(file: Path, may_repeat: bool) -> list[str]:
    """The names in pars.txt."""
    names = [line.strip() for line in read_text(file).split("\n") if line.strip()]
    if not names or not all(name.isprintable() for name in names):
        raise InputError(f"{file} is damaged, or is not text in UTF-8: it must hold one name on each line.")
    if len(set(names)) < len(names) and not may_repeat:
        raise InputError(f"{file} lists a parameter twice.")
    return names


def listed_names(text: str) -> list[str]:
    """The free parameters among lines such as `name:Uniform(pmin=0, pmax=7)[30]`, with vectors spelt out."""
    names = []
    for name, prior in re.findall(r"^([^\s:]+):(\S.*?) *$", text, re.MULTILINE):
        if size := re.search(r"\[(\d{1,6})\]$", prior):
            names += [f"{name}_{i}" for i in range(int(size[1]))]
        elif not prior.startswith("Constant"):
            names.append(name)
    return list(dict.fromkeys(names))


def owner_of(name: str) -> str | None:
    """The pulsar that a parameter's name starts with."""
    return match[1] if (match := re.match(r"([JB]\d{4}[+-]\d+[A-Za-z]*)_", name)) else None


def effective_sizes(rows: Array) -> Array:
    """The effective sample size of each column of a chain, from its autocorrelation; 1 if it never moved."""
    from arviz_stats.base import array_stats

    return np.where(np.ptp(rows, axis=0) > 0, array_stats.ess(rows.T[:, None], method="mean"), 1.0)


def read_rows(file: Path, parameters: int) -> Array:
    """The parameters' columns of a chain file, shape (rows, parameters)."""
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
    return rows[:, :parameters]


def _numbers(lines: list[str]) -> tuple[Array, Index]:
    """The numbers in these lines, and how many each line that has any holds."""
    kept = [numbers for line in lines if (numbers := line.partition("#")[0].strip())]
    words = compute.ascii_split_whitespace(pa.array(kept, pa.large_string()))
    return words.flatten().cast(pa.float64()).to_numpy(), words.value_lengths().to_numpy()
