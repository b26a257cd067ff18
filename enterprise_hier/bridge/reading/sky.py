"""Where a PTA's pulsars are."""

from typing import Any

import numpy as np

from ...support.arrays import Array


def sky_positions(pta: Any) -> dict[str, Array]:
    """Each pulsar's unit vector. A PTA keeps no pulsars, but its signals' functions refer to them."""
    found = {}
    for collection in pta._signalcollections:
        for signal in collection._signals:
            for value in vars(signal).values():
                for function in value.values() if isinstance(value, dict) else [value]:
                    position = getattr(getattr(function, "_psr", None), "pos", None)
                    if position is not None:
                        found[collection.psrname] = np.array(position, dtype=float)
    return found
