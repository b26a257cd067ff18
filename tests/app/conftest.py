"""The command's tests share a folder of three pulsars."""

import signal

import pytest

from .configs import with_pulsars


@pytest.fixture
def folder(tmp_path):
    return with_pulsars(tmp_path / "an é [folder]")


@pytest.fixture(autouse=True)
def keep_sigterm():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)
