"""Every example in the README, the manual and the tutorials runs."""

import copy
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import enterprise_hier as eh
from enterprise_hier.app import cli

from . import cases

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    if page.name != "README.md":
        # The manual's pages start from the reader's own `pta`, built from `psrs`.
        psrs = cases.array_pulsars()
        names = {"psrs": psrs, "pta": cases.red_pta(psrs, gamma=cases.parameter.Uniform(0, 7), background="curn")}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec", dont_inherit=True), names)
    assert any(isinstance(value, eh.Model | eh.Result) for value in names.values())


def test_config_and_command_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "data").mkdir()
    for psr, name in zip(cases.array_pulsars(), ("J0613-0200", "J1713+0747", "J1909-3744"), strict=True):
        copy.copy(cases.renamed(psr, name)).save_feather(f"data/{name}.feather")
    for number, text in enumerate(block for page in PAGES for block in blocks(page, "toml")):
        (tmp_path / f"{number}.toml").write_text(text)
        assert cli.main(["check", f"{number}.toml"]) == 0
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("enterprise-hier")]
    # `fetch` needs the network, and has its own test.
    assert [cli.main(words) for words in commands if words[0] != "fetch"] == [0] * (len(commands) - 1)


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in eh.__all__ if f"`{name}" not in text] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_tutorials(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TUTORIAL_SIZE", "small")
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert any(cell.get("outputs") for cell in notebook.cells)


def test_the_demo_recovers_what_it_injects(tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], cwd=tmp_path, text=True)
    misses = [
        float(line.split()[-1]) for line in output.splitlines() if line.startswith("J") and len(line.split()) == 8
    ]
    assert len(misses) == 4
    assert max(map(abs, misses)) < 3
    assert (tmp_path / "out" / "demo" / "corner.png").exists()
