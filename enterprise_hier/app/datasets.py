"""Downloads the public EPTA files."""

from importlib.resources import files
from pathlib import Path

import pooch

from ..support.files import PathLike

EPTA_DR2_URL = (
    "https://raw.githubusercontent.com/nanograv/discovery/bc7837d2b55297387fa385212a04ed2b3762bcc2/data/epta_dr2/"
)


def fetch_epta_dr2(folder: PathLike | None = None, url: str | None = None) -> Path:
    """Download the 25 feather files of EPTA DR2new+, unless they are already there, and return their folder.

    The data are the EPTA and InPTA collaborations', as published in NANOGrav's Discovery repository.
    """
    store = pooch.create(
        folder or pooch.os_cache("enterprise-hier") / "epta_dr2", url or EPTA_DR2_URL, retry_if_failed=2
    )
    with (files(__package__) / "epta_dr2.txt").open() as registry:
        store.load_registry(registry)
    for name in store.registry:
        try:
            store.fetch(name)
        except ValueError as error:
            raise OSError(f"{name} did not arrive as published: {error}") from None
    return Path(store.abspath)
