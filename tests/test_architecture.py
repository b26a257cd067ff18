import ast
import configparser
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import enterprise_hier as eh

PACKAGE = Path(eh.__file__).parent
# From the top down. A module may import from its own layer and from those below.
LAYERS = [
    {"__main__", "app"},
    {"analyses"},
    {"decorrelation"},
    {"engines"},
    {"search"},
    {"importance"},
    {"execution"},
    {"model"},
    {"bridge"},
    {"results"},
    {"priors", "likelihood"},
    {"populations", "plotting"},
    {"support"},
    {"errors", "__init__"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(importing part, imported part, whether that is one of ours) for every import in the package."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((parts[0], alias.name.split(".")[0], False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                target = [
                    *parts[: len(parts) - node.level if node.level else 0],
                    *(node.module or node.names[0].name).split("."),
                ]
                yield parts[0], target[0], node.level > 0


def test_imports_point_down_the_layers():
    assert [(source, target) for source, target, ours in imports() if ours and DEPTH[target] < DEPTH[source]] == []


def test_only_the_bridge_and_the_app_import_enterprise():
    assert {source for source, target, _ in imports() if target.startswith("enterprise")} == {"bridge", "app"}


def test_the_declared_dependencies_are_those_imported():
    setup = configparser.ConfigParser()
    setup.read(PACKAGE.parent / "setup.cfg")
    declared = {re.match(r"[\w-]+", line)[0] for line in setup["options"]["install_requires"].split()}
    modules = (
        {target for _, target, ours in imports() if not ours} - sys.stdlib_module_names - {"mpi4py", "distributed"}
    )
    providers = packages_distributions()
    imported = {providers[module][0].lower().replace("_", "-") for module in modules}
    assert imported == declared


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys, enterprise_hier.app.cli
assert "numpy" not in sys.modules
import enterprise_hier as eh
eh.Model, eh.sample, eh.Result, eh.NormalPopulation, eh.Recipe, eh.reweight
assert not {"torch", "nessai", "matplotlib", "enterprise"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_resolves():
    assert all(callable(getattr(eh, name)) for name in eh.__all__)
