"""Reads a pulsar's timing model, and rids it of needless rounding error."""

from typing import Any

import numpy as np

from ...support.arrays import Array
from .pinning import PinnedBasis
from .stock import is_stock, stock_name

# The prior variance that Enterprise gives each column.
TIMING_VARIANCE = 1e40
# Columns with a prior variance above this are flat.
FLAT_VARIANCE = 1e20
# A column of which less than this share is new repeats the others, but for rounding.
LEAST_NEW_SHARE = 1e-13


def marginalised_basis(collection: Any) -> Array:
    """The columns of a `MarginalizingTimingModel`; none if there is no such signal."""
    found = [signal.get_ndiag({}).Mmat for signal in collection._signals if hasattr(signal, "Mmat")]
    return found[0] if found else np.empty((len(collection._residuals), 0))


def timing_basis(collection: Any) -> Array:
    """The timing model's columns, shape (TOAs, k), in whichever form it is marginalised."""
    processes = [s for s in collection._signals if s.signal_type == "basis" and "timing model" in s.signal_name]
    parts = [marginalised_basis(collection), *(signal.get_basis() for signal in processes)]
    return np.hstack([part for part in parts if part is not None])


def orthogonalise_timing(collection: Any) -> None:
    """Replace the timing columns M = QR of a copy that was never evaluated by Q diag(R).

    Those span the same space with the same volume, so under a flat prior the likelihood is the
    same. But nearly equal columns of M leave ln L uncertain by 1e-3 or more, and these do not.
    """
    found = [signal for signal in collection._signals if "timing model" in signal.signal_name]
    if len(found) != 1 or not is_stock(found[0], "TimingModel") or found[0].params:
        return
    (signal,) = found
    marginalising = hasattr(signal, "Mmat")
    function = signal.Mmat if marginalising else signal._bases[""]
    if stock_name(function) not in ("normed_tm_basis", "unnormed_tm_basis") or getattr(signal, "_coefficients", {}):
        return
    design, labels = function()
    used = design.any(axis=0)
    if not np.isfinite(design).all() or used.sum() > len(design):
        return
    q, r = np.linalg.qr(design[:, used])
    if (np.abs(r.diagonal()) < LEAST_NEW_SHARE * np.linalg.norm(r, axis=0)).any():
        return
    columns = np.zeros_like(design)
    columns[:, used] = q * r.diagonal()
    if marginalising:
        signal.Mmat = PinnedBasis(columns, labels)
    else:
        signal._bases[""] = PinnedBasis(columns, labels)
