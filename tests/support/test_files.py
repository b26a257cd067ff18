"""Whole files, and folders kept to one run, on file systems with and without `flock`."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest

from enterprise_hier.errors import InputError
from enterprise_hier.support import files
from enterprise_hier.support.files import exclusive, remove_partials, replacing

LEASE = 2.0
# A run on another host, whose `flock` this one cannot see.
HOLDER = f"""
import fcntl, os, pathlib, socket, sys, time
fcntl.flock = lambda *_: None
socket.gethostname = lambda: "another-node"
from enterprise_hier.support import files
files.LEASE_SECONDS = {LEASE}
with files.exclusive(pathlib.Path(sys.argv[1])) as claim:
    print("holding", flush=True)
    while True:
        claim.confirm()
        time.sleep(0.05)
"""


@pytest.fixture
def other_host(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LEASE_SECONDS", LEASE)
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "holding\n"
        assert "another-node" in (tmp_path / ".lease").read_text()
        yield process
        process.kill()


def fail_flock(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


def assert_refused(folder):
    with pytest.raises(InputError, match="Another run"), exclusive(folder):
        pass


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, None], ids=["lustre", "nfs", "flock for one host"])
def test_a_live_run_keeps_its_folder_and_a_killed_one_does_not(tmp_path, other_host, monkeypatch, code):
    if code:
        fail_flock(monkeypatch, code)
    assert_refused(tmp_path)
    other_host.kill()
    other_host.wait()
    with exclusive(tmp_path) as claim:
        claim.confirm()
    assert not (tmp_path / ".lease").exists()


def test_a_suspended_run_learns_that_it_lost_its_folder(tmp_path, other_host):
    other_host.send_signal(signal.SIGSTOP)
    os.waitpid(other_host.pid, os.WUNTRACED)
    with exclusive(tmp_path) as claim:
        other_host.send_signal(signal.SIGCONT)
        assert "took over" in other_host.communicate(timeout=60)[1]
        time.sleep(LEASE / 5)
        claim.confirm()


def test_one_host_is_refused_without_waiting_for_a_lease(tmp_path, monkeypatch):
    with exclusive(tmp_path):
        monkeypatch.setattr(files, "_await_lease", None)
        assert_refused(tmp_path)


def test_a_failing_disk_is_not_taken_for_a_missing_flock(tmp_path, monkeypatch):
    fail_flock(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"), exclusive(tmp_path):
        pass


def test_a_file_is_whole_or_as_it_was(tmp_path):
    path = tmp_path / "a [file].txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as partial:
        partial.write_text(f"new {1 / 0}")
    partial.write_text("left by a killed run")
    (tmp_path / ".a [file].txt.my notes.partial").touch()
    remove_partials(path)
    assert {file.name for file in tmp_path.iterdir()} == {path.name, ".a [file].txt.my notes.partial"}
    assert path.read_text() == "old"
