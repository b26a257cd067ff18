"""Checkpoints: a run is fixed by its seed, so it resumes by replaying the tasks that it has finished."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..model import Model
from ..results.description import Fingerprints
from ..results.records import Record
from ..support.arrays import digest
from ..support.files import PathLike, exclusive, remove_partials, replacing
from .packing import pack, unpack
from .versions import versions

# Version 1 has no fingerprints and no token. It opens, but none of its tasks can be trusted to be this model's.
FORMAT_VERSION = 2
MANIFEST, TASKS = "checkpoint.json", "tasks"
TASK_FILES = "[0-9a-f]" * 32 + ".npz"


@dataclass(frozen=True)
class Manifest(Record):
    """The run that a checkpoint belongs to.

    Attributes
    ----------
    model, data_set
        Hashes of the parameters with their prior, and of the residuals.
    token
        A random word in every task's name, so that no other run's task can be taken for one of this run.
    """

    format_version: int
    seed: int
    model: str
    data_set: str
    fingerprints: Fingerprints | None = None
    token: str = ""

    @classmethod
    def of(cls, model: Model, seed: int) -> "Manifest":
        exact = model.prior.hierarchy
        x = exact.from_unit(np.random.default_rng(0).uniform(0.2, 0.6, (4, len(exact.names))))
        prior = digest(model.names, model.prior.describe(), exact.log_prob(x).round(5))
        data_set = digest({pulsar: facts.residuals for pulsar, facts in model.data.items()})
        return cls(FORMAT_VERSION, seed, prior, data_set, model.fingerprints, secrets.token_hex(8))

    def differences(self, other: "Manifest") -> list[str]:
        found = ["model"] * (self.model != other.model) + ["data set"] * (self.data_set != other.data_set)
        if not found and self.fingerprints and other.fingerprints:
            if pulsars := self.fingerprints.changed_pulsars(other.fingerprints):
                found.append(f"likelihood (the signals or white noise of {', '.join(pulsars[:3])})")
            elif not self.fingerprints.correlations.matches(other.fingerprints.correlations):
                found.append("likelihood (the correlations)")
        return found + [f"seed ({self.seed}, not {other.seed})"] * (self.seed != other.seed)


class Checkpoint:
    """A folder of finished tasks' arrays, each named by a hash of the task, the run and the code."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.seed, self._token, self._tasks = manifest.seed, manifest.token, folder / TASKS

    def get(self, key: str, kind: Any) -> Any:
        """The output of type `kind` under `key`; None if it is absent or damaged, so that the task is done again."""
        try:
            with self.path(key).open("rb") as file, np.load(file, allow_pickle=False) as stored:
                # A damaged header could hide the end of an array, and with it the check of its sum.
                return None if stored.zip.testzip() else unpack(kind, stored)
        except Exception:  # zipfile and NumPy report damage in many ways.
            return None

    def put(self, key: str, output: Any) -> None:
        with replacing(self.path(key)) as path, path.open("wb") as file:
            np.savez(file, **pack(output))

    def path(self, key: str) -> Path:
        return self._tasks / f"{digest(key, self._token, code_version())}.npz"


@cache
def code_version() -> str:
    """A hash of this package's source and of its dependencies' versions: other code may compute otherwise."""
    package = Path(__file__).parents[1]
    sources = {str(file.relative_to(package)): file.read_bytes() for file in package.rglob("*.py")}
    return digest(sources, versions())


@contextmanager
def open_checkpoint(path: PathLike, model: Model, seed: int | None) -> Iterator[Checkpoint]:
    """Open or start a checkpoint, refusing one of another run. With no `seed`, an existing one's own is taken."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a checkpoint needs a folder.")
    with exclusive(folder):
        manifest = Manifest.of(model, secrets.randbits(32) if seed is None else seed)
        stored = _read_manifest(folder)
        if stored is not None:
            manifest = replace(manifest, seed=stored.seed) if seed is None else manifest
            if differences := stored.differences(manifest):
                raise InputError(
                    f"The checkpoint belongs to a run with another {' and '.join(differences)}. {_remedy(folder)}"
                )
        if stored is not None and stored.fingerprints is not None:
            manifest = stored
        else:
            with replacing(folder / MANIFEST) as partial:
                partial.write_text(json.dumps(manifest.to_dict()))
        yield Checkpoint(folder, manifest)


def _read_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest; None if no checkpoint has been started there."""
    file = folder / MANIFEST
    if not file.exists():
        if (folder / TASKS).exists():
            raise InputError(f"{folder} holds a folder '{TASKS}' but no {MANIFEST}. Choose an empty folder.")
        return None
    try:
        record = json.loads(file.read_bytes())
        version = record["format_version"]
        # Version 1 spelt one key with a space.
        manifest = (
            Manifest.from_dict({"data_set": record.get("data set"), **record}) if version <= FORMAT_VERSION else None
        )
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a checkpoint's manifest, or it is damaged. {_remedy(folder)}") from None
    if manifest is None:
        raise InputError(
            f"The checkpoint has format version {version}; this release reads up to {FORMAT_VERSION}. {_remedy(folder)}"
        )
    return manifest


def _remedy(folder: Path) -> str:
    return f"Delete {folder} to start again, or choose another folder."


def remove_checkpoint(folder: Path) -> None:
    """Delete a checkpoint's own files, and its folders if that leaves them empty."""
    if not (folder / MANIFEST).exists():
        return
    for pattern in (TASK_FILES, f".{TASK_FILES}.*.partial"):
        for file in (folder / TASKS).glob(pattern):
            file.unlink()
    with suppress(OSError):
        (folder / TASKS).rmdir()
    remove_partials(folder / MANIFEST)
    for name in (MANIFEST, ".lock"):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
