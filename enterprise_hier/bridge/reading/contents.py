"""Reduces any object that a likelihood uses, a user's own function included, to plain data."""

import argparse
import functools
import inspect
import logging
import site
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import numpy as np
from enterprise.signals import signal_base
from enterprise.signals.parameter import ConstantParameter, FunctionBase, Parameter

from ...likelihood.fingerprint import Fingerprint
from .bytecode import attributes_read, imports_in, names_in

# What a function may read from a whole pulsar.
PULSAR_DATA = (
    *("name", "toas", "stoas", "residuals", "toaerrs", "freqs", "flags", "backend_flags", "telescope", "Mmat"),
    *("fitpars", "pos", "pos_t", "pdist", "dm", "dmx", "sunssb", "planetssb"),
)
# Their state changes from run to run, and no repeatable likelihood depends on it.
TRANSIENT = (logging.Logger, np.random.Generator, np.random.RandomState, Iterator)
NAMESPACES = (argparse.Namespace, types.SimpleNamespace)
PACKAGE_FOLDERS = (site.getusersitepackages(), *site.getsitepackages())
# Functions of these packages are known by name, so that an upgrade changes no fingerprint.
STABLE_PACKAGES = {"enterprise", "numpy", "scipy", *sys.stdlib_module_names}


class Contents:
    """Calling it on an object gives what `Fingerprint.of` takes. Priors and places in files are left out.

    A function is its code, its defaults, what it closes over, the globals that it names and what it
    imports, and so on through the functions that it calls, down to those of installed libraries.
    """

    def __init__(self) -> None:
        # Each object is kept beside its contents, so that no other takes its id.
        self._known: dict[int, tuple[Any, Any]] = {}
        self._defaults: dict[int, tuple[Any, dict[str, Any]]] = {}

    def __call__(self, item: Any) -> Any:
        if isinstance(item, np.generic):
            item = float(item) if isinstance(item, np.floating) else item.item()
        if item is None or isinstance(item, str | bytes | bool | float):
            return item
        if isinstance(item, int):
            # 2 and 2.0 are one constant; a float tells large integers, such as seeds, apart less well.
            return float(item) if abs(item) < 2**24 else item
        if id(item) not in self._known:
            self._known[id(item)] = item, "itself"
            self._known[id(item)] = item, self._read(item)
        return self._known[id(item)][1]

    def arguments(self, function: Any) -> dict[str, Any]:
        """All that an Enterprise `Function` passes to the Python function that it wraps."""
        inner = function._func.__wrapped__
        if id(inner) not in self._defaults:
            self._defaults[id(inner)] = inner, _defaults(inner)
        given = dict(self._defaults[id(inner)][1])
        if (psr := function._psr) is not None:
            read = {name: getattr(psr, name) for name in function.func_args if hasattr(psr, name)}
            given |= {name: value() if callable(value) else value for name, value in read.items()}
            given |= {"psr": psr} if "psr" in function.func_args else {}
        return given | function._defaults | function._funcs | function._params

    def _read(self, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return self._array(np.asarray(item))
        if isinstance(item, Mapping):
            return ["mapping", self._unordered(item.items())]
        if isinstance(item, list | tuple | deque):
            return [self(entry) for entry in item]
        if isinstance(item, set | frozenset):
            return ["set", self._unordered((entry, None) for entry in item)]
        if isinstance(item, Parameter):
            return ["parameter", item.name, item.size]
        if isinstance(item, ConstantParameter):
            return self(item.value)
        if isinstance(item, FunctionBase):
            return [self(item._func.__wrapped__), self(self.arguments(item))]
        if isinstance(item, types.FunctionType):
            return Fingerprint.of(self._function(item))
        if isinstance(item, types.CodeType):
            return [item.co_code, item.co_names, item.co_varnames, self(item.co_consts)]
        if isinstance(item, types.ModuleType):
            return item.__name__
        if isinstance(item, type):
            return Fingerprint.of(self._class(item))
        return self._instance(item)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind == "c":
            return [array.real, array.imag]
        if array.dtype.kind in "OV":
            return self(array.tolist())
        return Fingerprint.of(array) if array.dtype.kind == "f" else array

    def _unordered(self, pairs: Any) -> list[Any]:
        """Keys and values in an order that does not depend on how they were inserted or hashed."""
        read = [(self(key), self(value)) for key, value in pairs]
        return sorted(read, key=lambda pair: repr(pair[0]))

    def _function(self, function: types.FunctionType) -> list[Any]:
        code = function.__code__
        defaults = [self(function.__defaults__), self(function.__kwdefaults__)]
        # Unlike `__module__`, this is not borrowed by a wrapper from the function that it wraps.
        module = str(function.__globals__.get("__name__"))
        if _is_library(module):
            stable = module.partition(".")[0] in STABLE_PACKAGES
            return [module, code.co_qualname, [self(closed_over(function)), *defaults], None if stable else self(code)]
        names = names_in(code)
        named = {name: function.__globals__[name] for name in names if name in function.__globals__}
        used = {name: _part_read(value, name, code) for name, value in named.items()}
        held = {name: _part_read(value, name, code) for name, value in closed_over(function).items()}
        used |= _in_own_modules([*named.values(), *held.values(), *_imported(function)], names)
        attributes = {name: value for name, value in vars(function).items() if name in names}
        return [self(code), [self(held), *defaults], self(used), self(attributes)]

    def _class(self, kind: type) -> list[Any]:
        if issubclass(kind, Parameter):
            return ["a prior"]
        if _is_library(kind.__module__) and not kind.__module__.startswith("enterprise."):
            return [kind.__module__, kind.__name__]
        members = {name: value for name, value in vars(kind).items() if not _is_bookkeeping(kind, name, value)}
        if _is_library(kind.__module__):
            # A factory makes a class for every pulsar, and most of its methods are the same each time.
            members = {name: value for name, value in members.items() if not _is_fixed_method(value)}
            return [kind.__name__, self(members), [self(base) for base in kind.__bases__]]
        return [self(members), [self(base) for base in kind.__bases__]]

    def _instance(self, item: Any) -> Any:
        if isinstance(item, TRANSIENT):
            return type(item).__name__
        if isinstance(item, types.MethodType):
            return [self(item.__func__), self(item.__self__)]
        if isinstance(item, property):
            return self(item.fget)
        if isinstance(item, functools.partial):
            return self([item.func, item.args, item.keywords])
        # Compiled and memoised functions, and class and static methods.
        if hasattr(item, "__wrapped__"):
            return self(item.__wrapped__)
        if hasattr(item, "toas") and hasattr(item, "Mmat"):
            own = {name: value for name, value in vars(item).items() if isinstance(value, np.ndarray | float)}
            return self(own | {name: getattr(item, name, None) for name in PULSAR_DATA})
        try:
            # What pickling would keep: a name, or how to rebuild the object and its state.
            recipe = item.__reduce_ex__(4)
        except (TypeError, ValueError):
            recipe = getattr(item, "__dict__", None)
        return [self(type(item)), self(recipe)]


def closed_over(function: Any) -> dict[str, Any]:
    """The variables that a function holds from the scopes around it."""
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:
            continue
    return held


def _defaults(function: Any) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(function).parameters.items() if p.default is not p.empty}


