"""Cures for Enterprise's sums where two noise terms fall on the same TOAs or the same column."""

from functools import partial
from typing import Any

import numpy as np
from enterprise.signals import signal_base
from scipy import sparse

from .stock import is_stock
from .white import ecorr_epochs


def repair_overlaps(collection: Any) -> None:
    """Make a pulsar's overlapping ECORRs, and a signal's variances on a repeated column, add up."""
    kernels = [signal for signal in collection._signals if is_stock(signal, "EcorrKernelNoise")]
    if not any("get_ndiag" in vars(signal) for signal in kernels) and _fail_in_enterprise(kernels):
        for signal in kernels:
            signal.get_ndiag = partial(_sparse_ecorr, signal, len(collection._residuals))
        _forget_products(collection)
    collection._combine_basis_columns = partial(_combine_without_repeats, collection)
    if _repeating(vars(collection).get("_idx", {})):
        del collection._idx, collection._Fmat
        _forget_products(collection)


def _fail_in_enterprise(kernels: list[Any]) -> bool:
    """Whether Enterprise's own forms fail: they allow one signal, whose epochs share no TOA."""
    if len(kernels) != 1:
        return len(kernels) > 1
    # The block method returns matrices for numbers, which NumPy no longer accepts.
    if kernels[0].signal_name == "ecorr_block":
        return True
    toas = [toas for _, toas in ecorr_epochs(kernels[0]) or ()]
    return bool(toas) and np.bincount(np.concatenate(toas)).max() > 1


def _sparse_ecorr(signal: Any, size: int, params: Any = None) -> Any:
    """Σₑ jₑ uₑuₑᵀ, as the kind of matrix that Enterprise's sparse method gives."""
    epochs = ecorr_epochs(signal) or []
    sizes = [len(toas) for _, toas in epochs]
    widths = np.repeat([10.0 ** signal.get(key, params or {}) for key, _ in epochs], sizes)
    toas = np.concatenate([np.empty(0, dtype=np.intp), *(toas for _, toas in epochs)])
    roots = sparse.csc_matrix((widths, toas, np.cumsum([0, *sizes])), shape=(size, len(epochs)))
    return signal_base.csc_matrix_alt(roots @ roots.T)


def _combine_without_repeats(collection: Any, signals: Any) -> Any:
    """Enterprise keeps one variance of a column that a signal has twice, so such a signal keeps both columns."""
    combine = type(collection)._combine_basis_columns
    places, matrix = combine(collection, signals)
    repeating = _repeating(places)
    for signal in repeating:
        signal.basis_combine = False
    return combine(collection, signals) if repeating else (places, matrix)


def _repeating(places: dict[Any, Any]) -> list[Any]:
    # Two equal columns of flat prior would be singular, and one of them is as good as both.
    proper = [signal for signal in places if "timing model" not in signal.signal_name]
    return [signal for signal in proper if len(np.unique(places[signal])) < len(places[signal])]


def _forget_products(collection: Any) -> None:
    for name in [name for name in vars(collection) if name.startswith("_cache_")]:
        delattr(collection, name)
