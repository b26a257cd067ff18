"""The command's tests share a folder of three pulsars."""

import copy
import signal

import pytest

from .. import cases


@pytest.fixture
def folder(tmp_path):
    place = tmp_path / "an é [folder]"
    (place / "data").mkdir(parents=True)
    for psr in cases.array_pulsars():
        copy.copy(psr).save_feather(str(place / "data" / f"{psr.name}.feather"))
    return place


@pytest.fixture(autouse=True)
def keep_sigterm():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)
