"""The identity of a likelihood, or of a part of one, in a form that survives a change of machine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.arrays import Array, digest

SKETCH_SIZE = 8
# Far above the rounding of another processor or BLAS, and far below any change that a user makes.
TOLERANCE = 1e-9
# Nearly equal columns magnify rounding, so a column space is compared this much more coarsely.
SPACE_COARSENESS = 1e6
# Directions this much weaker than a unit column are rounding error, and are no part of the space.
WEAKEST_DIRECTION = 1e-11


@dataclass(frozen=True)
class Fingerprint:
    """A hash of all that is exact, and random projections of the numbers that may round differently.

    `Fingerprint(**dataclasses.asdict(fingerprint))` restores one, also after a trip through JSON.
    """

    structure: str
    sketch: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sketch", tuple(map(float, self.sketch)))

    def matches(self, other: "Fingerprint") -> bool:
        """Whether both describe the same thing, to rounding."""
        if self.structure != other.structure or len(self.sketch) != len(other.sketch):
            return False
        return bool(np.allclose(self.sketch, other.sketch, rtol=0, atol=TOLERANCE))

    @classmethod
    def of(cls, content: Any) -> "Fingerprint":
        """The fingerprint of text, numbers, arrays and fingerprints, in nested lists, tuples and mappings."""
        exact: list[Any] = []
        numbers: list[Array] = [np.empty(0)]
        for leaf in _leaves(content):
            if isinstance(leaf, Fingerprint):
                exact.append(leaf.structure)
                numbers.append(np.array(leaf.sketch))
            elif isinstance(leaf, float) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"):
                form, values = _of_order_one(np.asarray(leaf, dtype=float))
                exact.append(form)
                numbers.append(values)
            else:
                exact.append(leaf)
        values = np.concatenate(numbers)
        return cls(digest(exact), tuple(_directions(len(values)) @ values))

    @classmethod
    def of_space(cls, columns: Array) -> "Fingerprint":
        """The fingerprint of the space that `columns` (rows, k) span, whatever their order, scale or mixture.

        The sketch is gᵀPg for fixed random vectors g, where P projects onto the space.
        """
        unit = columns / np.linalg.norm(columns, axis=0).clip(min=1e-300)
        vectors, strengths, _ = np.linalg.svd(unit, full_matrices=False)
        presence = strengths**2 / (strengths**2 + WEAKEST_DIRECTION**2)
        lengths = (_directions(len(columns)) @ vectors) ** 2 @ presence
        return cls(digest("space", len(columns)), tuple(lengths / SPACE_COARSENESS))


def _leaves(content: Any) -> Iterator[Any]:
    """Every leaf in order, after a mark for the size of each container."""
    pending = [content]
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            pending.append(sorted(item.items(), key=lambda pair: pair[0]))
        elif isinstance(item, list | tuple):
            yield f"[{len(item)}"
            pending.extend(item)
        else:
            yield item


def _of_order_one(array: Array) -> tuple[str, Array]:
    """What is exact about an array, and numbers in which any relative change of it shows at full size."""
    values, form = array.ravel(), str(array.shape)
    finite = np.isfinite(values)
    if not finite.all():
        form += digest(np.flatnonzero(~finite), np.sign(np.nan_to_num(values[~finite])))
        values = values[finite]
    if not values.any():
        return form + "zero", values[:0]
    # Variances and the like span many decades, and the smallest may matter most.
    if (values >= 0).all():
        positive = values > 0
        return form + digest(np.flatnonzero(~positive)), np.log(values[positive])
    largest = np.abs(values).max()
    return form + "signed", np.append(values / largest, np.log(largest))


def _directions(size: int) -> Array:
    """Fixed pseudo-random rows of unit variance, shape (SKETCH_SIZE, size), the same in every version of NumPy."""
    bits = np.random.PCG64(0).random_raw(size).astype("<u8").view(np.uint8)
    return (bits.reshape(size, SKETCH_SIZE).T - 127.5) / 74
