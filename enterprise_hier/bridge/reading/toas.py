"""Each pulsar's residuals against time."""

import numpy as np

from ...support.arrays import Array
from .caches import pulsar_of
from .source import Source

DAY = 86400.0


def timed_residuals(source: Source) -> dict[str, Array]:
    """Rows of MJDs, residuals and TOA errors in seconds, for each pulsar that its signals still refer to."""
    return {
        collection.psrname: np.array([psr.toas / DAY, collection._residuals, psr.toaerrs], dtype=float)
        for collection in source.pta._signalcollections
        if (psr := pulsar_of(collection)) is not None
    }
