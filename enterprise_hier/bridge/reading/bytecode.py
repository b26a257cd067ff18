"""What a function's compiled code names, imports and asks of a variable, in the functions inside it too."""

import dis
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType

VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


def names_in(code: CodeType) -> set[str]:
    """Its globals, attributes and imported names."""
    return {name for part in _parts(code) for name in part.co_names}


def imports_in(code: CodeType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each import's module, with the dots of a relative one, and the names that `from` takes from it."""
    steps = _steps(code)
    for i, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, taken = steps[i - 2].argval, steps[i - 1].argval
            yield "." * level + step.argval, taken or ()


def attributes_read(code: CodeType, variable: str) -> set[str] | None:
    """The attributes that it reads from a global or closed-over variable; None if it also uses that whole."""
    uses = [use for load, use in pairwise(_steps(code)) if load.opname in VARIABLE_LOADS and load.argval == variable]
    return {use.argval for use in uses} if all(use.opname in ATTRIBUTE_LOADS for use in uses) else None


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for part in _parts(code) for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)