def _part_read(value: Any, variable: str, code: types.CodeType) -> Any:
    """Of a script's settings, only those that the code reads: the number of workers is no part of a model."""
    if type(value) not in NAMESPACES:
        return value
    read = attributes_read(code, variable)
    return value if read is None or not read <= vars(value).keys() else {name: vars(value)[name] for name in read}


def _in_own_modules(values: list[Any], names: set[str]) -> dict[str, Any]:
    """All that has one of `names` in the user's modules among `values`, and in the modules that this leads to."""
    found: dict[str, Any] = {}
    pending, seen = list(values), set()
    while pending:
        module = pending.pop()
        if isinstance(module, types.ModuleType) and module not in seen and not _is_library(module.__name__):
            seen.add(module)
            entries = {f"{module.__name__}.{name}": entry for name, entry in vars(module).items() if name in names}
            found |= entries
            pending += entries.values()
    return found


def _imported(function: types.FunctionType) -> list[types.ModuleType]:
    """The user's modules that a function imports in its body, whether or not it has come to that line yet."""
    modules = []
    for written, taken in imports_in(function.__code__):
        # An import may be optional, or stand in a branch that never runs.
        with suppress(ImportError):
            name = resolve_name(written, function.__globals__.get("__package__"))
            if not _is_library(name.partition(".")[0]):
                modules.append(__import__(name, fromlist=taken))
    return modules


def _is_library(module: str) -> bool:
    """Whether a module is part of Python, or of a package that was installed and is not being edited."""
    package = module.partition(".")[0]
    if package in STABLE_PACKAGES:
        return True
    # A launcher in site-packages may be the file of `__main__`, where the user's own code runs.
    if module == "__main__" or not package:
        return False
    if module in sys.modules:
        return _is_installed(getattr(sys.modules[module], "__file__", None))
    return package not in sys.modules and _is_installed(getattr(find_spec(package), "origin", None))


@functools.cache
def _is_installed(file: str | None) -> bool:
    folders = (Path(folder).resolve() for folder in PACKAGE_FOLDERS)
    return file is not None and any(map(Path(file).resolve().is_relative_to, folders))


def _is_fixed_method(member: Any) -> bool:
    """Whether a member is a library's method that holds none of its factory's arguments."""
    function = member.fget if isinstance(member, property) else member
    if not isinstance(function, types.FunctionType) or not _is_library(str(function.__globals__.get("__name__"))):
        return False
    held = closed_over(function)
    cached = function.__code__.co_qualname.startswith("cache_call.")
    return _is_fixed_method(held["func"]) if cached else not held


def _is_bookkeeping(kind: type, name: str, value: Any) -> bool:
    """Whether a class's member can be left out. A signal's constructor holds priors, and its work is in the signal."""
    built = isinstance(kind, signal_base.MetaSignal | signal_base.MetaCollection)
    if built and name in ("__init__", "_do_selection", "_metasignals"):
        return True
    return name.startswith(("__", "_abc_")) and not isinstance(value, types.FunctionType)
