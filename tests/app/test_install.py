"""The scripts that set up an environment, with the machine and the installers that they meet replaced by fakes."""

import importlib.util
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
CONSTRAINTS = str(ROOT / "constraints.txt")


@pytest.fixture
def torch_script(monkeypatch):
    """The script on a Linux machine with no PyTorch and no GPU, and the commands that it runs. They all fail."""
    spec = importlib.util.spec_from_file_location("install_torch", ROOT / "scripts" / "install_torch.py")
    script, commands = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(script)

    def run(command, **options):
        commands.append(command)
        return SimpleNamespace(returncode=1)

    script.find_spec, script.has_gpu, script.subprocess = lambda name: None, lambda: False, SimpleNamespace(run=run)
    script.platform = SimpleNamespace(machine=lambda: "x86_64", libc_ver=lambda: ("glibc", "2.36"))
    monkeypatch.setattr(script.sys, "platform", "linux")
    return script, commands


def test_without_a_gpu_only_the_cpu_build_is_asked_for(torch_script):
    script, commands = torch_script
    with pytest.raises(SystemExit, match="TORCH=cuda"):
        script.main("auto", CONSTRAINTS)
    assert [any(word.endswith("+cpu") for word in command) for command in commands] == [True, True]
    assert ("--no-index" in commands[0], script.CPU_INDEX in commands[1]) == (True, True)


def test_the_cuda_build_is_announced(torch_script, capsys):
    script, commands = torch_script
    script.has_gpu = lambda: True
    script.main("auto", CONSTRAINTS)
    assert "several GB" in capsys.readouterr().out
    assert commands == []


@pytest.mark.parametrize(
    ("system", "libc", "build", "message"),
    [
        ("darwin", ("", ""), "auto", "no wheel for Intel Macs.*TORCH=own"),
        ("linux", ("glibc", "2.17"), "cuda", "no wheel for glibc 2.17.*TORCH=own"),
        ("linux", ("glibc", "2.17"), "own", "has no PyTorch"),
        ("linux", ("glibc", "2.36"), "gpu", "must be auto"),
    ],
)
def test_a_machine_without_a_wheel_is_told_what_to_do(torch_script, monkeypatch, system, libc, build, message):
    script, _ = torch_script
    monkeypatch.setattr(script.sys, "platform", system)
    script.platform.libc_ver = lambda: libc
    with pytest.raises(SystemExit, match=message):
        script.main(build, CONSTRAINTS)


def test_suitesparse_is_found_in_a_conda_environment(tmp_path):
    # The script's own search, less the system's folders.
    text = (ROOT / "scripts" / "suitesparse.sh").read_text()
    system = "in /usr /usr/local /opt/homebrew "
    assert system in text
    prefix = tmp_path / "my env"
    (prefix / "include" / "suitesparse").mkdir(parents=True)
    (prefix / "include" / "suitesparse" / "cholmod.h").touch()
    environment = {"PATH": os.environ["PATH"], "CONDA_PREFIX": str(prefix)}
    command = ["bash", "-c", text.replace(system, "in "), "script", "env"]
    given = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).splitlines()
    assert f"SUITESPARSE_INCLUDE_DIR={prefix}/include/suitesparse" in given
    assert f"SUITESPARSE_LIBRARY_DIR={prefix}/lib" in given
    assert f'LDFLAGS= "-Wl,-rpath,{prefix}/lib"' in given
