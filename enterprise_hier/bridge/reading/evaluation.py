"""Parts of the likelihood that are computed by calling Enterprise, one point at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from enterprise.signals import signal_base, white_signals
from numpy.typing import NDArray
from sksparse.cholmod import CholmodError

from ...likelihood.array import Likelihood
from ...likelihood.grams import Gram
from ...support.arrays import Array, Index
from .caches import collection_copy, private_copy, signal_copy
from .covariance import TotalCovariance

LOG_2PI = np.log(2 * np.pi)

#: Each parameter's values at the trial points.
Points = Mapping[str, Array]


class NotDirect(Exception):
    """The model needs Enterprise's own likelihood, for the reason given."""


def flat_names(parameter: Any) -> list[str]:
    """A parameter's entries in `param_names`."""
    return [f"{parameter.name}_{i}" for i in range(parameter.size)] if parameter.size else [parameter.name]


def values_at(points: Points, names: Sequence[str]) -> Array:
    """The trial points as an array of shape (points, names)."""
    count = len(next(iter(points.values())))
    return np.array([points[name] for name in names]).reshape(len(names), count).T


class Arguments:
    """Turns a row of values into the dictionary that Enterprise takes.

    Attributes
    ----------
    names, places
        The entries of a row, and where each parameter stands among them.
    """

    def __init__(self, parameters: Iterable[Any], constants: Mapping[str, Any]) -> None:
        ordered = sorted({parameter.name: parameter for parameter in parameters}.values(), key=lambda p: p.name)
        self.names = tuple(name for parameter in ordered for name in flat_names(parameter))
        self.constants = dict(constants)
        self.places: dict[str, int | slice] = {}
        start = 0
        for parameter in ordered:
            size = parameter.size or 1
            self.places[parameter.name] = slice(start, start + size) if size > 1 else start
            start += size

    def __call__(self, row: Array) -> dict[str, Any]:
        free = {name: row[at].copy() if isinstance(at, slice) else float(row[at]) for name, at in self.places.items()}
        return self.constants | free


@dataclass(frozen=True, eq=False)
class SignalCall:
    """What a `method` of any signal returns at each of a batch of points: variances, a basis or a delay."""

    signal: Any
    method: str
    arguments: Arguments
    transposed: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.arguments.names

    def __call__(self, x: Array) -> Array:
        method = getattr(self.signal, self.method)
        with np.errstate(all="ignore"):
            # np.array copies: the signal overwrites its own array at the next call.
            values = np.array([np.array(method(self.arguments(row)), dtype=float) for row in x])
        return values.swapaxes(1, 2) if self.transposed else values

    def __getstate__(self) -> dict[str, Any]:
        # A dense covariance that has been evaluated does not survive pickling.
        return vars(self) | {"signal": signal_copy(self.signal)}


@dataclass(frozen=True, eq=False)
class CollectionGram(Gram):
    """Any pulsar's Gram matrix."""

    collection: Any
    arguments: Arguments
    columns: Index

    @property
    def names(self) -> tuple[str, ...]:
        return self.arguments.names

    def __call__(self, x: Array) -> tuple[Array, Array]:
        size = len(self.columns) + 1
        offsets, matrices = np.empty(len(x)), np.zeros((len(x), size, size))
        for i, row in enumerate(x):
            try:
                with np.errstate(all="ignore"):
                    offsets[i] = self._fill(matrices[i], self.arguments(row))
            except (CholmodError, np.linalg.LinAlgError):
                offsets[i] = -np.inf
        return offsets, matrices

    def _fill(self, matrix: Array, values: Mapping[str, Any]) -> float:
        """Write the matrix at one point, and return its offset."""
        collection, columns = self.collection, self.columns
        matrix[-1, -1], log_det = np.squeeze(np.hstack(collection.get_rNr_logdet(values)))
        if len(columns):
            matrix[:-1, :-1] = np.atleast_2d(collection.get_TNT(values))[np.ix_(columns, columns)]
            matrix[-1, :-1] = matrix[:-1, -1] = np.ravel(collection.get_TNr(values))[columns]
        return collection.get_logsignalprior(values) - 0.5 * (log_det + len(collection._residuals) * LOG_2PI)

    def select(self, columns: Index) -> "CollectionGram":
        return replace(self, columns=self.columns[columns])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"collection": collection_copy(self.collection)}


class PTALikelihood(Likelihood):
    """A repaired PTA's own `get_lnlikelihood`."""

    def __init__(self, pta: Any, arguments: Arguments, reason: str) -> None:
        self._pta, self._arguments, self.names = pta, arguments, arguments.names
        self.paths = {name: {"path": "enterprise", "reason": reason} for name in pta.pulsars}
        toas = sum(len(collection._residuals) for collection in pta._signalcollections)
        self._constant = 0.0 if includes_two_pi() else -0.5 * toas * LOG_2PI

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        with np.errstate(all="ignore"):
            values = np.array([self._at(row) for row in x], dtype=float)
        return np.where(values < np.inf, values + self._constant, -np.inf)

    def impossible(self, x: Array) -> NDArray[np.bool_]:
        return np.array([not self._covariance.is_positive(self._arguments(row)) for row in x], dtype=bool)

    @cached_property
    def _covariance(self) -> TotalCovariance:
        return TotalCovariance(self._pta)

    def _at(self, row: Array) -> float:
        values = self._arguments(row)
        if not self._covariance.is_positive(values):
            return -np.inf
        try:
            return np.asarray(self._pta.get_lnlikelihood(values)).item()
        except (CholmodError, np.linalg.LinAlgError):
            return -np.inf

    def __getstate__(self) -> dict[str, Any]:
        # A PTA that has been evaluated holds a sparse factorisation, which cannot be serialised.
        state = {name: value for name, value in vars(self).items() if name != "_covariance"}
        return state | {"_pta": private_copy(self._pta)}


@cache
def includes_two_pi() -> bool:
    """Whether the installed Enterprise normalises its likelihood, as 3.5.0 does and 3.4.4 does not."""
    one_toa = SimpleNamespace(name="probe", toas=np.zeros(1), toaerrs=np.ones(1), residuals=np.zeros(1))
    collection = signal_base.SignalCollection([white_signals.MeasurementNoise(efac=1.0)])(one_toa)
    return bool(signal_base.PTA([collection]).get_lnlikelihood({}) < -0.5)
