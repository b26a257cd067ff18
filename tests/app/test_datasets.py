"""`fetch`, and the published data sets."""

import functools
import hashlib
import http.server
import subprocess
import threading
import time

import pytest

from benchmarks import models
from enterprise_hier.app import cli, datasets

FILES = {"J0000+0000.feather": b"pulsar", "J0001+0000.feather": b"another"}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves a data set of two files from `served`. Yields a function that fetches it to `data`, and the requests."""
    served, requests = tmp_path / "served", []
    served.mkdir()
    for name, contents in FILES.items():
        (served / name).write_bytes(contents)
    first, second = FILES
    blob = subprocess.check_output(["git", "hash-object", served / second], cwd=served, text=True).strip()
    listed = f"{first} sha256:{hashlib.sha256(FILES[first]).hexdigest()}\n{second} git-blob:{blob}\n"
    (tmp_path / "ng15.txt").write_text(listed)
    monkeypatch.setattr(datasets, "files", lambda package: tmp_path)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *details):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        words = ["fetch", "ng15", "--url", f"http://127.0.0.1:{server.server_port}", "--to", str(tmp_path / "data")]
        yield functools.partial(cli.main, words), requests
        server.shutdown()


def test_fetch_downloads_each_file_once(tmp_path, mirror):
    fetch, requests = mirror
    assert [fetch(), fetch()] == [0, 0]
    assert len(requests) == 2
    assert {path.name: path.read_bytes() for path in (tmp_path / "data").iterdir()} == FILES


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("message", ["did not arrive as published", "could not be downloaded"])
def test_fetch_delivers_all_files_or_none(tmp_path, mirror, capsys, name, message):
    fetch, requests = mirror
    served = tmp_path / "served" / name
    served.write_bytes(b"tampered") if "published" in message else served.unlink()
    assert fetch() == 1
    assert f"{name} {message}" in capsys.readouterr().err
    assert not list((tmp_path / "data").glob("*.feather"))
    served.write_bytes(FILES[name])
    assert fetch() == 0
    assert {path.name: path.read_bytes() for path in (tmp_path / "data").iterdir()} == FILES
    assert sum(name not in request for request in requests) == 1


def test_fetch_leaves_a_users_file_of_the_same_name(tmp_path, mirror, capsys):
    fetch, requests = mirror
    mine = tmp_path / "data" / max(FILES)
    mine.parent.mkdir()
    mine.write_bytes(b"with my own cuts")
    assert fetch() == 2
    assert "is not the published file" in capsys.readouterr().err
    assert (mine.read_bytes(), requests) == (b"with my own cuts", [])


@pytest.mark.shared
def test_the_checksums_are_those_of_the_published_files():
    epta = {path.name: path.read_bytes() for path in models.SHARED.glob("data/epta_dr2/*")}
    expected = {name: f"sha256:{hashlib.sha256(contents).hexdigest()}" for name, contents in epta.items()}
    assert datasets.DATA_SETS["epta-dr2"].checksums() == expected

    listed, some = datasets.DATA_SETS["ng15"].checksums(), list(models.SHARED.glob("data/ng15/*.feather"))
    assert (len(listed), len(some)) == (67, 3)
    assert all(datasets._is_published(path, listed[f"v1p1_de440_pint_bipm2019-{path.name}"]) for path in some)
