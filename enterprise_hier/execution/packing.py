"""A task's typed output as plain arrays, which can be stored and read back without running code."""

import dataclasses
from collections.abc import Mapping
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np


def pack(value: Any, name: str = "output") -> dict[str, Any]:
    """An array, a number, None, or dataclasses and tuples of those, as arrays under dotted names."""
    if value is None:
        return {f"{name}.none": np.array(True)}
    if dataclasses.is_dataclass(value):
        parts, arrays = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, {}
    elif isinstance(value, tuple):
        parts, arrays = {str(i): part for i, part in enumerate(value)}, {name: np.array(len(value))}
    else:
        return {name: np.asarray(value)}
    for key, part in parts.items():
        arrays |= pack(part, f"{name}.{key}")
    return arrays


def unpack(kind: Any, arrays: Mapping[str, Any], name: str = "output") -> Any:
    """The value of type `kind` that `pack` took apart. Raises KeyError if a part is missing."""
    if get_origin(kind) is UnionType:
        return None if f"{name}.none" in arrays else unpack(get_args(kind)[0], arrays, name)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = get_type_hints(kind)
        return kind(**{key: unpack(part, arrays, f"{name}.{key}") for key, part in fields.items()})
    if get_origin(kind) is tuple:
        return tuple(unpack(get_args(kind)[0], arrays, f"{name}.{i}") for i in range(int(arrays[name])))
    return kind(arrays[name]) if kind in (int, float, bool) else arrays[name]
