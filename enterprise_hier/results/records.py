"""Typed records, and the plain dictionaries as which users and files see them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter


class Record:
    """Base of the frozen dataclasses that a result stores. A field that is None does not apply, and is left out."""

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Raises ValueError if a field is missing or of another type. Unknown keys are passed over."""
        return _adapter(cls).validate_python(plain)  # type: ignore[arg-type]

    def to_dict(self) -> dict[str, Any]:
        return _adapter(type(self)).dump_python(self, exclude_none=True)  # type: ignore[arg-type]

    def __or__(self, other: Self) -> Self:
        """This record with every field that `other` sets."""
        changes = {name: value for name, value in vars(other).items() if value is not None}
        return replace(self, **changes)  # type: ignore[type-var]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
