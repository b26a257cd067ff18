"""Reads a pulsar's white-noise signals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from enterprise.signals.parameter import ConstantParameter, Parameter
from enterprise.signals.utils import indices_from_slice

from ...likelihood.moving import FixedNoise
from ...likelihood.precision import Precision, distinct_epochs
from ...likelihood.white import WhiteNoise
from ...support.arrays import Index
from .stock import is_stock, stock_name

# For each stock variance function, its EFAC, tempo2 EQUAD and TempoNest EQUAD: a keyword or a value.
FORMS: dict[str | None, tuple[Any, Any, Any]] = {
    "efac_ndiag": ("efac", -np.inf, -np.inf),
    "combined_ndiag": ("efac", "log10_t2equad", -np.inf),
    "tnequad_ndiag": (0.0, -np.inf, "log10_tnequad"),
}


def white_signals(collection: Any) -> list[Any]:
    """The white-noise signals proper: Enterprise files its marginalising timing model among them."""
    return [s for s in collection._signals if s.signal_type == "white noise" and not hasattr(s, "Mmat")]


def ecorr_epochs(signal: Any) -> list[tuple[str, Index]] | None:
    """The parameter key and the TOAs of each epoch of a kernel ECORR signal; None for any other signal."""
    if not signal.signal_name.startswith("ecorr_") or not hasattr(signal, "_slices"):
        return None
    epochs = [(key, indices_from_slice(toas)) for key, slices in signal._slices.items() for toas in slices]
    return [(key, toas) for key, toas in epochs if len(toas) > 1]


def is_basis_ecorr(signal: Any) -> bool:
    """Whether a process is stock ECORR, with a fixed column of ones for each epoch."""
    if not is_stock(signal) or signal.basis_params or not isinstance(getattr(signal, "_prior", None), dict):
        return False
    forms = {(stock_name(signal._bases[key]), stock_name(signal._prior[key])) for key in signal._keys}
    return forms == {("create_quantization_matrix", "ecorr_basis_prior")}


def read_white_noise(collection: Any, basis_ecorrs: Sequence[Any]) -> WhiteNoise | None:
    """The white noise with these basis ECORRs in closed form, or None if any of it is not of a stock form."""
    diagonal = [signal for signal in white_signals(collection) if ecorr_epochs(signal) is None]
    if not diagonal or not all(hasattr(signal, "_ndiag") for signal in diagonal):
        return None
    functions = [signal._ndiag[key] for signal in diagonal for key in signal._keys]
    terms = [_sources(function, FORMS.get(stock_name(function), ("unknown",))) for function in functions]
    epochs = _kernel_epochs(collection) + [epoch for signal in basis_ecorrs for epoch in basis_epochs(signal)]
    keys = [_key(source) for source in [*(source for term in terms for source in term), *(e for e, _ in epochs)]]
    errors = np.array(functions[0]._psr.toaerrs, dtype=float)
    if None in keys or not (errors > 0).all():
        return None
    names = sorted({key for key in keys if isinstance(key, str)})
    constants = sorted({key for key in keys if isinstance(key, float)})
    place: dict[Any, int] = {key: i for i, key in enumerate([*names, *constants])}
    term_index, epoch_index = np.split(np.array([place[key] for key in keys], dtype=np.intp), [3 * len(terms)])

    masks = np.array([mask for signal in diagonal for mask in signal._masks], dtype=float)
    covers, group = np.unique(masks, axis=1, return_inverse=True)
    distinct, which_epoch = distinct_epochs([toas for _, toas in epochs])
    ecorr, which_ecorr = np.unique(epoch_index, return_inverse=True)
    ecorr_covers = np.zeros((len(ecorr), len(distinct.edges) - 1))
    np.add.at(ecorr_covers, (which_ecorr, which_epoch), 1)
    return WhiteNoise(
        names=tuple(names),
        constants=np.array(constants),
        errors=errors,
        terms=term_index.reshape(-1, 3),
        covers=covers,
        group=group.ravel(),
        epochs=distinct,
        ecorr=ecorr,
        ecorr_covers=ecorr_covers,
    )


def read_fixed_noise(collection: Any, constants: Mapping[str, Any]) -> FixedNoise | None:
    """White noise of any diagonal form, with kernel ECORR; None if it is anything else, or has free parameters."""
    if collection.white_params:
        return None
    diagonals = [s.get_ndiag(dict(constants)) for s in white_signals(collection) if ecorr_epochs(s) is None]
    if not diagonals or not all(isinstance(diagonal, np.ndarray) and diagonal.ndim == 1 for diagonal in diagonals):
        return None
    epochs = _kernel_epochs(collection)
    distinct, which = distinct_epochs([toas for _, toas in epochs])
    jitter = np.bincount(which, [100.0**ecorr.value for ecorr, _ in epochs]).astype(float)
    return FixedNoise(Precision.of(np.array(diagonals).sum(axis=0)[None], distinct, jitter[None]))


def _kernel_epochs(collection: Any) -> list[tuple[Any, Index]]:
    """The parameter and the TOAs of every epoch of kernel ECORR."""
    return [(s._params[key], toas) for s in white_signals(collection) for key, toas in ecorr_epochs(s) or ()]


def basis_epochs(signal: Any) -> list[tuple[Any, Index]]:
    """The same for one signal of basis ECORR."""
    basis, epochs = signal.get_basis(), []
    for key, columns in signal._slices.items():
        (ecorr,) = _sources(signal._prior[key], ("log10_ecorr",))
        epochs += [(ecorr, np.flatnonzero(column)) for column in basis[:, columns].T]
    return epochs


def _sources(function: Any, form: Sequence[Any]) -> list[Any]:
    """What a function was given for each keyword of `form`, or None; a number in `form` stands for itself."""
    given = function._defaults | function._params
    return [given.get(entry) if isinstance(entry, str) else entry for entry in form]


def _key(source: Any) -> str | float | None:
    """A free scalar's name, a fixed scalar's value, or None."""
    value = source.value if isinstance(source, ConstantParameter) else source
    if isinstance(value, Parameter):
        return None if value.size else value.name
    return None if value is None or np.ndim(value) else float(value)
