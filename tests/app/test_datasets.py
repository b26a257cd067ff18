"""`fetch`, and the published data sets."""

import functools
import hashlib
import http.server
import threading
import time
from pathlib import Path

import pytest

from benchmarks import models
from enterprise_hier.app import cli, datasets


def test_fetch_checks_and_caches_its_downloads(tmp_path, monkeypatch, capsys):
    served, requests = tmp_path / "served", []
    served.mkdir()
    (served / "J0000+0000.feather").write_bytes(b"pulsar")
    (tmp_path / "epta_dr2.txt").write_text(f"J0000+0000.feather sha256:{hashlib.sha256(b'pulsar').hexdigest()}")
    monkeypatch.setattr(datasets, "files", lambda package: tmp_path)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *details):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = ["fetch", "epta-dr2", "--url", f"http://127.0.0.1:{server.server_port}/", "--to"]
        assert [cli.main([*fetch, str(tmp_path / "data")]) for _ in range(2)] == [0, 0]
        assert len(requests) == 1
        (served / "J0000+0000.feather").write_bytes(b"tampered")
        assert cli.main([*fetch, str(tmp_path / "other")]) == 1
        server.shutdown()
    assert (tmp_path / "data" / "J0000+0000.feather").read_bytes() == b"pulsar"
    assert not any((tmp_path / "other").iterdir())
    assert "did not arrive as published" in capsys.readouterr().err


@pytest.mark.shared
def test_the_checksums_are_those_of_the_published_files():
    listed = dict(line.split() for line in (Path(datasets.__file__).with_name("epta_dr2.txt")).read_text().splitlines())
    assert listed == {
        p.name: f"sha256:{hashlib.sha256(p.read_bytes()).hexdigest()}" for p in models.SHARED.glob("data/epta_dr2/*")
    }
