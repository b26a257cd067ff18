"""Install the build of PyTorch that suits this machine, into the environment that runs this script.

Usage: install_torch.py auto|cpu|cuda|own CONSTRAINTS

On Linux, PyPI's torch is the CUDA build, which with its libraries takes several GB.
"""

import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OLDEST_GLIBC = (2, 28)
OWN_TORCH = (
    "Get PyTorch 2.13 or later another way, such as from conda-forge or in a container. "
    "Then delete .venv and run: make PYTHON=<that python> TORCH=own"
)


def missing_wheel() -> str | None:
    """Which kind of machine this is, if PyTorch has no wheel for it."""
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        return "Intel Macs"
    library, version = platform.libc_ver()
    if library == "glibc" and tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        return f"glibc {version} (it needs {'.'.join(map(str, OLDEST_GLIBC))})"
    return None


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and b"GPU" in subprocess.run([tool, "-L"], capture_output=True).stdout


def install_cpu_build(constraints: str) -> bool:
    """From pip's local folders if it lies there, and otherwise from PyTorch's index."""
    pin = next(line for line in Path(constraints).read_text().splitlines() if line.startswith("torch=="))
    # Its dependencies come later, from the usual index, with those of the package.
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", f"{pin}+cpu"]
    if subprocess.run([*pip, "--no-index"], capture_output=True).returncode == 0:
        return True
    print(f"Fetching PyTorch's CPU build (about 200 MB) from {CPU_INDEX}.", flush=True)
    return subprocess.run([*pip, "--index-url", CPU_INDEX]).returncode == 0


def main(build: str, constraints: str) -> None:
    if build not in ("auto", "cpu", "cuda", "own"):
        sys.exit(f"TORCH must be auto, cpu, cuda or own, not {build!r}.")
    if find_spec("torch"):
        return
    if build == "own":
        sys.exit(f"TORCH=own, but this Python has no PyTorch. {OWN_TORCH}")
    if machine := missing_wheel():
        sys.exit(f"PyTorch has no wheel for {machine}. {OWN_TORCH}")
    if sys.platform != "linux":
        return
    if build == "cuda" or (build == "auto" and has_gpu()):
        print("PyTorch's CUDA build will be fetched, which takes several GB. To do without: make TORCH=cpu")
    elif not install_cpu_build(constraints):
        sys.exit("PyTorch's CPU build could not be fetched. For PyPI's CUDA build, of several GB: make TORCH=cuda")


if __name__ == "__main__":
    main(*sys.argv[1:])
