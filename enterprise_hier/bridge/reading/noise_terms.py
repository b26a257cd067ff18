"""One pulsar's signals as the terms of its residuals: r = delays + flat columns + processes + white noise."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from enterprise.signals import signal_base
from scipy import sparse

from ...errors import InputError
from ...likelihood.whitening import Whitening
from ...support.arrays import Array, digest
from .caches import pulsar_of
from .stock import is_stock
from .timing import LEAST_NEW_SHARE, TIMING_VARIANCE, marginalised_basis
from .white import basis_epochs, ecorr_epochs, is_basis_ecorr

Values = Mapping[str, Any]
Kept = TypeVar("Kept")

# A solar-wind process, whose unit is not the second, can have variances of 1e20 that are not flat.
FLAT_VARIANCE = 1e-10 * TIMING_VARIANCE
# Two signals' flat columns that differ by less than this are the same.
LEAST_DIFFERENCE = 1e-9
# White noise of a user's own form that is not diagonal is written out in full.
MAX_DENSE_TOAS = 5000


class Latest(Generic[Kept]):
    """A function of the parameters, computed again only when those in `names` change."""

    def __init__(self, names: Iterable[str], function: Callable[[Values], Kept]) -> None:
        self.names, self._function = sorted(set(names)), function
        self._kept: dict[str, Kept] = {}

    def __call__(self, values: Values) -> Kept:
        key = digest([values[name] for name in self.names])
        if key not in self._kept:
            self._kept = {key: self._function(values)}
        return self._kept[key]


class NoiseTerms:
    """The signals of a private copy of a collection, sorted by their part in the residuals.

    Attributes
    ----------
    labels
        A name for each signal that delays the TOAs, all different.
    ecorrs, flat, processes
        ECORR, in either form; signals with columns of flat prior, and which those are; signals with other columns.
    """

    def __init__(self, collection: Any, values: Values) -> None:
        self.collection, self.name, self.pulsar = collection, collection.psrname, pulsar_of(collection)
        if self.pulsar is None or not is_stock(collection):
            raise InputError(f"The signals of {self.name} are of a custom kind, which cannot be taken apart.")
        self.residuals = np.array(collection._residuals, dtype=float)
        signals = collection._signals
        self.ecorrs = [s for s in signals if ecorr_epochs(s) is not None or _is_basis_ecorr(s)]
        others = [s for s in signals if s not in self.ecorrs and not hasattr(s, "Mmat")]
        self._white = [s for s in others if s.get_ndiag(values) is not None]
        is_flat = {s: _flat_columns(s, values) for s in others if s.get_basis(values) is not None}
        self.flat = {s: slice(None) for s in signals if hasattr(s, "Mmat")} | {
            s: flat for s, flat in is_flat.items() if flat.any()
        }
        self.processes = {s: np.flatnonzero(~flat) for s, flat in is_flat.items() if not flat.all()}
        only_white = [s for s in self._white if s not in is_flat and not np.ndim(s.get_delay(values))]
        self.labels = _labels([signal for signal in signals if signal not in only_white])
        self._epochs = {signal: _epochs(signal, len(self.residuals)) for signal in self.ecorrs}
        self.whitening = Latest((p.name for s in self._white + self.ecorrs for p in s.params), self._whitening)
        self.flat_bases = Latest(_basis_names(self.flat), self._flat_bases)
        #: The parameters on which the whitened columns depend.
        self.column_names = [*self.whitening.names, *_basis_names(is_flat)]

    def delays(self, values: Values) -> dict[Any, Array]:
        """The deterministic delay of each signal, which for most is zero."""
        return {signal: np.zeros(len(self.residuals)) + signal.get_delay(values) for signal in self.labels}

    def jitter(self, signal: Any, values: Values) -> sparse.sparray:
        """An ECORR signal's delay for a standard normal in each epoch, shape (TOAs, epochs)."""
        ecorrs, which, marks = self._epochs[signal]
        log_widths = np.array([_value(ecorr, values) for ecorr in ecorrs], dtype=float)
        return marks * 10 ** log_widths[which]

    def _whitening(self, values: Values) -> Whitening:
        nothing = sparse.csc_array((len(self.residuals), 0))
        jitter = sparse.hstack([nothing, *(self.jitter(signal, values) for signal in self.ecorrs)], format="csc")
        parts = [signal.get_ndiag(values) for signal in self._white]
        if all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts):
            variances = np.sum(parts, axis=0)
            if (variances > 0).all() and np.isfinite(variances).all():
                return Whitening(sparse.csr_array(sparse.diags_array(variances**-0.5)), jitter)
        elif (scale := self._dense_scale(sum(parts))) is not None:
            return Whitening(scale, jitter)
        raise InputError(f"The white noise of {self.name} is not positive at one of the points.")

    def _dense_scale(self, noise: Any) -> Array | None:
        if len(self.residuals) > MAX_DENSE_TOAS:
            raise InputError(
                f"{self.name} has {len(self.residuals):,} TOAs, and white noise that is neither diagonal nor ECORR. "
                f"The limit for that is {MAX_DENSE_TOAS:,}."
            )
        identity = np.eye(len(self.residuals))
        precisions, vectors = np.linalg.eigh(np.asarray(noise.solve(identity, left_array=identity)))
        return (vectors * np.sqrt(precisions)) @ vectors.T if precisions[0] > 0 else None

    def _flat_bases(self, values: Values) -> dict[Any, Array]:
        """Each signal's share of orthonormal columns, of shape (TOAs, k), that span all the flat ones."""
        spaces = {}
        for signal, flat in self.flat.items():
            basis = marginalised_basis(self.collection) if hasattr(signal, "Mmat") else signal.get_basis(values)
            unit = basis[:, flat] / np.linalg.norm(basis[:, flat], axis=0).clip(min=1e-300)
            vectors, strengths, _ = np.linalg.svd(unit, full_matrices=False)
            spaces[signal] = vectors[:, strengths > LEAST_NEW_SHARE]
        if len(spaces) < 2:
            return spaces
        _, strengths, mixtures = np.linalg.svd(np.hstack(list(spaces.values())), full_matrices=False)
        kept = strengths > LEAST_DIFFERENCE
        shares = np.split(mixtures[kept].T / strengths[kept], np.cumsum([s.shape[1] for s in spaces.values()]))
        return {signal: space @ share for (signal, space), share in zip(spaces.items(), shares, strict=False)}


