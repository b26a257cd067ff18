"""Reads a pulsar's white-noise signals."""

from typing import Any

import numpy as np
from enterprise.signals.parameter import ConstantParameter, Parameter
from enterprise.signals.utils import indices_from_slice
from scipy import sparse

from ...likelihood.grams import WhiteNoise
from ...support.arrays import Array, Index

# For each stock variance function, its EFAC, tempo2 EQUAD and TempoNest EQUAD: a keyword or a value.
FORMS: dict[str | None, tuple[Any, Any, Any]] = {
    "efac_ndiag": ("efac", -np.inf, -np.inf),
    "combined_ndiag": ("efac", "log10_t2equad", -np.inf),
    "tnequad_ndiag": (0.0, -np.inf, "log10_tnequad"),
}


def stock_name(function: Any) -> str | None:
    """The name of the function of Enterprise's own that `function` wraps, unless others feed it."""
    inner = getattr(getattr(function, "_func", None), "__wrapped__", None)
    stock = getattr(inner, "__module__", "").startswith(("enterprise.", "enterprise_extensions."))
    return inner.__name__ if stock and not function._funcs else None  # type: ignore[union-attr]


def white_signals(collection: Any) -> list[Any]:
    """The white-noise signals proper: Enterprise files its marginalising timing model among them."""
    return [s for s in collection._signals if s.signal_type == "white noise" and not hasattr(s, "Mmat")]


def marginalised_basis(collection: Any) -> Array:
    """The columns of a `MarginalizingTimingModel`; none if there is no such signal."""
    found = [signal.get_ndiag({}).Mmat for signal in collection._signals if hasattr(signal, "Mmat")]
    return found[0] if found else np.empty((len(collection._residuals), 0))


def ecorr_epochs(signal: Any) -> list[tuple[str, Index]] | None:
    """The parameter key and the TOAs of each epoch of a kernel ECORR signal; None for any other signal."""
    if not signal.signal_name.startswith("ecorr_") or not hasattr(signal, "_slices"):
        return None
    epochs = [(key, indices_from_slice(toas)) for key, slices in signal._slices.items() for toas in slices]
    return [(key, toas) for key, toas in epochs if len(toas) > 1]


def read_white_noise(collection: Any) -> WhiteNoise | None:
    """The white noise in closed form, or None if any of it is not of a stock form."""
    terms, masks, epochs, errors = [], [], [], None
    for signal in white_signals(collection):
        if (own := ecorr_epochs(signal)) is not None:
            epochs += [(signal._params[key], toas) for key, toas in own]
            continue
        if not hasattr(signal, "_ndiag"):
            return None
        for key, mask in zip(signal._keys, signal._masks, strict=True):
            function = signal._ndiag[key]
            given = function._defaults | function._params
            form = FORMS.get(stock_name(function))
            if form is None or any(isinstance(entry, str) and entry not in given for entry in form):
                return None
            terms.append([given.get(entry, entry) for entry in form])
            masks.append(mask)
            errors = np.array(function._psr.toaerrs, dtype=float)
    sources = [source for term in terms for source in term] + [source for source, _ in epochs]
    values = [source.value if isinstance(source, ConstantParameter) else source for source in sources]
    if (
        errors is None
        or not (errors > 0).all()
        or any(v.size if isinstance(v, Parameter) else np.ndim(v) for v in values)
    ):
        return None
    keys = [value.name if isinstance(value, Parameter) else float(value) for value in values]
    names = sorted({key for key in keys if isinstance(key, str)})
    constants = sorted({key for key in keys if isinstance(key, float)})
    place = {key: i for i, key in enumerate([*names, *constants])}
    index = np.array([place[key] for key in keys], dtype=np.intp)
    covers, group = np.unique(np.array(masks, dtype=float), axis=1, return_inverse=True)
    edges = np.cumsum([0] + [len(toas) for _, toas in epochs])
    members = np.concatenate([np.empty(0, dtype=np.intp), *(toas for _, toas in epochs)])
    return WhiteNoise(
        names=tuple(names),
        constants=np.array(constants),
        errors=errors,
        terms=index[: 3 * len(terms)].reshape(-1, 3),
        covers=covers,
        group=group.ravel(),
        epochs=sparse.csr_array((np.ones(len(members)), members, edges), shape=(len(epochs), len(errors))),
        ecorr=index[3 * len(terms) :],
    )
