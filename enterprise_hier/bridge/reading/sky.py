"""Where a PTA's pulsars are."""

from typing import Any

import numpy as np

from ...support.arrays import Array
from .caches import pulsar_of


def pulsars_of(pta: Any) -> list[Any]:
    """The pulsar objects that a PTA's signals still refer to."""
    found = map(pulsar_of, getattr(pta, "_signalcollections", ()))
    return [psr for psr in found if psr is not None]


def sky_positions(pta: Any) -> dict[str, Array]:
    """Each pulsar's unit vector, where the PTA knows it."""
    found = {collection.psrname: getattr(pulsar_of(collection), "pos", None) for collection in pta._signalcollections}
    return {name: np.array(position, dtype=float) for name, position in found.items() if position is not None}
