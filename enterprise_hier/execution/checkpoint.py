"""Checkpoints: a run is fixed by its seed, so it resumes by replaying the tasks that it has finished."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..support.arrays import Array
from ..support.files import PathLike, exclusive, replacing
from .packing import pack, unpack

FORMAT_VERSION = 1
MANIFEST = "checkpoint.json"


class Checkpoint:
    """A folder of finished tasks' arrays, each named by a hash of what went into it."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.seed, self._tasks = seed, folder / "tasks"

    def get(self, key: str, kind: Any) -> Any:
        """The output of type `kind` under `key`; None if it is absent or damaged, so that the task is done again."""
        try:
            with (self._tasks / f"{key}.npz").open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return unpack(kind, stored)
        except Exception:  # zipfile and NumPy report damage in many ways.
            return None

    def put(self, key: str, output: Any) -> None:
        with replacing(self._tasks / f"{key}.npz") as path, path.open("wb") as file:
            np.savez(file, **pack(output))


@contextmanager
def open_checkpoint(
    path: PathLike, identity: Mapping[str, str], probes: Array, seed: int | None, fresh_seed: int
) -> Iterator[Checkpoint]:
    """Open or start a checkpoint, refusing one of another run.

    `identity` holds hashes that must match, and `probes` log likelihoods at fixed points. With no
    `seed`, an existing checkpoint's own is taken.
    """
    folder = Path(path)
    with exclusive(folder):
        manifest = folder / MANIFEST
        if manifest.exists():
            seed = _checked_seed(manifest, identity, probes, seed)
        else:
            if (folder / "tasks").exists():
                raise InputError(f"{folder} holds a folder 'tasks' but no {MANIFEST}. Choose an empty folder.")
            seed = fresh_seed if seed is None else seed
            record = {"format_version": FORMAT_VERSION, "seed": seed, "probes": probes.tolist(), **identity}
            with replacing(manifest) as partial:
                partial.write_text(json.dumps(record))
        yield Checkpoint(folder, seed)


def _checked_seed(manifest: Path, identity: Mapping[str, str], probes: Array, seed: int | None) -> int:
    remedy = f"Delete {manifest.parent} to start again, or choose another folder."
    try:
        record = json.loads(manifest.read_bytes())
        version, stored_seed, stored_probes = record["format_version"], record["seed"], record["probes"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{manifest} is not a checkpoint's manifest. {remedy}") from None
    if version != FORMAT_VERSION:
        raise InputError(f"The checkpoint has format version {version}; this release reads {FORMAT_VERSION}. {remedy}")
    differs = [what for what, value in identity.items() if record.get(what) != value]
    if not differs and not np.allclose(stored_probes, probes, rtol=0, atol=1e-4):
        differs.append("likelihood (signals or white noise)")
    if seed is not None and seed != stored_seed:
        differs.append(f"seed ({stored_seed}, not {seed})")
    if differs:
        raise InputError(f"The checkpoint belongs to a run with another {' and '.join(differs)}. {remedy}")
    return int(stored_seed)
