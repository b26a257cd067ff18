"""The versions of everything that a result depends on."""

from importlib.metadata import PackageNotFoundError, version
from platform import python_version

PACKAGES = (
    "enterprise-hier",
    "enterprise-pulsar",
    "enterprise-extensions",
    "nessai",
    "nflows",
    "torch",
    "numpy",
    "scipy",
    "numba",
)


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # The core runs from saved arrays without Enterprise.
            continue
    return found
