"""Every example in the README, the manual and the tutorials runs.

The quick suite gives them one core, brief flows, a small config and one kernel. `make validate` runs them as written.
"""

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
from nbclient.util import run_sync

import enterprise_hier as eh
from enterprise_hier.app import cli
from enterprise_hier.decorrelation import training

from . import cases
from .decorrelation.test_decorrelation import BRIEF

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


SMALLER_CONFIG = {
    "components = 30": "components = 4",
    "components = 100": "components = 6",
    "components = 9": "components = 3",
    "ess = 1000": "ess = 100",
}


@pytest.fixture(params=["quick", cases.in_validation("as written")])
def quick(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "quick":
        # Other tests run on the other cores, so workers would add their start-up and save nothing.
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
        monkeypatch.setattr(training, "_tuned_for", lambda size: BRIEF)
    return request.param == "quick"


@pytest.fixture(scope="module")
def kernel():
    """Importing takes as long as most tutorials, so they share a kernel."""
    manager = nbclient.NotebookClient(nbformat.v4.new_notebook()).create_kernel_manager()
    yield manager
    if manager.has_kernel:
        run_sync(manager.shutdown_kernel)(now=True)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, quick):
    names = {}
    if page.name != "README.md":
        # The manual's pages start from the reader's own `pta`, built from `psrs`.
        psrs = cases.array_pulsars()
        names = {"psrs": psrs, "pta": cases.red_pta(psrs, gamma=cases.parameter.Uniform(0, 7), background="curn")}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec", dont_inherit=True), names)
    assert any(isinstance(value, eh.Model | eh.Result) for value in names.values())


def test_config_and_command_examples(quick, tmp_path, monkeypatch):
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
    for words in (words for words in commands if words[0] != "fetch"):
        assert cli.main(words) == 0, words
        if quick and words[0] == "check":
            shrink(Path(words[1]))


def shrink(config):
    text = config.read_text()
    for usual, smaller in SMALLER_CONFIG.items():
        text = text.replace(usual, smaller)
    config.write_text(text)


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in eh.__all__ if f"`{name}" not in text] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_tutorials(path, quick, tmp_path, request):
    notebook = nbformat.read(path, 4)
    settings = {"TUTORIAL_SIZE": "small"} | ({"LOKY_MAX_CPU_COUNT": "1"} if quick else {})
    start = f"import os\nos.chdir({str(tmp_path)!r})\nos.environ.update({settings!r})\n%reset -sf"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(start))
    client = nbclient.NotebookClient(notebook, request.getfixturevalue("kernel") if quick else None, timeout=300)
    try:
        client.execute()
    finally:
        if client.kc:
            client.kc.stop_channels()
    assert any(cell.get("outputs") for cell in notebook.cells)


def test_the_demo_recovers_what_it_injects(quick, tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], cwd=tmp_path, text=True)
    misses = [
        float(line.split()[-1]) for line in output.splitlines() if line.startswith("J") and len(line.split()) == 8
    ]
    assert len(misses) == 4
    assert max(map(abs, misses)) < 3
    assert (tmp_path / "out" / "demo" / "corner.png").exists()