def _is_basis_ecorr(signal: Any) -> bool:
    return signal.signal_type == "basis" and is_basis_ecorr(signal) and signal.get_basis() is not None


def _flat_columns(signal: Any, values: Values) -> Any:
    variances = np.asarray(signal.get_phi(values))
    may_be_flat = variances.ndim == 1 and not isinstance(signal, signal_base.CommonSignal)
    return variances >= FLAT_VARIANCE if may_be_flat else np.zeros(len(variances), dtype=bool)


def _basis_names(signals: Iterable[Any]) -> list[str]:
    return [name for signal in signals for name in getattr(signal, "basis_params", ())]


def _labels(signals: list[Any]) -> dict[Any, str]:
    labels: dict[Any, str] = {}
    for signal in signals:
        label = base = str(signal.signal_id or signal.signal_name or signal.signal_type)
        copies = 1
        while label in labels.values():
            copies += 1
            label = f"{base}_{copies}"
        labels[signal] = label
    return labels


def _epochs(signal: Any, count: int) -> tuple[list[Any], Any, sparse.sparray]:
    """An ECORR signal's parameters, which of them each epoch has, and ones at each epoch's TOAs."""
    kernel = ecorr_epochs(signal)
    epochs = basis_epochs(signal) if kernel is None else [(signal._params[key], toas) for key, toas in kernel]
    ecorrs = {id(ecorr): ecorr for ecorr, _ in epochs}
    which = np.array([list(ecorrs).index(id(ecorr)) for ecorr, _ in epochs], dtype=np.intp)
    toas = np.concatenate([np.empty(0, dtype=np.intp), *(toas for _, toas in epochs)])
    edges = np.cumsum([0, *(len(toas) for _, toas in epochs)])
    return list(ecorrs.values()), which, sparse.csc_array((np.ones(len(toas)), toas, edges), shape=(count, len(epochs)))


def _value(source: Any, values: Values) -> float:
    """That of a parameter, a constant or a plain number."""
    if getattr(source, "name", None) in values:
        return float(values[source.name])
    return float(getattr(source, "value", source))
