"""The public data sets that `fetch` downloads: all of a set's files, as published, or none."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..support.files import PathLike

DISCOVERY = "https://raw.githubusercontent.com/nanograv/discovery/bc7837d2b55297387fa385212a04ed2b3762bcc2/data/"
# Files wait here until the last has arrived, so that no config can match only a part of a set.
WAITING = ".fetching"


@dataclass(frozen=True)
class DataSet:
    """`key` names its folder in the user's cache, and its list of files and checksums, `<key>.txt`."""

    key: str
    url: str

    def checksums(self) -> dict[str, str]:
        lines = (files(__package__) / f"{self.key}.txt").read_text(encoding="utf-8").splitlines()
        return dict(line.split() for line in lines)


DATA_SETS = {
    "epta-dr2": DataSet("epta_dr2", DISCOVERY + "epta_dr2/"),
    "ng15": DataSet("ng15", DISCOVERY),
}


def fetch_epta_dr2(folder: PathLike | None = None, url: str | None = None) -> Path:
    """Download the 25 feather files of EPTA DR2new+, unless they are already there, and return their folder.

    The data are the EPTA and InPTA collaborations', as published in NANOGrav's Discovery repository.
    """
    return fetch(DATA_SETS["epta-dr2"], folder, url)


def fetch(data_set: DataSet, folder: PathLike | None = None, url: str | None = None) -> Path:
    """Download what `folder` (by default, in the user's cache) lacks of the set, and return the folder."""
    import pooch

    target = Path(folder or pooch.os_cache("enterprise-hier") / data_set.key).expanduser().absolute()
    checksums = data_set.checksums()
    missing = [name for name, checksum in checksums.items() if not _is_published(target / name, checksum)]
    for name in missing:
        if (target / name).exists():
            raise InputError(f"{target / name} is not the published file. Move it away, or fetch to another folder.")

    waiting = target / WAITING
    store = pooch.create(waiting, url or data_set.url, registry=dict.fromkeys(missing), retry_if_failed=2)
    try:
        for name in missing:
            _download(store, name, checksums[name])
        for name in missing:
            (waiting / name).replace(target / name)
    finally:
        with suppress(OSError):
            waiting.rmdir()
    return target


def _download(store: Any, name: str, checksum: str) -> None:
    """Into the store's folder, unless an earlier attempt left it there whole."""
    path = store.abspath / name
    if _is_published(path, checksum):
        return
    path.unlink(missing_ok=True)
    again = "No file of the set is delivered until all are; the same command goes on from here."
    try:
        store.fetch(name)
    except OSError as error:
        raise OSError(f"{name} could not be downloaded: {error}. {again}") from error
    if not _is_published(path, checksum):
        path.unlink()
        raise OSError(f"{name} did not arrive as published: its checksum differs. {again}")


def _is_published(path: Path, checksum: str) -> bool:
    """Whether the file is there with this checksum: "sha256:..." or, as git names a file, "git-blob:..."."""
    if not path.is_file():
        return False
    kind, _, expected = checksum.partition(":")
    contents = path.read_bytes()
    if kind == "git-blob":
        return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest() == expected
    return hashlib.new(kind, contents).hexdigest() == expected
