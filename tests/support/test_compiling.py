"""Compiled kernels where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import enterprise_hier as eh

SCRIPT = """
import importlib, pathlib, sys
import enterprise_hier
package = pathlib.Path(enterprise_hier.__file__).parent
assert package.parent == pathlib.Path.cwd()
# numba looks for its cache as soon as a kernel is defined.
for path in package.rglob("*.py"):
    if any(word in path.read_text() for word in ("numba", "@compiled")):
        importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
from enterprise_hier.kernel import doubled
print(doubled(21))
"""
KERNEL = "from .support.compiling import compiled\n\n@compiled()\ndef doubled(x):\n    return 2 * x\n"


def test_a_read_only_install_with_no_home_compiles_its_kernels(tmp_path):
    package = tmp_path / "enterprise_hier"
    shutil.copytree(Path(eh.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernel.py").write_text(KERNEL)
    # Permissions do not bind root, but nobody can make a folder where a file stands.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "NUMBA_CACHE"))}
    environment = kept | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True)
    assert output == "42\n"
    assert not list(tmp_path.rglob("*.nbi"))
